#include "pass/scan_step.h"

#include <sys/param.h>

static struct script scan_step_script = {.source =
#include "pass/scan_step.lua.h"
};

enum scan_step_field {
    STEP_HASHES_DONE,
    STEP_CURSOR,
    STEP_UNSETTLED,
    STEP_CHECKED,
    STEP_DAMAGED,
    STEP_COUNTER,
    STEP_FOUND,
    STEP_NUMBERS,
    STEP_GONE,
};

struct position position_first(void)
{
    return (struct position){.slot = topology_is_cluster() ? 0 : NO_SLOT};
}

void position_leave_slot(struct position *position)
{
    position->cursor = 0;
    position->finished = position->slot == NO_SLOT || ++position->slot == SLOT_COUNT;
}

static void add_terms(struct words *words, struct scan_step_terms terms, int64_t cursor)
{
    limits_encode(&terms.limits, words);
    words_add_integer(words, terms.count);
    words_add_integer(words, terms.presence);
    words_add_integer(words, terms.wants_numbers);
    words_add_integer(words, cursor);
}

struct control_call scan_step_call(struct node *node, int db, const struct position *from,
                                   struct scan_step_terms terms)
{
    struct control_call call = {
        .script = &scan_step_script, .db = db, .node = node, .slot = NO_SLOT, .probe = true};
    add_terms(&call.words, terms, from->cursor);
    struct position at = *from;
    do {
        words_add_own_key(&call.words, OWN_STAMPS, at.slot);
        position_leave_slot(&at);
    } while (!at.finished && at.slot <= from->slot + from->width && topology_node(at.slot) == node);
    return call;
}

struct control_call scan_step_call_unsettled(int db, int slot, const struct limits *limits)
{
    struct control_call call = {
        .script = &scan_step_script, .db = db, .slot = slot, .follow_ask = true, .probe = true};
    control_call_add_own_key(&call, OWN_STAMPS);
    struct scan_step_terms terms = {
        .limits = limits->unused_ms > 0 ? LIMITS_MET_BY_NONE : *limits,
        .count = INT32_MAX,
        .presence = PRESENCE_OF_NONE,
        .wants_numbers = true,
    };
    add_terms(&call.words, terms, 0);
    words_add_own_key(&call.words, OWN_STAMPS, slot);
    return call;
}

static void read_keys(const redisReply *keys, const redisReply *numbers, struct batch *batch)
{
    for (size_t i = 0; i < value_count(keys); i++) {
        struct slice key = value_bytes(value_at(keys, i));
        if (!own_key_is(key))
            batch_add(batch, key)->lcn = value_integer(value_at(numbers, i));
    }
}

struct scan_result scan_step_read(const redisReply *reply, const struct position *from, struct batch *found,
                                  struct batch *gone)
{
    struct scan_result result = {
        .next = *from,
        .slot_unsettled = value_integer(value_at(reply, STEP_UNSETTLED)) != 0,
        .checked = value_integer(value_at(reply, STEP_CHECKED)),
        .damaged = value_integer(value_at(reply, STEP_DAMAGED)),
        .counter = value_integer(value_at(reply, STEP_COUNTER)),
    };
    int64_t hashes_done = value_integer(value_at(reply, STEP_HASHES_DONE));
    for (int64_t i = 0; i < hashes_done; i++)
        position_leave_slot(&result.next);
    result.next.cursor = value_integer(value_at(reply, STEP_CURSOR));
    /* Naming a hash costs time too, so the reach follows how many the last step needed. */
    result.next.width = (int)MIN(4 * hashes_done + 1, BATCH_STEP_SIZE / 2);

    read_keys(value_at(reply, STEP_FOUND), value_at(reply, STEP_NUMBERS), found);
    if (gone)
        read_keys(value_at(reply, STEP_GONE), NULL, gone);
    return result;
}
