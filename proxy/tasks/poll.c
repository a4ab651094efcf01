/* poll.c: how a proxy learns of the tasks that others set, and of what would harm them.
 *
 * Redis says when a key of a partition changes (upstream/key_watch.h). The proxy then asks that partition's
 * master when it next has work, and so sends nothing while nothing changes. Less often the same survey also
 * checks for a TTL on the keys, for counts that do not add up, and for a partition too large to migrate.
 *
 * Redis does not report SWAPDB, a full resynchronisation or a step of its clock. So all partitions are asked
 * again when a master's facts show such a thing, and besides one at a time, slowly. */
#include "tasks/dispatcher.h"

#include "base/log.h"
#include "base/loop.h"
#include "tasks/tasks.h"
#include "upstream/facts.h"
#include "upstream/key_watch.h"
#include "upstream/masters.h"
#include "verb/verb.h"

#include <stdio.h>
#include <stdlib.h>

#define WARNING_FILL 0.25

enum {
    WAKE_GAP_US = 50 * MILLISECOND_US,
    CHECK_GAP_US = 400 * MILLISECOND_US,
    PAUSE_AFTER_FAILURE_US = 100 * MILLISECOND_US,
    CLOCK_STEP_MS = 500,
    /* A Cluster has no SWAPDB, the only unreported change that a master's facts do not show either. */
    CLUSTER_REVISIT_GAP_US = 30 * SECOND_US,
    WARN_EVERY_US = 600 * SECOND_US,
};

/* The elements of a row of survey.lua. */
enum {
    ROW_TASK_COUNT = 2,
    ROW_DELAY,
    ROW_EXPIRES,
    ROW_NEEDS_RECOUNT,
    ROW_BYTES,
};

/* The first three tell when there is work. */
static const enum own_key watched_keys[] = {OWN_PENDING, OWN_DELIVERED, OWN_WATCHED, OWN_TASKS,
                                            OWN_DEAD,    OWN_LEDGER,    OWN_QUEUES};
#define TELLS_OF_WORK(kind) ((kind) == OWN_PENDING || (kind) == OWN_DELIVERED || (kind) == OWN_WATCHED)

/* A master has one survey at a time, and the others do not wait for it. */
struct master {
    struct node *node;
    uint64_t asked; /* the partitions of the survey in flight */
    int64_t asked_at_us;
    bool is_check;
    int64_t wake_at_us, check_at_us; /* not before */
    char run_id[sizeof((struct server_facts *)NULL)->run_id];
    bool was_replica;
    int64_t clock_offset_ms;
};

static struct key_watch watches[CLUSTER_PARTITIONS][COUNT_OF(watched_keys)];
static uint64_t to_wake, to_check; /* partitions, by index */
static bool is_watching;

static struct master *master_of(struct node *node)
{
    static const struct node_state_kind kind = {sizeof(struct master), NULL};
    struct master *master = node_state(node, &kind);
    master->node = node;
    return master;
}

static void want_survey(uint64_t wake, uint64_t check)
{
    to_wake |= wake;
    to_check |= check;
    dispatcher_ring_by(clock_now_us());
}

static uint64_t only(const struct partition *partition)
{
    return UINT64_C(1) << partition_index(partition->key.slot);
}

/* What a check finds */

static void persisted(void *context, const redisReply *reply)
{
    const struct partition *partition = context;
    if (dispatch_failed("tasks are about to expire, and taking the TTL off their keys (+persist)", reply)) {
        want_survey(0, only(partition));
    } else if (value_integer(reply) > 0) {
        timeout_stats.ttls_removed += (uint64_t)value_integer(reply);
        log_warning("something gave the keys that hold the tasks of database %d a TTL, which would have lost "
                    "them. The TTL was removed; make clean-up scripts skip the keys " OWN_PREFIX "*",
                    partition->key.db);
    }
}

static void run_upkeep(struct partition *partition, const char *function, control_done done)
{
    struct control_call call = partition_call(&upkeep_script, partition->key);
    words_add_text(&call.words, function);
    control_send(&call, done, partition);
}

static void recounted(void *context, const redisReply *reply)
{
    struct partition *partition = context;
    bool failed = dispatch_failed("counting the tasks of each queue", reply);
    /* The partitions of a Cluster share the pace. */
    int64_t pause_ms = value_integer(reply) + (int64_t)partition_count();
    partition->recount_at_us =
        failed || value_integer(reply) < 0 ? 0 : clock_now_us() + pause_ms * MILLISECOND_US;
    want_survey(0, failed ? only(partition) : 0);
}

static void recount(struct partition *partition)
{
    partition->recount_at_us = INT64_MAX;
    run_upkeep(partition, "recount", recounted);
}

double poll_partition_fill(void)
{
    int64_t largest = 0;
    for (const struct partition *partition = partition_first(); partition; partition = partition->hh.next)
        largest = partition->bytes > largest ? partition->bytes : largest;
    return (double)largest / (double)facts.max_bulk_size;
}

static void note_size(struct partition *partition, int64_t bytes)
{
    static int64_t next_warning_us;
    partition->bytes = bytes;
    if ((double)bytes <= WARNING_FILL * (double)facts.max_bulk_size || loop_now_us() < next_warning_us)
        return;
    next_warning_us = loop_now_us() + WARN_EVERY_US;
    log_warning(
        "the tasks in slot %d take about %lld bytes in one key. MIGRATE cannot move a key of over %zu "
        "(proto-max-bulk-len), which would block a reshard: keep large payloads in keys of their own",
        partition->key.slot, (long long)bytes, facts.max_bulk_size);
}

static void take_check(struct partition *partition, const redisReply *row)
{
    note_size(partition, value_integer(value_at(row, ROW_BYTES)));
    if (facts.is_replica)
        return;
    if (value_integer(value_at(row, ROW_EXPIRES)))
        run_upkeep(partition, "persist", persisted);
    if (value_integer(value_at(row, ROW_NEEDS_RECOUNT)) && !partition->recount_at_us)
        recount(partition);
}

/* Surveys */

/* A survey travels on another connection than a change, whose count may be the newer one. */
static void note_count(struct partition *partition, int64_t count, int64_t asked_at_us)
{
    if (partition->counted_at_us < asked_at_us)
        partition->task_count = count;
}

static void take_rows(const redisReply *rows, int64_t asked_at_us)
{
    for (size_t i = 0; i < value_count(rows); i++) {
        const redisReply *row = value_at(rows, i), *delay = value_at(row, ROW_DELAY);
        struct partition *partition = survey_partition(row);
        note_count(partition, value_integer(value_at(row, ROW_TASK_COUNT)), asked_at_us);
        if (delay && delay->type == REDIS_REPLY_INTEGER)
            dispatcher_expect(partition, delay->integer);
        if (value_count(row) > ROW_EXPIRES)
            take_check(partition, row);
    }
}

/* The reply leaves out the partitions that are empty. */
static void forget_sizes(const struct master *master)
{
    for (struct partition *partition = partition_first(); partition; partition = partition->hh.next) {
        if (master->asked & only(partition)) {
            note_count(partition, 0, master->asked_at_us);
            partition->bytes = master->is_check ? 0 : partition->bytes;
        }
    }
}

static void surveyed(void *context, const redisReply *reply)
{
    struct master *master = context;
    struct slice error = value_bytes(value_is_error(reply) ? reply : value_at(reply, 0));
    uint64_t again = error.size > 0 ? master->asked : 0;
    if (error.size > 0) {
        master->wake_at_us = clock_now_us() + PAUSE_AFTER_FAILURE_US;
        if (facts.reachable)
            dispatch_note_failure("polling for due tasks", error);
        if (!value_is_error(reply))
            topology_doubt();
    } else {
        forget_sizes(master);
    }
    take_rows(value_at(reply, 1), master->asked_at_us);
    master->asked = 0;
    want_survey(again, master->is_check ? again : 0);
}

static uint64_t partitions_of(const struct node *node)
{
    uint64_t partitions = 0;
    for (size_t index = 0; index < partition_count(); index++)
        partitions |= (uint64_t)(topology_node(partition_slot(index)) == node) << index;
    return partitions;
}

/* Returns when to come back, if that does not follow from a reply. */
static int64_t survey_master(struct master *master)
{
    uint64_t own = partitions_of(master->node), wake = to_wake & own, check = to_check & own;
    int64_t now_us = clock_now_us(), at_us = wake ? master->wake_at_us : master->check_at_us;
    if (master->asked || !(wake | check))
        return INT64_MAX;
    if (node_is_backing_off(master->node))
        return now_us + PAUSE_AFTER_FAILURE_US;
    if (now_us < at_us)
        return at_us;
    master->is_check = check && now_us >= master->check_at_us;
    master->asked = wake | (master->is_check ? check : 0);
    master->asked_at_us = now_us;
    to_wake &= ~master->asked;
    if (master->is_check) {
        to_check &= ~master->asked;
        master->check_at_us = now_us + CHECK_GAP_US;
    }
    /* The watches keep their own gap, but those of a Cluster's partitions end at different times. */
    master->wake_at_us = now_us + WAKE_GAP_US / 5;
    survey_node(master->node, master->is_check ? "check" : "wake", master->asked, surveyed, master);
    return INT64_MAX;
}

void poll_run_due(void)
{
    for (size_t i = 0; (to_wake | to_check) && i < topology_master_count(); i++)
        dispatcher_ring_by(survey_master(master_of(topology_master(i))));
    for (struct partition *partition = partition_first(); partition; partition = partition->hh.next) {
        if (partition->recount_at_us > 0 && partition->recount_at_us <= loop_now_us())
            recount(partition);
        else if (partition->recount_at_us > 0)
            dispatcher_ring_by(partition->recount_at_us);
    }
}

static void key_changed(struct key_watch *watch)
{
    uint64_t partition = UINT64_C(1) << partition_index(watch->slot);
    want_survey(TELLS_OF_WORK(watch->kind) ? partition : 0, partition);
}

static void start_watching(void)
{
    is_watching = true;
    for (size_t index = 0; index < partition_count(); index++) {
        for (size_t i = 0; i < COUNT_OF(watched_keys); i++) {
            /* A change may come just after a survey, and then waits for both gaps. */
            int64_t gap_us = TELLS_OF_WORK(watched_keys[i]) ? WAKE_GAP_US * 4 / 5 : CHECK_GAP_US;
            watches[index][i] = (struct key_watch){.kind = watched_keys[i],
                                                   .slot = partition_slot(index),
                                                   .gap_us = gap_us,
                                                   .changed = key_changed};
            key_watch_start(&watches[index][i]);
        }
    }
}

/* What Redis does not report */

void timeouts_review_master(struct node *node)
{
    if (!facts.known)
        return;
    if (!is_watching)
        start_watching();
    struct master *master = master_of(node);
    const struct server_facts *server = facts_of(node);
    int64_t clock_offset_ms = server->time_ms - server->read_at_us / MILLISECOND_US;
    if (strcmp(master->run_id, server->run_id) != 0 || master->was_replica != server->is_replica ||
        llabs(clock_offset_ms - master->clock_offset_ms) > CLOCK_STEP_MS)
        want_survey(partitions_of(node), partitions_of(node));
    memcpy(master->run_id, server->run_id, sizeof master->run_id);
    master->was_replica = server->is_replica;
    master->clock_offset_ms = clock_offset_ms;
}

static size_t revisits;
static int64_t revisited_at_us;

/* One of the master's partitions, in one of its databases. */
static bool prepare_revisit(void *context, struct control_call *call)
{
    (void)context;
    const struct server_facts *server = facts_of(call->node);
    uint64_t partitions = partitions_of(call->node);
    size_t count = (size_t)__builtin_popcountll(partitions);
    if (count == 0 || server->database_count == 0)
        return false;
    for (size_t skipped = 0; skipped < revisits % count; skipped++)
        partitions &= partitions - 1;
    char db[sizeof "-2147483648"];
    (void)snprintf(db, sizeof db, "%d", server->databases[revisits / count % server->database_count].db);
    survey_prepare(call, "wake", slice_of(db), partitions & -partitions);
    return true;
}

static void revisited(void *context, struct node *master, const redisReply *reply)
{
    (void)context, (void)master;
    take_rows(value_at(reply, 1), revisited_at_us);
}

static void revisit_ended(void *context, const char *error)
{
    (void)context, (void)error;
    revisits++;
}

void timeouts_revisit(void)
{
    static const struct masters_question question = {prepare_revisit, revisited, revisit_ended, SECOND_US};
    if (!is_watching) {
        start_watching();
    } else if (!topology_is_cluster() || clock_now_us() >= revisited_at_us + CLUSTER_REVISIT_GAP_US) {
        revisited_at_us = clock_now_us();
        masters_ask(&question, NULL);
    }
    /* A partition that no master had when it changed is still waiting. */
    want_survey(0, 0);
}

/* FLUSHDB, FLUSHALL and SWAPDB. The tasks are counted before the command leaves, from what was last heard. */

static int64_t tasks_at_stake;

static int64_t tasks_in(int64_t db)
{
    int64_t count = 0;
    for (const struct partition *partition = partition_first(); partition; partition = partition->hh.next)
        count += db < 0 || partition->key.db == db ? partition->task_count : 0;
    return count;
}

static bool flushes_tasks(int db, struct args args)
{
    int64_t count = tasks_in(slice_is(args.at[0], "flushall") ? -1 : db);
    tasks_at_stake = count > 0 ? count : tasks_at_stake;
    return count > 0;
}

static void flushed(int db, struct args args, struct slice reply)
{
    if (reply.data[0] != '+' || tasks_at_stake == 0)
        return;
    timeout_stats.flushed += (uint64_t)tasks_at_stake;
    if (slice_is(args.at[0], "flushall"))
        log_warning("FLUSHALL removed %lld tasks, which will never fire", (long long)tasks_at_stake);
    else
        log_warning("FLUSHDB removed %lld tasks from database %d, which will never fire. Keep tasks in a "
                    "database that is not flushed",
                    (long long)tasks_at_stake, db);
    tasks_at_stake = 0;
}

static bool swaps_tasks(int db, struct args args)
{
    (void)db;
    int64_t first = 0, second = 0;
    if (!slice_to_integer(args.at[1], &first) || !slice_to_integer(args.at[2], &second) || first < 0 ||
        second < 0 || first == second)
        return false;
    tasks_at_stake = tasks_in(first) + tasks_in(second);
    return true;
}

static void swapped(int db, struct args args, struct slice reply)
{
    (void)db;
    want_survey(ALL_PARTITIONS, ALL_PARTITIONS);
    if (reply.data[0] != '+' || tasks_at_stake == 0)
        return;
    timeout_stats.swapped += (uint64_t)tasks_at_stake;
    log_warning("SWAPDB %.*s %.*s moved %lld tasks to the other database, and they will be delivered there",
                SLICE_SHOWN(args.at[1]), SLICE_SHOWN(args.at[2]), (long long)tasks_at_stake);
    tasks_at_stake = 0;
}

void poll_start(void)
{
    verb_watch("flushdb", flushes_tasks, flushed);
    verb_watch("flushall", flushes_tasks, flushed);
    verb_watch("swapdb", swaps_tasks, swapped);
}
