/* account.h: why keys stay, what one sweep has deleted and kept, and what each rule has done. */
#pragma once

#include "base/buffer.h"
#include "pass/limits.h"
#include "pass/stats.h"
#include "resp/value.h"

/* account.c has the words for each. rehearse.lua shares the numbers. */
enum kept_reason {
    KEPT_NOT, /* the key goes */

    /* By its name */
    KEPT_NO_MATCH, /* MATCH leaves it out, or no rule covers it */
    KEPT_NEVER,
    KEPT_SPECIFIC, /* a more specific rule, or another proxy's */
    KEPT_TASK_QUEUE,
    KEPT_JOB_QUEUE,
    KEPT_REFUSED, /* see holds_refusal */
    KEPT_WAITING, /* for the counter to reach a rule's BELOW */
    KEPT_HELD,

    /* By what Redis knows */
    KEPT_GONE,
    KEPT_WRITTEN,
    KEPT_USED,
    KEPT_LAST_USE,
    KEPT_UNSTAMPED,
    KEPT_DAMAGED,
    KEPT_DOUBTED,
    KEPT_IDLE_CLOCK,
    KEPT_ON_REPLICA,
    KEPT_IN_USE,
    KEPT_PINNED,
    KEPT_MOVING,

    /* On the way to the archive */
    KEPT_TOO_LARGE,
    KEPT_UNRECORDED,
    KEPT_CHANGED,
    KEPT_REASON_COUNT,
};

/* Why a key stays that use.h has found in use, or KEPT_NOT. */
enum kept_reason kept_for_use(enum use_elsewhere use);
/* A word for LCN PLAN, and a sentence for LCN EXPLAIN. Either is NULL for a reason that it does not show. */
const char *kept_name(enum kept_reason reason);
const char *kept_sentence(enum kept_reason reason);

/* Zeroed, it is empty. */
struct account {
    int64_t bytes;
    int64_t kept[KEPT_REASON_COUNT];
    struct rule_count *by_rule;
};

/* `rule` is NULL for a command's own conditions. */
void account_add_key(struct account *account, struct rule_stats *rule, int64_t bytes);
/* Appends clauses for a pass's line, each starting with a semicolon. */
void account_describe(const struct account *account, bool is_dry_run, struct buffer *line);
void account_free(struct account *account);

/* Makes this what the statistics say that the rules would delete. NULL says nothing. */
void account_show_rehearsal(const struct account *account);
/* Lists the statistics of each rule of this proxy. */
struct metrics_report;
void account_list_metrics(const struct metrics_report *report);
