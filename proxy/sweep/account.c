#include "sweep/account.h"

#include "sweep/stale.h"

#include <inttypes.h>
#include <stdlib.h>
#include <utlist.h>

struct rule_count {
    const struct rule_stats *rule;
    int64_t keys;
    struct rule_count *next;
};

static const char *const reasons[KEPT_REASON_COUNT] = {
    [RULING_NEVER] = "under a never rule",
    [RULING_QUEUE] = "task queues",
    [RULING_REFUSED] = "whose rule this Redis cannot judge",
    [RULING_HELD] = "under a hold",
    [KEPT_PINNED] = "that a blocked command is about to write",
    [KEPT_MOVING] = "in moving slots",
    [KEPT_TOO_LARGE] = "too large to archive",
    [KEPT_UNRECORDED] = "that could not be archived or logged",
    [KEPT_CHANGED] = "that changed while being archived or logged",
};

void account_add_key(struct account *account, struct rule_stats *rule, int64_t bytes)
{
    account->bytes += bytes;
    if (!rule)
        return;
    struct rule_count *count;
    LL_SEARCH_SCALAR(account->by_rule, count, rule, rule);
    if (!count) {
        count = alloc_zeroed(sizeof *count);
        count->rule = rule;
        LL_APPEND(account->by_rule, count);
    }
    count->keys++;
}

void account_add_kept(struct account *account, const redisReply *reply)
{
    account->kept[KEPT_MOVING] += value_integer(value_at(reply, REPLY_MOVING));
    account->kept[RULING_QUEUE] += value_integer(value_at(reply, REPLY_QUEUES));
    account->kept[KEPT_PINNED] += value_integer(value_at(reply, REPLY_PINNED));
    account->kept[KEPT_TOO_LARGE] += value_integer(value_at(reply, REPLY_TOO_LARGE));
}

void account_describe(const struct account *account, bool is_dry_run, struct buffer *line)
{
    if (!is_dry_run || account->bytes > 0)
        buffer_printf(line, "; %" PRId64 " bytes %s", account->bytes, is_dry_run ? "to free" : "freed");
    for (const struct rule_count *count = account->by_rule; count; count = count->next)
        buffer_printf(line, "; %" PRId64 " by the rule %s", count->keys, count->rule->text.data);
    const char *separator = "; skipped ";
    for (size_t reason = 0; reason < KEPT_REASON_COUNT; reason++) {
        if (reasons[reason] && account->kept[reason] > 0) {
            buffer_printf(line, "%s%" PRId64 " %s", separator, account->kept[reason], reasons[reason]);
            separator = ", ";
        }
    }
}

void account_free(struct account *account)
{
    struct rule_count *count, *next;
    LL_FOREACH_SAFE (account->by_rule, count, next)
        free(count);
}
