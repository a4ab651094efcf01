/* commands.c: this folder's subcommands of LCN, and the three that show and stop passes. pass/history.c says
 * how those reach every proxy's. */
#include "sweep/sweep.h"

#include "base/gather.h"
#include "base/log.h"
#include "pass/history.h"
#include "sweep/rules.h"
#include "use/holds.h"

#include <stdlib.h>

enum {
    PASSES_SHOWN = 50,
    PATIENCE_US = 500 * MILLISECOND_US,
};

/* A look waits for fresh shared state, but not for a master that hangs. */
struct look {
    struct request *request; /* NULL once it is answered */
    void (*answer)(struct request *request, const struct pass_records *records);
    struct timer *patience;
};

struct stopping {
    struct request *request;
    struct gather gather;
    char *error;
};

static void answer_look(void *context)
{
    struct look *look = context;
    if (!look->request)
        return;
    struct pass_records records = history_read();
    look->answer(look->request, &records);
    request_finish(look->request);
    look->request = NULL;
    history_free(&records);
}

static void on_refreshed(void *context, const char *error)
{
    (void)error;
    struct look *look = context;
    answer_look(look);
    timer_free(look->patience);
    free(look);
}

static void look_at_passes(struct request *request,
                           void (*answer)(struct request *request, const struct pass_records *records))
{
    struct look *look = alloc_zeroed(sizeof *look);
    *look = (struct look){request, answer, timer_new(answer_look, look)};
    timer_start(look->patience, PATIENCE_US);
    holds_refresh(on_refreshed, look);
}

static void write_text(struct buffer *reply, const char *name, struct slice value)
{
    resp_bulk_text(reply, name);
    resp_bulk(reply, value);
}

static void write_number(struct buffer *reply, const char *name, int64_t value)
{
    resp_bulk_text(reply, name);
    resp_integer(reply, value);
}

/* LCN STATUS */

/* Of several, the last that a client asked for. */
static const struct pass_record *running_pass(const struct pass_records *records)
{
    const struct pass_record *shown = NULL;
    ARRAY_FOREACH (const struct pass_record, record, records->at, records->count)
        if (record->is_running && (!shown || (shown->in_background && !record->in_background)))
            shown = record;
    return shown;
}

static struct slice last_line(const struct pass_records *records, bool in_background)
{
    const struct pass_record *last = NULL;
    ARRAY_FOREACH (const struct pass_record, record, records->at, records->count)
        if (record->in_background == in_background && record_text(record, "summary").size > 0 &&
            (!last || record->updated_ms > last->updated_ms))
            last = record;
    return last ? record_text(last, "summary") : SLICE("");
}

static void answer_status(struct request *request, const struct pass_records *records)
{
    enum {
        IDLE_FIELDS = 4,
        PROGRESS_FIELDS = 6,
    };
    const struct pass_record *pass = running_pass(records);
    struct buffer *reply = &request->reply, holds = {0};
    resp_map(reply, request->protocol, IDLE_FIELDS + (pass ? PROGRESS_FIELDS : 0));
    write_text(reply, "state", pass ? SLICE("running") : SLICE("idle"));
    if (pass) {
        write_text(reply, "pass", record_text(pass, "kind"));
        write_number(reply, "percent_done", record_number(pass, "percent_done"));
        write_number(reply, "seconds_left", record_number(pass, "seconds_left"));
        write_number(reply, "keys_checked", record_number(pass, "checked"));
        write_number(reply, "keys_affected", record_number(pass, "affected"));
        write_text(reply, "pass_id", pass->id);
    }
    write_text(reply, "last_command", last_line(records, false));
    write_text(reply, "last_background", last_line(records, true));
    holds_describe(&holds);
    write_text(reply, "holds", buffer_slice(&holds));
    buffer_free(&holds);
}

static void lcn_status(struct request *request)
{
    look_at_passes(request, answer_status);
}

/* LCN PASSES */

static void write_pass(const struct pass_record *record, int protocol, struct buffer *reply)
{
    static const char *const texts[] = {"id", "kind", "why", "user", "proxy", "host"};
    static const char *const numbers[] = {"checked", "deleted",  "bytes",
                                          "skipped", "affected", "percent_done"};
    enum {
        OTHER_FIELDS = 5,
    };
    resp_map(reply, protocol, COUNT_OF(texts) + COUNT_OF(numbers) + OTHER_FIELDS);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        write_text(reply, texts[i], record_text(record, texts[i]));
    write_text(reply, "state", slice_of(record->state));
    write_number(reply, "started_at", record->started_ms / 1000);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        write_number(reply, numbers[i], record_number(record, numbers[i]));
    resp_bulk_text(reply, "db");
    if (record_number(record, "db") >= 0)
        resp_integer(reply, record_number(record, "db"));
    else
        resp_null(reply, protocol);
    resp_bulk_text(reply, "archive");
    if (record_text(record, "archive").size > 0)
        resp_bulk(reply, record_text(record, "archive"));
    else
        resp_null(reply, protocol);
    write_text(reply, "summary", record_text(record, "summary"));
}

/* A background pass that found nothing shows only in LCN STATUS. */
static bool is_of_interest(const struct pass_record *record)
{
    return !record->in_background || record_number(record, "affected") > 0 ||
           strcmp(record->state, "done") != 0;
}

static void answer_passes(struct request *request, const struct pass_records *records)
{
    size_t most = (size_t)given_integer(request, "n", PASSES_SHOWN), count = 0;
    struct buffer maps = {0};
    for (size_t i = 0; i < records->count && count < most; i++) {
        if (is_of_interest(&records->at[i])) {
            write_pass(&records->at[i], request->protocol, &maps);
            count++;
        }
    }
    resp_array(&request->reply, count);
    buffer_move(&request->reply, &maps);
}

static void lcn_passes(struct request *request)
{
    look_at_passes(request, answer_passes);
}

/* LCN STOP */

static void answer_stop(struct gather *gather)
{
    struct stopping *stopping = CONTAINER_OF(gather, struct stopping, gather);
    struct request *request = stopping->request;
    if (stopping->error) {
        resp_error(&request->reply, "%s", stopping->error);
    } else {
        log_info("LCN STOP by the user %.*s has ended %s%.*s", SLICE_SHOWN(verb_user(request)),
                 given(request, "id") ? "pass " : "every pass, and the rules are held until LCN RESUME",
                 SLICE_SHOWN(given_text(request, "id", SLICE(""))));
        resp_status(&request->reply, "OK");
    }
    request_finish(request);
    free(stopping->error);
    free(stopping);
}

static void on_stopped(void *context, const char *error)
{
    struct stopping *stopping = context;
    if (error && !stopping->error)
        stopping->error = alloc_printf("%s", error);
    gather_arrive(&stopping->gather);
}

/* The hold goes first, so that no background pass can start between the two. */
static void lcn_stop(struct request *request)
{
    struct stopping *stopping = alloc_zeroed(sizeof *stopping);
    stopping->request = request;
    gather_begin(&stopping->gather, answer_stop);
    if (!given(request, "id")) {
        char *why = alloc_printf("the user %.*s sent LCN STOP", SLICE_SHOWN(verb_user(request)));
        gather_expect(&stopping->gather);
        holds_place(HOLD_STOP, why, on_stopped, stopping);
        free(why);
    }
    history_stop(given_text(request, "id", SLICE("")), on_stopped, stopping);
}

/* The subcommands */

static const struct argument sweep_arguments[] = {
    MATCH_ARGUMENT,      CONDITION_ARGUMENTS, {.token = "RULES"}, {"LIMIT", ARGUMENT_INTEGER, .name = "n"},
    {.token = "DRYRUN"}, {.token = "FORCE"},  {.token = "ASYNC"}, {0},
};
static const struct argument scan_arguments[] = {
    {NULL, ARGUMENT_TEXT, .name = "cursor"},
    MATCH_ARGUMENT,
    {"ABOVE", ARGUMENT_INTEGER, .name = "n"},
    CONDITION_ARGUMENTS,
    {.token = "RULES"},
    {.token = "FORCE"},
    {"COUNT", ARGUMENT_INTEGER, "n", .least = 1},
    {0},
};
static const struct argument plan_arguments[] = {{"RULE", ARGUMENT_TEXT, "text", .flags = ARGUMENT_REPEATS},
                                                 {0}};
static const struct argument one_key[] = {{NULL, ARGUMENT_KEY, .name = "key"}, {0}};
static const struct argument one_pattern[] = {{NULL, ARGUMENT_PATTERN, .name = "pattern"}, {0}};

static const struct argument how_many[] = {
    {NULL, ARGUMENT_INTEGER, "n", .flags = ARGUMENT_OPTIONAL, .least = 1}, {0}};
static const struct argument pass_id[] = {
    {NULL, ARGUMENT_TEXT, "id", .flags = ARGUMENT_OPTIONAL, .least = 1, .most = 64}, {0}};

static const struct subcommand subcommands[] = {
    {"PLAN", lcn_plan, VERB_READONLY, NEEDS_SCAN, plan_arguments,
     "Show what the rules, or the given ones, would delete in every database."},
    {"SWEEP", lcn_sweep, 0, NEEDS_SWEEPING, sweep_arguments,
     "Delete the keys that meet all the conditions, or this proxy's RULES."},
    {"SCAN", lcn_scan, VERB_READONLY, NEEDS_SCAN, scan_arguments,
     "Iterate over stamped keys and their numbers, or with RULES over those that the rules would delete."},
    {"EXPLAIN", lcn_explain, VERB_READONLY, 0, one_key,
     "Say whether the rules would delete the key, why, and when."},
    {"STATUS", lcn_status, VERB_READONLY, NEEDS_SCAN, NULL,
     "Show the running pass, how the last ones ended, and any hold on deleting."},
    {"PASSES", lcn_passes, VERB_READONLY, NEEDS_SCAN, how_many,
     "List the running and recent passes of all proxies, newest first."},
    {"STOP", lcn_stop, 0, NEEDS_SWEEPING, pass_id,
     "End that pass; or end all passes on all proxies, and hold the rules until LCN RESUME."},
    {"RULES", lcn_rules, VERB_READONLY, NEEDS_SCAN, NULL,
     "List the rules and protections of all proxies, each with its source."},
    {"PROTECT", lcn_protect, 0, NEEDS_SWEEPING, one_pattern, "Keep every sweep from the keys that match."},
    {"UNPROTECT", lcn_unprotect, 0, NEEDS_SWEEPING, one_pattern,
     "End a protection that no running proxy has in its settings."},
};

void sweep_start(void)
{
    verb_add("LCN", subcommands, COUNT_OF(subcommands));
    history_start();
    rules_start();
    publish_start();
    background_start();
}
