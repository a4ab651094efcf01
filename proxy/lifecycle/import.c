/* import.c: LCN IMPORT. A step reads the old stamps that it finds, then brings them to their keys' nodes. */
#include "lifecycle/lcn.h"
#include "lifecycle/lifecycle.h"
#include "lifecycle/walk.h"

static struct script read_script = {.source =
#include "lifecycle/import_read.lua.h"
};
static struct script write_script = {.source =
#include "lifecycle/import_write.lua.h"
};

static void write_stamps(struct walk *walk);
static void read_stamps(struct walk *walk);

static void on_written(struct walk *walk, const redisReply *reply)
{
    walk->pass->affected += value_integer(value_at(reply, 0));
    walk->pass->skipped += value_integer(value_at(reply, 1));
    write_stamps(walk);
}

/* Sends the stamps that belong on one node, and is called again until none is left. */
static void write_stamps(struct walk *walk)
{
    struct batch *stamps = &walk->others, bound = {0};
    if (stamps->count == 0) {
        read_stamps(walk);
        return;
    }
    struct own_call call = {.script = &write_script, .node = topology_node(stamps->at[0].slot)};
    for (struct row *row = stamps->at; row < stamps->at + stamps->count; row++) {
        row->unwanted = topology_node(row->slot) == call.node;
        if (row->unwanted)
            batch_add(&bound, row->key, row->detail);
    }
    batch_prune(stamps);
    batch_encode(&bound, bound.count, &call.words);
    batch_free(&bound);
    walk_send(walk, &call, on_written);
}

static void on_read(struct walk *walk, const redisReply *reply)
{
    const redisReply *pairs = value_at(reply, 0);
    for (size_t i = 0; i < value_count(pairs); i += 2) {
        struct slice key = slice_from(value_bytes(value_at(pairs, i)), walk->pass->options.prefix.size);
        if (own_key_is(key))
            walk->pass->skipped++;
        else
            batch_add(&walk->others, key, value_bytes(value_at(pairs, i + 1)));
    }
    walk->pass->skipped += value_integer(value_at(reply, 1));
    batch_drop_first(&walk->keys, batch_step_count(&walk->keys));
    write_stamps(walk);
}

static void read_stamps(struct walk *walk)
{
    if (walk->keys.count == 0) {
        walk_advance(walk);
        return;
    }
    struct own_call call = {.script = &read_script, .aside = true};
    batch_encode(&walk->keys, batch_step_count(&walk->keys), &call.words);
    walk_send(walk, &call, on_read);
}

static void on_listed(struct walk *walk)
{
    for (size_t i = 0; i < walk->keys.count; i++)
        walk->keys.at[i].unwanted = !slice_starts_with(walk->keys.at[i].key, walk->pass->options.prefix);
    batch_prune(&walk->keys);
    read_stamps(walk);
}

/* The counter comes first, so that writes during the import already get numbers above it. */
static void step(struct walk *walk)
{
    if (walk->position.cursor == 0 && !topology_is_cluster()) {
        struct buffer counter = {0};
        buffer_append(&counter, walk->pass->options.prefix);
        buffer_append(&counter, SLICE("counter"));
        batch_add(&walk->keys, buffer_slice(&counter), SLICE(""));
        buffer_free(&counter);
    }
    walk_list_keys(walk, on_listed);
}

static void start(struct request *request)
{
    static const struct pass_kind kind = {.name = "import", .outcome = "imported", .step = step};
    struct options options;
    if (options_read(request, 2, OPTION_PREFIX, &options))
        pass_run_command(&kind, &options, request, NULL);
}

void lcn_import(struct request *request)
{
    struct words right = lifecycle_sweep_right();
    verb_require(request, &right, start);
}
