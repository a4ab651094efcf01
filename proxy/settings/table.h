/* table.h: one row a setting. Flags, the file, the environment, --help and PROXY CONFIG all work from these
 * rows. */
#pragma once

#include "settings/settings.h"

enum setting_change {
    CHANGE_LIVE,    /* by PROXY CONFIG SET or a reload */
    CHANGE_RELOAD,  /* only by a reload, since it names a file or decides whom the proxy trusts */
    CHANGE_RESTART, /* a reload that would change it is refused */
};

struct setting {
    const char *name;
    const struct kind *kind;
    size_t offset;       /* of its value in struct settings */
    const char *initial; /* NULL leaves the value zeroed */
    enum setting_change change;
    const char *help;
    const char *least, *most; /* the range of a number */
};

enum {
    SETTINGS_AT_MOST = 96,
};

extern const struct setting setting_table[];
extern const size_t setting_count;

/* The setting of this name, in any letter case, or NULL. */
const struct setting *setting_find(struct slice name);
/* The setting whose name takes the fewest changed letters to reach, or NULL if that is more than allowed. */
const struct setting *setting_nearest(struct slice name, size_t most_edits);
/* Appends the name that was probably meant, if there is one, as the end of a sentence. */
void setting_suggest(struct slice name, struct buffer *out);

static inline void *setting_value(const struct setting *setting, const struct settings *in)
{
    return (char *)in + setting->offset;
}

/* The types that settings have, and how each is read, written and freed. */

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
