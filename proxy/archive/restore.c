/* restore.c: a restore is a pass with one walk, whose steps go through these states:
 *
 *     WAITING -> SEARCHING -> RESTORING -> SEARCHING again, if the keys were too many for one round
 *
 * Whenever it has lost its lease, sweeps may have archived later copies, so it starts again from WAITING. */
#include "archive/restore.h"

#include "archive/archive.h"
#include "archive/disk.h"
#include "archive/search.h"
#include "base/gather.h"
#include "base/glob.h"
#include "base/log.h"
#include "coord/lease.h"
#include "coord/shared.h"
#include "feed/feed.h"
#include "pass/walk.h"
#include "stamp/memory.h"
#include "stamp/stamp.h"
#include "upstream/facts.h"
#include "verb/verb.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    LOOK_AROUND_US = 20 * MILLISECOND_US,
    KEYS_A_SCRIPT = 125,
    LARGE_VALUE_BYTES = 2 * READER_PAGE_BYTES,
    MARGIN_BYTES = 384 * 1024, /* for what Redis allocates on the way: buffers, scripts and tables */
    MEGABYTE = 1024 * 1024,
};

static struct script restore_script = {.source =
#include "archive/restore.lua.h"
};

enum state {
    WAITING,   /* for the lease, so that sweeps wait */
    SEARCHING, /* for the copies of the round's keys */
    RESTORING, /* the latest of them, a page a step */
};

struct restoration {
    enum state state;
    struct walk *walk;
    struct search search;
    int64_t since_ms;       /* -1 for any time */
    enum restore_mode mode; /* becomes MODE_COUNT once a key has not fitted */
    bool has_lost_lease;
    struct timer *look_around; /* runs while a step waits for the lease or a reader */

    size_t next;      /* in search.latest */
    bool has_weighed; /* the next copy */
    enum restore_mode page_mode;
    struct gather gather;
    int64_t counts[RESTORED_KEYS];
};

/* One script call. */
struct sending {
    struct restoration *restoration;
    int db, slot;
};

static void on_lease_changed(struct lease *changed, const char *error);

static struct lease lease = {.name = "restore", .changed = on_lease_changed};
static struct restoration *leaseholder; /* or the one that waits for it. Others wait behind that */

bool restore_is_running(void)
{
    return lease_holder(&lease).size > 0;
}

static struct pass *pass_of(const struct restoration *restoration)
{
    return restoration->walk->pass;
}

static void end_step(struct restoration *restoration, const char *error)
{
    timer_stop(restoration->look_around);
    if (error)
        pass_note_error(pass_of(restoration), error);
    if (pass_of(restoration)->error)
        walk_end(restoration->walk);
    else
        walk_advance(restoration->walk);
}

/* Waiting */

static void look_around(void *context)
{
    struct restoration *restoration = context;
    pass_check_client(pass_of(restoration));
    if (restoration->state == WAITING || pass_of(restoration)->stopping)
        end_step(restoration, NULL);
    else
        timer_start(restoration->look_around, LOOK_AROUND_US);
}

static void on_lease_changed(struct lease *changed, const char *error)
{
    if (!leaseholder)
        return;
    if (leaseholder->state != WAITING) {
        leaseholder->has_lost_lease |= !lease_is_held(changed);
        return;
    }
    if (error)
        pass_note_error(pass_of(leaseholder), error);
    if (timer_is_running(leaseholder->look_around))
        timer_start(leaseholder->look_around, 0);
}

/* The archive's times are Redis's. */
static void on_refreshed(void *context, const char *error, size_t applied)
{
    (void)applied;
    struct restoration *restoration = context;
    struct archive_query *query = &restoration->search.query;
    if (error) {
        end_step(restoration, error);
        return;
    }
    if (restoration->since_ms >= 0 && query->after_ms == 0)
        query->after_ms = MAX(shared_now_ms() - restoration->since_ms, 1);
    search_begin(&restoration->search);
}

static void await_lease(struct restoration *restoration)
{
    bool needs_lease = !pass_of(restoration)->kind->only_looks;
    if (needs_lease && !leaseholder) {
        leaseholder = restoration;
        lease_want(&lease);
    }
    if (needs_lease && (leaseholder != restoration || !lease_is_held(&lease))) {
        timer_start(restoration->look_around, LOOK_AROUND_US);
        return;
    }
    restoration->state = SEARCHING;
    restoration->has_lost_lease = false;
    shared_refresh(on_refreshed, restoration);
}

/* Searching */

static bool may_hold(struct latest *latest, size_t bytes)
{
    struct request *request = pass_of(CONTAINER_OF(latest, struct restoration, search.latest))->request;
    return !request || request_may_hold(request, bytes);
}

static void on_searched(struct search *search, const char *error)
{
    end_step(CONTAINER_OF(search, struct restoration, search), error);
}

/* An older copy that came back in place of a missing one would stay for good. */
static void refuse_if_incomplete(struct restoration *restoration)
{
    const struct listed_pass *latest;
    size_t missing = search_count_missing(&restoration->search, &latest);
    if (missing == 0 || restoration->search.may_be_partial)
        return;
    char *error = alloc_printf(
        "ERR no running proxy can read the archive %s on the host %s, of pass %s (%zu out of reach in all). "
        "Start a proxy there, or leave it out with PASS or SINCE. PARTIAL restores what is in reach, which "
        "may "
        "be older values",
        latest->path, latest->host, latest->origin.pass, missing);
    pass_note_error(pass_of(restoration), error);
    free(error);
}

static void on_gathered(struct gather *gather)
{
    end_step(CONTAINER_OF(gather, struct restoration, gather), NULL);
}

static void arrive(void *context, const char *error)
{
    struct restoration *restoration = context;
    if (error)
        pass_note_error(pass_of(restoration), error);
    gather_arrive(&restoration->gather);
}

/* Some servers give rights for each database. */
static void ask_for_other_databases(struct restoration *restoration)
{
    const struct request *request = pass_of(restoration)->request;
    if (!request)
        return;
    const struct latest *latest = &restoration->search.latest;
    struct buffer asked = {0};
    ARRAY_FOREACH (const struct copy, copy, latest->at, latest->count) {
        bool is_asked = copy->db == request->db;
        for (size_t at = 0; !is_asked && at < buffer_size(&asked); at += sizeof copy->db)
            is_asked = memcmp(buffer_slice(&asked).data + at, &copy->db, sizeof copy->db) == 0;
        if (is_asked)
            continue;
        buffer_append(&asked, (struct slice){(const char *)&copy->db, sizeof copy->db});
        struct words restoring = WORDS("RESTORE", "", "0", "");
        gather_expect(&restoration->gather);
        verb_ask_in(request, copy->db, &restoring, arrive, restoration);
    }
    buffer_free(&asked);
}

static void search_on(struct restoration *restoration)
{
    struct latest *latest = &restoration->search.latest;
    if (!search_is_complete(&restoration->search)) {
        timer_start(restoration->look_around, LOOK_AROUND_US);
        search_continue(&restoration->search);
        return;
    }
    latest_finish(latest);
    double share_left =
        (double)(UINT64_MAX - latest->range.first) / (double)(latest->range.last - latest->range.first);
    restoration->walk->size = restoration->walk->checked + (int64_t)((double)latest->count * share_left);
    restoration->state = RESTORING;
    restoration->next = 0;
    refuse_if_incomplete(restoration);
    gather_begin(&restoration->gather, on_gathered);
    ask_for_other_databases(restoration);
    gather_end(&restoration->gather);
}

/* Restoring */

static void record_in_feed(const struct sending *sending, const redisReply *keys)
{
    struct words names = {0};
    for (size_t i = 0; i < value_count(keys); i++)
        words_add(&names, value_bytes(value_at(keys, i)));
    gather_expect(&sending->restoration->gather);
    feed_record(sending->db, sending->slot, buffer_slice(&names.encoded), arrive, sending->restoration);
    words_free(&names);
}

static void count_reply(const struct sending *sending, const redisReply *reply)
{
    struct restoration *restoration = sending->restoration;
    struct pass *pass = pass_of(restoration);
    const redisReply *keys = value_at(reply, RESTORED_KEYS);
    int64_t count = (int64_t)value_count(keys), bytes = value_integer(value_at(reply, RESTORED_BYTES));
    for (size_t field = 0; field < RESTORED_BYTES; field++) {
        restoration->counts[field] += value_integer(value_at(reply, field));
        pass->skipped += field <= RESTORED_WITHOUT_ROOM ? value_integer(value_at(reply, field)) : 0;
    }
    if (restoration->page_mode == MODE_COUNT && !pass->kind->only_looks) {
        restoration->counts[RESTORED_WITHOUT_ROOM] += count;
        restoration->counts[RESTORED_BYTES_NEEDED] += bytes + count * LOOSE_STAMP_BYTES;
        pass->skipped += count;
        return;
    }
    pass->affected += count;
    pass->bytes += bytes;
    if (pass->kind->only_looks || count == 0)
        return;
    archive_stats.keys_restored += (uint64_t)count;
    stamp_memory_note_growth(topology_node(sending->slot), bytes);
    if (!feed_ignores(sending->db))
        record_in_feed(sending, keys);
}

static void on_restored(void *context, const redisReply *reply)
{
    struct sending sending = *(struct sending *)context;
    free(context);
    struct restoration *restoration = sending.restoration;
    restoration->has_weighed =
        restoration->page_mode == MODE_WEIGH && value_count(value_at(reply, RESTORED_KEYS)) > 0;
    if (restoration->has_weighed) {
        restoration->next--;
        restoration->walk->step.checked = 0;
    } else {
        count_reply(&sending, reply);
    }
    if (restoration->counts[RESTORED_WITHOUT_ROOM] > 0)
        restoration->mode = MODE_COUNT;
    const redisReply *failure = value_is_error(reply) ? reply : value_at(reply, RESTORED_FAILURE);
    arrive(restoration, failure ? failure->str : NULL);
}

static struct slice fetched(const redisReply *page, size_t place, enum fetched_field field)
{
    return value_bytes(value_at(page, place * FETCHED_FIELDS + field));
}

/* The rows are all of one database and slot. */
static void send_rows(struct restoration *restoration, const redisReply *page, const struct row *rows,
                      size_t count)
{
    const struct copy *copies = restoration->search.latest.at + restoration->next;
    struct sending *sending = alloc_zeroed(sizeof *sending);
    *sending = (struct sending){restoration, copies->db, rows->slot};
    struct control_call call = {.script = &restore_script,
                                .db = sending->db,
                                .slot = sending->slot,
                                .follow_ask = true,
                                .probe = pass_of(restoration)->kind->only_looks};
    control_call_add_own_key(&call, OWN_STAMPS);
    for (size_t i = 0; i < count; i++)
        control_call_add_key(&call, rows[i].key);
    words_add_integer(&call.words, restoration->page_mode);
    stamp_memory_add_term(&call.words, topology_node(sending->slot));
    ARRAY_FOREACH (const struct row, row, rows, count) {
        words_add(&call.words, fetched(page, row->place, FETCHED_EXPIRY));
        words_add(&call.words, fetched(page, row->place, FETCHED_VALUE));
        words_add_integer(&call.words, copies[row->place].bytes);
        words_add_integer(&call.words, stamp_is_exempt(row->key));
    }
    gather_expect(&restoration->gather);
    control_send(&call, on_restored, sending);
}

static bool may_write(const struct restoration *restoration)
{
    return leaseholder != restoration || (!restoration->has_lost_lease && lease_is_held(&lease));
}

static void on_fetched(void *context, const redisReply *page)
{
    struct restoration *restoration = context;
    size_t count =
        MIN(value_count(page) / FETCHED_FIELDS, restoration->search.latest.count - restoration->next);
    if (count == 0 || !may_write(restoration) || pass_of(restoration)->stopping) {
        end_step(restoration, count > 0 ? NULL : value_is_error(page) ? page->str : SEARCH_SILENCE);
        return;
    }
    timer_stop(restoration->look_around);
    struct batch keys = {0};
    for (size_t i = 0; i < count; i++)
        batch_add(&keys, fetched(page, i, FETCHED_KEY))->place = i;
    batch_sort(&keys);
    gather_begin(&restoration->gather, on_gathered);
    for (size_t start = 0, end = 0; start < keys.count; start = end) {
        while (end < keys.count && keys.at[end].slot == keys.at[start].slot && end - start < KEYS_A_SCRIPT)
            end++;
        send_rows(restoration, page, keys.at + start, end - start);
    }
    batch_free(&keys);
    restoration->next += count;
    restoration->walk->step.checked = (int64_t)count;
    gather_end(&restoration->gather);
}

/* A page has copies of one reader and one database. A large value has a page to itself. */
static size_t count_page(const struct restoration *restoration)
{
    const struct latest *latest = &restoration->search.latest;
    const struct copy *copies = latest->at + restoration->next;
    size_t count = 1, most = MIN(latest->count - restoration->next, READER_MOST_KEYS);
    for (uint64_t bytes = copies->bytes; count < most; count++) {
        bytes += copies[count].bytes;
        if (bytes > LARGE_VALUE_BYTES || copies[count].reader != copies->reader ||
            copies[count].db != copies->db)
            break;
    }
    return count;
}

/* Merely sending a large value takes Redis's memory, and could evict keys, so that is weighed first. */
static void fetch_page(struct restoration *restoration)
{
    const struct copy *copies = restoration->search.latest.at + restoration->next;
    bool weighs =
        restoration->mode == MODE_RESTORE && copies->bytes > LARGE_VALUE_BYTES && !restoration->has_weighed;
    restoration->page_mode = weighs ? MODE_WEIGH : restoration->mode;
    struct words question =
        reader_fetch(copies, count_page(restoration), !weighs && restoration->mode != MODE_COUNT);
    timer_start(restoration->look_around, LOOK_AROUND_US);
    exchange_ask(restoration->search.sources[copies->reader].exchange, &question, on_fetched, restoration);
}

static void finish(struct restoration *restoration)
{
    const int64_t *counts = restoration->counts;
    char *error = NULL;
    if (counts[RESTORED_WITHOUT_ROOM] > 0)
        error =
            alloc_printf("OOM stopped before taking Redis past %d%% of maxmemory: %" PRId64
                         " more keys need about %.1f MB of room below that. Raise maxmemory, restore fewer "
                         "with MATCH, or add FORCE",
                         PASSES_END_PERCENT, counts[RESTORED_WITHOUT_ROOM],
                         ((double)counts[RESTORED_BYTES_NEEDED] * 9 / 8 + MARGIN_BYTES) / MEGABYTE);
    else if (counts[RESTORED_REFUSED] > 0)
        error = alloc_printf("ERR Redis refused %" PRId64
                             " archived values, which are damaged or from a newer or another kind of server",
                             counts[RESTORED_REFUSED]);
    restoration->walk->step.reached.finished = true;
    end_step(restoration, error);
    free(error);
}

/* The pass */

static void step(struct walk *walk)
{
    struct restoration *restoration = walk->pass->state;
    if (restoration->state != WAITING && !may_write(restoration)) {
        search_free(&restoration->search);
        restoration->state = WAITING;
    }
    if (restoration->state == WAITING) {
        await_lease(restoration);
    } else if (restoration->state == SEARCHING) {
        search_on(restoration);
    } else if (restoration->next < restoration->search.latest.count) {
        fetch_page(restoration);
    } else if (search_next_round(&restoration->search)) {
        restoration->state = SEARCHING;
        search_on(restoration);
    } else {
        finish(restoration);
    }
}

static void describe(const struct pass *pass, struct buffer *line)
{
    const struct restoration *restoration = pass->state;
    const struct search *search = &restoration->search;
    const struct listed_pass *latest;
    bool is_searched = search->source_count > 0 && search_is_complete(search);
    const struct {
        int64_t count;
        const char *what;
    } left_out[] = {
        {restoration->counts[RESTORED_EXISTING], "that exist"},
        {restoration->counts[RESTORED_EXPIRED], "that have expired"},
        {restoration->counts[RESTORED_REFUSED], "that Redis refused"},
        {restoration->counts[RESTORED_WITHOUT_ROOM], "for lack of room"},
        {is_searched ? (int64_t)search_count_missing(search, &latest) : 0, "passes that are out of reach"},
        {search->foreign_passes, "passes that this Redis does not list (see --restore)"},
        {(int64_t)search_count_silent(search), "proxies that did not answer"},
    };
    const char *separator = "; left out ";
    for (size_t i = 0; i < COUNT_OF(left_out); i++) {
        if (left_out[i].count > 0) {
            buffer_printf(line, "%s%" PRId64 " %s", separator, left_out[i].count, left_out[i].what);
            separator = ", ";
        }
    }
}

static void (*on_file_restored)(bool succeeded);

static void print_outcome(const struct pass *pass)
{
    struct buffer line = {0};
    buffer_printf(&line, "%" PRId64 " %s", pass->affected, pass->kind->outcome);
    describe(pass, &line);
    (void)printf("%.*s\n", (int)buffer_size(&line), buffer_slice(&line).data);
    buffer_free(&line);
    const char *failure = pass->error ? pass->error : pass->cut_short;
    if (failure)
        (void)fprintf(stderr, "lcnproxy: %s\n", failure);
    on_file_restored(!failure);
}

static void release(struct pass *pass)
{
    struct restoration *restoration = pass->state;
    if (leaseholder == restoration) {
        leaseholder = NULL;
        lease_give_up(&lease);
    }
    if (restoration->search.file)
        print_outcome(pass);
    timer_free(restoration->look_around);
    search_free(&restoration->search);
}

#define RESTORE_KIND                                                                                         \
    .state_size = sizeof(struct restoration), .step = step, .describe = describe, .release = release

static const struct pass_kind restoring = {.name = "restore", .outcome = "restored", RESTORE_KIND};
static const struct pass_kind rehearsing = {
    .name = "restore dry run", .outcome = "to restore", .only_looks = true, RESTORE_KIND};

/* `options` has the words of the command, which outlast the pass. */
static struct restoration *start(struct request *request, const struct request *options, int db)
{
    bool is_dry_run = given(options, "DRYRUN");
    struct pass *pass = pass_start(is_dry_run ? &rehearsing : &restoring, request, false);
    struct restoration *restoration = pass->state;
    *restoration = (struct restoration){
        .search = {.query = {db, given_text(options, "MATCH", SLICE("*")),
                             .pass = given_text(options, "PASS", SLICE(""))},
                   .may_be_partial = given(options, "PARTIAL"),
                   .latest.may_hold = may_hold,
                   .done = on_searched},
        .since_ms = given_integer(options, "SINCE", -1),
        .mode = is_dry_run                ? MODE_COUNT
                : given(options, "FORCE") ? MODE_FORCE
                                          : MODE_RESTORE,
        .look_around = timer_new(look_around, restoration),
    };
    restoration->walk = pass_add_walk(pass, NULL, request ? request->db : 0);
    return restoration;
}

static const struct argument arguments[] = {
    MATCH_ARGUMENT,
    {"PASS", ARGUMENT_TEXT, "id", .least = 1, .most = 64},
    {"SINCE", ARGUMENT_DURATION, .name = "duration"},
    {.token = "ALL"},
    {.token = "DRYRUN"},
    {.token = "FORCE"},
    {.token = "PARTIAL"},
    {0},
};

static void lcn_restore(struct request *request)
{
    start(request, request, given(request, "ALL") ? CATALOG_EVERY_DB : request->db);
}

void restore_start(void)
{
    static const struct subcommand row = {
        "RESTORE", lcn_restore, .rights = NEEDS_SWEEPING | NEEDS_RESTORE, .arguments = arguments,
        .summary =
            "Bring back the latest copies of swept keys, from every proxy's archive. A key that exists "
            "is left alone."};
    verb_add("LCN", &row, 1);
    exchange_start();
}

/* --restore */

static struct request command_line; /* only its arguments are used */
static const char *file_to_restore;

void restore_file_when_ready(void)
{
    if (!file_to_restore || (!(facts.known && facts.reachable) && !facts.problem[0]))
        return;
    const char *file = file_to_restore;
    file_to_restore = NULL;
    if (!facts.known || !facts.reachable) {
        (void)fprintf(stderr, "lcnproxy: nothing was restored: %s\n", facts.problem);
        on_file_restored(false);
        return;
    }
    struct restoration *restoration = start(NULL, &command_line, CATALOG_EVERY_DB);
    restoration->search.file = file;
    restoration->walk->time_percent = 100; /* the operator is waiting */
}

bool restore_file(struct args words, void (*done)(bool succeeded), struct buffer *error)
{
    if (words.count < 2) {
        buffer_printf(error, "--restore takes the FILE of an archive");
        return false;
    }
    if (!arguments_read(arguments, words, &command_line.given, error))
        return false;
    file_to_restore = words.at[1].data;
    on_file_restored = done;
    if (log_threshold == LEVEL_INFO)
        log_threshold = LEVEL_ERROR; /* the outcome says it all */
    disk_start();
    return true;
}
