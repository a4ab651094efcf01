#include "use/idle_clock.h"

#include "base/loop.h"
#include "resp/info.h"
#include "upstream/topology.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <utlist.h>

enum {
    ID_SIZE = 48,
};

enum belief {
    BELIEVED_NOT,
    BELIEVED_SINCE,
    BELIEVED_ALWAYS,
};

struct idle_clock {
    const struct node *node;
    char run_id[ID_SIZE];
    char promotion[ID_SIZE]; /* the replication id that it gave up when it was last promoted, or empty */
    bool times_reads;        /* its eviction policy is neither LFU nor LRM */
    bool is_master;
    bool was_replica, loaded_keys;
    int64_t uptime_s;

    enum belief belief;
    int64_t right_since_ms; /* by clock_now_us */
    struct idle_clock *next;
};

static struct idle_clock *clocks;
static uint64_t epoch;

static struct idle_clock *clock_of(const struct node *node)
{
    struct idle_clock *clock;
    LL_SEARCH_SCALAR(clocks, clock, node, node);
    if (!clock) {
        clock = alloc_zeroed(sizeof *clock);
        *clock = (struct idle_clock){.node = node, .times_reads = true};
        LL_PREPEND(clocks, clock);
    }
    return clock;
}

static int64_t now_ms(void)
{
    return clock_now_us() / MILLISECOND_US;
}

bool idle_clock_runs(void)
{
    for (size_t i = 0; i < topology_master_count(); i++)
        if (!clock_of(topology_master(i))->times_reads)
            return false;
    return true;
}

static int64_t believed_on(const struct node *node)
{
    const struct idle_clock *clock = clock_of(node);
    if (clock->belief == BELIEVED_SINCE)
        return MAX(now_ms() - clock->right_since_ms, 0);
    return clock->belief == BELIEVED_ALWAYS ? INT64_MAX : 0;
}

int64_t idle_clock_believed_ms(const struct node *node)
{
    if (node)
        return believed_on(node);
    int64_t least_ms = INT64_MAX;
    for (size_t i = 0; i < topology_master_count(); i++)
        least_ms = MIN(least_ms, believed_on(topology_master(i)));
    return least_ms;
}

struct words idle_clock_question(void)
{
    return WORDS("INFO", "server", "memory", "persistence", "stats", "replication");
}

/* Returns whether the id was another before. */
static bool update_id(char id[ID_SIZE], struct slice now)
{
    bool differs = !slice_equal(now, slice_of(id));
    (void)snprintf(id, ID_SIZE, "%.*s", (int)now.size, now.data);
    return differs;
}

void idle_clock_observe(const struct node *node, struct slice info)
{
    struct idle_clock *clock = clock_of(node);
    struct slice policy = info_field(info, "maxmemory_policy"), run_id = info_field(info, "run_id");
    bool times_reads = !slice_contains(policy, SLICE("lfu")) && !slice_contains(policy, SLICE("lrm"));
    bool is_master = slice_is(info_field(info, "role"), "master");
    /* Redis forgets its former id an hour after its last replica has left, which is no promotion. */
    bool has_former_id = info_integer(info, "second_repl_offset") > 0;

    bool changed = times_reads != clock->times_reads || is_master != clock->is_master;
    if (update_id(clock->run_id, run_id.size > 0 ? run_id : SLICE("unnamed"))) {
        clock->promotion[0] = '\0';
        changed = true;
    }
    changed |= has_former_id && update_id(clock->promotion, info_field(info, "master_replid2"));
    if (changed) {
        clock->belief = BELIEVED_NOT;
        epoch++;
    }
    clock->times_reads = times_reads;
    clock->is_master = is_master;
    clock->was_replica = has_former_id || info_integer(info, "total_net_repl_input_bytes") > 0;
    clock->loaded_keys = info_integer(info, "rdb_last_load_keys_loaded") > 0;
    clock->uptime_s = info_integer(info, "uptime_in_seconds");
}

bool idle_clock_describe(const struct node *node, struct words *words)
{
    const struct idle_clock *clock = clock_of(node);
    if (!clock->run_id[0])
        return false;
    struct buffer text = {0};
    buffer_printf(&text, "%s,%s,%d,%d,%d,%" PRId64, clock->run_id, clock->promotion,
                  clock->times_reads && clock->is_master, clock->was_replica, clock->loaded_keys,
                  clock->uptime_s);
    words_add(words, buffer_slice(&text));
    buffer_free(&text);
    return true;
}

uint64_t idle_clock_epoch(void)
{
    return epoch;
}

void idle_clock_believe(const struct node *node, int64_t right_for_ms)
{
    struct idle_clock *clock = clock_of(node);
    if (!clock->times_reads || !clock->is_master)
        return;
    clock->belief = right_for_ms == INT64_MAX ? BELIEVED_ALWAYS : BELIEVED_SINCE;
    clock->right_since_ms = clock->belief == BELIEVED_SINCE ? now_ms() - right_for_ms : 0;
}
