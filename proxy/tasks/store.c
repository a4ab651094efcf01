#include "tasks/store.h"

#include "base/loop.h"
#include "upstream/facts.h"

#include <stdlib.h>
#include <time.h>

struct timeout_stats timeout_stats;

/* Partitions */

enum {
    SLOTS_A_PARTITION = SLOT_COUNT / CLUSTER_PARTITIONS,
};

static struct partition *partitions;

size_t partition_count(void)
{
    return topology_is_cluster() ? CLUSTER_PARTITIONS : 1;
}

int partition_slot(size_t index)
{
    return topology_is_cluster() ? (int)index * SLOTS_A_PARTITION + SLOTS_A_PARTITION / 2 : NO_SLOT;
}

size_t partition_index(int slot)
{
    return slot == NO_SLOT ? 0 : (size_t)slot / SLOTS_A_PARTITION;
}

/* FNV-1a. Not the id's own slot, or ids that share a {tag} would share a partition. */
static uint32_t hash_id(struct slice id)
{
    uint32_t hash = 2166136261U;
    for (size_t i = 0; i < id.size; i++)
        hash = (hash ^ (unsigned char)id.data[i]) * 16777619U;
    return hash ^ (hash >> 16);
}

struct partition *partition_at(int db, int slot)
{
    int64_t number = (int64_t)db * 2 * SLOT_COUNT + slot;
    struct partition *partition = NULL;
    HASH_FIND(hh, partitions, &number, sizeof number, partition);
    if (!partition) {
        partition = alloc_zeroed(sizeof *partition);
        partition->key = (struct partition_key){db, slot};
        partition->number = number;
        partition->due_at_us = INT64_MAX;
        HASH_ADD(hh, partitions, number, sizeof number, partition);
    }
    return partition;
}

int partition_slot_of_task(struct slice id)
{
    return partition_slot(hash_id(id) % partition_count());
}

struct partition *partition_of_task(int db, struct slice id)
{
    return partition_at(db, partition_slot_of_task(id));
}

struct partition *partition_first(void)
{
    return partitions;
}

/* While a slot migrates, a script fails halfway at the first key that is not there, such as a set that it has
 * just emptied. Declaring a key that never exists makes Redis hold the script back until the move ends. */
static void wait_out_migration(struct control_call *call)
{
    struct buffer name = {0};
    buffer_printf(&name, "%s:absent", own_key(OWN_TASKS, call->slot).text);
    control_call_add_key(call, buffer_slice(&name));
    buffer_free(&name);
    call->follow_ask = true;
}

void partition_add_keys(struct words *words, int slot)
{
    static const enum own_key keys[] = {OWN_QUEUES, OWN_TASKS,   OWN_PENDING, OWN_DELIVERED,
                                        OWN_DEAD,   OWN_WATCHED, OWN_LEDGER};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        words_add_own_key(words, keys[i], slot);
}

struct control_call partition_call(struct script *script, struct partition_key where)
{
    struct control_call call = {.script = script, .db = where.db, .slot = where.slot};
    partition_add_keys(&call.words, where.slot);
    call.key_count = call.words.count;
    if (where.slot != NO_SLOT)
        wait_out_migration(&call);
    return call;
}

struct control_call queue_call(struct script *script, int db, struct slice queue)
{
    struct control_call call = partition_call(script, (struct partition_key){db, topology_slot(queue)});
    control_call_add_key(&call, queue);
    return call;
}

struct script find_script = {.source =
#include "tasks/find.lua.h"
};
struct script upkeep_script = {.source =
#include "tasks/upkeep.lua.h"
};

int64_t redis_clock_guess_ms(void)
{
    const struct server_facts *server = facts_of(topology_node(NO_SLOT));
    if (server->time_ms == 0)
        return (int64_t)time(NULL) * 1000;
    return server->time_ms + (clock_now_us() - server->read_at_us) / MILLISECOND_US;
}

/* Surveys */

void survey_prepare(struct control_call *call, const char *function, struct slice databases,
                    uint64_t partitions_wanted)
{
    static struct script script = {.source =
#include "tasks/survey.lua.h"
    };
    *call = (struct control_call){.script = &script, .node = call->node, .slot = NO_SLOT, .probe = true};
    words_add_text(&call->words, function);
    words_add(&call->words, databases);
    for (size_t index = 0; index < partition_count(); index++) {
        int slot = partition_slot(index);
        if (partitions_wanted >> index & 1 && topology_node(slot) == call->node) {
            words_add_integer(&call->words, slot);
            partition_add_keys(&call->words, slot);
        }
    }
}

struct survey {
    struct node *node;
    const char *function;
    uint64_t partitions;
    control_done done;
    void *context;
};

/* Some managed servers forbid a script to ask for INFO. */
static void keyspace_read(void *context, const redisReply *keyspace)
{
    struct survey survey = *(struct survey *)context;
    free(context);
    if (value_is_error(keyspace)) {
        survey.done(survey.context, keyspace);
        return;
    }
    struct buffer databases = {0};
    for (struct slice rest = value_bytes(keyspace), line, number; slice_split(&rest, '\n', &line);)
        if (slice_take_prefix(&line, "db") && slice_split(&line, ':', &number))
            buffer_printf(&databases, "%.*s ", SLICE_SHOWN(number));
    struct control_call call = {.node = survey.node};
    survey_prepare(&call, survey.function, buffer_slice(&databases), survey.partitions);
    buffer_free(&databases);
    control_send(&call, survey.done, survey.context);
}

void survey_node(struct node *node, const char *function, uint64_t partitions_wanted, control_done done,
                 void *context)
{
    struct survey *survey = alloc_zeroed(sizeof *survey);
    *survey = (struct survey){node, function, partitions_wanted, done, context};
    struct control_call call = {.node = node, .probe = true, .words = WORDS("INFO", "keyspace")};
    control_send(&call, keyspace_read, survey);
}

struct partition *survey_partition(const redisReply *row)
{
    return partition_at((int)value_integer(value_at(row, 0)), (int)value_integer(value_at(row, 1)));
}

/* Packing */

enum tag {
    TAG_SMALL_INTEGER = 0x00, /* plus the value */
    TAG_SHORT_ARRAY = 0x90,   /* plus the length */
    TAG_SHORT_STRING = 0xa0,  /* plus the size */
    TAG_NIL = 0xc0,
    TAG_FALSE = 0xc2,
    TAG_TRUE = 0xc3,
    TAG_DOUBLE = 0xcb,
    TAG_INTEGER_32 = 0xce,
    TAG_INTEGER_64 = 0xcf,
    TAG_STRING = 0xdb,
};

enum {
    LARGEST_SMALL_INTEGER = 127,
    LONGEST_SHORT_STRING = 31,
};

/* A tag, and then so many bytes of the number, the highest first. */
static void put(struct buffer *out, unsigned tag, uint64_t number, size_t size)
{
    char *at = buffer_reserve(out, size + 1);
    at[0] = (char)tag;
    for (size_t i = size; i > 0; i--, number >>= 8)
        at[i] = (char)number;
    out->end += size + 1;
}

void pack_nil(struct buffer *out)
{
    put(out, TAG_NIL, 0, 0);
}

void pack_boolean(struct buffer *out, bool value)
{
    put(out, value ? TAG_TRUE : TAG_FALSE, 0, 0);
}

void pack_integer(struct buffer *out, int64_t value)
{
    if (value <= LARGEST_SMALL_INTEGER)
        put(out, TAG_SMALL_INTEGER + (unsigned)value, 0, 0);
    else if (value <= UINT32_MAX)
        put(out, TAG_INTEGER_32, (uint64_t)value, sizeof(uint32_t));
    else
        put(out, TAG_INTEGER_64, (uint64_t)value, sizeof(uint64_t));
}

void pack_double(struct buffer *out, double value)
{
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    put(out, TAG_DOUBLE, bits, sizeof bits);
}

void pack_bytes(struct buffer *out, struct slice bytes)
{
    if (bytes.size <= LONGEST_SHORT_STRING)
        put(out, TAG_SHORT_STRING + (unsigned)bytes.size, 0, 0);
    else
        put(out, TAG_STRING, bytes.size, sizeof(uint32_t));
    buffer_append(out, bytes);
}

void pack_short_array(struct buffer *out, size_t length)
{
    put(out, TAG_SHORT_ARRAY + (unsigned)length, 0, 0);
}

void pack_integer_or_nil(struct buffer *out, int64_t value)
{
    if (value)
        pack_integer(out, value);
    else
        pack_nil(out);
}

void pack_bytes_or_nil(struct buffer *out, struct slice bytes)
{
    if (bytes.data)
        pack_bytes(out, bytes);
    else
        pack_nil(out);
}

static bool read_serial(struct slice text, int64_t *serial)
{
    /* Beyond this, Lua would take two numbers for one. */
    return slice_to_integer(text, serial) && *serial > 0 && *serial < INT64_C(1) << 53;
}

void pack_token(struct buffer *out, struct slice token)
{
    struct slice first;
    int64_t firing = 0, pushed = 0;
    bool valid =
        slice_split(&token, '-', &first) && read_serial(first, &firing) && read_serial(token, &pushed);
    pack_integer(out, valid ? firing : 0);
    pack_integer(out, valid ? pushed : 0);
}
