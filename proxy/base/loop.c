#include "base/loop.h"

#include "base/buffer.h"

#include <err.h>
#include <event2/event.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/timerfd.h>
#include <time.h>

enum {
    BRIEF_US = 150,
    CROWDED_OUT_US = 2500,
    LONG_WAIT_COST = 3,
    WORK_A_CREDIT_US = 50, /* so polling in vain never takes longer than the work did */
    MOST_CREDIT = 16,
};

static struct event_base *base;
static struct {
    struct deferred_call *first, *last;
} deferred_calls[PHASE_COUNT];
static int64_t turn_time_us; /* 0 until this turn first asks */
static bool stopping;
static struct {
    bool allowed;
    int credit; /* positive while most waits are brief, or turns are long */
    int64_t not_before_us;
} polling;

void loop_init(void)
{
    base = event_base_new();
    if (!base)
        errx(1, "cannot create the event loop");
}

struct event_base *loop_base(void)
{
    return base;
}

void loop_defer(struct deferred_call *call, enum loop_phase phase)
{
    if (call->queued)
        return;
    call->queued = true;
    call->next = NULL;
    if (deferred_calls[phase].first)
        deferred_calls[phase].last->next = call;
    else
        deferred_calls[phase].first = call;
    deferred_calls[phase].last = call;
}

static void run_deferred_calls(void)
{
    for (int phase = 0; phase < PHASE_COUNT;) {
        struct deferred_call *call = deferred_calls[phase].first;
        if (!call) {
            phase++;
            continue;
        }
        deferred_calls[phase].first = call->next;
        call->queued = false;
        call->run(call);
        phase = 0;
    }
}

static bool has_work(void)
{
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        if (deferred_calls[phase].first)
            return true;
    return turn_time_us != 0 || stopping;
}

/* Returns whether something came in time. Yielding lets Redis and clients on the same core go first. */
static bool poll_briefly(int64_t start_us)
{
    for (int64_t now_us = start_us; now_us - start_us < BRIEF_US;) {
        event_base_loop(base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
        if (has_work())
            return true;
        int64_t before_us = clock_now_us();
        sched_yield();
        now_us = clock_now_us();
        /* Another program wants the whole core, and only a sleeper is woken ahead of it. */
        if (now_us - before_us > CROWDED_OUT_US)
            polling.not_before_us = now_us + SECOND_US;
    }
    return false;
}

/* Waking a sleeping core takes longer than a command does, so while waits are brief the loop stays awake. */
static void run_events(void)
{
    int64_t start_us = clock_now_us();
    if (turn_time_us)
        polling.credit += (int)((start_us - turn_time_us) / WORK_A_CREDIT_US);
    bool polls = polling.allowed && polling.credit > 0 && start_us >= polling.not_before_us;
    turn_time_us = 0;
    if (!polls || !poll_briefly(start_us))
        event_base_loop(base, EVLOOP_ONCE);
    polling.credit += loop_now_us() - start_us <= BRIEF_US ? 1 : -LONG_WAIT_COST;
    if (abs(polling.credit) > MOST_CREDIT)
        polling.credit = polling.credit > 0 ? MOST_CREDIT : -MOST_CREDIT;
}

void loop_run(void)
{
    for (run_deferred_calls(); !stopping; run_deferred_calls())
        run_events();
    stopping = false;
}

void loop_allow_polling(bool allowed)
{
    polling.allowed = allowed;
}

void loop_stop(void)
{
    stopping = true;
}

int64_t clock_now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * SECOND_US + now.tv_nsec / 1000;
}

int64_t loop_now_us(void)
{
    if (!turn_time_us)
        turn_time_us = clock_now_us();
    return turn_time_us;
}

/* All running timers stand in one binary heap, and one timerfd wakes the loop for the earliest. libevent's
 * own timers are either coarse or cost a system call every turn; this costs one only when the earliest
 * changes. */

struct timer {
    loop_callback callback;
    void *context;
    int64_t due_us;
    uint64_t number; /* of its start, so that timers due together fire in that order */
    size_t place;    /* in the heap; 0 while it is not running */
    bool is_single_use;
};

static struct timer **heap; /* from index 1 */
static size_t running, capacity;
static uint64_t starts;
static struct event *alarm_event;
static int64_t alarm_us; /* when the timerfd will fire, which may be too early but never too late; or 0 */

static bool is_earlier(const struct timer *a, const struct timer *b)
{
    return a->due_us != b->due_us ? a->due_us < b->due_us : a->number < b->number;
}

static void put(struct timer *timer, size_t place)
{
    heap[place] = timer;
    timer->place = place;
}

/* Fills the gap at `place` with the timer, moving it up or down to where it belongs. */
static void settle(struct timer *timer, size_t place)
{
    for (; place > 1 && is_earlier(timer, heap[place / 2]); place /= 2)
        put(heap[place / 2], place);
    for (size_t child; (child = 2 * place) <= running; place = child) {
        child += child < running && is_earlier(heap[child + 1], heap[child]);
        if (!is_earlier(heap[child], timer))
            break;
        put(heap[child], place);
    }
    put(timer, place);
}

static void set_alarm(void)
{
    alarm_us = running > 0 ? heap[1]->due_us : 0;
    struct itimerspec when = {.it_value = {alarm_us / SECOND_US, alarm_us % SECOND_US * 1000}};
    timerfd_settime(event_get_fd(alarm_event), TFD_TIMER_ABSTIME, &when, NULL);
}

/* A timer that a callback starts waits for the next turn, so sockets are served in between. */
static void on_alarm(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events, (void)context;
    int64_t now_us = clock_now_us();
    uint64_t last_number = starts;
    while (running > 0 && heap[1]->due_us <= now_us && heap[1]->number <= last_number) {
        struct timer fired = *heap[1];
        if (fired.is_single_use)
            timer_free(heap[1]);
        else
            timer_stop(heap[1]);
        fired.callback(fired.context);
    }
    set_alarm(); /* which also makes the descriptor unreadable again */
}

struct timer *timer_new(loop_callback callback, void *context)
{
    if (!alarm_event) {
        int fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
        if (fd < 0)
            err(1, "cannot create a timer");
        alarm_event = event_new(loop_base(), fd, EV_READ | EV_PERSIST, on_alarm, NULL);
        event_add(alarm_event, NULL);
    }
    struct timer *timer = alloc_zeroed(sizeof *timer);
    *timer = (struct timer){.callback = callback, .context = context};
    return timer;
}

void timer_start(struct timer *timer, int64_t delay_us)
{
    timer_stop(timer);
    if (running + 1 >= capacity) {
        capacity = 2 * capacity + 2;
        heap = alloc_resize(heap, capacity * sizeof(struct timer *));
    }
    /* The clock is read rounded down, so one more microsecond keeps the timer from being early. */
    if (__builtin_add_overflow(clock_now_us() + 1, delay_us > 0 ? delay_us : 0, &timer->due_us))
        timer->due_us = INT64_MAX;
    timer->number = ++starts;
    settle(timer, ++running);
    if (alarm_us == 0 || timer->due_us < alarm_us)
        set_alarm();
}

void timer_stop(struct timer *timer)
{
    if (!timer_is_running(timer))
        return;
    struct timer *last = heap[running--];
    if (last != timer)
        settle(last, timer->place);
    timer->place = 0;
}

bool timer_is_running(const struct timer *timer)
{
    return timer->place > 0;
}

void timer_free(struct timer *timer)
{
    timer_stop(timer);
    free(timer);
}

void loop_after(int64_t delay_us, loop_callback callback, void *context)
{
    struct timer *timer = timer_new(callback, context);
    timer->is_single_use = true;
    timer_start(timer, delay_us);
}
