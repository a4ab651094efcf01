/* import.c: LCN IMPORT. A step reads the old stamps that it finds, then brings them to their keys' nodes. */
#include "lifecycle/lcn.h"
#include "pass/keyspace.h"
#include "pass/room.h"
#include "pass/runner.h"
#include "stamp/stamp.h"
#include "verb/rights.h"

static struct script read_script = {.source =
#include "lcn/import_read.lua.h"
};
static struct script write_script = {.source =
#include "lcn/import_write.lua.h"
};

static void write_stamps(struct walk *walk);

static void add_room(const struct walk *walk, struct words *words)
{
    room_add_term(walk, walk->pass->state, words);
}

static void on_written(struct walk *walk, const redisReply *reply)
{
    walk->pass->affected += value_integer(value_at(reply, 0));
    walk->pass->skipped += value_integer(value_at(reply, 1));
    room_read(walk, walk->pass->state, value_at(reply, 2));
}

static const struct stage writing = {
    .script = &write_script,
    .writes = true,
    .follows_keys = true,
    .add_terms = add_room,
    .read = on_written,
    .then = write_stamps,
};

/* Writes the stamps that belong on one node, and is called again until none is left. */
static void write_stamps(struct walk *walk)
{
    struct batch *stamps = &walk->step.carried, *of_one_node = &walk->step.keys;
    if (stamps->count == 0) {
        walk_advance(walk);
        return;
    }
    const struct node *node = topology_node(stamps->at[0].slot);
    for (size_t i = 0; i < stamps->count; i++) {
        struct row *row = &stamps->at[i];
        row->unwanted = topology_node(row->slot) == node;
        if (row->unwanted)
            batch_add_with_detail(of_one_node, row->key, row->detail);
    }
    batch_prune(stamps);
    batch_sort(of_one_node);
    room_run(walk, &writing);
}

/* Carries each old stamp on, under the name of the key that it belongs to. */
static void on_read(struct walk *walk, const redisReply *reply)
{
    const redisReply *pairs = value_at(reply, 0);
    for (size_t i = 0; i < value_count(pairs); i += 2) {
        struct slice key = slice_from(value_bytes(value_at(pairs, i)), walk->pass->options.prefix.size);
        if (own_key_is(key) || (stamp_is_exempt(key) && !slice_equal(key, SLICE("counter"))))
            walk->pass->skipped++;
        else
            batch_add_with_detail(&walk->step.carried, key, value_bytes(value_at(pairs, i + 1)));
    }
    walk->pass->skipped += value_integer(value_at(reply, 1));
}

static const struct stage reading = {.script = &read_script, .read = on_read, .then = write_stamps};

static void on_listed(struct walk *walk, const redisReply *reply)
{
    struct batch *keys = &walk->step.keys;
    keyspace_read(walk, reply);
    for (size_t i = 0; i < keys->count; i++)
        keys->at[i].unwanted = !slice_starts_with(keys->at[i].key, walk->pass->options.prefix);
    batch_prune(keys);
    stage_run(walk, &reading, keys);
}

static void add_old_counter(struct walk *walk)
{
    struct buffer name = {0};
    buffer_append(&name, walk->pass->options.prefix);
    buffer_append(&name, SLICE("counter"));
    batch_add(&walk->step.keys, buffer_slice(&name));
    buffer_free(&name);
}

/* The counter comes first, so that writes during the import already get numbers above it. */
static void step(struct walk *walk)
{
    if (walk->position.cursor == 0 && !topology_is_cluster())
        add_old_counter(walk);
    keyspace_list(walk, on_listed);
}

static const struct pass_kind kind = {
    .name = "import",
    .outcome = "imported",
    .state_size = sizeof(struct shortfall),
    .step = step,
};

static void start(struct request *request)
{
    struct options options;
    if (options_read(request, 2, OPTION_PREFIX | OPTION_FORCE | OPTION_ASYNC, &options))
        runner_start_command(&kind, &options, request);
}

void lcn_import(struct request *request)
{
    rights_require_sweeping(request, start);
}
