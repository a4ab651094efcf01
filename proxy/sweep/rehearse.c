#include "sweep/verdict.h"

#include "archive/archive.h"
#include "settings/settings.h"
#include "sweep/job_queues.h"
#include "use/use.h"

#include <endian.h>
#include <stdlib.h>

static struct script list_all_script = {.source =
#include "pass/keyspace.lua.h"
};
static struct script list_script = {.source =
#include "sweep/list.lua.h"
};
static struct script rehearse_script = {.source =
#include "sweep/rehearse.lua.h"
};

/* The keys that would go, while Redis is asked whether they are a job queue's. */
struct suspects {
    struct walk *walk;
    struct queue_key keys[];
};

static const struct proposal *proposal_of(const struct walk *walk)
{
    return walk->pass->state;
}

/* Adds a copy of the row, which the caller then removes from its own batch. */
static struct row *copy_row(struct batch *to, const struct row *row, enum kept_reason kept)
{
    struct row *copy = batch_add(to, row->key);
    struct slice key = copy->key;
    *copy = *row;
    copy->key = key;
    copy->kept = kept;
    copy->unwanted = false;
    return copy;
}

static void set_aside(struct walk *walk, struct row *row, enum kept_reason kept)
{
    copy_row(&walk->step.carried, row, kept);
    row->unwanted = true;
}

/* Replicas, and reads that the idle clock has yet to show */

static void on_use_known(void *context)
{
    struct walk *walk = context;
    struct batch *keys = &walk->step.keys;
    ARRAY_FOREACH (struct row, row, keys->at, keys->count)
        if (row->use != USE_NONE)
            set_aside(walk, row, kept_for_use(row->use));
    batch_prune(keys);
    proposal_of(walk)->rehearsed(walk);
}

/* Job queues */

static void on_queues_known(void *context, const char *error)
{
    struct suspects *suspects = context;
    struct walk *walk = suspects->walk;
    struct batch *keys = &walk->step.keys;
    for (size_t i = 0; i < keys->count; i++) {
        if (!suspects->keys[i].system)
            continue;
        struct ruling ruling = verdict_ruling(&JUDGE_OF(walk), keys->at[i].key);
        if (!job_queues_is_named_by(&suspects->keys[i], verdict_pattern(&JUDGE_OF(walk), &ruling)))
            set_aside(walk, &keys->at[i], KEPT_JOB_QUEUE);
    }
    free(suspects);
    batch_prune(keys);
    if (error)
        walk_fail(walk, error);
    else if (use_matters(keys))
        use_ask(walk->node, walk->db, keys, READ_TO_JUDGE, on_use_known, walk);
    else
        proposal_of(walk)->rehearsed(walk);
}

static void spare_job_queues(struct walk *walk)
{
    const struct batch *keys = &walk->step.keys;
    struct suspects *suspects = alloc_zeroed(sizeof *suspects + keys->count * sizeof *suspects->keys);
    suspects->walk = walk;
    for (size_t i = 0; i < keys->count; i++)
        suspects->keys[i] =
            (struct queue_key){.name = keys->at[i].key, .type = (enum key_type)keys->at[i].type};
    size_t count = proposal_of(walk)->proposer == BY_STAMPS ? 0 : keys->count;
    job_queues_recognise(suspects->keys, count, walk->db, on_queues_known, suspects);
}

/* Stamps and idle times */

static void add_terms(const struct walk *walk, struct words *words)
{
    bool only_lists = proposal_of(walk)->proposer == BY_STAMPS;
    bool measures = proposal_of(walk)->rehearses && !only_lists;
    words_add_integer(words, measures);
    words_add_integer(words, only_lists);
    words_add_integer(words, measures && archive_is_on() ? archive_max_key_size() : -1);
}

static int64_t take_integer(struct slice *facts)
{
    uint64_t value;
    memcpy(&value, facts->data, sizeof value);
    *facts = slice_from(*facts, sizeof value);
    return (int64_t)le64toh(value);
}

static bool is_objection(enum kept_reason kept)
{
    return kept == KEPT_WRITTEN || kept == KEPT_USED || kept == KEPT_LAST_USE || kept == KEPT_UNSTAMPED;
}

/* All rows go to step.carried for now, as the stage empties step.keys. */
static void on_judged(struct walk *walk, const redisReply *reply)
{
    int64_t counter = value_integer(value_at(reply, 0));
    struct slice reasons = value_bytes(value_at(reply, 1)), facts = value_bytes(value_at(reply, 2));
    if (counter >= walk->snapshot.counter)
        walk->snapshot.counter = counter;
    else if (counter >= 0 && proposal_of(walk)->proposer != BY_STAMPS)
        walk->snapshot.counter = INT64_MAX;
    for (size_t i = 0; i < reasons.size; i++) {
        const struct row *judged = &walk->step.keys.at[i];
        enum kept_reason kept = (enum kept_reason)reasons.data[i];
        sweeper_stats.stamps_damaged += kept == KEPT_DAMAGED;
        struct row *row =
            copy_row(&walk->step.carried, judged, judged->kept && is_objection(kept) ? KEPT_SPECIFIC : kept);
        if (kept != KEPT_NOT)
            continue;
        row->type = (int)take_integer(&facts);
        row->lcn = take_integer(&facts);
        row->bytes = take_integer(&facts);
    }
}

static void on_all_judged(struct walk *walk)
{
    if (walk->snapshot.counter == INT64_MAX) {
        walk->pass->cut_short = "ended because the counter fell, as after a flush or a restore";
        walk_end(walk);
        return;
    }
    struct batch *all = &walk->step.carried;
    for (size_t i = 0; i < all->count; i++) {
        all->at[i].unwanted = all->at[i].kept == KEPT_NOT;
        if (all->at[i].unwanted)
            copy_row(&walk->step.keys, &all->at[i], KEPT_NOT);
    }
    batch_prune(all);
    spare_job_queues(walk);
}

static const struct stage judging = {
    .script = &rehearse_script,
    .add_terms = add_terms,
    .read = on_judged,
    .then = on_all_judged,
};

/* Names */

/* A row that goes on to Redis notes in `kept` whether an objection has narrowed its limits. */
void rehearse(struct walk *walk)
{
    struct batch *keys = &walk->step.keys;
    sweeper_stats.stamps_checked += (uint64_t)walk->step.checked;
    for (size_t i = 0; i < keys->count; i++) {
        struct ruling ruling = verdict_apply(&JUDGE_OF(walk), &keys->at[i]);
        keys->at[i].kept = ruling.objector ? KEPT_SPECIFIC : KEPT_NOT;
        if (ruling.kept != KEPT_NOT)
            set_aside(walk, &keys->at[i], ruling.kept);
    }
    batch_prune(keys);
    batch_sort(keys);
    stage_run(walk, &judging, keys);
}

/* Listing */

/* In a Cluster each slot has stamps of its own, and a script would take too long to find a key's slot. */
static bool can_sift(const struct walk *walk)
{
    return !topology_is_cluster() && !verdict_widest_limits(&JUDGE_OF(walk)).unstamped;
}

static void add_sieve(const struct walk *walk, struct words *words)
{
    struct limits widest = verdict_widest_limits(&JUDGE_OF(walk));
    words_add_own_key(words, OWN_STAMPS, NO_SLOT);
    words_add_integer(words, widest.above);
    words_add_integer(words, widest.below);
    words_add_integer(words, widest.written_by_ms);
}

void rehearse_next_keys(struct walk *walk)
{
    static const struct listing sifting = {.script = &list_script, .add_terms = add_sieve};
    walk_list_keys_by(walk, can_sift(walk) ? &sifting : NULL, rehearse);
}

struct control_call rehearse_listing_call(const struct walk *walk, int64_t cursor, int64_t count)
{
    struct control_call call = {.script = can_sift(walk) ? &list_script : &list_all_script, .probe = true};
    words_add_integer(&call.words, cursor);
    words_add_integer(&call.words, count);
    if (call.script == &list_script)
        add_sieve(walk, &call.words);
    return call;
}
