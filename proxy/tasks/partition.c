#include "tasks/partition.h"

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

struct partition *partition_of_task(int db, struct slice id)
{
    return partition_at(db, partition_slot(hash_id(id) % partition_count()));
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
