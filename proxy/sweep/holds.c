#include "sweep/holds.h"

#include "base/gather.h"
#include "base/loop.h"
#include "resp/info.h"
#include "settings/settings.h"
#include "settings/units.h"
#include "stamp/metrics.h"
#include "upstream/control.h"
#include "upstream/facts.h"
#include "use/idle_clock.h"

#include <stdlib.h>
#include <sys/param.h>
#include <time.h>
#include <utlist.h>

static struct script holds_script = {.source =
#include "sweep/holds.lua.h"
};

enum holds_field {
    HOLDS_NOW_MS,
    HOLDS_RECORD,
    HOLDS_IS_STORED,
    HOLDS_STOP_WHY, /* empty if there is no stop */
    HOLDS_STOP_AT_MS,
    HOLDS_MASTERS, /* since when each one's idle clock has been right; 0 if always */
};

enum {
    POLL_GAP_US = SECOND_US / 2, /* each master has its own health check, once a second */
    SHORTEST_HEARTBEAT_US = SECOND_US / 4,
    LONGEST_HEARTBEAT_US = 10 * SECOND_US,
};

enum action {
    ACTION_READ, /* the only one that writes nothing, and so is not held up by CLIENT PAUSE WRITE */
    ACTION_STORE,
    ACTION_RAN,
    ACTION_RESUME,
};

static const char *const action_names[] = {"read", "store", "ran", "resume"};

/* One round of asking the masters, and then running the script. */
struct check {
    enum action action;
    holds_done done;
    void *context;
    struct gather gather;
    char *error;
    bool is_answered; /* by some master */

    uint64_t epoch, writes; /* as they stood when the script was sent */
    bool carries_stop;
    size_t master_count;
    struct node **masters;
};

struct question {
    struct check *check;
    struct node *node;
};

/* The numbers of a master's databases that are not empty, as words. */
struct databases_of {
    const struct node *node;
    struct buffer numbers;
    struct databases_of *next;
};

static struct {
    char *record; /* written back if Redis loses it, as by a flush or an eviction */
    char *stop_why;
    int64_t stop_at_ms;
    int64_t clock_offset_ms; /* Redis's clock less clock_now_us */
} known;

static struct databases_of *databases;
static int64_t polled_at_us;
static char *unstored_stop;
static uint64_t writes_answered;
static bool polling, storing;
static struct timer *heartbeat; /* runs during the background pass */

static void replace(char **text, struct slice now)
{
    free(*text);
    *text = now.size > 0 ? alloc_copy(now.data, now.size) : NULL;
}

static int64_t redis_now_ms(void)
{
    return clock_now_us() / MILLISECOND_US + known.clock_offset_ms;
}

static bool has_deleting_rule(void)
{
    return rules_may_delete(&settings->sweep, RULE_ANY_DB);
}

static struct check *check_new(enum action action, holds_done done, void *context)
{
    struct check *check = alloc_zeroed(sizeof *check);
    *check = (struct check){.action = action, .done = done, .context = context};
    return check;
}

static void finish(struct check *check, const char *error)
{
    if (check->done)
        check->done(check->context, error);
    free(check->masters);
    free(check->error);
    free(check);
}

static void read_stop(const redisReply *reply)
{
    struct slice why = value_bytes(value_at(reply, HOLDS_STOP_WHY));
    bool is_news = why.size > 0 && !known.stop_why;
    replace(&known.record, value_bytes(value_at(reply, HOLDS_RECORD)));
    replace(&known.stop_why, why);
    known.stop_at_ms = value_integer(value_at(reply, HOLDS_STOP_AT_MS));
    if (is_news)
        log_warning("a hold stops deleting by rules until LCN RESUME: %s", known.stop_why);
}

static void read_idle_clocks(const struct check *check, const redisReply *reply)
{
    int64_t now_ms = value_integer(value_at(reply, HOLDS_NOW_MS));
    for (size_t i = 0; i < check->master_count; i++) {
        int64_t since_ms = value_integer(value_at(value_at(reply, HOLDS_MASTERS), i));
        idle_clock_believe(check->masters[i], since_ms == 0 ? INT64_MAX : now_ms - since_ms);
    }
}

static void ask_masters(struct check *check);

static void on_stored(void *context, const char *error)
{
    (void)context;
    storing = false;
    if (error)
        log_warning("cannot store the holds on sweeping: %s", error);
}

static void on_script(void *context, const redisReply *reply)
{
    struct check *check = context;
    if (value_is_error(reply)) {
        finish(check, reply->str);
        return;
    }
    known.clock_offset_ms = value_integer(value_at(reply, HOLDS_NOW_MS)) - clock_now_us() / MILLISECOND_US;
    /* Reads and writes take different connections, so a read may be older than a write answered before it. */
    if (check->action != ACTION_READ || check->writes == writes_answered)
        read_stop(reply);
    if (check->epoch == idle_clock_epoch())
        read_idle_clocks(check, reply);
    if (check->action != ACTION_READ) {
        writes_answered++;
        if (check->carries_stop)
            replace(&unstored_stop, SLICE(""));
    } else if ((!value_integer(value_at(reply, HOLDS_IS_STORED)) || unstored_stop) && !storing &&
               !facts.is_replica) {
        storing = true;
        ask_masters(check_new(ACTION_STORE, on_stored, NULL));
    }
    finish(check, NULL);
}

static int64_t absent_after_ms(void)
{
    bool applies = settings->sweep_hold_after_ms > 0 && has_deleting_rule();
    return applies ? settings->sweep_interval_ms + settings->sweep_hold_after_ms : 0;
}

static struct buffer *databases_of(const struct node *node)
{
    struct databases_of *found;
    LL_SEARCH_SCALAR(databases, found, node, node);
    if (!found) {
        found = alloc_zeroed(sizeof *found);
        found->node = node;
        LL_PREPEND(databases, found);
    }
    return &found->numbers;
}

static void send_script(struct check *check)
{
    struct buffer numbers = {0};
    struct words masters = {0};
    check->masters = alloc_zeroed((topology_master_count() + 1) * sizeof(struct node *));
    for (size_t i = 0; i < topology_master_count(); i++) {
        buffer_append(&numbers, buffer_slice(databases_of(topology_master(i))));
        if (idle_clock_describe(topology_master(i), &masters))
            check->masters[check->master_count++] = topology_master(i);
    }
    check->epoch = idle_clock_epoch();
    check->writes = writes_answered;
    check->carries_stop = unstored_stop != NULL;

    struct control_call call = {.script = &holds_script,
                                .slot = topology_is_cluster() ? 0 : NO_SLOT,
                                .follow_ask = true,
                                .probe = check->action == ACTION_READ};
    control_call_add_own_key(&call, OWN_STAMPS);
    words_add_text(&call.words, action_names[check->action]);
    words_add_text(&call.words, unstored_stop ? unstored_stop : "");
    words_add_text(&call.words, known.record ? known.record : "");
    words_add_integer(&call.words, absent_after_ms());
    /* Until there is a rule or a stamp, a proxy that only looks at Redis leaves nothing in it. */
    words_add_integer(&call.words,
                      has_deleting_rule() || (topology_is_cluster() && stamp_stats.writes_stamped > 0));
    words_add_integer(&call.words, check->master_count == topology_master_count());
    words_add(&call.words, buffer_slice(&numbers));
    words_add_all(&call.words, &masters);
    words_free(&masters);
    buffer_free(&numbers);
    control_send(&call, on_script, check);
}

static void observe(struct node *master, struct slice info)
{
    idle_clock_observe(master, info);
    struct buffer *numbers = databases_of(master);
    buffer_free(numbers);
    int64_t keys;
    for (int db; info_next_database(&info, &db, &keys);)
        buffer_printf(numbers, "%d ", db);
}

static void on_info(void *context, const redisReply *reply)
{
    struct question question = *(struct question *)context;
    free(context);
    struct check *check = question.check;
    if (!value_is_error(reply)) {
        observe(question.node, value_bytes(reply));
        check->is_answered = true;
    } else if (!check->error) {
        check->error = alloc_copy(reply->str, reply->len);
    }
    gather_arrive(&check->gather);
}

/* One master of a Cluster that does not answer must not keep the others from being swept. */
static void on_masters_asked(struct gather *gather)
{
    struct check *check = CONTAINER_OF(gather, struct check, gather);
    if (check->error && !check->is_answered) {
        finish(check, check->error);
        return;
    }
    send_script(check);
}

static void ask_masters(struct check *check)
{
    gather_begin(&check->gather, on_masters_asked);
    for (size_t i = 0; i < topology_master_count(); i++) {
        if (topology_is_cluster() && !node_is_live(topology_master(i)) && facts.reachable &&
            facts_of(topology_master(i))->known)
            continue;
        struct question *question = alloc_zeroed(sizeof *question);
        *question = (struct question){check, topology_master(i)};
        struct control_call call = {
            .node = question->node, .slot = NO_SLOT, .probe = true, .words = idle_clock_question()};
        words_add_text(&call.words, "keyspace");
        gather_expect(&check->gather);
        control_send(&call, on_info, question);
    }
    gather_end(&check->gather);
}

void holds_refresh(holds_done done, void *context)
{
    ask_masters(check_new(ACTION_READ, done, context));
}

void holds_resume(holds_done done, void *context)
{
    ask_masters(check_new(ACTION_RESUME, done, context));
}

void holds_stop_rules(const char *why, holds_done done, void *context)
{
    replace(&unstored_stop, slice_of(why));
    send_script(check_new(ACTION_STORE, done, context));
}

void holds_note_rules_running(bool running)
{
    if (has_deleting_rule())
        send_script(check_new(ACTION_RAN, NULL, NULL));
    int64_t hold_after_us =
        settings->sweep_hold_after_ms ? settings->sweep_hold_after_ms * MILLISECOND_US : INT64_MAX;
    if (running)
        timer_start(heartbeat, MIN(MAX(hold_after_us / 4, SHORTEST_HEARTBEAT_US), LONGEST_HEARTBEAT_US));
    else
        timer_stop(heartbeat);
}

static void on_heartbeat(void *unused)
{
    (void)unused;
    holds_note_rules_running(true);
}

static void on_polled(void *context, const char *error)
{
    (void)context, (void)error;
    polling = false;
}

static void poll_record(void)
{
    if (polling || !facts.reachable || facts.is_loading || clock_now_us() - polled_at_us < POLL_GAP_US)
        return;
    polling = true;
    polled_at_us = clock_now_us();
    send_script(check_new(ACTION_READ, on_polled, NULL));
}

void holds_start(void)
{
    heartbeat = timer_new(on_heartbeat, NULL);
    facts_on_info(observe);
    facts_on_check(poll_record);
}

bool holds_rules_are_stopped(void)
{
    return known.stop_why || unstored_stop;
}

static int64_t longest_unused_for_ms(void)
{
    int64_t longest_ms = 0;
    for (size_t i = 0; i < settings->sweep.count; i++)
        longest_ms = MAX(longest_ms, settings->sweep.at[i].conditions.unused_for_ms);
    return longest_ms;
}

int holds_count(void)
{
    return holds_rules_are_stopped() +
           (known.record && longest_unused_for_ms() > idle_clock_believed_ms(NULL));
}

static void write_date(int64_t unix_ms, struct buffer *out)
{
    char text[sizeof "+1234567890-01-01T00:00:00Z"];
    time_t seconds = unix_ms / 1000;
    struct tm date;
    buffer_append(out,
                  (struct slice){text, strftime(text, sizeof text, "%FT%TZ", gmtime_r(&seconds, &date))});
}

void holds_describe_stop(struct buffer *out)
{
    buffer_printf(out, "deleting by rules is held until LCN RESUME, by a hold of ");
    write_date(known.stop_why ? known.stop_at_ms : redis_now_ms(), out);
    buffer_printf(out, ": %s", known.stop_why ? known.stop_why : unstored_stop);
}

/* Without a duration it speaks of any. */
void holds_describe_idle(int64_t unused_for_ms, struct buffer *out)
{
    int64_t since_ms = redis_now_ms() - MIN(idle_clock_believed_ms(NULL), redis_now_ms());
    buffer_printf(out, "UNUSED-FOR ");
    if (unused_for_ms > 0) {
        units_format_duration(unused_for_ms, out);
        buffer_printf(out, " is held until ");
        write_date(since_ms + unused_for_ms + 999, out);
    } else {
        buffer_printf(out, "is held until its duration has passed");
    }
    buffer_printf(out, ", or LCN RESUME ends the hold: Redis's idle times count only from ");
    write_date(since_ms, out);
    buffer_printf(out, ", after a failover, a restart or a change of eviction policy");
}

void holds_describe(struct buffer *out)
{
    if (holds_rules_are_stopped())
        holds_describe_stop(out);
    /* With no rule at all, the durations that matter are those that commands may ask for. */
    int64_t unused_for_ms = longest_unused_for_ms();
    int64_t matters_ms = has_deleting_rule() || !idle_clock_runs() ? unused_for_ms : LONGEST_IDLE_MS;
    if (!known.record || matters_ms <= idle_clock_believed_ms(NULL))
        return;
    buffer_printf(out, "%s", holds_rules_are_stopped() ? "; " : "");
    if (idle_clock_runs())
        holds_describe_idle(unused_for_ms, out);
    else
        buffer_printf(out, "UNUSED-FOR is held until the policy changes: it " IDLE_CLOCK_MISSING);
}
