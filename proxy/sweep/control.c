/* control.c: LCN STATUS, LCN STOP and LCN RESUME. */
#include "base/log.h"
#include "lifecycle/lcn.h"
#include "pass/runner.h"
#include "pass/summary.h"
#include "sweep/holds.h"
#include "verb/rights.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    IDLE_FIELDS = 4,
    PROGRESS_FIELDS = 6,
    HOLDS_PATIENCE_US = 500 * MILLISECOND_US,
};

/* LCN STATUS waits for fresh holds, but not for a master that hangs. */
struct status {
    struct request *request; /* NULL once it is answered */
    struct timer *patience;
};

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

/* Always less than 1, since sizes are estimates. */
static double share_done(const struct pass *pass)
{
    int64_t done = 0, total = 1;
    for (const struct walk *walk = pass->walks; walk; walk = walk->next) {
        done += walk->state == WALK_ENDED ? walk_size(walk) : MIN(walk->checked, walk_size(walk));
        total += walk_size(walk);
    }
    return (double)done / (double)total;
}

static void write_progress(struct buffer *reply, const struct pass *pass)
{
    double done = share_done(pass);
    double seconds = (double)(clock_now_us() - pass->started_us) / SECOND_US;
    write_text(reply, "pass", slice_of(pass->kind->name));
    write_number(reply, "percent_done", (int64_t)(100 * done));
    write_number(reply, "seconds_left", done > 0 ? (int64_t)ceil(seconds * (1 - done) / done) : -1);
    write_number(reply, "keys_checked", pass->checked);
    write_number(reply, "keys_affected", pass->affected);
    write_text(reply, "pass_id", slice_of(pass->id));
}

/* Of several passes, the last that a client asked for. */
static const struct pass *pass_to_show(void)
{
    const struct pass *shown = runner_first();
    for (const struct pass *pass = shown; pass; pass = pass->next)
        if (!pass->kind->in_background)
            shown = pass;
    return shown;
}

static void answer_status(struct request *request)
{
    const struct pass *pass = pass_to_show();
    struct buffer *reply = &request->reply;
    resp_map(reply, request->protocol, IDLE_FIELDS + (pass ? PROGRESS_FIELDS : 0));
    write_text(reply, "state", pass ? SLICE("running") : SLICE("idle"));
    if (pass)
        write_progress(reply, pass);
    write_text(reply, "last_command", summary_of_last_command());
    write_text(reply, "last_background", summary_of_last_background());
    struct buffer holds = {0};
    holds_describe(&holds);
    write_text(reply, "holds", buffer_slice(&holds));
    buffer_free(&holds);
    request_finish(request);
}

static void stop_waiting(void *context)
{
    struct status *status = context;
    if (status->request)
        answer_status(status->request);
    status->request = NULL;
}

static void on_holds_known(void *context, const char *error)
{
    (void)error;
    struct status *status = context;
    stop_waiting(status);
    timer_free(status->patience);
    free(status);
}

static void start_status(struct request *request)
{
    struct status *status = alloc_zeroed(sizeof *status);
    *status = (struct status){request, timer_new(stop_waiting, status)};
    timer_start(status->patience, HOLDS_PATIENCE_US);
    holds_refresh(on_holds_known, status);
}

void lcn_status(struct request *request)
{
    rights_require_listing(request, start_status);
}

static void answer_ok(void *context)
{
    struct request *request = context;
    resp_status(&request->reply, "OK");
    request_finish(request);
}

static void stop_passes(struct request *request)
{
    runner_stop_all(NULL);
    runner_when_stopped(answer_ok, request);
}

void lcn_stop(struct request *request)
{
    rights_require_sweeping(request, stop_passes);
}

static void on_resumed(void *context, const char *error)
{
    struct request *request = context;
    if (error) {
        request_fail(request, "%s", error);
        return;
    }
    log_info("LCN RESUME by the user %.*s has ended every hold", SLICE_SHOWN(verb_user(request)));
    answer_ok(request);
}

static void end_holds(struct request *request)
{
    holds_resume(on_resumed, request);
}

void lcn_resume(struct request *request)
{
    rights_require_sweeping(request, end_holds);
}
