#include "sweep/account.h"

#include "base/metrics.h"
#include "settings/settings.h"

#include <inttypes.h>
#include <stdlib.h>
#include <uthash.h>

enum {
    MOST_RULES_A_LINE = 20,
};

struct rule_count {
    UT_hash_handle hh;
    const struct rule_stats *rule;
    int64_t keys, bytes;
};

/* A pass's line leaves out the keys that are simply not stale, so those reasons have no clause. */
static const struct {
    const char *name, *clause, *sentence;
} reasons[KEPT_REASON_COUNT] = {
    [KEPT_NO_MATCH] = {.sentence = "No rule matches it."},
    [KEPT_NEVER] = {"never", "under a never rule", "A never rule protects it."},
    [KEPT_SPECIFIC] = {"more-specific-rule", "that a more specific rule keeps",
                       "A rule that is more specific, or another proxy's, keeps it."},
    [KEPT_TASK_QUEUE] = {"task-queue", "task queues", "It is a task queue, which is never swept."},
    [KEPT_JOB_QUEUE] = {"job-queue", .clause = "of job queues"},
    [KEPT_REFUSED] = {"cannot-judge", .clause = "whose rule this Redis cannot judge"},
    [KEPT_WAITING] = {"counter-too-low", "whose rule waits for the counter",
                      "Its rule waits until the counter has reached its BELOW."},
    [KEPT_HELD] = {"hold", .clause = "under a hold"},
    [KEPT_WRITTEN] = {.name = "written"},
    [KEPT_USED] = {.name = "used"},
    [KEPT_LAST_USE] = {"last-use", .clause = "whose stored last use is too recent"},
    [KEPT_UNSTAMPED] = {"unstamped", .sentence = "It has no stamp, and its rule does not say UNSTAMPED."},
    [KEPT_DAMAGED] = {"damaged-stamp", .sentence = "Its stamp is damaged, so its age is unknown."},
    [KEPT_DOUBTED] =
        {"doubted-stamp", "that a write without a stamp may have changed (see TRUST-STAMPS)",
         "It was used after its stamp, and a write could have gone unstamped since. TRUST-STAMPS "
         "in its rule would let it go."},
    [KEPT_IDLE_CLOCK] = {"idle-clock", "whose last use is not known (LCN PLAN says why)",
                         "Neither Redis's idle clock nor a record says when it was last used."},
    [KEPT_ON_REPLICA] = {"read-on-replica", "read on a replica", "It has been read on a replica."},
    [KEPT_IN_USE] = {"in-use", "in use", "A client is waiting on it, or has just read it."},
    [KEPT_PINNED] = {"blocked-command", "that a blocked command is about to write",
                     "A blocked command may write to it at any moment."},
    [KEPT_MOVING] = {"moving-slot", "in moving slots",
                     "Its slot is being moved to another master, and nothing is swept there meanwhile."},
    [KEPT_TOO_LARGE] =
        {"too-large", "too large to archive",
         "It meets its rule, but is too large for the archive: see sweep-archive-max-key-size."},
    [KEPT_UNRECORDED] = {.clause = "that could not be archived or logged"},
    [KEPT_CHANGED] = {.clause = "that changed while being archived or logged"},
};

static struct account rehearsed;
static int64_t rehearsed_keys;

enum kept_reason kept_for_use(enum use_elsewhere use)
{
    static const enum kept_reason of_use[] = {[USE_NONE] = KEPT_NOT,
                                              [USE_ON_REPLICA] = KEPT_ON_REPLICA,
                                              [USE_UNKNOWN] = KEPT_IDLE_CLOCK,
                                              [USE_IN_USE] = KEPT_IN_USE};
    return of_use[use];
}

const char *kept_name(enum kept_reason reason)
{
    return reasons[reason].name;
}

const char *kept_sentence(enum kept_reason reason)
{
    return reasons[reason].sentence;
}

static struct rule_count *count_of(struct account *account, const struct rule_stats *rule)
{
    struct rule_count *count;
    HASH_FIND_PTR(account->by_rule, &rule, count);
    if (!count) {
        count = alloc_zeroed(sizeof *count);
        count->rule = rule;
        HASH_ADD_PTR(account->by_rule, rule, count);
    }
    return count;
}

void account_add_key(struct account *account, struct rule_stats *rule, int64_t bytes)
{
    account->bytes += bytes;
    if (!rule)
        return;
    struct rule_count *count = count_of(account, rule);
    count->keys++;
    count->bytes += bytes;
}

void account_describe(const struct account *account, bool is_dry_run, struct buffer *line)
{
    if (!is_dry_run || account->bytes > 0)
        buffer_printf(line, "; %" PRId64 " bytes %s", account->bytes, is_dry_run ? "to free" : "freed");
    const struct rule_count *count = account->by_rule;
    for (int i = 0; count && i < MOST_RULES_A_LINE; count = count->hh.next, i++)
        buffer_printf(line, "; %" PRId64 " by the rule %s", count->keys, count->rule->text.data);
    if (count)
        buffer_printf(line, "; the rest by %u more rules", HASH_COUNT(account->by_rule) - MOST_RULES_A_LINE);
    const char *separator = "; skipped ";
    for (size_t reason = 0; reason < KEPT_REASON_COUNT; reason++) {
        if (reasons[reason].clause && account->kept[reason] > 0) {
            buffer_printf(line, "%s%" PRId64 " %s", separator, account->kept[reason], reasons[reason].clause);
            separator = ", ";
        }
    }
}

void account_free(struct account *account)
{
    struct rule_count *count = account->by_rule, *next;
    HASH_CLEAR(hh, account->by_rule);
    for (; count; count = next) {
        next = count->hh.next;
        free(count);
    }
    *account = (struct account){0};
}

/* Statistics */

void account_show_rehearsal(const struct account *account)
{
    account_free(&rehearsed);
    rehearsed_keys = 0;
    for (const struct rule_count *count = account ? account->by_rule : NULL; count; count = count->hh.next) {
        count_of(&rehearsed, count->rule)->keys = count->keys;
        rehearsed_keys += count->keys;
        rehearsed.bytes += count->bytes;
    }
}

/* An account serves as the set of the rules' texts, since a rule that is given twice is listed once. */
void account_list_metrics(const struct metrics_report *report)
{
    struct account in_force = {0};
    for (size_t i = 0; i < settings->sweep.count; i++)
        if (!settings->sweep.at[i].never)
            count_of(&in_force, rule_stats_of(settings->sweep.at[i].text));
    size_t index = 0;
    for (const struct rule_count *at = in_force.by_rule; at; at = at->hh.next)
        COUNTER_BY("keys_swept_by_rule", "rule", index++, at->rule->text, at->rule->keys_swept,
                   "Keys deleted by each rule in force.");
    GAUGE("sweep_would_delete_keys", rehearsed_keys,
          "Keys that the last pass under sweep-dryrun would delete.");
    GAUGE("sweep_would_delete_bytes", rehearsed.bytes, "Their memory, by Redis's estimate.");
    index = 0;
    for (const struct rule_count *at = in_force.by_rule; at && settings->sweep_dryrun; at = at->hh.next)
        METRIC(METRIC_GAUGE, "sweep_would_delete_by_rule", "Those keys, for each rule in force.",
               .number = (double)count_of(&rehearsed, at->rule)->keys, .label = "rule",
               .label_value = at->rule->text, .index = index++);
    account_free(&in_force);
}
