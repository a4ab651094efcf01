/* history.c: how every proxy sees a pass, and stops it.
 *
 * A pass that may write has a record in the shared state, which its proxy renews every second and a last time
 * at its end. A pass that only looks must store nothing, so its record stays in its proxy's memory.
 *
 * LCN STOP stores an order in the shared state, and each proxy ends its passes when it sees that. A proxy
 * that is paused or cut off sees nothing, and in a Cluster a script cannot read the shared state. So each
 * delete needs a permit: its proxy notes the master's clock, then reads the shared state, and the script
 * refuses to run more than PERMIT_MS after that time. Any permit that ignores the order was begun before the
 * order was stored. STOP therefore answers when the passes have said that they have ended, or after
 * PERMIT_MS. */
#include "pass/history.h"

#include "coord/shared.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

#define PASSES "passes"
#define STOPS "stops"
/* The order that concerns all passes. Its value is new with each LCN STOP. Others have the id of a pass. */
#define STOP_ALL SLICE("all")
/* The one record that background passes share if they change nothing. */
#define LAST_BACKGROUND SLICE("background")
#define KEPT_MS (INT64_C(30) * 24 * 3600 * 1000)

enum {
    RENEW_AFTER_US = SECOND_US,
    LOST_AFTER_MS = 4000,
    MOST_KEPT = 100, /* of passes that deleted keys, and as many others */
    MOST_IN_MEMORY = 20,
    MOST_TEXT_BYTES = 2000,
    STOP_CHECK_US = 5 * MILLISECOND_US,
    STOP_MARGIN_MS = 100, /* for a script that had begun, and for clocks that run apart */
};

/* The last record of a pass of this proxy that only looked, or that could not be stored yet. */
struct remembered {
    char id[PASS_ID_SIZE];
    struct buffer record;
    bool is_to_store;
    void (*then)(struct pass *pass);
    struct remembered *prev, *next;
};

struct stop {
    char *id; /* NULL for all passes */
    int64_t deadline_us;
    history_stopped done;
    void *context;
};

static struct remembered *memory; /* oldest first */

static bool is_listed(const struct pass *pass)
{
    return !pass->kind->is_upkeep;
}

/* The background pass runs under a lease, so the shared state exists for it even in a dry run. */
static bool may_store(const struct pass *pass)
{
    return is_listed(pass) &&
           (pass->kind->in_background ? shared_position().size > 0 : !pass->kind->only_looks);
}

static struct pass *find_pass(struct slice id)
{
    struct pass *pass = pass_first();
    while (pass && !slice_equal(slice_of(pass->id), id))
        pass = pass->next;
    return pass;
}

/* Writing a record, which is a RESP array of names and values */

static void add_number(struct words *words, const char *name, int64_t value)
{
    words_add_text(words, name);
    words_add_integer(words, value);
}

static void add_text(struct words *words, const char *name, struct slice text)
{
    words_add_text(words, name);
    words_add(words, (struct slice){text.data, MIN(text.size, MOST_TEXT_BYTES)});
}

/* Redis's time, but never the same twice, so that this proxy's passes keep their order. */
static int64_t later_than_last(int64_t *last_ms, int64_t time_ms)
{
    return *last_ms = time_ms <= *last_ms && time_ms > *last_ms - LOST_AFTER_MS ? *last_ms + 1 : time_ms;
}

static int64_t started_ms_of(struct pass *pass)
{
    static int64_t last_ms;
    int64_t by_snapshot = pass->walks ? pass->walks->snapshot.now_ms : 0;
    int64_t by_age = shared_now_ms() - (loop_now_us() - pass->started_us) / MILLISECOND_US;
    if (!pass->listing.started_ms)
        pass->listing.started_ms = later_than_last(&last_ms, by_snapshot ? by_snapshot : by_age);
    return pass->listing.started_ms;
}

static const char *state_of(const struct pass *pass)
{
    if (!pass->has_ended)
        return "running";
    return pass->error ? "failed" : pass->stopping ? "stopped" : "done";
}

static void add_progress(struct words *words, const struct pass *pass)
{
    double done = pass_share_done(pass);
    double seconds = (double)(clock_now_us() - pass->started_us) / SECOND_US;
    bool is_whole = pass->has_ended && !pass->error && !pass->cut_short;
    add_number(words, "percent_done", is_whole ? 100 : (int64_t)(100 * done));
    add_number(words, "seconds_left", done > 0 ? (int64_t)ceil(seconds * (1 - done) / done) : -1);
    add_number(words, "checked", pass->checked);
    add_number(words, "affected", pass->affected);
    add_number(words, "deleted", pass->kind->is_sweep && !pass->kind->only_looks ? pass->affected : 0);
    add_number(words, "bytes", pass->bytes);
    add_number(words, "skipped", pass->skipped);
}

static void write_record(struct pass *pass, struct slice line, struct buffer *out)
{
    static int64_t last_end_ms;
    struct words words = {0};
    add_text(&words, "id", slice_of(pass->id));
    add_text(&words, "state", slice_of(state_of(pass)));
    add_number(&words, "started_ms", started_ms_of(pass));
    add_number(&words, "updated_ms",
               pass->has_ended ? later_than_last(&last_end_ms, shared_now_ms()) : shared_now_ms());
    add_number(&words, "background", pass->kind->in_background);
    add_text(&words, "kind", slice_of(pass->kind->name));
    add_text(&words, "why", slice_of(pass->command ? pass->command : "the rules"));
    add_text(&words, "user", slice_of(pass->user));
    add_text(&words, "proxy", identity_own()->id);
    add_text(&words, "host", identity_own()->host);
    add_number(&words, "db", pass_database(pass));
    add_text(&words, "archive", slice_of(pass->archive ? pass->archive : ""));
    add_text(&words, "summary", line);
    add_progress(&words, pass);
    if (pass->listing.unsure_until_us > clock_now_us())
        add_number(&words, "unsure_until_ms", shared_now_ms() + PERMIT_MS);
    words_finish(&words, out);
}

static struct shared_change storing(struct slice name, const struct buffer *record)
{
    return (struct shared_change){PASSES, name, buffer_slice(record), .for_ms = KEPT_MS};
}

/* Reading records */

int64_t record_number(const struct pass_record *record, const char *name)
{
    return value_integer(value_field(record->fields, name));
}

struct slice record_text(const struct pass_record *record, const char *name)
{
    return value_bytes(value_field(record->fields, name));
}

static const char *state_in(const struct pass_record *record)
{
    const redisReply *state = value_field(record->fields, "state");
    bool is_overdue = llabs(shared_now_ms() - record->updated_ms) > LOST_AFTER_MS;
    if (slice_is(value_bytes(state), "running"))
        return is_overdue ? "lost" : "running";
    return value_bytes(state).size > 0 ? state->str : "lost";
}

/* The first record with an id counts, so this proxy's own go in before the stored ones. */
static void add_record(struct pass_records *records, struct slice text)
{
    struct pass_record record = {.fields = value_decode(text)};
    record.id = record_text(&record, "id");
    bool is_new = record.id.size > 0;
    for (size_t i = 0; i < records->count; i++)
        is_new &= !slice_equal(records->at[i].id, record.id);
    if (!is_new) {
        value_free(record.fields);
        return;
    }
    record.started_ms = record_number(&record, "started_ms");
    record.updated_ms = record_number(&record, "updated_ms");
    record.in_background = record_number(&record, "background");
    record.state = state_in(&record);
    record.is_running = strcmp(record.state, "running") == 0;
    records->at = alloc_resize(records->at, (records->count + 1) * sizeof record);
    records->at[records->count++] = record;
}

static int compare_starts(const void *a, const void *b)
{
    const struct pass_record *first = a, *second = b;
    if (first->started_ms != second->started_ms)
        return first->started_ms > second->started_ms ? -1 : 1;
    return strcmp(first->id.data, second->id.data);
}

struct pass_records history_read(void)
{
    struct pass_records records = {0};
    for (const struct remembered *remembered = memory; remembered; remembered = remembered->next)
        add_record(&records, buffer_slice(&remembered->record));
    for (struct pass *pass = pass_first(); pass; pass = pass->next) {
        struct buffer record = {0};
        if (is_listed(pass) && !pass->has_ended) {
            write_record(pass, SLICE(""), &record);
            add_record(&records, buffer_slice(&record));
        }
        buffer_free(&record);
    }
    for (const struct shared_entry *entry = shared_first(PASSES); entry; entry = shared_next(entry))
        add_record(&records, entry->value);
    if (records.count > 0)
        qsort(records.at, records.count, sizeof *records.at, compare_starts);
    return records;
}

void history_free(struct pass_records *records)
{
    for (size_t i = 0; i < records->count; i++)
        value_free(records->at[i].fields);
    free(records->at);
    *records = (struct pass_records){0};
}

/* Running passes */

/* Only what is read after the pass has begun can tell an order that is meant for it from an older one. */
static void obey_stops(struct pass *pass, bool is_current)
{
    struct pass_listing *listing = &pass->listing;
    const struct shared_entry *all = shared_find(STOPS, STOP_ALL);
    char last_stop[PASS_ID_SIZE] = "";
    if (all)
        memcpy(last_stop, all->value.data, MIN(all->value.size, sizeof last_stop - 1));
    if (is_current && !listing->knows_last_stop) {
        memcpy(listing->last_stop, last_stop, sizeof last_stop);
        listing->knows_last_stop = true;
    }
    if (shared_find(STOPS, slice_of(pass->id)) ||
        (listing->knows_last_stop && strcmp(last_stop, listing->last_stop) != 0))
        pass_stop(pass, NULL);
}

static void on_stops_changed(void)
{
    for (struct pass *pass = pass_first(); pass; pass = pass->next)
        if (is_listed(pass))
            obey_stops(pass, false);
}

/* The context is a copy of the id, since the pass does not wait for this. */
static void on_reported(void *id, const char *error, size_t applied)
{
    (void)applied;
    struct pass *pass = find_pass(slice_of(id));
    free(id);
    if (!pass)
        return;
    pass->listing.is_storing = false;
    obey_stops(pass, !error);
    pass_review(pass);
}

static void store(struct pass *pass, shared_done done, void *context)
{
    struct buffer record = {0};
    write_record(pass, SLICE(""), &record);
    struct shared_change change = storing(slice_of(pass->id), &record);
    pass->listing.stored_at_us = clock_now_us();
    shared_write(&change, 1, done, context);
    buffer_free(&record);
}

static void report(struct pass *pass)
{
    pass->listing.is_storing = true;
    store(pass, on_reported, alloc_printf("%s", pass->id));
}

static void history_begin(struct pass *pass)
{
    if (pass->is_async && may_store(pass))
        report(pass);
    else if (is_listed(pass))
        shared_refresh(on_reported, alloc_printf("%s", pass->id));
}

/* A background pass with nothing to do is mostly over before it would be stored. */
static bool is_due(const struct pass *pass)
{
    const struct pass_listing *listing = &pass->listing;
    if (!may_store(pass) || pass->has_ended || listing->is_storing)
        return false;
    if (listing->stored_at_us == 0 && !pass->kind->in_background)
        return true;
    return clock_now_us() - MAX(listing->stored_at_us, pass->started_us) >= RENEW_AFTER_US;
}

/* LCN STOP waits only for the passes that it sees. */
static bool is_seen_by_all(const struct pass *pass)
{
    const struct shared_entry *entry = shared_find(PASSES, slice_of(pass->id));
    return entry && shared_now_ms() - (entry->until_ms - KEPT_MS) < LOST_AFTER_MS;
}

static void on_permit(void *context, const char *error, size_t applied)
{
    (void)applied;
    struct walk *walk = context;
    obey_stops(walk->pass, !error);
    pass_check_client(walk->pass);
    if (walk->pass->stopping)
        walk_end(walk);
    else if (error)
        walk_fail(walk, error);
    else if (is_listed(walk->pass) && !is_seen_by_all(walk->pass))
        store(walk->pass, on_permit, walk);
    else
        walk->after_permit(walk);
}

void walk_permit(struct walk *walk, walk_action then)
{
    walk->permit_until_ms = pace_clock_ms(walk->node ? walk->node : topology_node(NO_SLOT)) + PERMIT_MS;
    walk->after_permit = then;
    shared_refresh(on_permit, walk);
}

/* Ended passes */

static void forget(struct remembered *remembered)
{
    DL_DELETE(memory, remembered);
    buffer_free(&remembered->record);
    free(remembered);
}

/* Those that wait for Redis's answer stay. */
static void forget_oldest(void)
{
    int count;
    struct remembered *remembered, *next;
    DL_COUNT(memory, remembered, count);
    DL_FOREACH_SAFE (memory, remembered, next)
        if (!remembered->then && count-- > MOST_IN_MEMORY)
            forget(remembered);
}

static void remove_entries(struct slice id)
{
    struct shared_change removals[] = {{PASSES, id, .removes = true}, {STOPS, id, .removes = true}};
    shared_write(removals, COUNT_OF(removals), NULL, NULL);
}

static void remove_oldest_stored(void)
{
    struct pass_records records = history_read();
    int counts[2] = {0};
    ARRAY_FOREACH (const struct pass_record, record, records.at, records.count)
        if (!record->is_running && shared_find(PASSES, record->id) &&
            ++counts[record_number(record, "deleted") > 0] > MOST_KEPT)
            remove_entries(record->id);
    history_free(&records);
}

static void on_end_stored(void *context, const char *error, size_t applied)
{
    (void)applied;
    struct remembered *remembered = context;
    struct pass *pass = find_pass(slice_of(remembered->id));
    void (*then)(struct pass *) = remembered->then;
    remembered->then = NULL;
    if (!error) {
        forget(remembered);
        remove_oldest_stored();
    }
    if (pass)
        then(pass);
}

static void store_end(struct remembered *remembered, void (*then)(struct pass *pass))
{
    redisReply *fields = value_decode(buffer_slice(&remembered->record));
    bool is_routine = value_integer(value_field(fields, "background")) &&
                      value_integer(value_field(fields, "deleted")) == 0;
    value_free(fields);
    struct slice id = slice_of(remembered->id);
    struct shared_change changes[] = {storing(is_routine ? LAST_BACKGROUND : id, &remembered->record),
                                      {STOPS, id, .removes = true},
                                      {PASSES, id, .removes = true}};
    remembered->then = then;
    shared_write(changes, is_routine ? 3 : 2, on_end_stored, remembered);
}

static void history_end(struct pass *pass, struct slice line, void (*then)(struct pass *pass))
{
    if (!is_listed(pass)) {
        then(pass);
        return;
    }
    struct remembered *remembered = alloc_zeroed(sizeof *remembered);
    memcpy(remembered->id, pass->id, sizeof pass->id);
    remembered->is_to_store = may_store(pass);
    write_record(pass, line, &remembered->record);
    DL_APPEND(memory, remembered);
    forget_oldest();
    if (remembered->is_to_store)
        store_end(remembered, then);
    else
        then(pass);
}

static void store_ends_again(void)
{
    static int64_t tried_at_us;
    if (clock_now_us() - tried_at_us < RENEW_AFTER_US)
        return;
    tried_at_us = clock_now_us();
    for (struct remembered *remembered = memory; remembered; remembered = remembered->next)
        if (remembered->is_to_store && !remembered->then)
            store_end(remembered, pass_review);
}

void history_tend(void)
{
    for (struct pass *pass = pass_first(); pass; pass = pass->next)
        if (is_due(pass))
            report(pass);
    store_ends_again();
}

void history_start(void)
{
    static const struct pass_recorder recorder = {history_begin, history_end};
    pass_record_with(&recorder);
    shared_on_change(STOPS, on_stops_changed);
}

/* Stopping */

static void end_stop(struct stop *stop, const char *error)
{
    stop->done(stop->context, error);
    free(stop->id);
    free(stop);
}

static bool has_not_ended(const struct pass_record *record)
{
    return slice_is(record_text(record, "state"), "running");
}

/* A pass that counts as lost may only be cut off, and may hold a permit for a while yet. */
static bool may_still_delete(const struct pass_record *record)
{
    bool is_recent = shared_now_ms() - record->updated_ms < INT64_C(2) * (LOST_AFTER_MS + PERMIT_MS);
    return (has_not_ended(record) && is_recent) || record_number(record, "unsure_until_ms") > shared_now_ms();
}

static void await_ends(void *context)
{
    struct stop *stop = context;
    bool must_wait = false;
    struct pass_records records = history_read();
    ARRAY_FOREACH (const struct pass_record, record, records.at, records.count)
        must_wait |= (!stop->id || slice_equal(record->id, slice_of(stop->id))) && may_still_delete(record);
    history_free(&records);
    for (const struct pass *pass = pass_first(); pass; pass = pass->next)
        must_wait |= pass->has_ended;
    if (must_wait && clock_now_us() < stop->deadline_us)
        loop_after(STOP_CHECK_US, await_ends, stop);
    else
        end_stop(stop, NULL);
}

static void on_order_stored(void *context, const char *error, size_t applied)
{
    (void)applied;
    struct stop *stop = context;
    stop->deadline_us = clock_now_us() + (int64_t)(PERMIT_MS + STOP_MARGIN_MS) * MILLISECOND_US;
    if (!error) {
        await_ends(stop);
        return;
    }
    char *message = alloc_printf("%s (only this proxy's passes were stopped)", error);
    end_stop(stop, message);
    free(message);
}

static void store_order(struct stop *stop)
{
    char token[RANDOM_ID_SIZE];
    random_id(token);
    struct shared_change order = {STOPS, stop->id ? slice_of(stop->id) : STOP_ALL, slice_of(token),
                                  .for_ms = stop->id ? KEPT_MS : 0};
    shared_write(&order, 1, on_order_stored, stop);
}

static void on_refreshed_for_stop(void *context, const char *error, size_t applied)
{
    struct stop *stop = context;
    struct pass_records records = history_read();
    const struct pass_record *record = NULL;
    for (size_t i = 0; i < records.count; i++)
        if (slice_equal(records.at[i].id, slice_of(stop->id)))
            record = &records.at[i];
    if (!record && !error)
        end_stop(stop, "ERR no pass has this id; see LCN PASSES. A report, plan or dry run is known only to "
                       "the proxy that runs it");
    else if (!error && has_not_ended(record) && shared_find(PASSES, record->id))
        store_order(stop);
    else
        on_order_stored(stop, error, applied);
    history_free(&records);
}

void history_stop(struct slice id, history_stopped done, void *context)
{
    struct stop *stop = alloc_zeroed(sizeof *stop);
    *stop = (struct stop){id.size > 0 ? alloc_copy(id.data, id.size) : NULL, 0, done, context};
    for (struct pass *pass = pass_first(); pass; pass = pass->next)
        if (is_listed(pass) && (!stop->id || slice_equal(slice_of(pass->id), id)))
            pass_stop(pass, NULL);
    if (stop->id)
        shared_refresh(on_refreshed_for_stop, stop);
    else
        store_order(stop);
}
