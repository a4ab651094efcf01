/* account.h: what one sweep has deleted and what it has kept, for its line in the log. Zeroed, it is empty.
 */
#pragma once

#include "pass/stats.h"
#include "sweep/verdict.h"

/* Why a key stayed that the conditions alone might have taken. The kinds of ruling come first. */
enum kept_reason {
    KEPT_PINNED = RULING_KIND_COUNT,
    KEPT_MOVING,
    KEPT_TOO_LARGE,
    KEPT_UNRECORDED,
    KEPT_CHANGED,
    KEPT_REASON_COUNT,
};

struct account {
    int64_t bytes;
    int64_t kept[KEPT_REASON_COUNT];
    struct rule_count *by_rule;
};

/* `rule` is NULL for a command's own conditions. */
void account_add_key(struct account *account, struct rule_stats *rule, int64_t bytes);
/* Adds the keys that a reply of stale.h says were kept. */
void account_add_kept(struct account *account, const redisReply *reply);
/* Appends clauses, each starting with a semicolon. */
void account_describe(const struct account *account, bool is_dry_run, struct buffer *line);
void account_free(struct account *account);
