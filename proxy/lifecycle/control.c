#include "lifecycle/control.h"

#include "base/log.h"
#include "base/loop.h"
#include "lifecycle/lcn.h"
#include "lifecycle/lifecycle.h"
#include "lifecycle/walk.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <utlist.h>

/* An LCN STOP that waits for passes to end. */
struct stopper {
    struct request *request;
    struct stopper *next;
};

static struct stopper *stoppers;
static struct buffer last_command_summary, last_background_summary;

static void summarize(const struct pass *pass, int64_t duration_ms, struct buffer *line)
{
    buffer_printf(line, "%s", pass->kind->name);
    if (!pass->by_rules)
        buffer_printf(line, " of db %d", pass->walks->db);
    buffer_printf(line, ": %" PRId64 " checked, %" PRId64 " %s", pass->checked, pass->affected,
                  pass->kind->outcome);
    if (pass->skipped)
        buffer_printf(line, ", %" PRId64 " skipped", pass->skipped);
    if (pass->slots_skipped)
        buffer_printf(line, ", %" PRId64 " moving slots left alone", pass->slots_skipped);
    buffer_printf(line, " in %.3f s", (double)duration_ms / 1000);
    if (pass->error)
        buffer_printf(line, "; failed: %s", pass->error);
    else if (pass->cut_short)
        buffer_printf(line, "; %s", pass->cut_short);
}

void control_record(const struct pass *pass)
{
    int64_t duration_ms = (clock_now_us() - pass->started_us) / MILLISECOND_US;
    struct buffer *summary = pass->by_rules ? &last_background_summary : &last_command_summary;
    buffer_free(summary);
    summarize(pass, duration_ms, summary);
    struct slice line = buffer_slice(summary);
    if (pass->error)
        log_warning("%.*s", (int)line.size, line.data);
    else
        log_info("%.*s", (int)line.size, line.data);

    if (!pass->kind->walks_stamps)
        return;
    sweeper_stats.last_pass_duration_ms = duration_ms;
    sweeper_stats.passes_failed += pass->error != NULL;
    sweeper_stats.passes_completed += !pass->error && !pass->cut_short;
}

static void write_number(struct buffer *reply, const char *name, int64_t value)
{
    resp_bulk_text(reply, name);
    resp_integer(reply, value);
}

static void write_text(struct buffer *reply, const char *name, struct slice value)
{
    resp_bulk_text(reply, name);
    resp_bulk(reply, value);
}

static void write_progress(struct buffer *reply, const struct pass *pass)
{
    double done = walk_share_done(pass->walks);
    double seconds = (double)(clock_now_us() - pass->started_us) / SECOND_US;
    write_text(reply, "pass", slice_of(pass->kind->name));
    write_number(reply, "percent_done", (int64_t)(100 * done));
    write_number(reply, "seconds_left", done > 0 ? (int64_t)ceil(seconds * (1 - done) / done) : -1);
    write_number(reply, "keys_checked", pass->checked);
    write_number(reply, "keys_affected", pass->affected);
}

/* Of several passes, it shows the last that a client asked for. */
void lcn_status(struct request *request)
{
    const struct pass *shown = pass_first();
    for (const struct pass *pass = shown; pass; pass = pass->next)
        if (!pass->by_rules)
            shown = pass;
    struct buffer *reply = &request->reply;
    resp_map(reply, request->protocol, shown ? 8 : 3);
    write_text(reply, "state", shown ? SLICE("running") : SLICE("idle"));
    if (shown)
        write_progress(reply, shown);
    write_text(reply, "last_command", buffer_slice(&last_command_summary));
    write_text(reply, "last_background", buffer_slice(&last_background_summary));
    request_finish(request);
}

void control_answer_stoppers(void)
{
    for (const struct pass *pass = pass_first(); pass; pass = pass->next)
        if (pass->stopping)
            return;
    struct stopper *waiting = stoppers, *stopper, *next;
    stoppers = NULL;
    LL_FOREACH_SAFE (waiting, stopper, next) {
        resp_status(&stopper->request->reply, "OK");
        request_finish(stopper->request);
        free(stopper);
    }
}

static void stop_and_wait(struct request *request)
{
    struct stopper *stopper = alloc_zeroed(sizeof *stopper);
    stopper->request = request;
    LL_APPEND(stoppers, stopper);
    pass_stop_all(NULL);
    control_answer_stoppers();
}

void lcn_stop(struct request *request)
{
    struct words right = lifecycle_sweep_right();
    verb_require(request, &right, stop_and_wait);
}
