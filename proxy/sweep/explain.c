/* explain.c: LCN EXPLAIN, which puts the verdict of all proxies' rules on one key into words. */
#include "sweep/sweep.h"

#include "archive/archive.h"
#include "settings/settings.h"
#include "sweep/job_queues.h"
#include "use/holds.h"
#include "use/idle_clock.h"
#include "use/use.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

static struct script explain_script = {.source =
#include "sweep/explain.lua.h"
};

enum {
    UNKNOWN = -1,
    REPLY_FIELDS = 9,
};

enum explain_field {
    EXPLAIN_KEPT,
    EXPLAIN_TYPE,
    EXPLAIN_NOW_MS,
    EXPLAIN_LCN, /* this and the next are UNKNOWN without a stamp */
    EXPLAIN_WRITTEN_MS,
    EXPLAIN_IDLE_SECONDS, /* UNKNOWN if Redis does not say */
    EXPLAIN_SHARES_CLOCK,
    EXPLAIN_USED_MS, /* the end of the second of its last use, or UNKNOWN */
};

struct inquiry {
    struct request *request;
    struct proposal proposal;
    struct snapshot snapshot;
    struct judge judge;
    struct limits limits; /* that were sent */

    bool exists, shares_clock;
    enum kept_reason kept; /* by what Redis knows */
    int64_t now_ms, lcn, written_ms, idle_seconds, used_ms;
    struct queue_key key;
    struct batch row; /* the key alone */
};

/* The verdict */

static bool is_held(const struct inquiry *inquiry)
{
    struct proposal real = inquiry->proposal;
    struct judge judge = inquiry->judge;
    real.rehearses = false;
    judge.proposal = &real;
    return verdict_ruling(&judge, inquiry->key.name).kept != KEPT_NOT;
}

/* Of several reasons, the one that lasts longest. */
static enum kept_reason reason_of(const struct inquiry *inquiry, const struct ruling *ruling)
{
    if (!inquiry->exists)
        return KEPT_GONE;
    if (ruling->kept == KEPT_NEVER)
        return KEPT_NEVER;
    if (inquiry->kept == KEPT_TASK_QUEUE)
        return KEPT_TASK_QUEUE;
    if (ruling->kept != KEPT_NOT)
        return ruling->kept;
    if (inquiry->key.system &&
        !job_queues_is_named_by(&inquiry->key, verdict_pattern(&inquiry->judge, ruling)))
        return KEPT_JOB_QUEUE;
    return is_held(inquiry) ? KEPT_HELD : inquiry->kept;
}

static bool awaits_time(enum kept_reason kept)
{
    return kept == KEPT_NOT || kept == KEPT_WRITTEN || kept == KEPT_USED || kept == KEPT_LAST_USE ||
           kept == KEPT_IDLE_CLOCK || kept == KEPT_ON_REPLICA ||
           (kept == KEPT_HELD && !holds_rules_are_stopped());
}

/* In Unix seconds: when time alone will have made the key meet its rules, or UNKNOWN if it never will. */
static int64_t due_at(const struct inquiry *inquiry, const struct limits *limits, enum kept_reason kept)
{
    bool meets_numbers = inquiry->lcn == UNKNOWN ? limits->unstamped : inquiry->lcn < limits->below;
    if (!awaits_time(kept) || !meets_numbers)
        return UNKNOWN;
    int64_t due_ms = MAX(inquiry->written_ms, 0) + inquiry->snapshot.now_ms - limits->written_by_ms;
    if (limits->unused_ms > 0) {
        if (inquiry->shares_clock || inquiry->idle_seconds == UNKNOWN)
            return UNKNOWN;
        struct node *master = inquiry->judge.node;
        int64_t blind_ms = kept == KEPT_IDLE_CLOCK
                               ? inquiry->now_ms - MIN(idle_clock_believed_ms(master), inquiry->now_ms)
                               : idle_clock_held_from_ms(master, inquiry->judge.db);
        due_ms = MAX(due_ms, MAX(inquiry->used_ms, blind_ms) + limits->unused_ms);
    }
    return kept == KEPT_NOT ? MIN(due_ms, inquiry->now_ms) / 1000 : (due_ms + 999) / 1000;
}

/* The words */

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

static void write_history(const struct inquiry *inquiry, struct buffer *out)
{
    if (inquiry->lcn == UNKNOWN) {
        buffer_printf(out, "it has no stamp");
    } else {
        buffer_printf(out, "it has the number %" PRId64 " and was last written ", inquiry->lcn);
        write_age((inquiry->now_ms - inquiry->written_ms) / 1000, out);
    }
    if (inquiry->limits.unused_ms > 0 && inquiry->used_ms != UNKNOWN) {
        buffer_printf(out, ", and it was last used ");
        write_age((inquiry->now_ms - inquiry->used_ms + 999) / 1000, out);
    }
    buffer_printf(out, ".");
}

static void write_hold(const struct inquiry *inquiry, struct buffer *out)
{
    buffer_printf(out, "A hold keeps it: ");
    if (holds_rules_are_stopped())
        holds_describe_stop(out);
    else
        holds_unused_for(inquiry->judge.node, inquiry->judge.db, inquiry->limits.unused_ms, out);
    buffer_printf(out, ".");
}

static void write_job_queue(const struct inquiry *inquiry, struct buffer *out)
{
    buffer_printf(out,
                  "It belongs to a job queue of %s, which only a pattern that names it deletes, such as ",
                  inquiry->key.system);
    job_queues_write_glob(&inquiry->key, out);
}

static void write_reason(const struct inquiry *inquiry, const struct ruling *ruling, enum kept_reason kept,
                         struct buffer *out)
{
    if (kept_sentence(kept)) {
        buffer_printf(out, "%s", kept_sentence(kept));
    } else if (kept == KEPT_GONE) {
        buffer_printf(out, "The key does not exist. If a sweep deleted it, LCN RESTORE can bring it back.");
    } else if (kept == KEPT_JOB_QUEUE) {
        write_job_queue(inquiry, out);
    } else if (kept == KEPT_REFUSED) {
        buffer_printf(out, "Its rule deletes nothing: %s.",
                      holds_refusal(&ruling->proposer->rule->conditions));
    } else if (kept == KEPT_HELD) {
        write_hold(inquiry, out);
    } else if (kept == KEPT_USED && inquiry->shares_clock) {
        buffer_printf(out, "It shares its idle clock with all keys that hold the same small integer, so it "
                           "counts as just used.");
    } else {
        buffer_printf(out, kept == KEPT_NOT ? "It meets its rule: " : "It does not meet its rule yet: ");
        write_history(inquiry, out);
    }
    if (kept == KEPT_NOT && settings->sweep_dryrun && ruling->proposer->source->is_own)
        buffer_printf(out, " While sweep-dryrun is on, it is only counted.");
    if (kept != KEPT_GONE && kept != KEPT_NEVER && ruling->objector)
        buffer_printf(out, " This rule asks for more than the rule %s, which matches too.",
                      ruling->proposer->rule->text.data);
}

static void write_text(struct request *request, const char *name, const char *text)
{
    resp_bulk_text(&request->reply, name);
    if (text)
        resp_bulk_text(&request->reply, text);
    else
        resp_null(&request->reply, request->protocol);
}

static void write_number(struct request *request, const char *name, int64_t number)
{
    resp_bulk_text(&request->reply, name);
    if (number < 0)
        resp_null(&request->reply, request->protocol);
    else
        resp_integer(&request->reply, number);
}

static void answer(struct inquiry *inquiry, const struct ruling *ruling)
{
    struct request *request = inquiry->request;
    enum kept_reason kept = reason_of(inquiry, ruling);
    const struct sourced_rule *rule = !inquiry->exists   ? NULL
                                      : ruling->objector ? ruling->objector
                                                         : ruling->proposer;
    struct buffer reason = {0};
    write_reason(inquiry, ruling, kept, &reason);
    resp_map(&request->reply, request->protocol, REPLY_FIELDS);
    write_text(request, "verdict", kept == KEPT_GONE ? "absent" : kept == KEPT_NOT ? "delete" : "keep");
    resp_bulk_text(&request->reply, "reason");
    resp_bulk(&request->reply, buffer_slice(&reason));
    write_text(request, "rule", rule ? rule->rule->text.data : NULL);
    write_number(request, "lcn", inquiry->lcn);
    write_number(request, "written_at",
                 inquiry->written_ms == UNKNOWN ? UNKNOWN : inquiry->written_ms / 1000);
    write_number(request, "idle_seconds", inquiry->idle_seconds);
    write_number(request, "due_at", due_at(inquiry, &ruling->limits, kept));
    write_number(request, "used_at",
                 inquiry->used_ms == UNKNOWN ? UNKNOWN : (MIN(inquiry->used_ms, inquiry->now_ms) - 1) / 1000);
    write_text(request, "source", rule ? rule->source->name : NULL);
    request_finish(request);
    buffer_free(&reason);
    batch_free(&inquiry->row);
    free(inquiry);
}

/* Asking: the snapshot, the key, the replicas, and whether it is a job queue's */

static bool has_failed(struct inquiry *inquiry, const char *error)
{
    if (!error)
        return false;
    request_fail(inquiry->request, "%s", error);
    batch_free(&inquiry->row);
    free(inquiry);
    return true;
}

static void ask_about_key(struct inquiry *inquiry);

static void on_all_known(void *context, const char *error)
{
    struct inquiry *inquiry = context;
    if (has_failed(inquiry, error))
        return;
    struct ruling ruling = verdict_ruling(&inquiry->judge, inquiry->key.name);
    if (memcmp(&ruling.limits, &inquiry->limits, sizeof inquiry->limits) == 0)
        answer(inquiry, &ruling);
    else
        ask_about_key(inquiry); /* the rules have changed meanwhile */
}

static int64_t field_of(const struct inquiry *inquiry, const redisReply *reply, enum explain_field field)
{
    return inquiry->exists ? value_integer(value_at(reply, field)) : UNKNOWN;
}

static void on_use_known(void *context)
{
    struct inquiry *inquiry = context;
    const struct row *row = inquiry->row.at;
    if (inquiry->exists && row->used_ms > 0)
        inquiry->used_ms = MAX(inquiry->used_ms, row->used_ms);
    if (inquiry->kept == KEPT_NOT)
        inquiry->kept = kept_for_use(row->use);
    job_queues_recognise(&inquiry->key, inquiry->exists, inquiry->judge.db, on_all_known, inquiry);
}

static void on_judged(void *context, const redisReply *reply)
{
    struct inquiry *inquiry = context;
    if (has_failed(inquiry, value_is_error(reply) ? reply->str : NULL))
        return;
    inquiry->exists = value_count(reply) > 0 && !own_key_is(inquiry->key.name);
    inquiry->kept = (enum kept_reason)value_integer(value_at(reply, EXPLAIN_KEPT));
    inquiry->key.type = (enum key_type)value_integer(value_at(reply, EXPLAIN_TYPE));
    inquiry->now_ms = field_of(inquiry, reply, EXPLAIN_NOW_MS);
    inquiry->lcn = field_of(inquiry, reply, EXPLAIN_LCN);
    inquiry->written_ms = field_of(inquiry, reply, EXPLAIN_WRITTEN_MS);
    inquiry->idle_seconds = field_of(inquiry, reply, EXPLAIN_IDLE_SECONDS);
    inquiry->shares_clock = field_of(inquiry, reply, EXPLAIN_SHARES_CLOCK) == 1;
    inquiry->used_ms = field_of(inquiry, reply, EXPLAIN_USED_MS);
    use_ask(inquiry->judge.node, inquiry->judge.db, &inquiry->row, READ_TO_JUDGE, on_use_known, inquiry);
}

static void ask_about_key(struct inquiry *inquiry)
{
    batch_free(&inquiry->row);
    struct row *row = batch_add(&inquiry->row, inquiry->key.name);
    inquiry->limits = verdict_apply(&inquiry->judge, row).limits;
    use_add_terms(&row->limits, inquiry->judge.node, inquiry->judge.db, row->key, true);
    struct control_call call = {.script = &explain_script,
                                .db = inquiry->judge.db,
                                .slot = row->slot,
                                .follow_ask = true,
                                .probe = true};
    control_call_add_key(&call, inquiry->key.name);
    words_add_integer(&call.words, archive_is_on() ? archive_max_key_size() : -1);
    batch_encode(&inquiry->row, &call.words);
    control_send(&call, on_judged, inquiry);
}

static void on_snapshot(void *context, const redisReply *reply)
{
    struct inquiry *inquiry = context;
    if (has_failed(inquiry, value_is_error(reply) ? reply->str : NULL))
        return;
    inquiry->snapshot = snapshot_of(reply);
    ask_about_key(inquiry);
}

static void on_refreshed(void *context, const char *error)
{
    struct inquiry *inquiry = context;
    if (has_failed(inquiry, error))
        return;
    struct node *node = topology_node(topology_slot(inquiry->key.name));
    inquiry->judge = (struct judge){&inquiry->proposal, node, inquiry->request->db, &inquiry->snapshot};
    struct control_call call = snapshot_call(node, inquiry->judge.db);
    control_send(&call, on_snapshot, inquiry);
}

static void start(struct request *request)
{
    struct inquiry *inquiry = alloc_zeroed(sizeof *inquiry);
    *inquiry = (struct inquiry){
        .request = request, .proposal = PROPOSAL(BY_ALL_RULES), .key.name = request->args.at[2]};
    inquiry->proposal.rehearses = true;
    sweep_refresh(BY_ALL_RULES, on_refreshed, inquiry);
}

void lcn_explain(struct request *request)
{
    struct words reading = WORDS("GET");
    words_add(&reading, request->args.at[2]);
    verb_require(request, &reading, start);
}
