/* kind.h: the types that settings have, and how each is read, written and freed. */
#pragma once

#include "settings/table.h"

/* The words that were given for a setting. */
struct given {
    const struct setting *setting;
    struct args words;
    struct buffer *problem; /* where a parser may say what is wrong with them */
};

struct kind {
    const char *placeholder; /* for --help */
    const char *accepts;     /* for errors */
    size_t size;             /* of a value, which is valid and unset when zeroed */
    bool repeats;            /* it takes any number of words, and each use adds to the value; else one word */

    /* The value must be freed even if this fails. */
    bool (*parse)(const struct given *given, void *value);
    /* Secrets come out masked. */
    void (*format)(const void *value, struct buffer *out);
    void (*free)(void *value); /* NULL if it owns no memory */
};

extern const struct kind kind_switch, kind_log_level, kind_number, kind_duration, kind_size, kind_name,
    kind_file, kind_secret, kind_key, kind_address, kind_addresses, kind_upstream, kind_rules,
    kind_log_format, kind_auto_switch, kind_stamp_limit, kind_count_limit, kind_announcement, kind_replicas,
    kind_patterns, kind_keys, kind_prefixes;

/* For parsers: records `problem` unless it is NULL, and returns whether it was NULL. */
bool kind_complain(const char *problem, const struct given *given);
