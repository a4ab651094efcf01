/* draft.h: settings that are not yet in force. They are built in layers (the defaults, the file, the
 * environment, the flags, a command), and a setting that a layer names loses its value from the layers below.
 * `never` rules are the exception: no layer can take away a protection. */
#pragma once

#include "settings/table.h"

struct draft {
    struct settings values;
    bool owned[SETTINGS_AT_MOST];    /* else the value is borrowed from the settings in force */
    bool in_layer[SETTINGS_AT_MOST]; /* the current layer has named it */
};

/* Starts from the defaults. */
struct draft *draft_new(void);
/* Starts from the values of `base`, which must outlive it or be given to draft_succeed. */
struct draft *draft_over(const struct draft *base);
void draft_next_layer(struct draft *draft);

/* On failure `error` names the setting and says what it accepts, but never repeats a secret. */
MUST_CHECK bool draft_set(struct draft *draft, struct slice name, struct args words, struct buffer *error);

/* Takes over what it borrowed from `base`, and frees the rest of that. */
void draft_succeed(struct draft *draft, struct draft *base);
void draft_free(struct draft *draft);

/* Reading the settings file, and the files that hold passwords. */

/* On failure `error` names the file and the line. */
MUST_CHECK bool file_read_settings(const char *path, struct draft *draft, struct buffer *error);
/* The same for a file's text; `path` serves only the errors. */
MUST_CHECK bool file_parse_settings(const char *path, struct slice text, struct draft *draft,
                                    struct buffer *error);

/* Replaces `password` with the first line of the file that the setting `name` gives, if `path` is set. */
MUST_CHECK bool file_read_password(const char *name, const char *path, char **password, struct buffer *error);

/* Settings from variables such as LCNPROXY_SWEEP_INTERVAL. */

/* On failure `error` names the variable. One that all but spells a setting is a failure too. */
MUST_CHECK bool environment_apply(struct draft *draft, struct buffer *error);

/* The command line, `lcnproxy [FILE] [--setting value...]...`. It is kept for every reload. */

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
