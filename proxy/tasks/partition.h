/* partition.h: where tasks are kept. A database of one server has one partition. A Cluster has a fixed
 * number, each in a slot of its own, and a task's id decides which it is in. Partitions are never freed. */
#pragma once

#include "upstream/control.h"

#include <uthash.h>

/* This number, partition_slot and the hash of an id decide where stored tasks are found: never change them.
 */
enum {
    CLUSTER_PARTITIONS = 64,
};

struct partition_key {
    int db;
    int slot;
};

struct partition {
    struct partition_key key;
    int64_t number; /* the key as one value */

    /* actions/batch.c's. */
    struct task_batch *batches; /* not yet sent; outside a Cluster at most one */
    size_t batches_unanswered;

    /* The dispatcher's. Times are by clock_now_us. */
    int64_t due_at_us;      /* INT64_MAX if nothing is known to be due */
    int64_t not_before_us;  /* after a failure, and while deliveries are out */
    int64_t claimed_at_us;  /* 0 unless a claim is unanswered */
    int64_t travel_us;      /* the least that a claim's round trip takes, less Redis's own time */
    struct buffer round;    /* how far the queue polls have come, which only claim.lua can read */
    struct words calendars; /* the next ticks that the last claim asked for */
    size_t deliveries;      /* under way */

    UT_hash_handle hh;
};

size_t partition_count(void);
int partition_slot(size_t index);

struct partition *partition_at(int db, int slot);
struct partition *partition_of_task(int db, struct slice id);
/* The first of all partitions met so far, linked by hh.next. */
struct partition *partition_first(void);

/* Appends the names of the keys that context.lua expects. */
void partition_add_keys(struct words *words, int slot);
/* A script call with those keys, in any slot. More keys may follow them. */
struct control_call partition_call(struct script *script, struct partition_key where);
