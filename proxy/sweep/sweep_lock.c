#include "sweep/sweep_lock.h"

#include "base/loop.h"
#include "upstream/control.h"

#include <event2/util.h>

enum {
    TERM_MS = 3000,
    RENEWAL_US = SECOND_US,
};

static struct script lock_script = {.source =
#include "sweep/sweep_lock.lua.h"
};

static int64_t holder; /* this proxy's name */
static bool held;
static struct timer *renewal;
static int slot;
static struct words places;
static bool is_needed;
static void (*tell)(enum sweep_lock_result result, const char *error);

static void send_lock(int64_t term_ms, control_done done)
{
    struct control_call call = {.script = &lock_script, .slot = slot};
    control_call_add_own_key(&call, OWN_STAMPS);
    words_add_integer(&call.words, holder);
    words_add_integer(&call.words, term_ms);
    words_add_integer(&call.words, is_needed);
    words_add_all(&call.words, &places);
    control_send(&call, done, NULL);
}

static void on_renewed(void *context, const redisReply *reply)
{
    (void)context;
    if (!held)
        return;
    timer_start(renewal, RENEWAL_US);
    if (!value_is_error(reply) && value_integer(reply) == LOCK_HELD_ELSEWHERE)
        tell(LOCK_HELD_ELSEWHERE, NULL);
}

static void renew(void *context)
{
    (void)context;
    send_lock(TERM_MS, on_renewed);
}

static void on_taken(void *context, const redisReply *reply)
{
    (void)context;
    enum sweep_lock_result result =
        value_is_error(reply) ? LOCK_FAILED : (enum sweep_lock_result)value_integer(reply);
    held = result == LOCK_TAKEN;
    if (held)
        timer_start(renewal, RENEWAL_US);
    tell(result, reply->str);
}

static int first_slot_at_rest(void)
{
    int first = 0;
    while (first < SLOT_COUNT - 1 && topology_slot_is_migrating(first))
        first++;
    return first;
}

void sweep_lock_take(struct words *databases, bool even_without_stamps,
                     void (*told)(enum sweep_lock_result result, const char *error))
{
    words_free(&places);
    places = *databases;
    slot = topology_is_cluster() ? first_slot_at_rest() : NO_SLOT;
    is_needed = even_without_stamps;
    tell = told;
    send_lock(TERM_MS, on_taken);
}

void sweep_lock_release(void)
{
    held = false;
    timer_stop(renewal);
    send_lock(0, NULL);
}

void sweep_lock_start(void)
{
    evutil_secure_rng_get_bytes(&holder, sizeof holder);
    renewal = timer_new(renew, NULL);
}
