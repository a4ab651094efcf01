/* restore.c: LCN RESTORE. The archive is searched once for the latest copy of each key that is asked for.
 * Then the copies are read a piece at a time, and each piece goes to Redis in one script for each slot. */
#include "archive/archive_file.h"
#include "archive/archive_reader.h"
#include "archive/disk.h"
#include "base/gather.h"
#include "base/log.h"
#include "feed/feed.h"
#include "lifecycle/lcn.h"
#include "pass/batch.h"
#include "pass/options.h"
#include "pass/stats.h"
#include "settings/settings.h"
#include "stamp/stamp.h"
#include "verb/rights.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

static struct script restore_script = {.source =
#include "archive/restore.lua.h"
};

struct restoration {
    struct request *request;
    struct options options;
    char *path;
    struct archive_reader *reader;
    struct archive_piece piece;
    struct gather gather;
    int64_t restored, refused;
    char *error;
};

static bool is_dry_run(const struct restoration *restoration)
{
    return restoration->options.given & OPTION_DRYRUN;
}

static void note_error(struct restoration *restoration, const char *error)
{
    if (!restoration->error)
        restoration->error = alloc_printf("%s", error);
}

static void finish(struct restoration *restoration)
{
    struct request *request = restoration->request;
    if (restoration->refused > 0 && !restoration->error)
        restoration->error =
            alloc_printf("ERR Redis refused %" PRId64
                         " archived values, which are damaged or from a newer or another kind of server",
                         restoration->refused);
    if (!is_dry_run(restoration))
        log_info("restore of db %d by the user %.*s: %" PRId64 " keys restored%s%s", request->db,
                 SLICE_SHOWN(verb_user(request)), restoration->restored,
                 restoration->error ? "; failed: " : "", restoration->error ? restoration->error : "");
    if (restoration->error && restoration->restored > 0 && !is_dry_run(restoration))
        resp_error(&request->reply, "%s (after %" PRId64 " keys were restored)", restoration->error,
                   restoration->restored);
    else if (restoration->error)
        resp_error(&request->reply, "%s", restoration->error);
    else
        resp_integer(&request->reply, restoration->restored);
    request_finish(request);
    if (restoration->reader)
        archive_reader_free(restoration->reader);
    free(restoration->path);
    free(restoration->error);
    free(restoration);
}

static void on_recorded(void *context, const char *error)
{
    struct restoration *restoration = context;
    if (error)
        note_error(restoration, error);
    gather_arrive(&restoration->gather);
}

static void record_in_feed(struct restoration *restoration, const redisReply *keys)
{
    struct words names = {0};
    for (size_t i = 0; i < value_count(keys); i++)
        words_add(&names, value_bytes(value_at(keys, i)));
    gather_expect(&restoration->gather);
    feed_record(restoration->request->db, topology_slot(value_bytes(value_at(keys, 0))),
                buffer_slice(&names.encoded), on_recorded, restoration);
    words_free(&names);
}

static void note_refusal(struct restoration *restoration, const redisReply *refusal)
{
    if (slice_starts_with(value_bytes(refusal), SLICE("OOM")))
        note_error(restoration, refusal->str);
    else if (!restoration->error)
        restoration->error = alloc_printf(
            "ERR LCN RESTORE needs the command RESTORE for the proxy's own user, and Redis answered: %s",
            refusal->str);
}

static void on_restored(void *context, const redisReply *reply)
{
    struct restoration *restoration = context;
    const redisReply *keys = value_at(reply, 0), *refusal = value_at(reply, 2);
    if (value_is_error(reply))
        note_error(restoration, reply->str);
    if (refusal)
        note_refusal(restoration, refusal);
    restoration->restored += (int64_t)value_count(keys);
    restoration->refused += value_integer(value_at(reply, 1));
    if (!is_dry_run(restoration))
        sweeper_stats.keys_restored += value_count(keys);
    if (!is_dry_run(restoration) && value_count(keys) > 0 && !feed_ignores(restoration->request->db))
        record_in_feed(restoration, keys);
    gather_arrive(&restoration->gather);
}

/* The rows are all of one slot. */
static void send_rows(struct restoration *restoration, const struct row *rows, size_t count)
{
    bool dry = is_dry_run(restoration);
    struct control_call call = {.script = &restore_script,
                                .db = restoration->request->db,
                                .slot = rows->slot,
                                .follow_ask = true,
                                .probe = dry};
    control_call_add_own_key(&call, OWN_STAMPS);
    for (size_t i = 0; i < count; i++)
        control_call_add_key(&call, rows[i].key);
    words_add_integer(&call.words, dry);
    for (size_t i = 0; i < count; i++) {
        const struct archived_key *archived = &restoration->piece.at[rows[i].place];
        words_add(&call.words, archived->expiry);
        words_add(&call.words, dry ? SLICE("") : archived->value);
        words_add_integer(&call.words, stamp_is_exempt(archived->key));
    }
    gather_expect(&restoration->gather);
    control_send(&call, on_restored, restoration);
}

static void on_piece_read(void *context, int error);

static int read_piece(void *context)
{
    struct restoration *restoration = context;
    return archive_reader_next(restoration->reader, &restoration->piece);
}

static void on_piece_restored(struct gather *gather)
{
    struct restoration *restoration = CONTAINER_OF(gather, struct restoration, gather);
    if (request_is_abandoned(restoration->request))
        note_error(restoration, "ERR the client has left");
    if (restoration->error)
        finish(restoration);
    else
        disk_run(read_piece, on_piece_read, restoration);
}

static void on_piece_read(void *context, int error)
{
    struct restoration *restoration = context;
    if (error)
        restoration->error = alloc_printf("ERR cannot read the sweep archive: %s", archive_file_error(error));
    if (error || restoration->piece.count == 0) {
        finish(restoration);
        return;
    }
    struct batch keys = {0};
    for (size_t i = 0; i < restoration->piece.count; i++)
        batch_add(&keys, restoration->piece.at[i].key)->place = i;
    batch_sort(&keys);
    gather_begin(&restoration->gather, on_piece_restored);
    for (size_t start = 0, end = 0; start < keys.count; start = end) {
        while (end < keys.count && keys.at[end].slot == keys.at[start].slot)
            end++;
        send_rows(restoration, keys.at + start, end - start);
    }
    batch_free(&keys);
    gather_end(&restoration->gather);
}

static int search_and_read_piece(void *context)
{
    struct restoration *restoration = context;
    int error = archive_reader_search(restoration->reader);
    return error ? error : read_piece(restoration);
}

/* The archive's times are Redis's. */
static void on_snapshot(void *context, const redisReply *reply)
{
    struct restoration *restoration = context;
    if (value_is_error(reply)) {
        note_error(restoration, reply->str);
        finish(restoration);
        return;
    }
    const struct options *options = &restoration->options;
    struct archive_query query = {
        .path = restoration->path,
        .db = restoration->request->db,
        .match = options->match,
        .pass = options->pass,
        .deleted_after_ms =
            options->given & OPTION_SINCE ? MAX(snapshot_of(reply).now_ms - options->since_ms, 1) : 0,
    };
    restoration->reader = archive_reader_new(&query);
    disk_run(search_and_read_piece, on_piece_read, restoration);
}

static void start(struct request *request)
{
    struct options options;
    if (!options_read(request, 2, OPTION_MATCH | OPTION_PASS | OPTION_SINCE | OPTION_DRYRUN, &options))
        return;
    if (!settings->sweep_archive) {
        request_fail(request, "ERR LCN RESTORE reads this proxy's archive, and sweep-archive is not set");
        return;
    }
    struct restoration *restoration = alloc_zeroed(sizeof *restoration);
    *restoration = (struct restoration){
        .request = request, .options = options, .path = alloc_printf("%s", settings->sweep_archive)};
    struct control_call call = snapshot_call(topology_node(NO_SLOT), request->db);
    control_send(&call, on_snapshot, restoration);
}

/* As with UNLINK, only the right to all keys covers both of these names. */
static void require_restoring_any_name(struct request *request)
{
    struct words restoring = WORDS("RESTORE", "", "0", "");
    verb_require(request, &restoring, start);
}

static void require_restoring(struct request *request)
{
    struct words restoring = WORDS("RESTORE", "*", "0", "");
    verb_require(request, &restoring, require_restoring_any_name);
}

void lcn_restore(struct request *request)
{
    rights_require_sweeping(request, require_restoring);
}
