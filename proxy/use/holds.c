/* holds.c: the holds that are stored, which stop the rules, and LCN RESUME. */
#include "use/holds.h"

#include "base/gather.h"
#include "base/log.h"
#include "coord/shared.h"
#include "settings/settings.h"
#include "stamp/memory.h"
#include "upstream/facts.h"
#include "use/events.h"
#include "use/idle_clock.h"
#include "use/last_use.h"
#include "use/look.h"
#include "verb/verb.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

/* An entry for each stored cause, "UNIX-MS WHY", and one for the time at which rules last ran. */
#define SECTION "holds"
#define STORED_CAUSES (HOLD_ABSENCE + 1)
#define RAN SLICE("ran")
#define CAUSES                                                                                               \
    "stop|max-deletes|absence|idle-clock" /* that LCN RESUME takes, in the order of enum hold_cause */

enum {
    LONGEST_HEARTBEAT_MS = 10000,
    LONGEST_WHY = 512,
};

/* What old_holds.lua returns. */
enum old_field {
    OLD_VERSION,
    OLD_WHY, /* empty if there is no stop */
    OLD_AT_MS,
    OLD_RAN_MS,
    OLD_SERVERS, /* for each: its run_id, since when its clock is right, its promotion, and whether it ran */
};

struct hold {
    int64_t at_ms;
    struct slice why; /* without data if there is no hold */
};

/* A chain of calls, and who waits for its end. */
struct errand {
    holds_done done;
    void *context;
    struct gather gather;
    char *error;
    bool is_answered;
    enum hold_cause cause;
};

static const char *const cause_names[HOLD_CAUSE_COUNT] = {"stop", "max-deletes", "absence", "idle-clock",
                                                          "replica"};

static struct script old_holds_script = {.source =
#include "use/old_holds.lua.h"
};

static struct hold unstored[STORED_CAUSES];
/* From the shared state, since they are asked for with every key. */
static bool are_stored;
static int64_t stored_ran_ms;

/* The record of version 0.2, which binds this proxy for as long as it is in Redis. */
static struct {
    bool is_read;
    int64_t version; /* 0 if there is none */
    int64_t ran_ms;
    enum hold_cause cause;
    struct hold hold;
} old;

static bool rules_are_running, has_deleted, is_tending;

static void set_hold(struct hold *hold, int64_t at_ms, struct slice why)
{
    free((char *)hold->why.data);
    why.size = MIN(why.size, LONGEST_WHY);
    *hold = (struct hold){at_ms, why.size > 0 ? slice_copy(why) : (struct slice){0}};
}

static struct errand *errand_new(holds_done done, void *context)
{
    struct errand *errand = alloc_zeroed(sizeof *errand);
    *errand = (struct errand){done, .context = context};
    return errand;
}

static void errand_end(struct errand *errand, const char *error)
{
    if (errand->done)
        errand->done(errand->context, error);
    free(errand->error);
    free(errand);
}

static bool has_deleting_rule(void)
{
    return rules_may_delete(&settings->sweep, RULE_ANY_DB);
}

/* The holds that stop the rules */

static int64_t ran_ms(void)
{
    return MAX(stored_ran_ms, old.ran_ms);
}

/* An absence holds as soon as it can be seen, and is stored before the rules next note that they have run. */
static struct hold absence(void)
{
    static struct buffer why;
    int64_t away_ms = shared_now_ms() - ran_ms();
    if (settings->sweep_hold_after_ms == 0 ||
        away_ms <= settings->sweep_interval_ms + settings->sweep_hold_after_ms || ran_ms() == 0 ||
        !has_deleting_rule())
        return (struct hold){0};
    buffer_free(&why);
    buffer_printf(&why,
                  "the rules had not run for %" PRId64
                  " s, which exceeds sweep-hold-after: the proxy may have been "
                  "bypassed, or an old backup restored",
                  away_ms / 1000);
    return (struct hold){shared_now_ms(), buffer_slice(&why)};
}

static struct hold stored_hold(enum hold_cause cause)
{
    const struct shared_entry *entry = shared_find(SECTION, slice_of(cause_names[cause]));
    struct hold hold = {0, entry ? entry->value : (struct slice){0}};
    if (entry && !stored_numbers_take(&hold.why, (int64_t *const[]){&hold.at_ms}, 1))
        hold.why = SLICE("its record is damaged");
    return hold;
}

static struct hold hold_of(enum hold_cause cause)
{
    struct hold hold = stored_hold(cause);
    if (!hold.why.data)
        hold = unstored[cause];
    if (!hold.why.data && old.cause == cause)
        hold = old.hold;
    return hold.why.data || cause != HOLD_ABSENCE ? hold : absence();
}

bool holds_rules_are_stopped(void)
{
    for (size_t cause = 0; cause < STORED_CAUSES; cause++)
        if (unstored[cause].why.data)
            return true;
    return are_stored || old.hold.why.data || absence().why.data;
}

static void on_holds_changed(void)
{
    static bool was_held[STORED_CAUSES];
    const struct shared_entry *ran = shared_find(SECTION, RAN);
    if (!ran || !slice_to_integer(ran->value, &stored_ran_ms))
        stored_ran_ms = 0;
    are_stored = false;
    for (enum hold_cause cause = 0; cause < STORED_CAUSES; cause++) {
        struct slice why = stored_hold(cause).why;
        if (why.data && !was_held[cause])
            log_warning("a hold stops deleting by rules until LCN RESUME: %.*s", (int)why.size, why.data);
        was_held[cause] = why.data != NULL;
        are_stored |= was_held[cause];
    }
}

static void write_hold(enum hold_cause cause, struct hold hold, shared_done done, void *context)
{
    char *text = alloc_printf("%" PRId64 " %.*s", hold.at_ms, (int)hold.why.size, hold.why.data);
    shared_write(&(struct shared_change){SECTION, slice_of(cause_names[cause]), slice_of(text),
                                         .condition = SHARED_IF_ABSENT},
                 1, done, context);
    free(text);
}

static void on_placed(void *context, const char *error, size_t applied)
{
    (void)applied;
    struct errand *errand = context;
    if (error)
        log_warning("cannot store a hold on sweeping, and will try again: %s", error);
    else
        set_hold(&unstored[errand->cause], 0, SLICE(""));
    errand_end(errand, error);
}

static void store_hold(enum hold_cause cause, holds_done done, void *context)
{
    struct errand *errand = errand_new(done, context);
    errand->cause = cause;
    write_hold(cause, unstored[cause], on_placed, errand);
}

void holds_place(enum hold_cause cause, const char *why, holds_done done, void *context)
{
    set_hold(&unstored[cause], shared_now_ms(), slice_of(why));
    store_hold(cause, done, context);
}

/* Only over the time that this proxy has read: an older one that a backup has just brought must be seen
 * first. */
static void write_ran(int64_t time_ms, shared_done done, void *context)
{
    const struct shared_entry *known = shared_find(SECTION, RAN);
    char *text = alloc_printf("%" PRId64, time_ms);
    shared_write(&(struct shared_change){SECTION, RAN, slice_of(text),
                                         .condition = SHARED_IF_EXPECTED_OR_ABSENT,
                                         .expected = known ? known->value : SLICE("")},
                 1, done, context);
    free(text);
}

static void note_rules_ran(void)
{
    int64_t hold_after_ms = settings->sweep_hold_after_ms > 0 ? settings->sweep_hold_after_ms : INT64_MAX;
    if (!has_deleting_rule() || shared_now_ms() - ran_ms() < MIN(hold_after_ms / 4, LONGEST_HEARTBEAT_MS))
        return;
    struct hold absent = absence();
    if (absent.why.data) {
        set_hold(&unstored[HOLD_ABSENCE], absent.at_ms, absent.why);
        store_hold(HOLD_ABSENCE, NULL, NULL);
    }
    write_ran(shared_now_ms(), NULL, NULL);
}

/* The record of version 0.2 */

static void call_old_holds(bool replaces, control_done done, void *context)
{
    struct control_call call = {&old_holds_script, .slot = topology_is_cluster() ? 0 : NO_SLOT,
                                .follow_ask = true, .probe = !replaces};
    const struct server_facts *server = facts_of(topology_node(call.slot));
    struct buffer databases = {0};
    buffer_printf(&databases, "0");
    for (size_t i = 0; i < server->database_count; i++)
        if (server->databases[i].db > 0)
            buffer_printf(&databases, " %d", server->databases[i].db);
    control_call_add_own_key(&call, OWN_STAMPS);
    words_add(&call.words, buffer_slice(&databases));
    buffer_free(&databases);
    if (replaces)
        words_add_integer(&call.words, old.version);
    for (size_t i = 0; replaces && i < topology_master_count(); i++)
        words_add_text(&call.words, facts_of(topology_master(i))->run_id);
    control_send(&call, done, context);
}

static void read_old_holds(const redisReply *reply)
{
    struct slice why = value_bytes(value_at(reply, OLD_WHY));
    old.is_read = true;
    old.version = value_integer(value_at(reply, OLD_VERSION));
    old.ran_ms = value_integer(value_at(reply, OLD_RAN_MS));
    old.cause = slice_contains(why, SLICE("sweep-max-deletes"))  ? HOLD_MAX_DELETES
                : slice_contains(why, SLICE("sweep-hold-after")) ? HOLD_ABSENCE
                                                                 : HOLD_STOP;
    set_hold(&old.hold, value_integer(value_at(reply, OLD_AT_MS)), why);
    for (size_t i = 0; i < value_count(value_at(reply, OLD_SERVERS)); i++) {
        const redisReply *server = value_at(value_at(reply, OLD_SERVERS), i);
        idle_clock_inherit(value_bytes(value_at(server, 0)), value_integer(value_at(server, 1)),
                           value_bytes(value_at(server, 2)), value_integer(value_at(server, 3)));
    }
}

static void on_old_holds(void *errand, const redisReply *reply)
{
    idle_clock_settle();
    if (!value_is_error(reply))
        read_old_holds(reply);
    errand_end(errand, value_is_error(reply) ? reply->str : NULL);
}

static void on_old_holds_copied(void *errand, const char *error, size_t applied)
{
    (void)applied;
    if (error)
        errand_end(errand, error);
    else
        call_old_holds(true, on_old_holds, errand);
}

/* Copies it into the shared state, and only then replaces it. */
static void take_over_old_holds(holds_done done, void *context)
{
    idle_clock_store();
    if (old.ran_ms > 0)
        write_ran(ran_ms(), NULL, NULL);
    if (old.hold.why.data)
        write_hold(old.cause, old.hold, on_old_holds_copied, errand_new(done, context));
    else
        shared_refresh(on_old_holds_copied, errand_new(done, context));
}

/* Refreshing: the shared state -> each master -> the record of version 0.2 */

static void on_looked(void *context, const char *error)
{
    struct errand *errand = context;
    errand->is_answered |= !error;
    if (error && !errand->error)
        errand->error = alloc_printf("%s", error);
    gather_arrive(&errand->gather);
}

/* One master of a Cluster that does not answer must not keep the others from being swept. */
static void on_all_looked(struct gather *gather)
{
    struct errand *errand = CONTAINER_OF(gather, struct errand, gather);
    if (errand->error && !errand->is_answered)
        errand_end(errand, errand->error);
    else
        call_old_holds(false, on_old_holds, errand);
}

static void on_shared_read(void *context, const char *error, size_t applied)
{
    (void)applied;
    struct errand *errand = context;
    if (error) {
        errand_end(errand, error);
        return;
    }
    gather_begin(&errand->gather, on_all_looked);
    for (size_t i = 0; i < topology_master_count(); i++) {
        if (topology_is_cluster() && !node_is_live(topology_master(i)))
            continue;
        gather_expect(&errand->gather);
        look_at(topology_master(i), LOOK_AFRESH | LOOK_AT_CLIENTS | LOOK_AT_REPLICAS, on_looked, errand);
    }
    gather_end(&errand->gather);
}

void holds_refresh(holds_done done, void *context)
{
    shared_refresh(on_shared_read, errand_new(done, context));
}

/* Storing */

static void on_tended(void *context, const char *error)
{
    (void)context, (void)error;
    is_tending = false;
}

/* Until there is a rule, a stamp or a delete, a proxy leaves nothing in Redis. */
static void store_knowledge(void)
{
    bool may_store = has_deleting_rule() || has_deleted || stamp_stats.writes_stamped > 0;
    if (!may_store || is_tending || !shared_is_known())
        return;
    is_tending = !old.is_read || old.version > 0;
    if (!old.is_read)
        holds_refresh(on_tended, NULL);
    else if (old.version > 0)
        take_over_old_holds(on_tended, NULL);
    else
        idle_clock_store();
}

void holds_tend(void)
{
    for (enum hold_cause cause = 0; cause < STORED_CAUSES; cause++)
        if (unstored[cause].why.data)
            store_hold(cause, NULL, NULL);
    if (rules_are_running)
        note_rules_ran();
    events_store();
    idle_clock_settle();
    store_knowledge();
}

void holds_note_rules_running(bool running)
{
    rules_are_running = running;
    note_rules_ran();
    store_knowledge();
}

void holds_note_deleting(void)
{
    bool is_first = !has_deleted;
    has_deleted = true;
    if (is_first)
        store_knowledge();
}

/* LCN RESUME */

static bool resumes(const struct request *request, enum hold_cause cause)
{
    return given(request, CAUSES) ? given_integer(request, CAUSES, 0) == cause : cause < STORED_CAUSES;
}

static void on_resumed(void *context, const char *error, size_t applied)
{
    (void)applied;
    struct request *request = context;
    if (error) {
        request_fail(request, "%s", error);
        return;
    }
    log_info("LCN RESUME by the user %.*s has ended the holds of %.*s", SLICE_SHOWN(verb_user(request)),
             SLICE_SHOWN(given_text(request, CAUSES, SLICE("stop, max-deletes and absence"))));
    resp_status(&request->reply, "OK");
    request_finish(request);
}

static void end_holds(void *context, const char *error)
{
    struct request *request = context;
    if (error) {
        request_fail(request, "%s", error);
        return;
    }
    if (old.version > 0) {
        take_over_old_holds(end_holds, request);
        return;
    }
    if (resumes(request, HOLD_IDLE_CLOCK))
        idle_clock_trust();
    if (resumes(request, HOLD_ABSENCE) && ran_ms() > 0)
        write_ran(shared_now_ms(), NULL, NULL);
    struct shared_change changes[STORED_CAUSES];
    size_t count = 0;
    for (enum hold_cause cause = 0; cause < STORED_CAUSES; cause++) {
        if (!resumes(request, cause))
            continue;
        set_hold(&unstored[cause], 0, SLICE(""));
        changes[count++] = (struct shared_change){SECTION, slice_of(cause_names[cause]), .removes = true};
    }
    shared_write(changes, count, on_resumed, request);
}

static void lcn_resume(struct request *request)
{
    holds_refresh(end_holds, request);
}

void holds_start(void)
{
    static const struct argument arguments[] = {{NULL, ARGUMENT_CHOICE, CAUSES, .flags = ARGUMENT_OPTIONAL},
                                                {0}};
    static const struct subcommand row = {
        "RESUME",       lcn_resume, 0,
        NEEDS_SWEEPING, arguments,  "End the hold with that cause, or all but idle-clock, on all proxies."};
    verb_add("LCN", &row, 1);
    shared_on_change(SECTION, on_holds_changed);
}

/* Saying so */

void holds_describe_stop(struct buffer *out)
{
    size_t start = buffer_size(out);
    for (enum hold_cause cause = 0; cause < STORED_CAUSES; cause++) {
        struct hold hold = hold_of(cause);
        if (!hold.why.data)
            continue;
        buffer_printf(out, "%s", buffer_size(out) > start ? "; " : "");
        buffer_printf(out, "deleting by rules is held until LCN RESUME, by a hold (%s) of ",
                      cause_names[cause]);
        holds_write_date(hold.at_ms, out);
        buffer_printf(out, ": %.*s", (int)hold.why.size, hold.why.data);
    }
}

/* Statistics */

static bool keeps_a_rule(enum hold_cause cause)
{
    return cause < STORED_CAUSES ? hold_of(cause).why.data != NULL : holds_keep_unused_for(cause);
}

void holds_list_metrics(const struct metrics_report *report)
{
    int count = 0;
    for (enum hold_cause cause = 0; cause < HOLD_CAUSE_COUNT; cause++)
        count += keeps_a_rule(cause);
    GAUGE("sweep_holds", count, "Holds that keep a rule from deleting; LCN STATUS says why.");
    for (enum hold_cause cause = 0; cause < HOLD_CAUSE_COUNT; cause++)
        METRIC(METRIC_GAUGE, "sweep_holds_by_cause",
               "1 while a hold with that cause keeps a rule from deleting.", .number = keeps_a_rule(cause),
               .label = "cause", .label_value = slice_of(cause_names[cause]), .index = cause);
    last_use_list_metrics(report);
}
