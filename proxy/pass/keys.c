/* keys.c: the keys of a database as the source of a walk, by SCAN.
 *
 * SCAN returns every key that is on its node from start to end, and promises nothing for a slot that moves
 * meanwhile. So in a Cluster a walk asks its master which slots it has at rest: before the first page, ten
 * times a second, and after the last. It hands on only the keys of slots that were at rest every time, and
 * those slots are then covered. When all walks have ended and slots remain, they go round again for these
 * alone, on whichever master has them now. A slot that keeps moving is left alone, and the pass says so. */
#include "pass/walk.h"

#include "base/glob.h"

#include <stdlib.h>
#include <utlist.h>

enum {
    CHECK_SLOTS_EVERY_US = 100 * MILLISECOND_US,
    ROUND_PAUSE_US = 200 * MILLISECOND_US, /* for a move to finish, and for a new master to become known */
    MOST_IDLE_ROUNDS = 5,                  /* in a row, that cover no further slot */
};

/* What a pass has seen of one database of a Cluster. */
struct coverage {
    int db;
    int rounds, idle_rounds;
    bool is_covered[SLOT_COUNT];
    uint32_t left[SLOT_COUNT];   /* keys that the first round found while their slot was moving */
    uint32_t handed[SLOT_COUNT]; /* keys that steps have been given */
    uint32_t met[SLOT_COUNT];    /* keys in this round */
    struct coverage *next;
};

static struct script list_script = {.source =
#include "pass/keyspace.lua.h"
};

static struct coverage *coverage_of(const struct walk *walk)
{
    struct coverage *coverage;
    LL_SEARCH_SCALAR(walk->pass->coverage, coverage, db, walk->db);
    if (!coverage) {
        coverage = alloc_zeroed(sizeof *coverage);
        coverage->db = walk->db;
        LL_PREPEND(walk->pass->coverage, coverage);
    }
    return coverage;
}

/* Which slots a master has at rest */

/* The word is "5" or "5-9" for slots that it has, and "[5->-id]" for one that it is handing over. */
static void read_slot_word(struct slice word, bool at_rest[SLOT_COUNT])
{
    bool is_moving = slice_take_prefix(&word, "[");
    struct slice number;
    int64_t first, last;
    if (!slice_split(&word, '-', &number) || !slice_to_integer(number, &first))
        return;
    if (is_moving || !slice_to_integer(word, &last))
        last = first;
    for (int64_t slot = first; slot <= last && slot_is_valid(slot); slot++)
        at_rest[slot] = !is_moving;
}

static void read_own_line(struct slice lines, bool at_rest[SLOT_COUNT])
{
    enum {
        WORDS_BEFORE_SLOTS = 8,
    };
    for (struct slice line, word; slice_split(&lines, '\n', &line);) {
        if (!slice_contains(line, SLICE(" myself,")))
            continue;
        for (int place = 0; slice_split(&line, ' ', &word); place++)
            if (place >= WORDS_BEFORE_SLOTS)
                read_slot_word(word, at_rest);
    }
}

/* Narrows the walk's slots to those that CLUSTER NODES shows at rest, and returns how many remain. */
static int narrow_slots(struct walk *walk, const redisReply *nodes)
{
    const struct coverage *coverage = coverage_of(walk);
    bool *at_rest = alloc_zeroed(SLOT_COUNT * sizeof *at_rest);
    read_own_line(value_bytes(nodes), at_rest);
    int count = 0;
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        at_rest[slot] &= !coverage->is_covered[slot] && (!walk->slots || walk->slots[slot]);
        count += at_rest[slot];
        if (at_rest[slot] && topology_node(slot) != walk->node)
            topology_doubt(); /* a step's questions about other keys go by the proxy's map */
    }
    free(walk->slots);
    walk->slots = at_rest;
    walk->slots_checked_us = clock_now_us();
    return count;
}

static void check_slots(struct walk *walk, walk_reader reader)
{
    struct control_call call = {.probe = true, .words = WORDS("CLUSTER", "NODES")};
    walk_send(walk, &call, reader);
}

/* Listing */

/* Nothing tells which keys of a moved slot the first round has seen. Doing a thing twice to a key does no
 * harm, but counting it twice does, so a pass that only looks passes over as many as it has had. */
static bool is_due(struct walk *walk, struct slice key)
{
    if (!walk->slots)
        return true;
    struct coverage *coverage = coverage_of(walk);
    int slot = slot_of_key(key);
    if (!walk->slots[slot]) {
        coverage->left[slot] += coverage->rounds == 0 && !own_key_is(key);
        return false;
    }
    if (++coverage->met[slot] <= coverage->handed[slot])
        return !walk->pass->kind->only_looks;
    coverage->handed[slot]++;
    return true;
}

static void read_page(struct walk *walk, const redisReply *reply)
{
    const struct pass *pass = walk->pass;
    const redisReply *keys = value_at(reply, 1);
    int64_t cursor = value_integer(value_at(reply, 0));
    walk->step.reached = (struct position){.cursor = cursor, .finished = cursor == 0};
    for (size_t i = 0; i < value_count(keys); i++) {
        struct slice key = value_bytes(value_at(keys, i));
        if (own_key_is(key) && !pass->kind->lists_own_keys)
            continue;
        walk->step.checked++;
        if ((!pass->match.data || glob_match(pass->match, key)) && is_due(walk, key))
            batch_add(&walk->step.keys, key);
    }
}

static void list_page(struct walk *walk, walk_reader reader)
{
    const struct listing *listing = walk->step.listing;
    struct control_call call = {.script = listing ? listing->script : &list_script, .probe = true};
    words_add_integer(&call.words, walk->position.cursor);
    words_add_integer(&call.words, walk->step_size);
    if (listing && listing->add_terms)
        listing->add_terms(walk, &call.words);
    walk->step.has_listed = false; /* so that this reply sizes the next step, whatever came before it */
    walk_send(walk, &call, reader);
}

static void on_listed(struct walk *walk, const redisReply *reply)
{
    read_page(walk, reply);
    if (walk->step.listing)
        walk->step.checked = value_integer(value_at(reply, 2));
    walk->step.after_listing(walk);
}

static void on_slots_checked(struct walk *walk, const redisReply *nodes)
{
    if (narrow_slots(walk, nodes) == 0 && coverage_of(walk)->rounds > 0) {
        walk->step.reached.finished = true;
        walk_advance(walk);
    } else {
        list_page(walk, on_listed);
    }
}

void walk_list_keys_by(struct walk *walk, const struct listing *listing, walk_action then)
{
    walk->step.listing = listing;
    walk->step.after_listing = then;
    if (topology_is_cluster() &&
        (!walk->slots || clock_now_us() - walk->slots_checked_us >= CHECK_SLOTS_EVERY_US))
        check_slots(walk, on_slots_checked);
    else
        list_page(walk, on_listed);
}

void walk_list_keys(struct walk *walk, walk_action then)
{
    walk_list_keys_by(walk, NULL, then);
}

/* Going round again */

static void on_last_check(struct walk *walk, const redisReply *nodes)
{
    struct coverage *coverage = coverage_of(walk);
    int count = narrow_slots(walk, nodes);
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        coverage->is_covered[slot] |= walk->slots[slot];
    if (count > 0)
        coverage->idle_rounds = 0;
    if (coverage->rounds > 0)
        walk->pass->slots_moved += count;
    walk->saw_its_slots = true;
    walk_end(walk);
}

void keys_finish_walk(struct walk *walk)
{
    if (walk->slots)
        check_slots(walk, on_last_check);
    else
        walk_end(walk);
}

static struct walk *find_walk(const struct pass *pass, const struct node *node, int db)
{
    struct walk *walk = pass->walks;
    while (walk && (walk->db != db || (node && walk->node != node)))
        walk = walk->next;
    return walk;
}

/* A walk that its kind has ended early, as at a limit, wants no more of its master's slots. */
static bool is_wanted(const struct pass *pass, const struct coverage *coverage, int slot)
{
    if (coverage->is_covered[slot])
        return false;
    const struct walk *walk = find_walk(pass, topology_node(slot), coverage->db);
    return !walk || walk->saw_its_slots;
}

static bool needs_round(const struct pass *pass, const struct coverage *coverage)
{
    for (int slot = 0; slot < SLOT_COUNT && coverage->idle_rounds < MOST_IDLE_ROUNDS; slot++)
        if (is_wanted(pass, coverage, slot))
            return true;
    return false;
}

static void start_round(struct pass *pass, struct coverage *coverage)
{
    coverage->rounds++;
    coverage->idle_rounds++;
    memset(coverage->met, 0, sizeof coverage->met);
    for (size_t i = 0; i < topology_master_count(); i++) {
        struct walk *walk = find_walk(pass, topology_master(i), coverage->db);
        if (!walk) {
            /* Its keys were counted on their old master, and are judged as of the start of the pass. */
            const struct snapshot *first = &find_walk(pass, NULL, coverage->db)->snapshot;
            walk = pass_add_walk(pass, NULL, coverage->db);
            walk->node = topology_master(i);
            walk->snapshot = (struct snapshot){.now_ms = first->now_ms, .current = first->current};
        } else if (!walk->saw_its_slots) {
            continue;
        }
        walk_queue_again(walk, ROUND_PAUSE_US);
    }
}

bool keys_walk_moved_slots(struct pass *pass)
{
    bool goes_on = false;
    for (struct coverage *coverage = pass->coverage; coverage; coverage = coverage->next) {
        if (pass->stopping || pass->error || pass->cut_short || !needs_round(pass, coverage))
            continue;
        topology_doubt();
        start_round(pass, coverage);
    }
    for (const struct walk *walk = pass->walks; walk; walk = walk->next)
        goes_on |= walk->state != WALK_ENDED;
    return goes_on;
}

void keys_end_coverage(struct pass *pass)
{
    struct coverage *coverage, *next;
    LL_FOREACH_SAFE (pass->coverage, coverage, next) {
        for (int slot = 0; slot < SLOT_COUNT && coverage->idle_rounds == MOST_IDLE_ROUNDS; slot++) {
            bool is_left = is_wanted(pass, coverage, slot);
            pass->slots_skipped += is_left;
            pass->skipped += is_left ? coverage->left[slot] : 0;
        }
        free(coverage);
    }
    pass->coverage = NULL;
}
