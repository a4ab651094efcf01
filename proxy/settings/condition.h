/* condition.h: what makes a key stale, in sweep rules and LCN commands alike. All that is given must hold. */
#pragma once

#include "base/buffer.h"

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
