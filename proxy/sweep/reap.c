#include "sweep/reap.h"

#include "archive/archive.h"
#include "archive/sweep_log.h"
#include "base/loop.h"
#include "feed/observer.h"
#include "pass/runner.h"
#include "sweep/holds.h"
#include "sweep/stale.h"
#include "use/idle_clock.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

enum {
    IDLE_CLOCK_SLACK_MS = 2000, /* how far an idle time can fall short of the truth */
    QUOTA_RETRY_US = MILLISECOND_US,
};

/* Keys that have been examined, and are being recorded and deleted. They are the step's `carried` batch. */
struct unsettled {
    const struct walk *walk;
    struct sweep_log_lines *lines; /* NULL without a sweep log */
    int64_t count;
    int64_t dumped_at_us; /* 0 if they were not dumped */
    bool may_be_deleted;  /* the script has been sent */
    struct unsettled *next;
};

static struct reaping *reaping_of(const struct walk *walk)
{
    return walk->pass->state;
}

/* NULL if the walk deletes straight from the step's keys. */
static struct unsettled *unsettled_of(const struct walk *walk)
{
    struct unsettled *unsettled;
    LL_SEARCH_SCALAR(reaping_of(walk)->unsettled, unsettled, walk, walk);
    return unsettled;
}

void reap_tidy(struct reaping *reaping, const struct walk *walk)
{
    for (struct unsettled **link = &reaping->unsettled; *link;) {
        struct unsettled *unsettled = *link;
        if (walk && unsettled->walk != walk) {
            link = &unsettled->next;
            continue;
        }
        if (unsettled->lines && unsettled->may_be_deleted)
            sweep_log_free(unsettled->lines);
        else if (unsettled->lines)
            sweep_log_settle(unsettled->lines, NULL, NULL);
        *link = unsettled->next;
        free(unsettled);
    }
}

static void count_taken(struct walk *walk, const redisReply *reply, const struct batch *keys)
{
    struct reaping *reaping = reaping_of(walk);
    size_t count = stale_count(reply);
    for (size_t i = 0; i < count; i++) {
        struct rule_stats *rule = stale_row(reply, i, keys)->rule;
        int64_t bytes = value_integer(stale_field(reply, i, STALE_BYTES));
        account_add_key(&reaping->account, rule, bytes);
        if (walk->pass->kind->only_looks)
            continue;
        sweeper_stats.keys_swept++;
        sweeper_stats.bytes_freed += (uint64_t)bytes;
        if (rule)
            rule->keys_swept++;
    }
    walk->pass->affected += (int64_t)count;
    walk->pass->bytes = reaping->account.bytes;
    quota_spend(&reaping->quota, walk, (int64_t)count);
}

/* Deleting */

static void on_deleted(struct walk *walk, const redisReply *reply)
{
    count_taken(walk, reply, &walk->step.keys);
    account_add_kept(&reaping_of(walk)->account, reply);
    stale_drop_done(reply, &walk->step.keys);
    reap_keys(walk);
}

static void on_settled(void *context, const char *error)
{
    (void)error;
    struct walk *walk = context;
    reap_tidy(reaping_of(walk), walk);
    batch_free(&walk->step.carried);
    /* A pass that is told to stop during a pause ends there, and must first have pulled the brake. */
    if (quota_left(&reaping_of(walk)->quota, walk) == 0)
        reap_keys(walk);
    else
        walk_pause(walk, reap_keys);
}

static void settle(struct walk *walk)
{
    struct unsettled *unsettled = unsettled_of(walk);
    struct sweep_log_lines *lines = unsettled->lines;
    unsettled->lines = NULL;
    if (lines)
        sweep_log_settle(lines, on_settled, walk);
    else
        on_settled(walk, NULL);
}

static void on_recorded_deleted(struct walk *walk, const redisReply *reply)
{
    struct unsettled *unsettled = unsettled_of(walk);
    count_taken(walk, reply, &walk->step.carried);
    reaping_of(walk)->account.kept[KEPT_CHANGED] += unsettled->count - (int64_t)stale_count(reply);
    for (size_t i = 0; unsettled->lines && i < stale_count(reply); i++)
        sweep_log_confirm(unsettled->lines, stale_row(reply, i, &walk->step.carried)->place);
    settle(walk);
}

/* DUMP has reset the keys' idle clocks, so all that can still be asked is that nobody used them since. */
static void allow_for_dump(struct batch *keys, int64_t dumped_at_us)
{
    int64_t since_dump_ms = (clock_now_us() - dumped_at_us) / MILLISECOND_US;
    for (size_t i = 0; i < keys->count; i++) {
        struct limits *limits = &keys->at[i].limits;
        limits->unused_ms = MIN(limits->unused_ms, MAX(since_dump_ms - IDLE_CLOCK_SLACK_MS, 0));
    }
}

static bool is_recorded(void)
{
    return settings->sweep_archive || settings->sweep_log;
}

static bool became_dry_run(const struct pass *pass)
{
    return settings->sweep_dryrun && !pass->kind->only_looks;
}

/* The verdict is given anew, since the settings or the holds may have changed while the walk waited. */
static void send_delete(struct walk *walk)
{
    struct reaping *reaping = reaping_of(walk);
    struct unsettled *unsettled = unsettled_of(walk);
    struct batch *keys = unsettled ? &walk->step.carried : &walk->step.keys;
    verdict_prepare(&JUDGE_OF(walk), keys, unsettled ? NULL : reaping->account.kept);
    if (became_dry_run(walk->pass))
        runner_stop(walk->pass, NULL);
    if (!unsettled && is_recorded()) {
        quota_spend(&reaping->quota, walk, 0);
        walk_pause(walk, reap_keys);
        return;
    }
    if (unsettled && unsettled->dumped_at_us)
        allow_for_dump(keys, unsettled->dumped_at_us);
    if (unsettled)
        unsettled->may_be_deleted = !walk->pass->stopping;
    struct control_call call = stale_delete(keys, walk->snapshot.counter,
                                            quota_reserved(&reaping->quota, walk), walk->node, walk->db);
    walk_send(walk, &call, unsettled ? on_recorded_deleted : on_deleted);
}

static void on_server_checked(struct walk *walk, const redisReply *info)
{
    idle_clock_observe(walk->node, value_bytes(info));
    send_delete(walk);
}

static void on_changes_stamped(void *context, const char *error)
{
    struct walk *walk = context;
    if (error)
        walk_fail(walk, error);
    else if (verdict_needs_idle_times(&reaping_of(walk)->proposal))
        walk_send(walk, &(struct control_call){.words = idle_clock_question()}, on_server_checked);
    else
        send_delete(walk);
}

static void delete_keys(struct walk *walk)
{
    observer_drain(walk->node, on_changes_stamped, walk);
}

/* Recording */

static void keep_unrecorded(struct walk *walk, struct batch *keys)
{
    struct reaping *reaping = reaping_of(walk);
    *reaping->failures += keys->count;
    reaping->account.kept[KEPT_UNRECORDED] += (int64_t)keys->count;
    batch_free(keys);
}

static void fail_to_record(struct walk *walk, uint64_t *failures, const char *error)
{
    pass_note_error(walk->pass, error);
    reaping_of(walk)->failures = failures;
    keep_unrecorded(walk, &walk->step.carried);
    quota_spend(&reaping_of(walk)->quota, walk, 0);
    settle(walk);
}

static void on_logged(void *context, const char *error)
{
    struct walk *walk = context;
    if (error) {
        fail_to_record(walk, &sweeper_stats.log_failures, error);
    } else if (walk->pass->kind->only_looks) {
        unsettled_of(walk)->may_be_deleted = true; /* so the lines stand */
        on_settled(walk, NULL);
    } else {
        delete_keys(walk);
    }
}

static void write_log(struct walk *walk)
{
    struct sweep_log_lines *lines = unsettled_of(walk)->lines;
    if (lines)
        sweep_log_write(lines, on_logged, walk);
    else
        on_logged(walk, NULL);
}

static void on_archived(void *context, const char *error)
{
    struct walk *walk = context;
    if (error) {
        fail_to_record(walk, &sweeper_stats.archive_failures, error);
        return;
    }
    sweeper_stats.keys_archived += walk->step.carried.count;
    write_log(walk);
}

static void add_line(const struct walk *walk, const redisReply *reply, size_t i,
                     struct sweep_log_lines *lines)
{
    const struct row *row = stale_row(reply, i, &walk->step.keys);
    struct sweep_log_entry entry = {
        .now_ms = value_integer(value_at(reply, REPLY_NOW_MS)),
        .db = walk->db,
        .key = row->key,
        .type = value_bytes(stale_field(reply, i, STALE_TYPE)),
        .bytes = value_integer(stale_field(reply, i, STALE_BYTES)),
        .pass = walk->pass->id,
        .why = row->rule ? row->rule->text.data : walk->pass->command,
        .user = walk->pass->user,
        .lcn = value_integer(stale_field(reply, i, STALE_LCN)),
        .written_ms = value_integer(stale_field(reply, i, STALE_WRITTEN_MS)),
        .is_dry_run = walk->pass->kind->only_looks,
    };
    sweep_log_add(lines, &entry);
}

/* Carries the stale keys on, and records them. */
static void record(struct walk *walk, const redisReply *reply)
{
    struct unsettled *unsettled = alloc_zeroed(sizeof *unsettled);
    *unsettled = (struct unsettled){.walk = walk, .count = (int64_t)stale_count(reply)};
    LL_PREPEND(reaping_of(walk)->unsettled, unsettled);
    if (settings->sweep_log)
        unsettled->lines = sweep_log_new(settings->sweep_log);
    struct buffer archived = {0};
    if (stale_field(reply, 0, STALE_VALUE)) {
        unsettled->dumped_at_us = walk->answered_at_us;
        archive_encode_start(&archived, walk->db, walk->pass->id,
                             value_integer(value_at(reply, REPLY_NOW_MS)));
    }

    for (size_t i = 0; i < stale_count(reply); i++) {
        struct slice key = stale_row(reply, i, &walk->step.keys)->key;
        struct row *row = batch_add(&walk->step.carried, key);
        row->place = i;
        if (unsettled->lines)
            add_line(walk, reply, i, unsettled->lines);
        if (!unsettled->dumped_at_us)
            continue;
        row->detail = slice_copy(value_bytes(stale_field(reply, i, STALE_FINGERPRINT)));
        archive_encode_key(&archived, key, value_integer(stale_field(reply, i, STALE_EXPIRY)),
                           value_bytes(stale_field(reply, i, STALE_VALUE)));
    }
    stale_drop_done(reply, &walk->step.keys);
    if (unsettled->dumped_at_us)
        archive_append(&archived, on_archived, walk);
    else
        write_log(walk);
}

/* Whether it is a dry run that stands in for the rules, under sweep-dryrun. Only such a one is logged. */
static bool stands_in(const struct pass *pass)
{
    return pass->kind->only_looks && !(pass->options.given & OPTION_DRYRUN);
}

static enum stale_detail detail_for(const struct walk *walk)
{
    if (walk->pass->kind->only_looks)
        return stands_in(walk->pass) ? DETAIL_DESCRIPTION : DETAIL_ROW;
    return settings->sweep_archive ? DETAIL_DUMP : DETAIL_DESCRIPTION;
}

static void on_examined(struct walk *walk, const redisReply *reply)
{
    struct reaping *reaping = reaping_of(walk);
    bool is_dry_run = walk->pass->kind->only_looks, is_empty = stale_count(reply) == 0;
    if (!is_empty && detail_for(walk) == DETAIL_DUMP && !stale_field(reply, 0, STALE_VALUE)) {
        quota_spend(&reaping->quota, walk,
                    0); /* a reload has brought an archive, so the keys are asked for again */
        reap_keys(walk);
        return;
    }
    account_add_kept(&reaping->account, reply);
    if (is_dry_run || is_empty)
        count_taken(walk, reply, &walk->step.keys);
    if (!is_dry_run)
        sweeper_stats.archive_too_large += (uint64_t)value_integer(value_at(reply, REPLY_TOO_LARGE));
    if (!is_empty && (!is_dry_run || (stands_in(walk->pass) && settings->sweep_log))) {
        record(walk, reply);
        return;
    }
    stale_drop_done(reply, &walk->step.keys);
    reap_keys(walk);
}

/* Choosing the way */

static void on_brake_stored(void *context, const char *error)
{
    struct walk *walk = context;
    if (error)
        pass_note_error(walk->pass, error);
    walk_end(walk);
}

static void end_at_quota(struct walk *walk)
{
    int64_t deleted = quota_braked_at(&reaping_of(walk)->quota, walk);
    if (deleted == 0 || holds_rules_are_stopped()) {
        walk->step.reached.finished = true;
        walk_advance(walk);
        return;
    }
    walk->pass->checked += walk->step.checked;
    reaping_of(walk)->has_braked = true;
    char *why = alloc_printf("pass %s reached sweep-max-deletes with %" PRId64 " keys of db %d",
                             walk->pass->id, deleted, walk->db);
    holds_stop_rules(why, on_brake_stored, walk);
    free(why);
}

static void on_quota_awaited(void *walk)
{
    walk_pause(walk, reap_keys);
}

/* Each call to Redis leads back here, so a change of the settings binds the very next one. */
void reap_keys(struct walk *walk)
{
    struct reaping *reaping = reaping_of(walk);
    struct batch *keys = &walk->step.keys;
    verdict_prepare(&JUDGE_OF(walk), keys, reaping->account.kept);
    if (reaping->failures)
        keep_unrecorded(walk, keys);
    if (became_dry_run(walk->pass))
        runner_stop(walk->pass, NULL);

    int64_t most = MIN(quota_left(&reaping->quota, walk), (int64_t)MAX(batch_step_count(keys), 1));
    if (most == 0) {
        end_at_quota(walk);
    } else if (keys->count == 0) {
        walk_advance(walk);
    } else if (most == QUOTA_UNDECIDED) {
        loop_after(QUOTA_RETRY_US, on_quota_awaited, walk);
    } else if (walk->pass->kind->only_looks || is_recorded()) {
        quota_reserve(&reaping->quota, walk, most);
        struct control_call call = stale_examine(keys, walk->snapshot.counter, most, detail_for(walk));
        walk_send(walk, &call, on_examined);
    } else {
        quota_reserve(&reaping->quota, walk, most);
        delete_keys(walk);
    }
}
