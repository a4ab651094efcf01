/* pass.c: a pass from its start to its answer: the order of its walks, stopping, and its line in the log. */
#include "pass/pass.h"

#include "base/log.h"
#include "pass/stats.h"
#include "pass/walk.h"
#include "resp/value.h"
#include "settings/line.h"
#include "upstream/masters.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

enum {
    MOST_ASYNC_PASSES = 16,
    MOST_WORD_BYTES = 256,
    MOST_COMMAND_BYTES = 1024,
    SHORT_PASS_KEYS = 1000,
};

static struct pass *passes; /* oldest first */
static const struct pass_recorder *recorder;

void pass_record_with(const struct pass_recorder *chosen)
{
    recorder = chosen;
}

struct pass *pass_first(void)
{
    return passes;
}

void pass_set_match(struct pass *pass, struct slice glob)
{
    free((char *)pass->match.data);
    pass->match = glob.data && !slice_equal(glob, SLICE("*")) ? slice_copy(glob) : (struct slice){0};
}

void pass_set_archive(struct pass *pass, const char *path)
{
    free(pass->archive);
    pass->archive = path ? alloc_printf("%s", path) : NULL;
}

void pass_note_error(struct pass *pass, const char *error)
{
    if (!pass->error)
        pass->error = alloc_printf("%s", error);
}

int pass_database(const struct pass *pass)
{
    for (const struct walk *walk = pass->walks; walk; walk = walk->next)
        if (walk->db != pass->walks->db)
            return -1;
    return pass->walks && !pass->walks_all_databases && !pass->kind->in_background ? pass->walks->db : -1;
}

double pass_share_done(const struct pass *pass)
{
    int64_t done = 0, total = 1;
    for (const struct walk *walk = pass->walks; walk; walk = walk->next) {
        done += walk->state == WALK_ENDED ? walk->size : MIN(walk->checked, walk->size);
        total += walk->size;
    }
    return (double)done / (double)total;
}

/* Stopping */

void pass_stop(struct pass *pass, const char *error)
{
    if (pass->has_ended)
        return;
    if (error)
        pass_note_error(pass, error);
    if (!pass->stopping)
        pass->cut_short = "stopped";
    pass->stopping = true;
    for (struct walk *walk = pass->walks; walk; walk = walk->next)
        walk_wake(walk);
}

void pass_stop_all(const char *error)
{
    for (struct pass *pass = passes; pass; pass = pass->next)
        pass_stop(pass, error);
}

/* A client that closes its socket looks the same as one that only shuts its sending side and still reads, as
 * `nc` does. So both count as gone, but a short pass is finished first, as Redis would finish a command. */
void pass_check_client(struct pass *pass)
{
    const struct request *request = pass->request;
    if (!request || pass->stopping)
        return;
    if (request_is_abandoned(request) ||
        (request_client_has_left(request) && pass->checked > SHORT_PASS_KEYS)) {
        pass_stop(pass, NULL);
        pass->cut_short = "stopped because its client left";
    }
}

bool pass_any_is_stopping(void)
{
    for (const struct pass *pass = passes; pass; pass = pass->next)
        if (pass->stopping || pass->has_ended)
            return true;
    return false;
}

/* The line in the log */

static void write_line(const struct pass *pass, int64_t duration_ms, struct buffer *line)
{
    buffer_printf(line, "%s", pass->kind->name);
    if (pass_database(pass) >= 0)
        buffer_printf(line, " of db %d", pass_database(pass));
    buffer_printf(line, ": %" PRId64 " checked, %" PRId64 " %s", pass->checked, pass->affected,
                  pass->kind->outcome);
    if (pass->skipped)
        buffer_printf(line, ", %" PRId64 " skipped", pass->skipped);
    if (pass->slots_moved)
        buffer_printf(line, ", %" PRId64 " moved slots walked again", pass->slots_moved);
    if (pass->slots_skipped)
        buffer_printf(line, ", %" PRId64 " moving slots left alone", pass->slots_skipped);
    buffer_printf(line, " in %.3f s; pass %s", (double)duration_ms / 1000, pass->id);
    if (pass->command)
        buffer_printf(line, ", by the user %s: %s", pass->user, pass->command);
    if (pass->kind->describe)
        pass->kind->describe(pass, line);
    if (pass->error)
        buffer_printf(line, "; failed: %s", pass->error);
    else if (pass->cut_short)
        buffer_printf(line, "; %s", pass->cut_short);
}

/* Each call of the log has its own budget of lines, which passes that did nothing must not use up. */
static void log_line(const struct pass *pass, struct slice line)
{
    if (pass->error)
        log_warning("%.*s", (int)line.size, line.data);
    else if (pass->affected > 0)
        log_info("%.*s", (int)line.size, line.data); /* NOLINT(bugprone-branch-clone) */
    else
        log_info("%.*s", (int)line.size, line.data);
}

static void account_for(const struct pass *pass, struct buffer *line)
{
    int64_t duration_ms = (clock_now_us() - pass->started_us) / MILLISECOND_US;
    write_line(pass, duration_ms, line);
    log_line(pass, buffer_slice(line));
    if (!pass->kind->is_sweep)
        return;
    sweeper_stats.last_pass_duration_ms = duration_ms;
    sweeper_stats.passes_failed += pass->error != NULL;
    sweeper_stats.passes_completed += !pass->error && !pass->cut_short;
}

/* Ending */

static void answer(struct pass *pass, struct request *request)
{
    if (pass->error && pass->affected && (!pass->kind->only_looks || pass->kind->is_sweep))
        resp_error(&request->reply, "%s (after %" PRId64 " keys were %s%s)", pass->error, pass->affected,
                   pass->kind->only_looks ? "found " : "", pass->kind->outcome);
    else if (pass->error)
        resp_error(&request->reply, "%s", pass->error);
    else if (request_client_has_left(request) && pass->stopping)
        resp_error(&request->reply, "ERR the pass was ended because the client closed its connection");
    else if (pass->stopping && pass->kind->only_looks)
        resp_error(&request->reply, "ERR the pass was ended by LCN STOP");
    else if (pass->kind->answer)
        pass->kind->answer(pass, request);
    else
        resp_integer(&request->reply, pass->affected);
    request_finish(request);
}

/* ASYNC's OK waits for the snapshots, so that a key written after it is safe from the pass, and for its
 * record, so that any proxy can show it. */
static void confirm_start(struct pass *pass)
{
    struct request *request = pass->starter;
    if (!request)
        return;
    pass->starter = NULL;
    resp_status(&request->reply, "OK");
    request_finish(request);
}

static void free_pass(struct pass *pass)
{
    struct walk *walk, *next;
    LL_FOREACH_SAFE (pass->walks, walk, next)
        walk_free(walk);
    timer_free(pass->review);
    free((char *)pass->match.data);
    free(pass->archive);
    free(pass->command);
    free(pass->user);
    free(pass->state);
    free(pass->error);
    free(pass);
}

static void note_running(void)
{
    sweeper_stats.running = false;
    for (const struct pass *pass = passes; pass; pass = pass->next)
        sweeper_stats.running |= !pass->kind->is_upkeep;
}

static void finish(struct pass *pass)
{
    LL_DELETE(passes, pass);
    note_running();
    if (pass->request)
        answer(pass, pass->request);
    else if (pass->starter && pass->error)
        answer(pass, pass->starter);
    else
        confirm_start(pass);
    pass->request = NULL;
    if (pass->kind->release)
        pass->kind->release(pass);
    free_pass(pass);
}

/* The client is answered only once every proxy can see how the pass ended. */
static void end_pass(struct pass *pass)
{
    struct buffer line = {0};
    pass->has_ended = true;
    keys_end_coverage(pass);
    if (!pass->kind->is_upkeep)
        account_for(pass, &line);
    if (recorder)
        recorder->end(pass, buffer_slice(&line), finish);
    else
        finish(pass);
    buffer_free(&line);
}

/* The order of the walks */

static enum walk_state earliest_state(const struct pass *pass)
{
    enum walk_state earliest = pass->is_surveying ? WALK_STARTING : WALK_ENDED;
    for (const struct walk *walk = pass->walks; walk; walk = walk->next)
        earliest = MIN(earliest, walk->state);
    return earliest;
}

/* Runs the next queued walk of a node on which none is running. */
static void run_next_on(struct pass *pass, const struct node *node)
{
    struct walk *queued = NULL;
    for (struct walk *walk = pass->walks; walk; walk = walk->next) {
        if (walk->node == node && walk->state == WALK_RUNNING)
            return;
        if (walk->node == node && walk->state == WALK_QUEUED && !queued)
            queued = walk;
    }
    if (queued)
        walk_run(queued);
}

void pass_review(struct pass *pass)
{
    if (pass->has_ended)
        return;
    if (earliest_state(pass) == WALK_ENDED && !keys_walk_moved_slots(pass)) {
        end_pass(pass);
        return;
    }
    for (const struct walk *walk = pass->walks; walk; walk = walk->next)
        if (walk->state == WALK_QUEUED)
            run_next_on(pass, walk->node);
    if (earliest_state(pass) != WALK_STARTING && !pass->listing.is_storing)
        confirm_start(pass);
}

static void review(void *pass)
{
    pass_review(pass);
}

/* Starting */

static char *command_of(struct args args)
{
    struct buffer text = {0};
    for (size_t i = 0; i < args.count && buffer_size(&text) < MOST_COMMAND_BYTES; i++) {
        buffer_printf(&text, "%s", i ? " " : "");
        line_quote((struct slice){args.at[i].data, MIN(args.at[i].size, MOST_WORD_BYTES)}, &text);
    }
    char *command = alloc_copy(buffer_slice(&text).data, buffer_size(&text));
    buffer_free(&text);
    return command;
}

static void identify(struct pass *pass, const struct request *request)
{
    random_id(pass->id);
    struct slice user = request ? verb_user(request) : slice_of(control_user() ? control_user() : "");
    pass->user = alloc_copy(user.data, user.size);
    pass->command = request ? command_of(request->args) : NULL;
}

static int count_async(void)
{
    int count = 0;
    for (const struct pass *pass = passes; pass; pass = pass->next)
        count += pass->is_async;
    return count;
}

struct pass *pass_start(const struct pass_kind *kind, struct request *request, bool is_async)
{
    if (is_async && count_async() >= MOST_ASYNC_PASSES) {
        request_fail(request, "ERR %d ASYNC passes are running already; see LCN STATUS", MOST_ASYNC_PASSES);
        return NULL;
    }
    struct pass *pass = alloc_zeroed(sizeof *pass);
    *pass = (struct pass){
        .kind = kind,
        .request = is_async ? NULL : request,
        .starter = is_async ? request : NULL,
        .is_async = is_async,
        .state = kind->state_size > 0 ? alloc_zeroed(kind->state_size) : NULL,
        .started_us = clock_now_us(),
        .review = timer_new(review, pass),
    };
    identify(pass, request);
    LL_APPEND(passes, pass);
    note_running();
    if (recorder)
        recorder->begin(pass);
    timer_start(pass->review, 0);
    return pass;
}

struct walk *pass_add_walk(struct pass *pass, struct node *node, int db)
{
    struct walk *walk = walk_new(pass, node, db);
    LL_APPEND(pass->walks, walk);
    timer_start(pass->review, 0);
    return walk;
}

void pass_walk_database(struct pass *pass, int db)
{
    for (size_t i = 0; i < topology_master_count(); i++)
        pass_add_walk(pass, topology_master(i), db);
}

static bool ask_for_databases(void *pass, struct control_call *call)
{
    (void)pass;
    call->probe = true;
    call->words = WORDS("INFO", "keyspace");
    return true;
}

/* A master that has no keys in a database gets its walk too, since slots may move to it. */
static void walk_databases(void *context, struct node *master, const redisReply *reply)
{
    (void)master;
    struct pass *pass = context;
    int db;
    int64_t keys;
    for (struct slice info = value_bytes(reply); !pass->stopping && info_next_database(&info, &db, &keys);) {
        const struct walk *walk;
        LL_SEARCH_SCALAR(pass->walks, walk, db, db);
        if (!walk)
            pass_walk_database(pass, db);
    }
}

static void on_all_databases(void *context, const char *error)
{
    struct pass *pass = context;
    pass->is_surveying = false;
    if (error)
        pass_note_error(pass, error);
    timer_start(pass->review, 0);
}

void pass_walk_all_databases(struct pass *pass)
{
    static const struct masters_question question = {ask_for_databases, walk_databases,
                                                     .done = on_all_databases};
    pass->walks_all_databases = pass->is_surveying = true;
    masters_ask(&question, pass);
}
