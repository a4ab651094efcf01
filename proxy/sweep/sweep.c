#include "sweep/sweep.h"

#include "feed/feed.h"
#include "lcn/clearing.h"
#include "pass/keyspace.h"
#include "pass/stage.h"

#include <stdlib.h>

static struct script drop_script = {.source =
#include "sweep/drop.lua.h"
};

static bool lists_keys(const struct walk *walk)
{
    return verdict_reaches_unstamped(&walk->pass->options, walk->db);
}

/* Through the keys */

static void on_listed(struct walk *walk, const redisReply *reply)
{
    keyspace_read(walk, reply);
    walk->step.reached.part = PART_KEYS;
    reap_keys(walk);
}

/* Through the stamps */

static void add_feed(const struct walk *walk, struct words *words)
{
    feed_add_argument(words, walk->node, walk->db);
}

static void on_dropped(struct walk *walk, const redisReply *reply)
{
    (void)walk;
    sweeper_stats.stamps_dropped += (uint64_t)value_integer(reply);
}

static const struct stage dropping = {
    .script = &drop_script,
    .writes = true,
    .add_terms = add_feed,
    .read = on_dropped,
    .then = reap_keys,
};

static void on_scanned(struct walk *walk, const redisReply *reply)
{
    struct step *step = &walk->step;
    struct batch *gone = &step->carried;
    struct scan_result result = scan_step_read(reply, &walk->position, &step->keys, gone);
    if (result.counter < walk->snapshot.counter) {
        walk->pass->cut_short = "ended because the counter fell, as after a flush or a restore";
        walk_end(walk);
        return;
    }
    if (result.slot_unsettled) {
        position_leave_slot(&result.next);
        walk->pass->slots_skipped++;
        topology_doubt();
    }
    walk->snapshot.counter = result.counter;
    step->reached = result.next;
    if (walk->position.part == PART_STAMPS)
        step->checked = result.checked;
    else if (result.next.finished)
        step->reached = (struct position){.part = PART_KEYS};
    sweeper_stats.stamps_checked += (uint64_t)result.checked;
    sweeper_stats.stamps_damaged += (uint64_t)result.damaged;
    stage_run(walk, &dropping, gone);
}

static void scan_stamps(struct walk *walk)
{
    struct position *position = &walk->position;
    while (position->slot != NO_SLOT && !position->finished && topology_node(position->slot) != walk->node)
        position_leave_slot(position);
    if (position->finished) {
        walk->step.reached = (struct position){.part = PART_KEYS, .finished = position->part == PART_STAMPS};
        walk_advance(walk);
        return;
    }
    struct scan_step_terms terms = {
        .limits = position->part == PART_STAMPS ? verdict_widest_limits(&JUDGE_OF(walk)) : LIMITS_MET_BY_NONE,
        .count = walk->step_size,
        .presence = walk->pass->kind->in_background ? PRESENCE_OF_ALL : PRESENCE_OF_NONE,
    };
    struct control_call call = scan_step_call(walk->node, walk->db, position, terms);
    walk_send(walk, &call, on_scanned);
}

/* Each step */

static bool could_delete(const struct walk *walk)
{
    struct limits limits = verdict_widest_limits(&JUDGE_OF(walk));
    return !limits_are_met_by_none(&limits);
}

static struct position first_position(const struct walk *walk)
{
    bool deletes = could_delete(walk), deletes_by_stamps = deletes && !lists_keys(walk);
    struct position position = position_first();
    if (deletes_by_stamps)
        position.part = PART_STAMPS;
    else if (walk->pass->kind->in_background &&
             clearing_wants_full_walk(walk->node, walk->db, walk->snapshot.stamp_count))
        position.part = deletes ? PART_DEAD_STAMPS : PART_STAMPS;
    else
        position = (struct position){.part = PART_KEYS};
    return position;
}

/* A command that a hold keeps from some keys ends in an error, and the background pass says so in its line.
 */
static void note_hindrance(struct walk *walk)
{
    struct reaping *reaping = walk->pass->state;
    if (reaping->has_braked || buffer_size(&reaping->hindrance) > 0 ||
        verdict_hindrance(&JUDGE_OF(walk), &reaping->hindrance) == HINDERED_NOT ||
        walk->pass->kind->in_background)
        return;
    char *error = alloc_printf("ERR %.*s", (int)buffer_size(&reaping->hindrance),
                               buffer_slice(&reaping->hindrance).data);
    pass_note_error(walk->pass, error);
    free(error);
}

static void on_own_keys_counted(struct walk *walk, const redisReply *reply)
{
    struct reaping *reaping = walk->pass->state;
    quota_read_count(&reaping->quota, walk, reply);
    walk->step.reached = walk->position;
    walk_advance(walk);
}

void sweep_step(struct walk *walk)
{
    struct reaping *reaping = walk->pass->state;
    struct control_call count;
    reap_tidy(reaping, walk);
    quota_forfeit(&reaping->quota, walk);
    note_hindrance(walk);
    if (walk->position.part == PART_UNCHOSEN)
        walk->position = first_position(walk);

    bool among_keys = walk->position.part == PART_KEYS;
    bool drops_stamps = walk->pass->kind->in_background && !among_keys;
    if (!drops_stamps && !could_delete(walk))
        walk_end(walk);
    else if (quota_needs_count(&reaping->quota, walk, &count))
        walk_send(walk, &count, on_own_keys_counted);
    else if (among_keys)
        keyspace_list(walk, on_listed);
    else
        scan_stamps(walk);
}

void sweep_describe(const struct pass *pass, struct buffer *line)
{
    const struct reaping *reaping = pass->state;
    account_describe(&reaping->account, pass->kind->only_looks, line);
    if (reaping->has_braked)
        buffer_printf(line, "; reached sweep-max-deletes, so the rules are held until LCN RESUME");
    else if (buffer_size(&reaping->hindrance) > 0 && pass->kind->in_background)
        buffer_printf(line, "; %.*s", (int)buffer_size(&reaping->hindrance),
                      buffer_slice(&reaping->hindrance).data);
}

void sweep_release(struct pass *pass)
{
    struct reaping *reaping = pass->state;
    reap_tidy(reaping, NULL);
    account_free(&reaping->account);
    quota_free(&reaping->quota);
    buffer_free(&reaping->hindrance);
}
