#include "use/bypass.h"

#include "base/loop.h"
#include "coord/peers.h"
#include "coord/shared.h"
#include "resp/value.h"
#include "stamp/memory.h"
#include "upstream/commands.h"
#include "upstream/connection.h"
#include "upstream/facts.h"
#include "upstream/topology.h"
#include "use/events.h"
#include "use/idle_clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

enum {
    SHORTEST_SCRIPT_LEAD_MS = 250,
    LONGEST_SCRIPT_LEAD_MS = 60000,
    /* How long to wait between two lists for each client, to keep to 1% of Redis's time in a pass and to a
     * hundredth of that otherwise. */
    PASS_GAP_US = 100,
    RESTING_GAP_US = 10000,
    REFUSED_GAP_US = 60 * SECOND_US,
    LONGEST_STORING_GAP_US = 30 * SECOND_US,
    LONGEST_FAILOVER_MS = 60000,
    DATABASE_BITS = 64,
};

/* Where a master's clients stood at the last list. This is what is stored. */
struct count {
    int64_t connections; /* total_connections_received */
    int64_t last_id;
    int64_t direct; /* how many were direct */
};

struct watch {
    char run_id[48];
    enum {
        COUNT_NONE,    /* this proxy has not watched the server, nor the one before it */
        COUNT_SKIPPED, /* it was a replica until just now, whose clients could not write */
        COUNT_KNOWN,
    } state;
    struct count count;
    int64_t full_syncs;   /* sync_full at that count */
    int64_t own_connects; /* node->connects at that count */
    int64_t listed_us, stored_us;
    bool is_refused, has_other_proxies;
    uint64_t awaited_databases; /* a bit for each, modulo DATABASE_BITS */

    bool counts_sets;
    int64_t own_sets, foreign_sets, foreign_set_ms; /* see bypass_integers_doubted_until_ms */

    /* From each INFO */
    int64_t seen_ms, seen_connects, clients;
    int64_t foreign_connections, foreign_clients;
    bool has_changed;  /* one of those two, since the last list */
    int64_t most_left; /* how many of those connections have ended */
    int64_t left_ms;   /* when that last rose; 0 if not since the last list */
};

/* What one list shows. */
struct listing {
    const struct watch *watch;
    const struct node *master;
    int64_t now_ms;
    int64_t last_id, new_clients, direct, old_direct, active_ms;
    bool has_other_proxies;
    uint64_t awaited_databases;
};

static int64_t direct_ms;

static struct watch *watch_of(struct node *master)
{
    static const struct node_state_kind kind = {sizeof(struct watch), NULL};
    return node_state(master, &kind);
}

/* The stored time runs ahead, so that scripts need not wait for it. The longer they keep coming, the further.
 */
void bypass_note_script(void)
{
    static int64_t first_ms;
    int64_t now_ms = shared_now_ms(), until_ms = event_time_ms(EVENT_SCRIPT);
    if (until_ms - now_ms > SHORTEST_SCRIPT_LEAD_MS / 4)
        return;
    if (first_ms == 0 || now_ms - until_ms > until_ms - first_ms)
        first_ms = now_ms;
    event_note(EVENT_SCRIPT,
               now_ms + MIN(MAX((now_ms - first_ms) / 4, SHORTEST_SCRIPT_LEAD_MS), LONGEST_SCRIPT_LEAD_MS));
}

/* How many of this proxy's connections are open, of those that were made after the first `earlier`. */
static int64_t own_open(const struct node *master, int64_t earlier)
{
    int64_t count = 0;
    for (const struct connection *connection = master->connections; connection; connection = connection->next)
        count += connection->number > earlier;
    return count;
}

/* Small integers */

void bypass_note_own_set(struct slice key)
{
    watch_of(topology_node(topology_slot(key)))->own_sets++;
}

/* A command that is still on its way, or was refused, looks like another's too, which errs towards keeping.
 */
static void count_sets(struct watch *watch, struct slice info)
{
    int64_t foreign = -watch->own_sets, now_ms = server_time_ms(info);
    for (struct slice line, name; slice_split(&info, '\n', &line);)
        if (slice_take_prefix(&line, "cmdstat_") && slice_split(&line, ':', &name) &&
            command_may_set_integer(name) && slice_take_prefix(&line, "calls="))
            foreign += strtoll(line.data, NULL, 10);
    if (foreign != watch->foreign_sets)
        watch->foreign_set_ms = now_ms;
    watch->foreign_sets = foreign;
    watch->counts_sets = true;
}

int64_t bypass_integers_doubted_until_ms(struct node *master)
{
    const struct watch *watch = watch_of(master);
    return watch->counts_sets ? MAX(watch->foreign_set_ms, idle_clock_broken_at_ms(master)) : INT64_MAX;
}

/* INFO */

/* When a server that was watched goes, what its direct clients did last goes with it. */
static void see_another_server(struct watch *watch, struct slice info)
{
    bool was_watched =
        watch->state == COUNT_KNOWN && server_time_ms(info) - watch->seen_ms < LONGEST_FAILOVER_MS;
    if (watch->count.direct > 0 || (watch->state == COUNT_KNOWN && watch->has_changed))
        direct_ms = MAX(direct_ms, server_time_ms(info));
    bool was_replica = info_integer(info, "second_repl_offset") > 0;
    *watch = (struct watch){.state = !was_watched  ? COUNT_NONE
                                     : was_replica ? COUNT_SKIPPED
                                                   : COUNT_KNOWN,
                            .own_connects = watch->seen_connects,
                            .foreign_connections = -1};
    (void)snprintf(watch->run_id, sizeof watch->run_id, "%.*s", SLICE_SHOWN(info_field(info, "run_id")));
}

void bypass_see_master(struct node *master, struct slice info)
{
    struct watch *watch = watch_of(master);
    if (watch->seen_ms == 0 || !slice_equal(info_field(info, "run_id"), slice_of(watch->run_id)))
        see_another_server(watch, info);
    if (slice_contains(info, SLICE("\n# Commandstats")))
        count_sets(watch, info);
    watch->clients = info_integer(info, "connected_clients");
    int64_t connections = info_integer(info, "total_connections_received") - master->connects;
    int64_t clients = watch->clients - own_open(master, 0);
    watch->has_changed |= connections != watch->foreign_connections || clients != watch->foreign_clients;
    /* One that this proxy has closed, and Redis not yet, makes the count dip. */
    if (connections - clients > watch->most_left) {
        watch->most_left = connections - clients;
        watch->left_ms = server_time_ms(info);
    }
    watch->foreign_connections = connections;
    watch->foreign_clients = clients;
    watch->seen_ms = server_time_ms(info);
    watch->seen_connects = master->connects;
}

/* CLIENT LIST */

static int64_t number_in(struct slice line, const char *field)
{
    int64_t number;
    return slice_to_integer(client_line_field(line, field), &number) ? number : 0;
}

static bool is_own_id(const struct node *master, int64_t id)
{
    const struct connection *connection;
    LL_SEARCH_SCALAR(master->connections, connection, server_id, id);
    return connection != NULL;
}

/* A connection that has only signed in may be any proxy's, and has not written. */
static bool is_direct(struct slice line, const struct node *master)
{
    struct slice flags = client_line_field(line, "flags"), last = client_line_field(line, "cmd");
    bool replicates = slice_contains(flags, SLICE("S")) || slice_contains(flags, SLICE("M"));
    bool is_new = slice_is(last, "NULL") || slice_is(last, "auth") || slice_is(last, "hello") ||
                  slice_is(last, "reset");
    return !replicates && !is_new &&
           !slice_starts_with(client_line_field(line, "name"), SLICE("sentinel-")) &&
           !is_own_id(master, number_in(line, "id"));
}

static void read_line(struct listing *listing, struct slice line)
{
    int64_t id = number_in(line, "id");
    struct identity proxy;
    listing->last_id = MAX(listing->last_id, id);
    listing->new_clients += id > listing->watch->count.last_id;
    if (identity_read(client_line_field(line, "name"), &proxy)) {
        listing->has_other_proxies |= !slice_equal(proxy.id, identity_own()->id);
        return;
    }
    if (!is_direct(line, listing->master))
        return;
    bool is_blocked = slice_contains(client_line_field(line, "flags"), SLICE("b"));
    int64_t idle_s = is_blocked ? 0 : number_in(line, "idle");
    listing->active_ms = MAX(listing->active_ms, (listing->now_ms / 1000 - idle_s) * 1000);
    listing->direct++;
    listing->old_direct += id <= listing->watch->count.last_id;
    if (is_blocked && slice_starts_with(client_line_field(line, "cmd"), SLICE("xread")))
        listing->awaited_databases |= UINT64_C(1) << (number_in(line, "db") & (DATABASE_BITS - 1));
}

/* Without the list, every connection but this proxy's own is a direct client, and an active one. */
static void assume_worst(struct listing *listing)
{
    const struct watch *watch = listing->watch;
    listing->new_clients = own_open(listing->master, watch->own_connects);
    listing->direct = listing->old_direct = MAX(watch->foreign_clients, 0);
    listing->active_ms = listing->direct > 0 ? listing->now_ms : 0;
    listing->has_other_proxies = listing->direct > 0;
}

/* The stored count */

static bool read_stored(const struct watch *watch, struct count *count, int64_t *stored_direct_ms)
{
    const struct shared_entry *entry = shared_find(BYPASS_SECTION, slice_of(watch->run_id));
    int64_t *const numbers[] = {&count->connections, &count->last_id, &count->direct, stored_direct_ms};
    struct slice text = entry ? entry->value : SLICE("");
    return stored_numbers_take(&text, numbers, COUNT_OF(numbers));
}

/* Nothing is known of the clients of a server before this one. */
static void go_on_from_stored(struct watch *watch, struct node *master)
{
    struct count stored;
    int64_t stored_direct_ms;
    bool is_stored = read_stored(watch, &stored, &stored_direct_ms);
    watch->count = is_stored ? stored : (struct count){0};
    direct_ms = MAX(direct_ms, is_stored ? stored_direct_ms : idle_clock_broken_at_ms(master));
}

static bool is_of_a_master(struct slice run_id)
{
    for (size_t i = 0; i < topology_master_count(); i++)
        if (slice_equal(run_id, slice_of(watch_of(topology_master(i))->run_id)))
            return true;
    return false;
}

static void store(struct watch *watch)
{
    const struct count *count = &watch->count;
    char *text = alloc_printf("%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64, count->connections,
                              count->last_id, count->direct, direct_ms);
    shared_write(&(struct shared_change){BYPASS_SECTION, slice_of(watch->run_id), .value = slice_of(text)}, 1,
                 NULL, NULL);
    free(text);
    for (const struct shared_entry *entry = shared_first(BYPASS_SECTION); entry; entry = shared_next(entry))
        if (!is_of_a_master(entry->name))
            shared_write(&(struct shared_change){BYPASS_SECTION, entry->name, .removes = true}, 1, NULL,
                         NULL);
    watch->stored_us = loop_now_us();
}

/* Only new stamps make it worth storing, so a proxy that just looks never writes. */
static bool is_worth_storing(const struct watch *watch, const struct node *master)
{
    static uint64_t writes;
    static int64_t first_write_us, last_write_us;
    if (writes != stamp_stats.writes_stamped) {
        writes = stamp_stats.writes_stamped;
        last_write_us = loop_now_us();
        first_write_us = first_write_us ? first_write_us : last_write_us;
    }
    struct count stored = {0};
    int64_t stored_direct_ms, gap_us = MIN((loop_now_us() - first_write_us) / 4, LONGEST_STORING_GAP_US);
    return writes > 0 && loop_now_us() - last_write_us < 300 * MILLISECOND_US && !facts.is_replica &&
           loop_now_us() - watch->stored_us > gap_us &&
           (!read_stored(watch, &stored, &stored_direct_ms) ||
            stored.connections != watch->count.connections || master->connects != watch->own_connects);
}

void bypass_see_clients(struct node *master, const redisReply *list, struct slice info)
{
    struct watch *watch = watch_of(master);
    if (watch->state == COUNT_NONE)
        go_on_from_stored(watch, master);
    struct listing listing = {watch, master, server_time_ms(info), .last_id = watch->count.last_id};
    watch->is_refused = value_is_error(list);
    if (watch->is_refused)
        assume_worst(&listing);
    for (struct slice lines = value_bytes(list), line;
         !watch->is_refused && slice_split(&lines, '\n', &line);)
        read_line(&listing, line);

    int64_t connections = info_integer(info, "total_connections_received");
    int64_t brief = connections - watch->count.connections - listing.new_clients;
    int64_t own_brief = master->connects - watch->own_connects - own_open(master, watch->own_connects);
    /* From Redis 8 on, a replica fetches its dump over a connection of its own. */
    int64_t full_syncs = info_integer(info, "sync_full");
    if (watch->state == COUNT_KNOWN &&
        slice_starts_with(slice_of(facts_of(master)->version), SLICE("redis")) &&
        facts_of(master)->major_version >= 8)
        brief -= full_syncs - watch->full_syncs;
    watch->full_syncs = full_syncs;
    bool has_client_left = brief > own_brief || listing.old_direct < watch->count.direct ||
                           connections < watch->count.connections;
    if (has_client_left && watch->state != COUNT_SKIPPED)
        direct_ms = MAX(direct_ms, watch->left_ms ? watch->left_ms : listing.now_ms);
    direct_ms = MAX(direct_ms, listing.active_ms);

    watch->state = COUNT_KNOWN;
    watch->count = (struct count){connections, listing.last_id, listing.direct};
    watch->own_connects = master->connects;
    watch->has_other_proxies = listing.has_other_proxies;
    watch->awaited_databases = listing.awaited_databases;
    watch->has_changed = false;
    watch->most_left = watch->foreign_connections - watch->foreign_clients;
    watch->left_ms = 0;
    watch->listed_us = loop_now_us();
    if (is_worth_storing(watch, master))
        store(watch);
}

bool bypass_may_list(struct node *master)
{
    const struct watch *watch = watch_of(master);
    return shared_is_known() && loop_now_us() - watch->listed_us >= watch->clients * PASS_GAP_US;
}

bool bypass_wants_list(struct node *master)
{
    const struct watch *watch = watch_of(master);
    int64_t waited_us = loop_now_us() - watch->listed_us;
    if (!shared_is_known() || watch->seen_ms == 0 ||
        waited_us < (watch->is_refused ? REFUSED_GAP_US : watch->clients * RESTING_GAP_US))
        return false;
    return is_worth_storing(watch, master) || (watch->has_changed && waited_us >= SECOND_US);
}

int64_t bypass_direct_ms(void)
{
    int64_t latest_ms = direct_ms;
    for (size_t i = 0; i < topology_master_count(); i++) {
        const struct watch *watch = watch_of(topology_master(i));
        if (watch->state == COUNT_NONE)
            latest_ms = MAX(latest_ms, watch->seen_ms);
    }
    return latest_ms;
}

int64_t bypass_doubted_until_ms(void)
{
    return MAX(bypass_direct_ms(), event_time_ms(EVENT_SCRIPT));
}

bool bypass_has_other_proxies(struct node *master)
{
    return watch_of(master)->has_other_proxies || watch_of(master)->state != COUNT_KNOWN;
}

bool bypass_awaits_stream(struct node *master, int db)
{
    return watch_of(master)->awaited_databases >> (db & (DATABASE_BITS - 1)) & 1;
}
