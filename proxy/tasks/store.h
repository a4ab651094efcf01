/* store.h: where tasks are kept in Redis, and how the scripts that keep them are called. store.lua has what a
 * task's record holds. */
#pragma once

#include "base/metrics.h"
#include "upstream/control.h"

#include <uthash.h>

/* Within these bounds Lua's numbers stay exact. */
#define LATEST_DEADLINE_MS 253402300799999 /* the end of the year 9999 */
#define LONGEST_DELAY_MS 3153600000000     /* 100 years */
/* In a Cluster, a delivery that is not recorded within this time is made again under the same ticket. */
#define TICKET_MS 1000

/* Partitions. A database of one server has one. A Cluster has a fixed number, each in a slot of its own, and
 * a task's id decides which it is in. They are never freed. */

/* Stored tasks are found by this number, partition_slot and the hash of an id: never change them. */
enum {
    CLUSTER_PARTITIONS = 64,
};

#define ALL_PARTITIONS UINT64_MAX /* as a set with a bit for each index */

struct partition_key {
    int db;
    int slot;
};

struct partition {
    struct partition_key key;
    int64_t number;     /* the key as one value */
    int64_t task_count; /* as of `counted_at_us` or later */
    int64_t counted_at_us;

    /* operation.c's. */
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

    /* poll.c's. */
    int64_t bytes;         /* in a Cluster, of its largest key */
    int64_t recount_at_us; /* the next step of a recount; 0 if none runs, INT64_MAX while a step is out */

    UT_hash_handle hh;
};

size_t partition_count(void);
int partition_slot(size_t index);
size_t partition_index(int slot);
int partition_slot_of_task(struct slice id);

struct partition *partition_at(int db, int slot);
struct partition *partition_of_task(int db, struct slice id);
/* The first of all partitions met so far, linked by hh.next. */
struct partition *partition_first(void);

/* Appends the names of the keys that context.lua expects. */
void partition_add_keys(struct words *words, int slot);
/* A script call with those keys, in any slot. More keys may follow them. */
struct control_call partition_call(struct script *script, struct partition_key where);
/* The same in a queue's slot, with the queue as the last key. */
struct control_call queue_call(struct script *script, int db, struct slice queue);

extern struct script find_script, upkeep_script;

/* For reading calendars. A script checks whatever rests on it. */
int64_t redis_clock_guess_ms(void);

/* Surveys: running a function of survey.lua on those of the wanted partitions that a master has. */

/* In every database that has keys. `done` gets the script's reply or an error. */
void survey_node(struct node *node, const char *function, uint64_t partitions_wanted, control_done done,
                 void *context);
/* Fills in a call whose node is set, for the databases whose numbers the text lists in rising order. */
void survey_prepare(struct control_call *call, const char *function, struct slice databases,
                    uint64_t partitions_wanted);
/* The partition of a row in the reply. */
struct partition *survey_partition(const redisReply *row);

/* A target is where a task goes, as one string: a letter for the way it is pushed, then the queue's key. */

enum target_kind {
    TARGET_LIST = 'l',       /* LPUSH */
    TARGET_LIST_RIGHT = 'r', /* RPUSH */
    TARGET_STREAM = 's',     /* XADD */
};

static inline void target_write(struct buffer *target, enum target_kind kind, struct slice queue)
{
    char letter = (char)kind;
    buffer_append(target, (struct slice){&letter, 1});
    buffer_append(target, queue);
}

static inline enum target_kind target_kind(struct slice target)
{
    return (enum target_kind)target.data[0];
}

static inline struct slice target_queue(struct slice target)
{
    return slice_from(target, 1);
}

/* Appending MessagePack values. A script reads a run of them with one call of cmsgpack.unpack, which costs
 * Redis far less than an argument for each. */

void pack_nil(struct buffer *out);
void pack_boolean(struct buffer *out, bool value);
/* The value is not negative. */
void pack_integer(struct buffer *out, int64_t value);
void pack_double(struct buffer *out, double value);
void pack_bytes(struct buffer *out, struct slice bytes);
/* The start of an array of up to 15 values. */
void pack_short_array(struct buffer *out, size_t length);
/* These write nil for 0, and for NULL data. */
void pack_integer_or_nil(struct buffer *out, int64_t value);
void pack_bytes_or_nil(struct buffer *out, struct slice bytes);
/* Writes the two serials of a delivery's token (see context.lua), or two zeros if it is no token. */
void pack_token(struct buffer *out, struct slice token);

/* What this proxy has done with tasks since it started. tasks.c says what each number counts. */
struct timeout_stats {
    uint64_t scheduled, captured, cancelled;
    uint64_t popped, dropped, acknowledged, extended, nacked, failed;
    uint64_t dispatched, redelivered, died, failed_ticks, postponed_ticks;
    uint64_t ttls_removed, flushed, swapped, dispatch_failures;
    struct histogram lateness;
};

extern struct timeout_stats timeout_stats;
