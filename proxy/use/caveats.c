/* caveats.c: the holds on UNUSED-FOR, which follow from what is known of the servers, and the words for all
 * that is in doubt. */
#include "use/holds.h"

#include "coord/shared.h"
#include "settings/settings.h"
#include "settings/units.h"
#include "upstream/facts.h"
#include "use/bypass.h"
#include "use/events.h"
#include "use/idle_clock.h"
#include "use/last_use.h"
#include "use/replicas.h"

#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

static int walks_awaiting_save;

void holds_note_awaiting_save(bool begins)
{
    walks_awaiting_save += begins ? 1 : -1;
}

const char *holds_refusal(const struct conditions *conditions)
{
    if (conditions->lag != CONDITION_UNSET && topology_is_cluster())
        return "LAG needs one counter, which a Cluster does not have; use OLDER-THAN";
    if (conditions->unused_for_ms != CONDITION_UNSET && !idle_clock_runs())
        return "UNUSED-FOR " IDLE_CLOCK_MISSING;
    return NULL;
}

static bool is_within(int64_t time_ms, int64_t duration_ms)
{
    return time_ms > 0 && duration_ms > 0 && time_ms > shared_now_ms() - duration_ms;
}

static const char *problem_of_replica(struct node *master)
{
    for (size_t i = 0; i < topology_master_count(); i++)
        if ((!master || master == topology_master(i)) && replicas_problem(topology_master(i)))
            return replicas_problem(topology_master(i));
    return NULL;
}

/* Saying so */

void holds_write_date(int64_t unix_ms, struct buffer *out)
{
    char text[sizeof "+1234567890-01-01T00:00:00Z"];
    time_t seconds = unix_ms / 1000;
    struct tm date;
    buffer_append(out,
                  (struct slice){text, strftime(text, sizeof text, "%FT%TZ", gmtime_r(&seconds, &date))});
}

static void describe_blind_spot(int64_t from_ms, struct buffer *out)
{
    buffer_printf(out, "Redis's idle times count only from ");
    holds_write_date(from_ms, out);
    buffer_printf(out, from_ms == event_time_ms(EVENT_READS_LOST)
                           ? ", as more keys were read during a save than a proxy could remember"
                           : ", after a failover, a restart or a change of eviction policy");
}

/* Without a duration it speaks of any. */
static void describe_idle_hold(int64_t from_ms, int64_t unused_for_ms, struct buffer *out)
{
    buffer_printf(out, "UNUSED-FOR ");
    if (unused_for_ms > 0) {
        units_format_duration(unused_for_ms, out);
        buffer_printf(out, " is held until ");
        holds_write_date(from_ms + unused_for_ms + 999, out);
    } else {
        buffer_printf(out, "is held until its duration has passed");
    }
    buffer_printf(out, ", or LCN RESUME idle-clock ends the hold: ");
    describe_blind_spot(from_ms, out);
}

bool holds_unused_for(struct node *master, int db, int64_t unused_for_ms, struct buffer *why)
{
    if (unused_for_ms <= 0)
        return false;
    int64_t from_ms = idle_clock_held_from_ms(master, db);
    const char *problem = problem_of_replica(master);
    if (why && is_within(from_ms, unused_for_ms))
        describe_idle_hold(from_ms, unused_for_ms, why);
    else if (why && problem)
        buffer_printf(why, "UNUSED-FOR is held: %s", problem);
    return problem || is_within(from_ms, unused_for_ms);
}

static void begin_clause(struct buffer *out, size_t start)
{
    buffer_printf(out, "%s", buffer_size(out) > start ? "; " : "");
}

void holds_describe(struct buffer *out)
{
    size_t start = buffer_size(out);
    holds_describe_stop(out);
    /* With no rule at all, the durations that matter are those that commands may ask for. */
    int64_t rule_ms = last_use_longest_rule_ms(), from_ms = idle_clock_held_from_ms(NULL, ANY_DATABASE);
    int64_t matters_ms = rule_ms > 0 || rules_may_delete(&settings->sweep, RULE_ANY_DB) || !idle_clock_runs()
                             ? rule_ms
                             : LONGEST_IDLE_MS;
    if (is_within(from_ms, matters_ms)) {
        begin_clause(out, start);
        if (idle_clock_runs())
            describe_idle_hold(from_ms, rule_ms, out);
        else
            buffer_printf(out, "UNUSED-FOR is held until the policy changes: it " IDLE_CLOCK_MISSING);
    }
    if (matters_ms > 0 && problem_of_replica(NULL)) {
        begin_clause(out, start);
        buffer_printf(out, "UNUSED-FOR is held: %s", problem_of_replica(NULL));
    }
    if (walks_awaiting_save > 0) {
        begin_clause(out, start);
        buffer_printf(
            out, "a sweep by UNUSED-FOR waits for Redis to end a save, during which idle times stand still");
    }
}

/* Caveats */

struct caveats {
    void (*add)(void *context, const char *sentence);
    void *context;
    struct buffer text;
};

static void end_caveat(struct caveats *caveats, const char *rest)
{
    char *sentence =
        alloc_printf("%.*s%s", (int)buffer_size(&caveats->text), buffer_slice(&caveats->text).data, rest);
    caveats->add(caveats->context, sentence);
    free(sentence);
    buffer_free(&caveats->text);
}

static void add_break_caveat(struct caveats *caveats, int db, int64_t duration_ms)
{
    int64_t held_ms = idle_clock_held_from_ms(NULL, db), believed_ms = idle_clock_believed_ms(NULL);
    if (is_within(held_ms, duration_ms)) {
        describe_blind_spot(held_ms, &caveats->text);
        end_caveat(caveats,
                   ". A key that is long unused can look recent, and one that is in use can look unused. "
                   "A sweep by UNUSED-FOR is held until its duration has passed since then, or until LCN "
                   "RESUME idle-clock.");
    } else if (believed_ms < duration_ms) {
        describe_blind_spot(shared_now_ms() - believed_ms, &caveats->text);
        end_caveat(caveats, ". Keys with a stored last use are judged by that, and the others wait.");
    }
}

static void add_replica_caveats(struct caveats *caveats, int64_t duration_ms)
{
    struct node *youngest = NULL;
    for (size_t i = 0; i < topology_master_count(); i++)
        for (size_t j = 0; j < replicas_count(topology_master(i)); j++)
            if (!youngest || idle_clock_broken_at_ms(replicas_at(topology_master(i), j)) >
                                 idle_clock_broken_at_ms(youngest))
                youngest = replicas_at(topology_master(i), j);
    int64_t loaded_ms = youngest ? idle_clock_broken_at_ms(youngest) : 0;
    if (is_within(loaded_ms, duration_ms) && loaded_ms > event_time_ms(EVENT_CLOCKS_TRUSTED)) {
        buffer_printf(&caveats->text, "The replica at %s loaded its keys at ", youngest->name);
        holds_write_date(loaded_ms, &caveats->text);
        end_caveat(
            caveats,
            " and knows of no earlier reads, so a sweep takes keys without a stored last use for used then. "
            "If no client read from a replica before, LCN RESUME idle-clock lifts that.");
    }
    if (problem_of_replica(NULL)) {
        buffer_printf(&caveats->text,
                      "Reads on a replica are left out, and a sweep by UNUSED-FOR is held: %s",
                      problem_of_replica(NULL));
        end_caveat(caveats, ".");
    }
}

static void add_save_caveat(struct caveats *caveats)
{
    for (size_t i = 0; i < topology_master_count(); i++) {
        if (facts_of(topology_master(i))->has_child) {
            end_caveat(caveats,
                       "Redis is saving, so its idle times stand still. Keys that are read through other "
                       "proxies meanwhile count as used only afterwards.");
            return;
        }
    }
}

static void add_doubt_caveat(struct caveats *caveats)
{
    int64_t doubted_ms = bypass_doubted_until_ms();
    if (doubted_ms == 0)
        return;
    buffer_printf(&caveats->text, "A %s could write without a stamp as late as ",
                  doubted_ms == bypass_direct_ms() ? "client that goes past the proxies" : "script");
    holds_write_date(MIN(doubted_ms, shared_now_ms()), &caveats->text);
    end_caveat(
        caveats,
        ", so a key with an earlier stamp stays if it was used after it. TRUST-STAMPS turns that off.");
}

void holds_list_caveats(int db, const struct conditions *conditions,
                        void (*add)(void *context, const char *sentence), void *context)
{
    struct caveats caveats = {add, .context = context};
    int64_t duration_ms = conditions_any(conditions) ? conditions->unused_for_ms : LONGEST_IDLE_MS;
    if (duration_ms > 0 && idle_clock_runs()) {
        add_break_caveat(&caveats, db, duration_ms);
        add_replica_caveats(&caveats, duration_ms);
        add_save_caveat(&caveats);
    }
    if (conditions_any_on_writes(conditions) && !conditions->trusts_stamps)
        add_doubt_caveat(&caveats);
}

bool holds_keep_unused_for(enum hold_cause cause)
{
    if (cause == HOLD_IDLE_CLOCK)
        return is_within(idle_clock_held_from_ms(NULL, ANY_DATABASE), last_use_longest_rule_ms());
    return last_use_longest_rule_ms() > 0 && problem_of_replica(NULL);
}
