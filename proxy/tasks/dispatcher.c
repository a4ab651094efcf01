#include "tasks/dispatcher.h"

#include "base/health.h"
#include "base/log.h"
#include "base/loop.h"
#include "settings/settings.h"
#include "tasks/calendar.h"
#include "tasks/tasks.h"
#include "upstream/errors.h"
#include "upstream/facts.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#define DOING "dispatching tasks"

enum {
    PAUSE_AFTER_FAILURE_US = 100 * MILLISECOND_US,
    /* A queue that is out of reach holds up the others of its partition for no longer than this. */
    WAIT_FOR_DELIVERIES_US = 50 * MILLISECOND_US,
    /* A claim holds Redis up, so it is small. But a distant Redis would then idle through most of each round
     * trip, so a claim takes about as many tasks as Redis can dispatch in that time. */
    FEWEST_CLAIMED = 100,
    MOST_CLAIMED = 1000,
    TASK_COST_US = 6,
    /* Every call that fails is tried again within a second, by this proxy or another. A success proves less,
     * since it may be of another kind of call, or in another partition. */
    HEALTHY_AFTER_US = 1500 * MILLISECOND_US,
};

/* The elements of what `news` in life.lua, `report` in settle.lua and `report_claim` in claim.lua return. */
enum {
    NEWS_DELAY,
    NEWS_DIED,
    NEWS_FAILED_TICKS,
    NEWS_TASK_COUNT
};
enum {
    REPORT_NEWS,
    REPORT_DISPATCHED,
    REPORT_REDELIVERED,
    REPORT_POSTPONED,
    REPORT_LATENESS
};
enum {
    CLAIM_REPORT,
    CLAIM_DELIVERIES,
    CLAIM_ROUND,
    CLAIM_CALENDARS,
    CLAIM_NOW,
    CLAIM_TOOK
};

static struct script dispatch_script = {.source =
#include "tasks/dispatch.lua.h"
};
static struct script claim_script = {.source =
#include "tasks/cluster_claim.lua.h"
};
static struct script push_script = {.source =
#include "tasks/cluster_push.lua.h"
};
static struct script settle_script = {.source =
#include "tasks/cluster_settle.lua.h"
};

static struct timer *alarm_timer;
static int64_t alarm_at_us = INT64_MAX;
static bool stopped;

/* Failures */

static struct health_source health = {.job = HEALTH_DISPATCH};
static int64_t healthy_at_us;

void timeouts_review_health(void)
{
    if (health.problem && loop_now_us() >= healthy_at_us)
        health_report(&health, NULL);
}

/* A server that is out of reach, or a slot on the move, says nothing about this proxy. In a Cluster it must
 * not make every proxy look unfit. */
void dispatch_note_failure(const char *doing, struct slice error)
{
    timeout_stats.dispatch_failures++;
    char *problem = alloc_printf("%s failed: %.*s", doing, (int)error.size, error.data);
    if (error_kind_of(error) == ERROR_PASSING) {
        log_warning("%s; it will be tried again", problem);
    } else {
        if (!health.problem)
            health_report(&health, problem);
        healthy_at_us = loop_now_us() + HEALTHY_AFTER_US;
    }
    free(problem);
}

bool dispatch_failed(const char *doing, const redisReply *reply)
{
    if (value_is_error(reply))
        dispatch_note_failure(doing, value_bytes(reply));
    return value_is_error(reply);
}

/* When to claim */

static int64_t next_claim_us(const struct partition *partition)
{
    return partition->claimed_at_us ? INT64_MAX : MAX(partition->due_at_us, partition->not_before_us);
}

void dispatcher_ring_by(int64_t time_us)
{
    if (stopped || time_us >= alarm_at_us)
        return;
    alarm_at_us = time_us;
    timer_start(alarm_timer, alarm_at_us - clock_now_us());
}

void dispatcher_expect(struct partition *partition, int64_t delay_us)
{
    int64_t due_at_us = clock_now_us() + delay_us;
    partition->due_at_us = MIN(partition->due_at_us, due_at_us);
    dispatcher_ring_by(next_claim_us(partition));
}

static void try_again_later(struct partition *partition)
{
    partition->not_before_us = clock_now_us() + PAUSE_AFTER_FAILURE_US;
    dispatcher_expect(partition, 0);
}

void dispatcher_take_news(struct partition *partition, const redisReply *news)
{
    int64_t died = value_integer(value_at(news, NEWS_DIED));
    if (died > 0)
        log_warning("%lld tasks in database %d are dead; TIMEOUT LIST DEAD says why", (long long)died,
                    partition->key.db);
    timeout_stats.died += (uint64_t)died;

    const redisReply *failed = value_at(news, NEWS_FAILED_TICKS);
    for (size_t i = 0; i < value_count(failed); i += 2) {
        struct slice id = value_bytes(value_at(failed, i)), reason = value_bytes(value_at(failed, i + 1));
        log_warning("a tick of the repeating task '%.*s' in database %d has failed: %.*s", SLICE_SHOWN(id),
                    partition->key.db, SLICE_SHOWN(reason));
        timeout_stats.failed_ticks++;
    }
    if (value_integer(value_at(news, NEWS_TASK_COUNT)) >= 0) {
        partition->task_count = value_integer(value_at(news, NEWS_TASK_COUNT));
        partition->counted_at_us = clock_now_us();
    }
    dispatcher_expect(partition, value_integer(value_at(news, NEWS_DELAY)));
}

static void take_report(struct partition *partition, const redisReply *report)
{
    int64_t postponed = value_integer(value_at(report, REPORT_POSTPONED));
    if (postponed > 0)
        log_warning("Redis's memory is full, so the ticks of %lld repeating tasks in database %d wait",
                    (long long)postponed, partition->key.db);
    timeout_stats.postponed_ticks += (uint64_t)postponed;
    timeout_stats.dispatched += (uint64_t)value_integer(value_at(report, REPORT_DISPATCHED));
    timeout_stats.redelivered += (uint64_t)value_integer(value_at(report, REPORT_REDELIVERED));

    /* In a Cluster the deadline and the push go by the clocks of two nodes, so this can be negative. */
    const redisReply *lateness = value_at(report, REPORT_LATENESS);
    for (size_t i = 0; i < value_count(lateness); i++)
        histogram_add(&timeout_stats.lateness, MAX(value_integer(value_at(lateness, i)), 0));
    dispatcher_take_news(partition, value_at(report, REPORT_NEWS));
}

/* Deliveries in a Cluster. Nothing needs repeating after a failure: the tickets run out. */

static void delivery_ended(void *context, const redisReply *reply)
{
    struct partition *partition = context;
    assert(partition->deliveries > 0);
    if (--partition->deliveries == 0)
        partition->not_before_us = 0;
    if (!dispatch_failed(DOING, reply))
        take_report(partition, reply);
}

static void delivery_pushed(void *context, const redisReply *reply)
{
    struct partition *partition = context;
    if (value_is_error(reply)) {
        delivery_ended(partition, reply);
        return;
    }
    struct control_call call = partition_call(&settle_script, partition->key);
    words_add_integer(&call.words, partition->key.slot);
    words_add(&call.words, value_bytes(reply));
    control_send(&call, delivery_ended, partition);
}

/* Carries a delivery, which only the scripts can read, to its queue's slot. */
static void start_delivery(struct partition *partition, const redisReply *delivery)
{
    struct slice queue = value_bytes(value_at(delivery, 0));
    struct control_call call = queue_call(&push_script, partition->key.db, queue);
    words_add(&call.words, value_bytes(value_at(delivery, 1)));
    control_send(&call, delivery_pushed, partition);
    partition->deliveries++;
    partition->not_before_us = clock_now_us() + WAIT_FOR_DELIVERIES_US;
}

/* Claims */

/* For the next claim. An error in place of the tick makes the calendar's tasks dead. */
static void answer_calendar(struct partition *partition, struct slice cron, struct slice zone, int64_t now_ms)
{
    int64_t tick_ms = 0;
    struct buffer answer = {0};
    enum calendar_result result =
        calendar_next_tick(&(struct calendar){cron, zone, .is_stored = true}, now_ms, &tick_ms, &answer);
    if (result == CALENDAR_FOUND)
        buffer_printf(&answer, "%lld", (long long)tick_ms);
    if (result == CALENDAR_UNREADABLE) {
        dispatch_note_failure(DOING, buffer_slice(&answer));
        partition->not_before_us = clock_now_us() + PAUSE_AFTER_FAILURE_US;
    } else {
        words_add(&partition->calendars, cron);
        words_add(&partition->calendars, zone);
        words_add(&partition->calendars, buffer_slice(&answer));
    }
    buffer_free(&answer);
}

/* It rises only slowly, because a Redis that is busy with others must not be taken for a distant one. */
static void note_travel(struct partition *partition, int64_t travel_us)
{
    partition->travel_us =
        partition->travel_us > 0 ? MIN(travel_us, partition->travel_us + travel_us / 1000 + 1) : travel_us;
}

static void claimed(void *context, const redisReply *reply)
{
    struct partition *partition = context;
    int64_t round_trip_us = clock_now_us() - partition->claimed_at_us;
    partition->claimed_at_us = 0;
    if (dispatch_failed(DOING, reply)) {
        try_again_later(partition);
        return;
    }
    note_travel(partition, round_trip_us - value_integer(value_at(reply, CLAIM_TOOK)));
    buffer_append(&partition->round, value_bytes(value_at(reply, CLAIM_ROUND)));
    const redisReply *calendars = value_at(reply, CLAIM_CALENDARS),
                     *deliveries = value_at(reply, CLAIM_DELIVERIES);
    for (size_t i = 0; i < value_count(calendars); i += 2)
        answer_calendar(partition, value_bytes(value_at(calendars, i)),
                        value_bytes(value_at(calendars, i + 1)), value_integer(value_at(reply, CLAIM_NOW)));
    for (size_t i = 0; i < value_count(deliveries); i++)
        start_delivery(partition, value_at(deliveries, i));
    take_report(partition, value_at(reply, CLAIM_REPORT));
}

static void claim(struct partition *partition)
{
    assert(!partition->claimed_at_us);
    if (!settings->timeout_dispatch || !facts.reachable || (facts.is_replica && !topology_is_cluster())) {
        try_again_later(partition);
        return;
    }
    partition->due_at_us = INT64_MAX;
    partition->claimed_at_us = clock_now_us();
    int64_t count = partition->travel_us / TASK_COST_US / (int64_t)partition_count();
    struct control_call call =
        partition_call(topology_is_cluster() ? &claim_script : &dispatch_script, partition->key);
    words_add_integer(&call.words, partition->key.slot);
    words_add_integer(&call.words, MIN(MAX(count, FEWEST_CLAIMED), MOST_CLAIMED));
    words_add(&call.words, buffer_slice(&partition->round));
    words_add_all(&call.words, &partition->calendars);
    buffer_free(&partition->round);
    words_free(&partition->calendars);
    control_send(&call, claimed, partition);
}

static void alarm_rang(void *context)
{
    (void)context;
    alarm_at_us = INT64_MAX;
    int64_t now_us = clock_now_us();
    for (struct partition *partition = partition_first(); partition; partition = partition->hh.next) {
        if (next_claim_us(partition) <= now_us)
            claim(partition);
        else
            dispatcher_ring_by(next_claim_us(partition));
    }
    poll_run_due();
}

void dispatcher_start(void)
{
    alarm_timer = timer_new(alarm_rang, NULL);
}

void dispatcher_stop(void)
{
    stopped = true;
    timer_stop(alarm_timer);
}
