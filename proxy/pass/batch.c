#include "pass/batch.h"

#include "upstream/own_keys.h"
#include "upstream/topology.h"

#include <stdlib.h>
#include <sys/param.h>

/* In keys. A scan overshoots the count it is asked for, and a few more keys are not worth another call. */
enum {
    MOST_COST_A_CALL = BATCH_STEP_SIZE * 5 / 4,
    GROUP_COST = 5,          /* in a Cluster nearly every key can be a group of its own */
    NAME_BYTES_A_COST = 256, /* Lua copies and hashes each name */
};

struct row *batch_add(struct batch *batch, struct slice key)
{
    if (batch->count == batch->capacity) {
        batch->capacity = MAX(2 * batch->capacity, 4);
        batch->at = alloc_resize(batch->at, batch->capacity * sizeof *batch->at);
    }
    struct row *row = &batch->at[batch->count++];
    *row = (struct row){.key = slice_copy(key), .slot = topology_slot(key)};
    return row;
}

void batch_add_with_detail(struct batch *batch, struct slice key, struct slice detail)
{
    batch_add(batch, key)->detail = slice_copy(detail);
}

static void free_row(struct row *row)
{
    free((char *)row->key.data);
    free((char *)row->detail.data);
}

void batch_prune(struct batch *batch)
{
    size_t kept = 0;
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->at[i].unwanted)
            free_row(&batch->at[i]);
        else
            batch->at[kept++] = batch->at[i];
    }
    batch->count = kept;
}

void batch_drop_first(struct batch *batch, size_t count)
{
    for (size_t i = 0; i < count && i < batch->count; i++)
        batch->at[i].unwanted = true;
    batch_prune(batch);
}

static int compare_groups(const void *a, const void *b)
{
    const struct row *first = a, *second = b;
    if (first->slot != second->slot)
        return first->slot - second->slot;
    return memcmp(&first->limits, &second->limits, sizeof first->limits);
}

void batch_sort(struct batch *batch)
{
    if (batch->count > 0)
        qsort(batch->at, batch->count, sizeof *batch->at, compare_groups);
}

void batch_free(struct batch *batch)
{
    batch_drop_first(batch, batch->count);
    free(batch->at);
    *batch = (struct batch){0};
}

size_t batch_step_count(const struct batch *batch)
{
    size_t count = 0;
    for (size_t cost = 0; count < batch->count && cost < MOST_COST_A_CALL; count++) {
        bool starts_group = count == 0 || compare_groups(&batch->at[count - 1], &batch->at[count]) != 0;
        cost += (starts_group ? 1 + GROUP_COST : 1) + batch->at[count].key.size / NAME_BYTES_A_COST;
    }
    return count;
}

static void encode_group(const struct row *rows, size_t count, struct words *words)
{
    size_t detail_count = rows->detail.data ? count : 0;
    words_add_own_key(words, OWN_STAMPS, rows->slot);
    words_add_own_key(words, OWN_QUEUES, rows->slot);
    limits_encode(&rows->limits, words);
    words_add_integer(words, (int64_t)count);
    words_add_integer(words, (int64_t)detail_count);
    for (size_t i = 0; i < count; i++)
        words_add(words, rows[i].key);
    for (size_t i = 0; i < detail_count; i++)
        words_add(words, rows[i].detail);
}

void batch_encode(const struct batch *batch, struct words *words)
{
    const struct row *rows = batch->at;
    size_t count = batch_step_count(batch);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && compare_groups(&rows[start], &rows[end]) == 0)
            end++;
        encode_group(rows + start, end - start, words);
    }
}
