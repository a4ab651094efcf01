/* rule.h: the rules of the `sweep` setting. */
#pragma once

#include "settings/condition.h"

enum {
    RULE_ANY_DB = -1,
    /* Of one proxy. Every proxy keeps a copy of every other's. */
    MOST_RULES = 10000,
    MOST_RULE_BYTES = 1 << 20,
};

struct sweep_rule {
    struct slice pattern;
    struct slice text; /* the whole rule as it was written, followed by a NUL */
    int db;
    bool never;
    bool is_configured; /* it comes from the file, the environment or a flag, and not from a command */
    size_t specificity; /* of the pattern */
    struct conditions conditions;
};

struct rule_list {
    struct sweep_rule *at;
    size_t count;
    size_t bytes;                   /* of their texts */
    struct protection *protections; /* the set of those that say never */
};

/* How many literal characters a glob has. One that has more is more specific. */
size_t pattern_specificity(struct slice pattern);
/* Appends the literal characters that every match must start with, or end with. */
void pattern_write_start(struct slice pattern, struct buffer *out);
void pattern_write_end(struct slice pattern, struct buffer *out);

bool rule_covers_db(const struct sweep_rule *rule, int db);
/* Whether it, or any of them, has conditions and covers this database, or with RULE_ANY_DB some database. */
bool rule_may_delete(const struct sweep_rule *rule, int db);
bool rules_may_delete(const struct rule_list *rules, int db);
bool rule_matches(const struct sweep_rule *rule, int db, struct slice key);

/* Adds the rule that these words spell. A single word holds whole rules instead, one a line. */
MUST_CHECK bool rules_parse(struct rule_list *rules, struct args words, struct buffer *error);
/* Adds copies of the `never` rules in `from`. */
void rules_add_protections(struct rule_list *rules, const struct rule_list *from);
/* For rules that have just been read from the settings. Adds the protections that commands added to `former`.
 */
void rules_succeed(struct rule_list *rules, const struct rule_list *former);
/* Removes the protections with this pattern that commands added, and returns whether there were any. */
bool rules_drop_protection(struct rule_list *rules, struct slice pattern);
/* Appends them one a line. */
void rules_format(const struct rule_list *rules, struct buffer *out);
void rules_free(struct rule_list *rules);
