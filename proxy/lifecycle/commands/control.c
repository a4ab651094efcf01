/* control.c: LCN STATUS and LCN STOP. */
#include "lifecycle/commands/lcn.h"
#include "lifecycle/commands/rights.h"
#include "lifecycle/pass/runner.h"
#include "lifecycle/pass/summary.h"

#include <math.h>
#include <sys/param.h>

enum {
    IDLE_FIELDS = 3,
    PROGRESS_FIELDS = 5,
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
    request_finish(request);
}

void lcn_status(struct request *request)
{
    rights_require_listing(request, answer_status);
}

static void answer_stop(void *context)
{
    struct request *request = context;
    resp_status(&request->reply, "OK");
    request_finish(request);
}

static void stop_passes(struct request *request)
{
    runner_stop_all(NULL);
    runner_when_stopped(answer_stop, request);
}

void lcn_stop(struct request *request)
{
    rights_require_sweeping(request, stop_passes);
}
