/* flags.h: the command line, `lcnproxy [FILE] [--setting value...]...`. It is kept for every reload. */
#pragma once

#include "settings/draft.h"

struct flags {
    char *file; /* NULL if none was named */
    enum run_mode mode;
    struct args mode_words;
    struct args *settings; /* each a name, then its words */
    size_t count;
};

/* Exits after --help or --version. Wipes passwords from `argv`, where other users of the machine see them. */
MUST_CHECK bool flags_parse(int argc, char **argv, struct flags *flags, struct buffer *error);
MUST_CHECK bool flags_apply(const struct flags *flags, struct draft *draft, struct buffer *error);
