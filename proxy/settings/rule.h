/* rule.h: what makes a key stale. */
#pragma once

#include "base/buffer.h"

/* What makes a key stale, in sweep rules and LCN commands alike. All that is given must hold. */

/* Redis's idle clock wraps at 194 days. */
#define LONGEST_IDLE_MS (INT64_C(190) * 86400000)

enum {
    CONDITION_UNSET = -1,
};

struct conditions {
    int64_t below;
    int64_t lag;
    int64_t older_than_ms;
    int64_t unused_for_ms;
    bool unstamped;     /* keys without a stamp are judged too, by Redis's idle clock alone */
    bool trusts_stamps; /* a stamp counts as the last write even if a write could have gone unstamped */
};

#define NO_CONDITIONS                                                                                        \
    ((struct conditions){CONDITION_UNSET, CONDITION_UNSET, CONDITION_UNSET, CONDITION_UNSET, false, false})

enum condition_result {
    CONDITION_READ,    /* `*at` has moved past the keyword and its value */
    CONDITION_UNKNOWN, /* the word at `*at` names no condition */
    CONDITION_INVALID, /* `error` names the condition and says what it accepts */
};

/* Reads one condition, UNSTAMPED or TRUST-STAMPS. A condition that is given twice keeps its stricter value.
 */
MUST_CHECK enum condition_result condition_parse(struct args args, size_t *at, struct conditions *conditions,
                                                 struct buffer *error);
/* Once all are read: whether they can stand together in a rule, or in a command. If not, `error` says why. */
MUST_CHECK bool conditions_agree_in_rule(const struct conditions *conditions, struct buffer *error);
MUST_CHECK bool conditions_agree(const struct conditions *conditions, struct buffer *error);
bool conditions_any(const struct conditions *conditions);
/* Whether any is OLDER-THAN, BELOW or LAG, which ask only about writes. */
bool conditions_any_on_writes(const struct conditions *conditions);
/* Appends them as condition_parse reads them. */
void conditions_format(const struct conditions *conditions, struct buffer *out);

/* The rules of the `sweep` setting. */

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
