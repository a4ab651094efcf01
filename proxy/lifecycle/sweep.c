#include "lifecycle/sweep.h"

#include "base/loop.h"
#include "lifecycle/archive.h"
#include "lifecycle/idle_clock.h"
#include "lifecycle/lcn.h"
#include "lifecycle/lifecycle.h"
#include "lifecycle/rules.h"

#include <sys/param.h>

enum {
    IDLE_CLOCK_SLACK_MS = 2000, /* how far an idle time can fall short of the truth */
};

static struct script drop_script = {.source =
#include "lifecycle/drop.lua.h"
};
static struct script count_script = {.source =
#include "lifecycle/count.lua.h"
};
static struct script dump_script = {.source =
#include "lifecycle/dump.lua.h"
};
static struct script delete_script = {.source =
#include "lifecycle/delete.lua.h"
};

static void reap(struct walk *walk);

static bool is_dry_run(const struct walk *walk)
{
    return walk->pass->options.given & OPTION_DRYRUN;
}

/* A call of one of the scripts that include stale.lua. */
static struct own_call stale_call(const struct walk *walk, struct script *script, const struct batch *keys,
                                  bool archiving)
{
    struct own_call call = {.script = script, .aside = script != &delete_script};
    words_add_integer(&call.words, walk->marks.counter);
    words_add_integer(&call.words, archiving ? settings->sweep_archive_max_key_size : -1);
    batch_encode(keys, batch_step_count(keys), &call.words);
    idle_clock_vouch(&call);
    return call;
}

static void count_deleted(struct walk *walk, const redisReply *reply)
{
    walk->pass->affected += value_integer(reply);
    if (!is_dry_run(walk))
        sweeper_stats.keys_swept += (uint64_t)value_integer(reply);
}

static void on_deleted(struct walk *walk, const redisReply *reply)
{
    count_deleted(walk, reply);
    batch_drop_first(&walk->keys, batch_step_count(&walk->keys));
    reap(walk);
}

static void on_archived_deleted(struct walk *walk, const redisReply *reply)
{
    count_deleted(walk, reply);
    batch_free(&walk->others);
    walk_pause(walk, reap);
}

static void keep_unarchived(struct walk *walk, struct batch *keys)
{
    sweeper_stats.archive_failures += keys->count;
    walk->pass->skipped += (int64_t)keys->count;
    batch_free(keys);
}

/* DUMP has reset the keys' idle clocks, so all that can still be asked is that nobody used them since. */
static void delete_archived(struct walk *walk)
{
    int64_t since_dump_ms = (clock_now_us() - walk->dumped_at_us) / MILLISECOND_US;
    rules_apply(walk, &walk->others);
    for (size_t i = 0; i < walk->others.count; i++) {
        struct row *row = &walk->others.at[i];
        row->unused_ms = MIN(row->unused_ms, MAX(since_dump_ms - IDLE_CLOCK_SLACK_MS, 0));
    }
    struct own_call call = stale_call(walk, &delete_script, &walk->others, true);
    walk_send(walk, &call, on_archived_deleted);
}

static void on_archived(void *context, const char *error)
{
    struct walk *walk = context;
    if (error) {
        pass_note_error(walk->pass, error);
        walk->pass->archive_failed = true;
        keep_unarchived(walk, &walk->others);
        reap(walk);
        return;
    }
    sweeper_stats.keys_archived += walk->others.count;
    delete_archived(walk);
}

/* Moves a key on to `others`, with its fingerprint in place of its stamp. */
static void take_dump(struct walk *walk, const redisReply *dump, struct buffer *records)
{
    const struct row *seen = &walk->keys.at[value_integer(value_at(dump, 0))];
    struct row *row = batch_add(&walk->others, seen->key, value_bytes(value_at(dump, 1)));
    row->lcn = seen->lcn;
    row->written_ms = seen->written_ms;
    archive_encode(records, walk->db, row->key, value_integer(value_at(dump, 2)),
                   value_bytes(value_at(dump, 3)));
}

static void on_dumped(struct walk *walk, const redisReply *reply)
{
    int64_t too_large = value_integer(value_at(reply, 1));
    sweeper_stats.archive_too_large += (uint64_t)too_large;
    walk->pass->skipped += too_large;
    walk->dumped_at_us = clock_now_us();

    struct buffer records = {0};
    const redisReply *dumps = value_at(reply, 2);
    for (size_t i = 0; i < value_count(dumps); i++)
        take_dump(walk, value_at(dumps, i), &records);
    int64_t first_put_off = value_integer(value_at(reply, 0));
    batch_drop_first(&walk->keys, first_put_off < 0 ? batch_step_count(&walk->keys) : (size_t)first_put_off);
    if (walk->others.count > 0)
        archive_append(&records, on_archived, walk);
    else
        reap(walk);
}

/* Deals with the first of the step's keys, and is called again until none is left. */
static void reap(struct walk *walk)
{
    rules_apply(walk, &walk->keys);
    if (walk->pass->archive_failed)
        keep_unarchived(walk, &walk->keys);
    bool archiving = settings->sweep_archive != NULL;
    if (is_dry_run(walk) && !archiving && !walk->marks.may_have_queues) {
        walk->pass->affected += (int64_t)walk->keys.count; /* count.lua could rule out none of them */
        batch_free(&walk->keys);
    }
    if (walk->keys.count == 0) {
        walk_advance(walk);
        return;
    }
    struct script *script = is_dry_run(walk) ? &count_script : archiving ? &dump_script : &delete_script;
    struct own_call call = stale_call(walk, script, &walk->keys, archiving);
    walk_send(walk, &call, script == &dump_script ? on_dumped : on_deleted);
}

static void drop_stamps(struct walk *walk);

static void on_dropped(struct walk *walk, const redisReply *reply)
{
    sweeper_stats.stamps_dropped += (uint64_t)value_integer(reply);
    batch_drop_first(&walk->others, batch_step_count(&walk->others));
    drop_stamps(walk);
}

static void drop_stamps(struct walk *walk)
{
    if (walk->others.count == 0) {
        reap(walk);
        return;
    }
    struct own_call call = {.script = &drop_script};
    batch_encode(&walk->others, batch_step_count(&walk->others), &call.words);
    walk_send(walk, &call, on_dropped);
}

static void on_look(struct walk *walk, const redisReply *reply)
{
    struct sighting sighting =
        look_read(reply, &walk->position, &walk->keys, is_dry_run(walk) ? NULL : &walk->others);
    if (sighting.counter < walk->marks.counter) {
        walk->pass->cut_short = "ended because the counter fell, as after a flush or a restore";
        walk_end(walk);
        return;
    }
    if (sighting.slot_unsettled) {
        position_leave_slot(&sighting.next);
        walk->pass->slots_skipped++;
        topology_doubt();
    }
    walk->marks.counter = sighting.counter;
    walk->reached = sighting.next;
    walk->checked_in_step = sighting.checked;
    sweeper_stats.stamps_checked += (uint64_t)sighting.checked;
    sweeper_stats.stamps_damaged += (uint64_t)sighting.damaged;
    drop_stamps(walk);
}

void sweep_step(struct walk *walk)
{
    struct position *position = &walk->position;
    while (position->slot != NO_SLOT && !position->finished && topology_node(position->slot) != walk->node)
        position_leave_slot(position);
    if (position->finished) {
        walk_end(walk);
        return;
    }
    struct look_terms terms = {rules_widest_limits(walk), BATCH_STEP_SIZE,
                               .finds_all_gone = walk->pass->by_rules};
    struct own_call call = look_call(walk->node, walk->db, position, terms);
    walk_send(walk, &call, on_look);
}

static void start(struct request *request)
{
    static const struct pass_kind sweep = {
        .name = "sweep", .outcome = "deleted", .walks_stamps = true, .step = sweep_step};
    static const struct pass_kind dry_run = {.name = "dry run",
                                             .outcome = "to delete",
                                             .walks_stamps = true,
                                             .only_looks = true,
                                             .step = sweep_step};

    struct options options;
    if (!options_read(request, 2, OPTION_MATCH | OPTION_CONDITIONS | OPTION_DRYRUN | OPTION_ASYNC, &options))
        return;
    if (!conditions_any(&options.conditions)) {
        request_fail(request, "ERR LCN SWEEP needs a condition: BELOW, LAG, OLDER-THAN or UNUSED-FOR");
        return;
    }
    if (options.conditions.unused_for_ms > idle_clock_horizon_ms())
        log_warning("no key meets UNUSED-FOR yet: Redis's idle times lost their meaning %lld s ago",
                    (long long)(idle_clock_horizon_ms() / 1000));
    pass_run_command(options.given & OPTION_DRYRUN ? &dry_run : &sweep, &options, request, NULL);
}

void lcn_sweep(struct request *request)
{
    struct words right = lifecycle_sweep_right();
    verb_require(request, &right, start);
}
