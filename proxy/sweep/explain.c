/* explain.c: LCN EXPLAIN, which puts the rules' verdict on one key (sweeper/verdict.h) into words. */
#include "sweep/explain.h"
#include "archive/archive.h"
#include "lifecycle/lcn.h"
#include "sweep/holds.h"
#include "sweep/verdict.h"
#include "use/idle_clock.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

static struct script explain_script = {.source =
#include "sweep/explain.lua.h"
};

enum {
    UNKNOWN = -1,
    REPLY_FIELDS = 7,
};

struct inquiry {
    struct request *request;
    struct options options;
    struct snapshot snapshot;
    struct judge judge;
    struct limits limits; /* that were sent */
};

struct findings {
    struct ruling ruling;
    bool exists;
    struct slice verdict;
    int64_t now_ms, lcn, written_ms, idle_seconds;
    bool shares_clock;
};

/* The verdicts that waiting does not change. */
static const struct {
    const char *verdict, *reason;
} obstacles[] = {
    {"moving", "Its slot is being moved to another master, and nothing is swept there meanwhile."},
    {"queue", "It is a task queue, which is never swept."},
    {"pinned", "A blocked command may write to it at any moment."},
    {"damaged", "Its stamp is damaged, so its age is unknown."},
    {"unstamped", "It has no stamp, and its rule does not say UNSTAMPED."},
    {"too_large", "It meets its rule, but is too large for the archive: see sweep-archive-max-key-size."},
};

static const char *obstacle_in(const struct findings *findings)
{
    for (size_t i = 0; i < COUNT_OF(obstacles); i++)
        if (slice_is(findings->verdict, obstacles[i].verdict))
            return obstacles[i].reason;
    return NULL;
}

static bool is_doomed(const struct findings *findings)
{
    return findings->ruling.kind == RULING_BY_LIMITS && slice_is(findings->verdict, "stale");
}

static void write_age(int64_t seconds, struct buffer *out)
{
    static const struct {
        int64_t seconds;
        const char *name;
    } units[] = {{86400, "days"}, {3600, "hours"}, {60, "minutes"}, {1, "s"}};
    size_t i = 0;
    while (units[i].seconds > 1 && seconds < 2 * units[i].seconds)
        i++;
    buffer_printf(out, "%" PRId64 " %s ago", MAX(seconds, 0) / units[i].seconds, units[i].name);
}

static void write_history(const struct findings *findings, struct buffer *out)
{
    if (findings->lcn == UNKNOWN) {
        buffer_printf(out, "it has no stamp");
    } else {
        buffer_printf(out, "it has the number %" PRId64 " and was last written ", findings->lcn);
        write_age((findings->now_ms - findings->written_ms) / 1000, out);
    }
    if (findings->ruling.conditions->unused_for_ms != CONDITION_UNSET && findings->idle_seconds != UNKNOWN) {
        buffer_printf(out, ", and Redis last saw it used ");
        write_age(findings->idle_seconds, out);
    }
    buffer_printf(out, ".");
}

static void write_reason_by_limits(const struct findings *findings, struct buffer *out)
{
    if (obstacle_in(findings)) {
        buffer_printf(out, "%s", obstacle_in(findings));
    } else if (slice_is(findings->verdict, "used") && findings->shares_clock) {
        buffer_printf(out, "It shares its idle clock with all keys that hold the same small integer, so it "
                           "counts as just used.");
    } else {
        buffer_printf(out, is_doomed(findings) ? "It meets its rule: " : "It does not meet its rule yet: ");
        write_history(findings, out);
        if (is_doomed(findings) && settings->sweep_dryrun)
            buffer_printf(out, " While sweep-dryrun is on, it is only counted.");
    }
}

static void write_reason(const struct findings *findings, struct buffer *out)
{
    const struct ruling *ruling = &findings->ruling;
    if (!findings->exists) {
        buffer_printf(out, "The key does not exist.%s",
                      settings->sweep_log ? " If a sweep deleted it, the sweep log says when and why." : "");
    } else if (ruling->kind == RULING_NEVER) {
        buffer_printf(out, "A never rule protects it.");
    } else if (ruling->kind == RULING_QUEUE || slice_is(findings->verdict, "queue")) {
        buffer_printf(out, "It is a task queue, which is never swept.");
    } else if (ruling->kind == RULING_NO_MATCH) {
        buffer_printf(out, "No rule matches it.");
    } else if (ruling->kind == RULING_REFUSED) {
        buffer_printf(out, "Its rule deletes nothing: %s.", limits_refusal(ruling->conditions));
    } else if (ruling->kind == RULING_HELD) {
        buffer_printf(out, "A hold keeps it: ");
        if (holds_rules_are_stopped())
            holds_describe_stop(out);
        else
            holds_describe_idle(ruling->conditions->unused_for_ms, out);
        buffer_printf(out, ".");
    } else {
        write_reason_by_limits(findings, out);
    }
}

/* In Unix seconds: when time alone will have made the key meet its rule, or UNKNOWN if it never will. */
static int64_t due_at(const struct inquiry *inquiry, const struct findings *findings)
{
    const struct ruling *ruling = &findings->ruling;
    bool awaits_time =
        ruling->kind == RULING_BY_LIMITS || (ruling->kind == RULING_HELD && !holds_rules_are_stopped());
    if (!findings->exists || !awaits_time ||
        (obstacle_in(findings) && !slice_is(findings->verdict, "unstamped")))
        return UNKNOWN;
    const struct conditions *conditions = ruling->conditions;
    if (findings->lcn == UNKNOWN ? !conditions->unstamped
                                 : findings->lcn >= limits_of(conditions, &inquiry->snapshot).below)
        return UNKNOWN;

    int64_t age_ms = MAX(conditions->older_than_ms, conditions->unused_for_ms);
    int64_t due_ms = age_ms == CONDITION_UNSET ? findings->now_ms : MAX(findings->written_ms, 0) + age_ms;
    if (conditions->unused_for_ms > 0) {
        if (findings->shares_clock || findings->idle_seconds == UNKNOWN)
            return UNKNOWN;
        int64_t idle_ms = MIN((findings->idle_seconds - 1) * 1000 + findings->now_ms % 1000,
                              idle_clock_believed_ms(inquiry->judge.node));
        due_ms = MAX(due_ms, findings->now_ms - idle_ms + conditions->unused_for_ms);
    }
    return is_doomed(findings) ? MIN(due_ms, findings->now_ms) / 1000 : (due_ms + 999) / 1000;
}

static void write_number(struct request *request, const char *name, int64_t number)
{
    resp_bulk_text(&request->reply, name);
    if (number < 0)
        resp_null(&request->reply, request->protocol);
    else
        resp_integer(&request->reply, number);
}

static void answer(struct inquiry *inquiry, const struct findings *findings)
{
    struct request *request = inquiry->request;
    struct buffer *reply = &request->reply, reason = {0};
    write_reason(findings, &reason);
    resp_map(reply, request->protocol, REPLY_FIELDS);
    resp_bulk_text(reply, "verdict");
    resp_bulk_text(reply, !findings->exists ? "absent" : is_doomed(findings) ? "delete" : "keep");
    resp_bulk_text(reply, "reason");
    resp_bulk(reply, buffer_slice(&reason));
    resp_bulk_text(reply, "rule");
    if (findings->exists && findings->ruling.rule)
        resp_bulk(reply, findings->ruling.rule->text);
    else
        resp_null(reply, request->protocol);
    write_number(request, "lcn", findings->lcn);
    write_number(request, "written_at",
                 findings->written_ms == UNKNOWN ? UNKNOWN : findings->written_ms / 1000);
    write_number(request, "idle_seconds", findings->idle_seconds);
    write_number(request, "due_at", due_at(inquiry, findings));
    request_finish(request);
    buffer_free(&reason);
    free(inquiry);
}

static bool ends_in_error(struct inquiry *inquiry, const redisReply *reply)
{
    bool failed = verb_pass_error(inquiry->request, reply);
    if (failed)
        free(inquiry);
    return failed;
}

static void ask_about_key(struct inquiry *inquiry);

static void on_verdict(void *context, const redisReply *reply)
{
    struct inquiry *inquiry = context;
    if (ends_in_error(inquiry, reply))
        return;
    struct slice key = inquiry->request->args.at[2];
    struct findings findings = {.ruling = verdict_ruling(&inquiry->judge, key),
                                .lcn = UNKNOWN,
                                .written_ms = UNKNOWN,
                                .idle_seconds = UNKNOWN};
    if (memcmp(&findings.ruling.limits, &inquiry->limits, sizeof inquiry->limits) != 0) {
        ask_about_key(inquiry); /* the rules or the holds have changed meanwhile */
        return;
    }
    findings.exists = value_count(reply) > 0 && !own_key_is(key);
    if (findings.exists) {
        findings.verdict = value_bytes(value_at(reply, EXPLAIN_VERDICT));
        findings.now_ms = value_integer(value_at(reply, EXPLAIN_NOW_MS));
        findings.lcn = value_integer(value_at(reply, EXPLAIN_LCN));
        findings.written_ms = value_integer(value_at(reply, EXPLAIN_WRITTEN_MS));
        findings.idle_seconds = value_integer(value_at(reply, EXPLAIN_IDLE_SECONDS));
        findings.shares_clock = value_integer(value_at(reply, EXPLAIN_SHARES_CLOCK)) != 0;
    }
    answer(inquiry, &findings);
}

static void ask_about_key(struct inquiry *inquiry)
{
    struct slice key = inquiry->request->args.at[2];
    struct batch batch = {0};
    batch_add(&batch, key)->limits = inquiry->limits = verdict_ruling(&inquiry->judge, key).limits;
    struct control_call call = {.script = &explain_script,
                                .db = inquiry->request->db,
                                .slot = batch.at->slot,
                                .follow_ask = true,
                                .probe = true};
    control_call_add_key(&call, key);
    words_add_integer(&call.words, settings->sweep_archive ? archive_max_key_size() : -1);
    batch_encode(&batch, &call.words);
    batch_free(&batch);
    control_send(&call, on_verdict, inquiry);
}

static void on_snapshot(void *context, const redisReply *reply)
{
    struct inquiry *inquiry = context;
    if (ends_in_error(inquiry, reply))
        return;
    inquiry->snapshot = snapshot_of(reply);
    ask_about_key(inquiry);
}

static void on_holds_known(void *context, const char *error)
{
    struct request *request = context;
    if (error) {
        request_fail(request, "%s", error);
        return;
    }
    struct node *node = topology_node(topology_slot(request->args.at[2]));
    struct inquiry *inquiry = alloc_zeroed(sizeof *inquiry);
    *inquiry = (struct inquiry){.request = request, .options = options_default()};
    inquiry->options.given = OPTION_RULES;
    inquiry->judge = (struct judge){&inquiry->options, node, request->db, &inquiry->snapshot};
    struct control_call call = snapshot_call(node, request->db);
    control_send(&call, on_snapshot, inquiry);
}

static void start(struct request *request)
{
    holds_refresh(on_holds_known, request);
}

void lcn_explain(struct request *request)
{
    struct words reading = WORDS("GET");
    words_add(&reading, request->args.at[2]);
    verb_require(request, &reading, start);
}
