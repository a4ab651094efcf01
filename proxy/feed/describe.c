#include "feed/describe.h"

#include "base/gather.h"
#include "upstream/control.h"

#include <stdlib.h>

static struct script describe_script = {.source =
#include "feed/describe.lua.h"
};
static struct script half_script = {.source =
#include "feed/describe_half.lua.h"
};

struct change {
    struct description *description;
    const struct row *row;
    int64_t lcn;
    bool exists, is_asked;
    struct change *next; /* in the same call */
};

struct description {
    int db;
    struct gather gather;
    char *error;
    describe_done done;
    void *context;
    size_t count;
    struct change changes[];
};

static void finish(struct gather *gather)
{
    struct description *description = CONTAINER_OF(gather, struct description, gather);
    struct buffer out = {0};
    resp_array(&out, description->count);
    for (size_t i = 0; i < description->count; i++) {
        const struct change *change = &description->changes[i];
        resp_array(&out, 3);
        resp_bulk(&out, change->row->key);
        resp_integer(&out, change->lcn);
        resp_bulk_text(&out, change->exists ? "set" : "gone");
    }
    description->done(description->context, &out, description->error);
    buffer_free(&out);
    free(description->error);
    free(description);
}

static void arrive(struct description *description, const redisReply *reply)
{
    if (value_is_error(reply) && !description->error)
        description->error = alloc_copy(reply->str, reply->len);
    gather_arrive(&description->gather);
}

static void on_number(void *context, const redisReply *reply)
{
    struct change *change = context;
    change->lcn = value_integer(reply);
    arrive(change->description, reply);
}

static void on_existence(void *context, const redisReply *reply)
{
    struct change *change = context;
    change->exists = value_integer(reply) > 0;
    arrive(change->description, reply);
}

static void ask_in_halves(struct change *change)
{
    struct description *description = change->description;
    struct control_call of_key = {.script = &half_script,
                                  .db = description->db,
                                  .slot = change->row->slot,
                                  .follow_ask = true,
                                  .probe = true};
    struct control_call of_stamp = of_key;
    control_call_add_key(&of_key, change->row->key);
    control_call_add_own_key(&of_stamp, OWN_STAMPS);
    words_add(&of_stamp.words, change->row->key);
    gather_expect(&description->gather);
    control_send(&of_key, on_existence, change);
    gather_expect(&description->gather);
    control_send(&of_stamp, on_number, change);
}

static void on_described(void *context, const redisReply *reply)
{
    struct change *first = context;
    struct description *description = first->description;
    size_t at = 0;
    for (struct change *change = first; change && !value_is_error(reply); change = change->next) {
        change->lcn = value_integer(value_at(reply, at++));
        int64_t existence = value_integer(value_at(reply, at++));
        change->exists = existence > 0;
        if (existence < 0)
            ask_in_halves(change);
    }
    arrive(description, reply);
}

static void add_runs(const struct change *change, struct words *words)
{
    while (change) {
        int slot = change->row->slot;
        int64_t count = 0;
        for (const struct change *same = change; same && same->row->slot == slot; same = same->next)
            count++;
        words_add_text(words, own_key(OWN_STAMPS, slot).text);
        words_add_integer(words, count);
        for (; count > 0; count--, change = change->next)
            words_add(words, change->row->key);
    }
}

/* Asks about this key and as many later ones on its node as make a short script. */
static void ask_from(struct description *description, size_t index)
{
    struct change *first = &description->changes[index], *last = first;
    struct control_call call = {.script = &describe_script,
                                .db = description->db,
                                .node = topology_node(first->row->slot),
                                .probe = true};
    for (size_t count = 1; ++index < description->count && count < BATCH_STEP_SIZE;) {
        struct change *change = &description->changes[index];
        if (change->is_asked || topology_node(change->row->slot) != call.node)
            continue;
        change->is_asked = true;
        last = last->next = change;
        count++;
    }
    add_runs(first, &call.words);
    gather_expect(&description->gather);
    control_send(&call, on_described, first);
}

void describe_keys(const struct batch *keys, int db, describe_done done, void *context)
{
    struct description *description = alloc_zeroed(sizeof *description + keys->count * sizeof(struct change));
    *description = (struct description){.db = db, .done = done, .context = context, .count = keys->count};
    for (size_t i = 0; i < keys->count; i++)
        description->changes[i] = (struct change){.description = description, .row = &keys->at[i]};
    gather_begin(&description->gather, finish);
    for (size_t i = 0; i < keys->count; i++)
        if (!description->changes[i].is_asked)
            ask_from(description, i);
    gather_end(&description->gather);
}
