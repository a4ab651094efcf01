/* Clocks are kept by the server's run_id, since under Sentinel one node stands for several servers in turn. A
 * proxy first works out a clock's history from what it sees, and then takes over a stored one that agrees
 * with what it saw, since the proxy that stored it may have been watching for longer. */
#include "use/idle_clock.h"

#include "base/loop.h"
#include "coord/shared.h"
#include "resp/value.h"
#include "upstream/topology.h"
#include "use/events.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

#define CLOCKS "clocks"
#define COPIES "copies"

enum {
    ID_SIZE = 48,
    /* A server that was out of this proxy's reach for longer may have been serving others. */
    LONGEST_OUTAGE_MS = 3600 * 1000,
    START_TAKES_S = 2, /* from a server's first reading of its clock to the start of its uptime */
    SLOWEST_LOAD_BYTES_A_SECOND = 5 << 20,
    ONLY_A_REPLICA = -1,
};

/* What is stored about a server. */
struct history {
    int64_t broken_ms;  /* 0 if never; ONLY_A_REPLICA if it has not been seen as a master */
    int64_t follows_ms; /* when the server before the break was last known to serve */
    int64_t seen_ms;    /* when a proxy first saw it as a master */
    int64_t ticking_ms; /* when its policy was last seen to start or stop the clock, or 0 */
    /* The keys that it loaded have a second in this span as their last use. */
    int64_t loaded_from_s, loaded_until_s;
    int64_t runs;            /* 1 if it is a master that times reads */
    char promotion[ID_SIZE]; /* the replication id that it gave up when it was last promoted, or empty */
};

/* Never freed, like nodes. */
struct clock {
    char run_id[ID_SIZE], replication_id[ID_SIZE], former_id[ID_SIZE];
    struct history history;
    bool is_guess;            /* the history is from a first sight, and any stored one is better */
    int64_t changed_after_ms; /* else a stored one must date from this or later, to know of the same break */
    int64_t started_s, looked_ms;
    bool is_master, times_reads;
    bool loads_idle_times; /* its policy is LRU, under which a dump's idle times are taken over */
    bool never_changed_policy;
    struct clock *next;
};

struct copy {
    int db;
    struct clock_copy copy;
};

static struct clock *clocks;
static struct copy *copies;
static size_t copy_count;

static struct clock **clock_at(struct node *node)
{
    static const struct node_state_kind kind = {sizeof(struct clock *), NULL};
    return node_state(node, &kind);
}

static void keep_id(char id[ID_SIZE], struct slice text)
{
    (void)snprintf(id, ID_SIZE, "%.*s", SLICE_SHOWN(text));
}

static struct clock *find_clock(struct slice run_id)
{
    struct clock *clock = clocks;
    while (clock && !slice_equal(slice_of(clock->run_id), run_id))
        clock = clock->next;
    return clock;
}

static bool is_of_a_master(const struct clock *clock)
{
    for (size_t i = 0; clock && i < topology_master_count(); i++)
        if (*clock_at(topology_master(i)) == clock)
            return true;
    return false;
}

/* What INFO shows */

static struct clock *clock_in(struct slice info)
{
    struct slice run_id = info_field(info, "run_id"), policy = info_field(info, "maxmemory_policy");
    run_id = run_id.size > 0 ? run_id : SLICE("unnamed");
    struct clock *clock = find_clock(run_id);
    if (!clock) {
        clock = alloc_zeroed(sizeof *clock);
        keep_id(clock->run_id, run_id);
        clock->history.broken_ms = ONLY_A_REPLICA;
        LL_PREPEND(clocks, clock);
    }
    keep_id(clock->replication_id, info_field(info, "master_replid"));
    /* Redis forgets its former id an hour after its last replica has left, which is no promotion. */
    if (info_integer(info, "second_repl_offset") > 0)
        keep_id(clock->former_id, info_field(info, "master_replid2"));
    clock->is_master = slice_is(info_field(info, "role"), "master");
    clock->times_reads = !slice_contains(policy, SLICE("lfu")) && !slice_contains(policy, SLICE("lrm"));
    clock->loads_idle_times = slice_contains(policy, SLICE("lru"));
    if (slice_contains(info, SLICE("\ncmdstat_")))
        clock->never_changed_policy = !slice_contains(info, SLICE("\ncmdstat_config|set:")) &&
                                      !slice_contains(info, SLICE("\ncmdstat_config|resetstat:"));
    return clock;
}

static void note_start(struct clock *clock, struct slice info)
{
    if (clock->started_s == 0)
        clock->started_s = server_time_ms(info) / 1000 - info_integer(info, "uptime_in_seconds");
}

static void note_load_at_start(struct clock *clock)
{
    if (clock->history.loaded_until_s > 0)
        return;
    clock->history.loaded_from_s = clock->started_s - START_TAKES_S;
    clock->history.loaded_until_s = clock->started_s;
}

/* The master whose place it has taken, if this proxy was watching that. */
static const struct clock *predecessor_of(const struct clock *clock, const struct clock *on_its_node)
{
    for (const struct clock *other = clocks; other; other = other->next)
        if (other != clock && other->history.broken_ms != ONLY_A_REPLICA && clock->former_id[0] &&
            (!strcmp(other->replication_id, clock->former_id) || !strcmp(other->former_id, clock->former_id)))
            return other;
    return on_its_node != clock ? on_its_node : NULL;
}

static void note_break(struct clock *clock, int64_t broken_ms, const struct clock *predecessor)
{
    int64_t follows_ms = predecessor ? MAX(predecessor->looked_ms, broken_ms - LONGEST_OUTAGE_MS) : broken_ms;
    clock->history.broken_ms = broken_ms;
    clock->history.follows_ms = MIN(follows_ms, broken_ms);
}

/* Its clock is right from the latest moment at which it may have taken over keys. */
static void see_first(struct clock *clock, struct slice info, const struct clock *predecessor)
{
    bool was_replica = clock->former_id[0] || info_integer(info, "total_net_repl_input_bytes") > 0;
    bool was_restarted = predecessor || info_integer(info, "rdb_last_load_keys_loaded") > 0;
    note_break(clock,
               was_replica     ? server_time_ms(info)
               : was_restarted ? clock->started_s * 1000
                               : 0,
               predecessor);
    if (was_replica || was_restarted)
        note_load_at_start(clock);
    clock->history.seen_ms = server_time_ms(info);
    clock->is_guess = true;
}

void idle_clock_see_master(struct node *master, struct slice info)
{
    if (info_integer(info, "loading"))
        return;
    const struct clock *before = *clock_at(master), *known = find_clock(info_field(info, "run_id"));
    bool timed_reads = known && known->times_reads;
    struct clock *clock = *clock_at(master) = clock_in(info);
    struct history *history = &clock->history;
    bool runs = clock->is_master && clock->times_reads;
    note_start(clock, info);
    if (history->broken_ms == ONLY_A_REPLICA) {
        see_first(clock, info, predecessor_of(clock, before));
    } else if (runs != history->runs || strcmp(clock->former_id, history->promotion) != 0) {
        bool is_of_policy = known && timed_reads != clock->times_reads;
        note_break(clock, server_time_ms(info), is_of_policy ? NULL : predecessor_of(clock, before));
        history->ticking_ms = is_of_policy ? server_time_ms(info) : history->ticking_ms;
        clock->changed_after_ms = clock->looked_ms;
        clock->is_guess = false;
    }
    history->runs = runs;
    keep_id(history->promotion, slice_of(clock->former_id));
    clock->looked_ms = server_time_ms(info);
}

/* A replica's keys date from the start of its last load, and its link to the master from the end. */
void idle_clock_see_replica(struct node *replica, struct slice info, int64_t link_age_s)
{
    struct clock *clock = *clock_at(replica) = clock_in(info);
    struct history *history = &clock->history;
    note_start(clock, info);
    if (info_integer(info, "rdb_last_load_keys_loaded") == 0)
        return;
    int64_t linked_s = server_time_ms(info) / 1000 - link_age_s;
    int64_t load_s = START_TAKES_S + info_integer(info, "used_memory") / SLOWEST_LOAD_BYTES_A_SECOND;
    if (link_age_s < 0) {
        note_load_at_start(clock);
    } else if (linked_s > history->loaded_until_s + 1) {
        history->loaded_from_s = MAX(linked_s - load_s, clock->started_s - START_TAKES_S);
        history->loaded_until_s = linked_s;
    }
}

struct node *idle_clock_master_of(struct slice info)
{
    struct slice id = info_field(info, "master_replid");
    for (size_t i = 0; i < topology_master_count(); i++) {
        const struct clock *clock = *clock_at(topology_master(i));
        if (clock && (slice_equal(id, slice_of(clock->replication_id)) ||
                      (clock->former_id[0] && slice_equal(id, slice_of(clock->former_id)))))
            return topology_master(i);
    }
    return NULL;
}

/* What is stored */

static bool read_history(struct slice text, struct history *history)
{
    int64_t *const numbers[] = {&history->broken_ms,  &history->follows_ms,    &history->seen_ms,
                                &history->ticking_ms, &history->loaded_from_s, &history->loaded_until_s,
                                &history->runs};
    bool is_whole = stored_numbers_take(&text, numbers, COUNT_OF(numbers));
    keep_id(history->promotion, text);
    return is_whole;
}

static char *write_history(const struct history *history)
{
    return alloc_printf("%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64
                        " %s",
                        history->broken_ms, history->follows_ms, history->seen_ms, history->ticking_ms,
                        history->loaded_from_s, history->loaded_until_s, history->runs, history->promotion);
}

static void take_over(struct clock *clock, const struct history *stored)
{
    struct history *own = &clock->history;
    if (stored->loaded_until_s > own->loaded_until_s) {
        own->loaded_from_s = stored->loaded_from_s;
        own->loaded_until_s = stored->loaded_until_s;
    }
    if (stored->broken_ms == ONLY_A_REPLICA || own->broken_ms == ONLY_A_REPLICA)
        return;
    bool agrees =
        stored->runs == own->runs && (!own->promotion[0] || !strcmp(stored->promotion, own->promotion));
    if (agrees && (clock->is_guess || stored->broken_ms >= clock->changed_after_ms)) {
        own->broken_ms = stored->broken_ms;
        own->follows_ms = stored->follows_ms;
        clock->changed_after_ms = stored->broken_ms;
    } else if (clock->is_guess) {
        /* Something has changed while no proxy was watching. */
        note_break(clock, own->seen_ms, NULL);
        own->ticking_ms = stored->runs != own->runs ? own->seen_ms : 0;
        clock->changed_after_ms = stored->broken_ms + 1;
    }
    own->seen_ms = MIN(own->seen_ms, stored->seen_ms);
    own->ticking_ms = MAX(own->ticking_ms, stored->ticking_ms);
    clock->is_guess = false;
}

/* A master that no proxy knows, where a known one has left, may have taken over its keys in any way. */
static void note_master_gone(void)
{
    for (struct clock *clock = clocks; clock; clock = clock->next) {
        if (clock->is_guess && clock->history.broken_ms == 0) {
            note_break(clock, clock->started_s * 1000, NULL);
            note_load_at_start(clock);
        }
    }
}

void idle_clock_settle(void)
{
    bool has_master_gone = false;
    for (const struct shared_entry *entry = shared_first(CLOCKS); entry; entry = shared_next(entry)) {
        struct clock *clock = find_clock(entry->name);
        struct history stored;
        if (!read_history(entry->value, &stored))
            continue;
        if (clock)
            take_over(clock, &stored);
        has_master_gone |= stored.broken_ms != ONLY_A_REPLICA && !is_of_a_master(clock);
    }
    if (has_master_gone)
        note_master_gone();
}

void idle_clock_inherit(struct slice run_id, int64_t since_ms, struct slice promotion, bool ran)
{
    struct clock *clock = find_clock(run_id);
    if (!clock) {
        note_master_gone();
        return;
    }
    struct history stored = {since_ms, since_ms, clock->history.seen_ms, .runs = ran};
    keep_id(stored.promotion, promotion);
    take_over(clock, &stored);
}

static bool is_in_use(const struct clock *clock)
{
    for (struct node *node = node_first(); clock && node; node = node->next)
        if (*clock_at(node) == clock)
            return true;
    return false;
}

static bool has_news(const struct clock *clock, const struct history *stored)
{
    const struct history *own = &clock->history;
    if (own->loaded_until_s > stored->loaded_until_s + 1)
        return true;
    if (!is_of_a_master(clock))
        return own->broken_ms == ONLY_A_REPLICA && stored->broken_ms != ONLY_A_REPLICA && !clock->is_master;
    return own->broken_ms > stored->broken_ms;
}

static void forget_servers_gone(void)
{
    for (size_t i = 0; i < topology_master_count(); i++)
        if (!*clock_at(topology_master(i)))
            return;
    for (const struct shared_entry *entry = shared_first(CLOCKS); entry; entry = shared_next(entry))
        if (!is_in_use(find_clock(entry->name)))
            shared_write(&(struct shared_change){CLOCKS, entry->name, .removes = true}, 1, NULL, NULL);
}

void idle_clock_store(void)
{
    bool has_new_master = false;
    for (const struct clock *clock = clocks; clock; clock = clock->next) {
        const struct shared_entry *entry = shared_find(CLOCKS, slice_of(clock->run_id));
        struct history stored = {.broken_ms = ONLY_A_REPLICA};
        bool is_stored = entry && read_history(entry->value, &stored);
        if (!is_in_use(clock) || !has_news(clock, &stored))
            continue;
        char *text = write_history(&clock->history);
        shared_write(&(struct shared_change){CLOCKS, slice_of(clock->run_id), .value = slice_of(text)}, 1,
                     NULL, NULL);
        free(text);
        has_new_master |= is_of_a_master(clock) && (!is_stored || stored.broken_ms == ONLY_A_REPLICA);
    }
    if (has_new_master)
        forget_servers_gone();
}

void idle_clock_trust(void)
{
    int64_t latest_ms = MAX(shared_now_ms(), event_time_ms(EVENT_READS_LOST));
    for (const struct clock *clock = clocks; clock; clock = clock->next)
        latest_ms = MAX(latest_ms, clock->looked_ms);
    idle_clock_store();
    event_note(EVENT_CLOCKS_TRUSTED, latest_ms);
}

static void read_copies(void)
{
    copy_count = 0;
    for (const struct shared_entry *entry = shared_first(COPIES); entry; entry = shared_next(entry)) {
        struct clock_copy copy;
        struct slice text = entry->value;
        int64_t db, *const numbers[] = {&copy.began_ms, &copy.whole_from_ms, &copy.bridges_ms};
        if (!slice_to_integer(entry->name, &db) || !stored_numbers_take(&text, numbers, COUNT_OF(numbers)))
            continue;
        copies = alloc_resize(copies, (copy_count + 1) * sizeof *copies);
        copies[copy_count++] = (struct copy){(int)db, copy};
    }
}

void idle_clock_note_copy(int db, struct clock_copy copy)
{
    char *name = alloc_printf("%d", db);
    char *text =
        alloc_printf("%" PRId64 " %" PRId64 " %" PRId64, copy.began_ms, copy.whole_from_ms, copy.bridges_ms);
    shared_write(&(struct shared_change){COPIES, slice_of(name), .value = slice_of(text)}, 1, NULL, NULL);
    free(name);
    free(text);
}

void idle_clock_start(void)
{
    shared_on_change(COPIES, read_copies);
}

/* What follows from it */

/* A key may have been used as late as these times without its server's clock showing it. 0 stands for none.
 */
struct blind_spot {
    int64_t for_any_ms;
    int64_t for_recorded_ms; /* a key that has a stored last use */
    bool is_bridged;
};

static int64_t unless_trusted(int64_t time_ms)
{
    return time_ms > event_time_ms(EVENT_CLOCKS_TRUSTED) ? time_ms : 0;
}

static const struct clock_copy *bridge_to(int64_t follows_ms, int db)
{
    const struct clock_copy *best = NULL;
    ARRAY_FOREACH (const struct copy, each, copies, copy_count)
        if ((db == each->db || db == ANY_DATABASE) &&
            follows_ms - each->copy.began_ms <= each->copy.bridges_ms &&
            (!best || each->copy.whole_from_ms < best->whole_from_ms))
            best = &each->copy;
    return best;
}

/* A replica's clock shows its load as a use, which is caution enough, unless it took over its master's times.
 */
static struct blind_spot blind_spot_of(struct node *server, int db)
{
    const struct clock *clock = *clock_at(server);
    bool is_master = topology_is_master(server);
    if (!clock || (is_master && !clock->history.runs))
        return (struct blind_spot){shared_now_ms(), shared_now_ms(), false};
    int64_t loaded_ms = clock->history.loaded_until_s * 1000;
    int64_t any_ms = unless_trusted(is_master                 ? clock->history.broken_ms
                                    : clock->loads_idle_times ? loaded_ms
                                                              : 0);
    const struct clock_copy *bridge = bridge_to(is_master ? clock->history.follows_ms : loaded_ms, db);
    return (struct blind_spot){any_ms, bridge ? MIN(any_ms, unless_trusted(bridge->whole_from_ms)) : any_ms,
                               bridge};
}

static int64_t lost_reads_ms(void)
{
    return unless_trusted(event_time_ms(EVENT_READS_LOST));
}

bool idle_clock_runs(void)
{
    for (size_t i = 0; i < topology_master_count(); i++) {
        const struct clock *clock = *clock_at(topology_master(i));
        if (clock && !clock->times_reads)
            return false;
    }
    return true;
}

static struct blind_spot worst_blind_spot(struct node *master, int db)
{
    struct blind_spot worst = {lost_reads_ms(), lost_reads_ms(), false};
    for (size_t i = 0; i < topology_master_count(); i++) {
        if (master && master != topology_master(i))
            continue;
        struct blind_spot spot = blind_spot_of(topology_master(i), db);
        worst.for_any_ms = MAX(worst.for_any_ms, spot.for_any_ms);
        worst.for_recorded_ms = MAX(worst.for_recorded_ms, spot.for_recorded_ms);
    }
    return worst;
}

int64_t idle_clock_believed_ms(struct node *master)
{
    int64_t from_ms = worst_blind_spot(master, ANY_DATABASE).for_any_ms;
    return from_ms > 0 ? MAX(shared_now_ms() - from_ms, 0) : INT64_MAX;
}

int64_t idle_clock_held_from_ms(struct node *master, int db)
{
    return worst_blind_spot(master, db).for_recorded_ms;
}

int64_t idle_clock_broken_at_ms(struct node *server)
{
    const struct clock *clock = *clock_at(server);
    if (!clock)
        return 0;
    return topology_is_master(server) ? clock->history.broken_ms : clock->history.loaded_until_s * 1000;
}

bool idle_clock_may_be_left_by_lfu(struct node *master)
{
    const struct clock *clock = *clock_at(master);
    return clock && !clock->never_changed_policy && unless_trusted(clock->history.seen_ms) > 0;
}

struct use_terms idle_clock_terms(struct node *server, int db)
{
    static const struct clock unknown;
    const struct clock *clock = *clock_at(server) ? *clock_at(server) : &unknown;
    struct blind_spot spot = blind_spot_of(server, db);
    /* Once its load is to be overlooked, a replica still knows of every later read. A master knows of no
     * other. */
    bool ignores_load =
        !topology_is_master(server) && unless_trusted(clock->history.loaded_until_s * 1000) == 0;
    bool may_be_lfu = topology_is_master(server) && idle_clock_may_be_left_by_lfu(server);
    return (struct use_terms){
        .blind_ms = MAX(spot.for_any_ms, lost_reads_ms()),
        .recorded_blind_ms = MAX(spot.for_recorded_ms, lost_reads_ms()),
        .loaded_from_s = clock->history.loaded_from_s,
        .loaded_until_s = clock->history.loaded_until_s,
        .load_counts = ignores_load      ? LOAD_COUNTS_NEVER
                       : spot.is_bridged ? LOAD_COUNTS_UNRECORDED
                                         : LOAD_COUNTS,
        .started_s = may_be_lfu ? clock->started_s : 0,
        .seen_ms = clock->history.seen_ms,
        .ticking_ms = clock->history.ticking_ms,
        .thinned_ms = event_time_ms(EVENT_READS_THINNED),
    };
}

/* A break that is not bridged is noted once for the database, and not in each key, so that LCN RESUME can
 * still lift it. A key that gets its first record after a bridged one must bear that break itself. */
struct use_terms idle_clock_terms_for_copying(struct node *server, int db)
{
    struct use_terms terms = idle_clock_terms(server, db);
    struct blind_spot spot = blind_spot_of(server, db);
    terms.blind_ms = spot.for_any_ms > spot.for_recorded_ms ? spot.for_any_ms : 0;
    terms.recorded_blind_ms = 0;
    return terms;
}

int64_t idle_clock_copies_whole_from_ms(struct node *server, int db)
{
    return blind_spot_of(server, db).for_recorded_ms;
}
