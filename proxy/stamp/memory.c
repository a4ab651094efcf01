/* memory.c: a workload that Redis carries alone must work behind the proxy, so stamps take only spare room.
 *
 * The proxy keeps an estimate of each master's memory: the last measurement, plus the size of every write
 * sent since, as if each were new data. Writes cause the measurements, so a resting proxy takes none beyond
 * the health check's. The estimate decides two things.
 *
 * Whether a batch may be stamped blindly. Near 90% of maxmemory, or if the measurement is old, the stamp
 * script asks Redis itself (memory.lua), and gives no key a new stamp past that mark.
 *
 * Whether a write may go. If it could take Redis past 97% while there are stamps to give back, it waits for a
 * measurement, and if need be until lcn/upkeep.c has packed or dropped enough of them. Growth from clients
 * that bypass the proxy cannot be held up, so Redis is measured often while that goes on. */
#include "stamp/memory.h"

#include "base/log.h"
#include "base/loop.h"
#include "resp/value.h"
#include "settings/settings.h"
#include "upstream/control.h"
#include "upstream/facts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

enum {
    MEASURE_EVERY_US = 10 * MILLISECOND_US, /* while writes flow; about 0.3% of Redis's time */
    FRESH_FOR_US = 3 * MEASURE_EVERY_US,
    KEY_BYTES = 200, /* that a new key and its stamp take beyond their bytes in the command */
    LEAST_STAMP_BYTES = 20,
    GARBAGE_BYTES = 768 << 10,
    FEWEST_TO_GIVE = 4096,    /* bytes; less is not worth holding a write up for */
    LEAST_GROWTH = 64 * 1024, /* less is the breathing of buffers */
    LOOK_AHEAD_US =
        10 * SECOND_US, /* growth that would reach the stamps' room this soon is followed closely */
    FOLLOW_FOR_US = 2 * SECOND_US,
    WATCH_EVERY_US = 350 * MILLISECOND_US, /* while stamps are in room that is short, and nothing grows */
    WARN_EVERY_US = 60 * SECOND_US,
};

struct memory {
    struct node *node;
    int64_t used, most, measured_us;
    int64_t claimed; /* by writes that have not ended */
    int64_t landed;  /* by those that have, and by stamps, since the measurement */
    struct stamp_totals held;
    bool counts_garbage; /* see giving_mark */

    bool is_measuring;
    int64_t landed_before;        /* when the measurement under way was asked for */
    int64_t trend_used, trend_us; /* an earlier measurement, to see growth by */
    int64_t follow_until_us;
    struct timer *following;

    struct memory_claim *waiting;
    bool is_giving_back;
    int64_t exhausted_until_us; /* the last attempt found nothing more to give */
    int64_t full_until_us;
    int64_t warned_withheld_us, warned_given_us;
};

struct stamp_stats stamp_stats;
static void (*give_back)(struct node *node);

static void measure(void *context);

static void init_memory(void *state, struct node *node)
{
    *(struct memory *)state = (struct memory){.node = node, .following = timer_new(measure, state)};
}

static struct memory *memory_of(struct node *node)
{
    static const struct node_state_kind kind = {sizeof(struct memory), init_memory};
    return node_state(node, &kind);
}

static int64_t mark(const struct memory *memory, int percent)
{
    return memory->most / 100 * percent;
}

/* From 7.4 on, Redis counts the garbage of scripts as used memory. On a small server a share of maxmemory is
 * too little for that, so stamps are given back sooner there. */
static int64_t giving_mark(const struct memory *memory, int percent)
{
    if (!memory->counts_garbage)
        return mark(memory, percent);
    int64_t sooner = MAX(GARBAGE_BYTES - mark(memory, 100 - GIVING_BACK_PERCENT), 0);
    return mark(memory, percent) - MIN(sooner, mark(memory, GIVEN_BACK_PERCENT - STAMPS_END_PERCENT));
}

static int64_t estimate(const struct memory *memory)
{
    return memory->used + memory->landed + memory->claimed;
}

/* What stamp-memory-limit lets the stamps grow by, however full Redis is. Negative if they are over it. */
static int64_t reserved_bytes(const struct memory *memory)
{
    const struct stamp_limit *limit = &settings->stamp_memory_limit;
    if (!limit->is_auto && !limit_is_set(limit->kept))
        return INT64_C(1) << 52;
    return limit_of(limit->kept, memory->most) - memory->held.bytes;
}

/* Where Redis is over maxmemory even without them, dropping stamps would help no write, and a sweep needs
 * them.
 */
static bool has_stamps_to_give(const struct memory *memory)
{
    return memory->most > 0 && give_back && -reserved_bytes(memory) >= FEWEST_TO_GIVE &&
           memory->used - 2 * memory->held.bytes < memory->most &&
           loop_now_us() >= memory->exhausted_until_us;
}

static bool is_past(const struct memory *memory, int percent)
{
    int64_t next_write = memory->waiting ? memory->waiting->bytes : 0;
    return has_stamps_to_give(memory) && memory->used + next_write > giving_mark(memory, percent);
}

/* Measuring */

static void review(struct memory *memory);

static void read_trend(struct memory *memory)
{
    int64_t growth = memory->used - memory->trend_used, elapsed_us = loop_now_us() - memory->trend_us;
    if (elapsed_us < WATCH_EVERY_US / 2)
        return;
    bool is_growing = memory->trend_us && growth > LEAST_GROWTH;
    if (is_growing &&
        memory->used + growth * (LOOK_AHEAD_US / elapsed_us) > giving_mark(memory, GIVING_BACK_PERCENT))
        memory->follow_until_us = loop_now_us() + FOLLOW_FOR_US;
    memory->trend_used = memory->used;
    memory->trend_us = loop_now_us();
}

static void take_figures(struct memory *memory, int64_t used, int64_t most)
{
    memory->used = used;
    memory->most = most;
    memory->measured_us = loop_now_us();
    read_trend(memory);
    review(memory);
}

static void on_measured(void *context, const redisReply *reply)
{
    struct memory *memory = context;
    memory->is_measuring = false;
    if (value_is_error(reply)) {
        /* The writes meet the same fault, and must not wait for its end. */
        stamp_memory_given_back(memory->node, false);
        return;
    }
    memory->landed -= memory->landed_before;
    stamp_memory_take_info(memory->node, value_bytes(reply));
}

static void measure(void *context)
{
    struct memory *memory = context;
    if (memory->is_measuring)
        return;
    memory->is_measuring = true;
    memory->landed_before = memory->landed;
    struct control_call call = {.node = memory->node, .probe = true, .words = WORDS("INFO", "memory")};
    control_send(&call, on_measured, memory);
}

void stamp_memory_take_info(struct node *node, struct slice info)
{
    take_figures(memory_of(node), info_counted_memory(info), info_integer(info, "maxmemory"));
}

void stamp_memory_read_facts(struct node *master)
{
    struct memory *memory = memory_of(master);
    const struct server_facts *server = facts_of(master);
    if (!memory->is_measuring && loop_now_us() - memory->measured_us > FRESH_FOR_US)
        memory->landed = 0;
    memory->counts_garbage = server->major_version >= 8 || strstr(server->version, " 7.4.");
    take_figures(memory, server->used_memory, server->max_memory);
}

void stamp_memory_note_growth(struct node *node, int64_t bytes)
{
    struct memory *memory = memory_of(node);
    memory->landed += bytes;
    int64_t room = giving_mark(memory, GIVING_BACK_PERCENT) - memory->used;
    if (loop_now_us() - memory->measured_us >= MEASURE_EVERY_US ||
        (memory->landed > room / 4 && has_stamps_to_give(memory)))
        measure(memory);
}

/* Writes */

static bool fits(const struct memory *memory, int64_t bytes)
{
    return estimate(memory) + bytes <= giving_mark(memory, GIVING_BACK_PERCENT) ||
           !has_stamps_to_give(memory);
}

static void grant_first(struct memory *memory)
{
    struct memory_claim *claim = memory->waiting;
    DL_DELETE(memory->waiting, claim);
    memory->claimed += claim->bytes;
    claim->granted(claim);
}

/* Runs after each measurement. A write that fits by the measurement alone goes whatever others have claimed,
 * since those may be waiting for it. */
static void review(struct memory *memory)
{
    if (memory->waiting && !is_past(memory, GIVING_BACK_PERCENT))
        grant_first(memory);
    while (memory->waiting && fits(memory, memory->waiting->bytes))
        grant_first(memory);
    if (!memory->is_giving_back && is_past(memory, GIVING_BACK_PERCENT)) {
        memory->is_giving_back = true;
        give_back(memory->node);
    } else if (memory->waiting && !memory->is_giving_back) {
        measure(memory);
    } else if (loop_now_us() < memory->follow_until_us && has_stamps_to_give(memory)) {
        timer_start(memory->following, MEASURE_EVERY_US / 2);
    } else if (stamp_memory_is_short(memory->node) && has_stamps_to_give(memory) &&
               memory->held.bytes > mark(memory, 1)) {
        timer_start(memory->following, WATCH_EVERY_US);
    }
}

bool stamp_memory_claim(struct memory_claim *claim, struct node *node, size_t size,
                        void (*granted)(struct memory_claim *claim))
{
    struct memory *memory = memory_of(node);
    stamp_memory_release(claim);
    /* The allocator rounds a value up by as much as a quarter. */
    *claim = (struct memory_claim){node, (int64_t)(size + size / 4) + KEY_BYTES, granted, NULL, NULL};
    if (!memory->waiting && fits(memory, claim->bytes)) {
        memory->claimed += claim->bytes;
        return true;
    }
    DL_APPEND(memory->waiting, claim);
    measure(memory);
    return false;
}

void stamp_memory_release(struct memory_claim *claim)
{
    if (!claim->node)
        return;
    memory_of(claim->node)->claimed -= claim->bytes;
    stamp_memory_note_growth(claim->node, claim->bytes);
    claim->node = NULL;
}

/* Stamps */

void stamp_memory_add_term(struct words *words, struct node *node)
{
    const struct memory *memory = memory_of(node);
    char *term = alloc_printf("%" PRId64 " %" PRId64 " %" PRId64, memory->used + memory->landed, memory->most,
                              reserved_bytes(memory));
    words_add_text(words, term);
    free(term);
}

bool stamp_memory_is_ample(struct node *node, int64_t bytes)
{
    const struct memory *memory = memory_of(node);
    if (loop_now_us() - memory->measured_us > FRESH_FOR_US || loop_now_us() < memory->full_until_us)
        return false;
    int64_t needed = bytes + memory->held.loose * TABLE_BYTES_A_FIELD;
    int percent = memory->claimed + bytes <= reserved_bytes(memory) ? 100 : STAMPS_END_PERCENT;
    return memory->most == 0 || estimate(memory) + needed <= mark(memory, percent);
}

void stamp_memory_note_stamps(struct node *node, struct stamp_totals added)
{
    struct stamp_totals *held = &memory_of(node)->held;
    held->stamps = MAX(held->stamps + added.stamps, 0);
    held->loose = MAX(held->loose + added.loose, 0);
    /* What packing has freed is an estimate, which must not make the stamps that remain look like none. */
    held->bytes = MAX(held->bytes + added.bytes, held->stamps * LEAST_STAMP_BYTES);
}

static bool is_time_to_warn(int64_t *warned_us)
{
    bool is_time = *warned_us == 0 || loop_now_us() >= *warned_us + WARN_EVERY_US;
    *warned_us = is_time ? loop_now_us() : *warned_us;
    return is_time;
}

void stamp_memory_note_withheld(struct node *node, int64_t keys)
{
    stamp_stats.withheld += (uint64_t)keys;
    if (keys > 0 && is_time_to_warn(&memory_of(node)->warned_withheld_us))
        log_warning(
            "stamps are being withheld, because %s has no room for them below %d%% of maxmemory. Writes "
            "go on, and OLDER-THAN, BELOW and LAG keep the keys that have no stamp. To make room, sweep "
            "with UNUSED-FOR and UNSTAMPED or raise maxmemory; for a cache, set no-stamp",
            node->name, STAMPS_END_PERCENT);
}

void stamp_memory_note_full(struct node *node)
{
    memory_of(node)->full_until_us = loop_now_us() + SECOND_US;
}

/* Giving back */

void stamp_memory_start(void (*start_giving_back)(struct node *node))
{
    give_back = start_giving_back;
}

struct stamp_totals stamp_memory_held(struct node *node)
{
    return memory_of(node)->held;
}

bool stamp_memory_is_short(struct node *node)
{
    const struct memory *memory = memory_of(node);
    return memory->most > 0 && memory->used > mark(memory, ROOM_SHORT_PERCENT);
}

bool stamp_memory_is_owed(struct node *node)
{
    return is_past(memory_of(node), GIVEN_BACK_PERCENT);
}

void stamp_memory_note_given_back(struct node *node, int64_t stamps)
{
    stamp_stats.given_back += (uint64_t)stamps;
    if (stamps > 0 && is_time_to_warn(&memory_of(node)->warned_given_us))
        log_warning(
            "the youngest stamps are being dropped, because %s is over %d%% of maxmemory. OLDER-THAN, BELOW "
            "and LAG keep their keys. Sweep or raise maxmemory, or let stamps keep room with "
            "stamp-memory-limit",
            node->name, GIVING_BACK_PERCENT);
}

void stamp_memory_given_back(struct node *node, bool has_more)
{
    struct memory *memory = memory_of(node);
    memory->is_giving_back = false;
    if (!has_more)
        memory->exhausted_until_us = loop_now_us() + SECOND_US;
    review(memory);
}

void stamp_list_metrics(const struct metrics_report *report)
{
    struct stamp_totals all = {0};
    for (size_t i = 0; i < topology_master_count(); i++) {
        struct stamp_totals held = stamp_memory_held(topology_master(i));
        all = (struct stamp_totals){all.stamps + held.stamps, all.loose + held.loose, all.bytes + held.bytes};
    }
    const struct stamp_stats *counts = &stamp_stats;
    COUNTER("writes_stamped", counts->writes_stamped, "Write commands stamped.");
    COUNTER("stamp_batches", counts->batches, "Scripts that stamped them.");
    COUNTER("stamps_repeated", counts->repeated, "Writes stamped again after their reply.");
    COUNTER("stamp_failures", counts->failures, "Stamp scripts that failed.");
    GAUGE("stamps_stored", all.stamps, "Stamps in Redis, on all masters.");
    GAUGE("stamps_loose", all.loose, "Those of them that are not packed.");
    GAUGE("stamp_memory_bytes", all.bytes, "The memory that stamps take.");
    COUNTER("stamps_packed", counts->packed, "Stamps that were packed.");
    COUNTER("stamps_withheld", counts->withheld, "Keys left without a stamp for lack of room.");
    COUNTER("stamps_dropped", counts->cleared + counts->given_back,
            "Stamps removed because their key was gone, or to make room.");
    COUNTER("stamps_given_back", counts->given_back, "Stamps of live keys removed to make room.");
}
