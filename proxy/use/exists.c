#include "use/exists.h"

#include "base/log.h"
#include "base/loop.h"
#include "pass/batch.h"
#include "settings/settings.h"
#include "verb/verb.h"

#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

enum {
    /* A key is touched at most once in this time, which is well within the idle clock's second. */
    COALESCE_US = 250 * MILLISECOND_US,
    MOST_REMEMBERED_BYTES = 4 << 20,
    MOST_KEYS_A_CALL = 256,
};

static struct script touch_script = {.source =
#include "use/exists.lua.h"
};

/* A key that has been touched in this period, or will be at the end of this loop turn. */
struct touched {
    UT_hash_handle hh;
    struct touched *next_unsent;
    size_t size;
    int slot;
    int db; /* this and the name are the hash's key */
    char name[];
};

static struct touched *recent, *unsent;
static size_t remembered_bytes;
static struct timer *period;

static void send_touches(struct deferred_call *unused);
static struct deferred_call sending = {.run = send_touches};

static bool is_judged_by_use(int db, struct slice key)
{
    for (size_t i = 0; i < settings->sweep.count; i++) {
        const struct sweep_rule *rule = &settings->sweep.at[i];
        if (rule->conditions.unused_for_ms > 0 && rule_matches(rule, db, key))
            return !own_key_is(key);
    }
    return false;
}

static bool names_such_a_key(int db, struct args args)
{
    for (size_t i = 1; i < args.count; i++)
        if (is_judged_by_use(db, args.at[i]))
            return true;
    return false;
}

static void on_touched(void *context, const redisReply *reply)
{
    (void)context;
    if (value_is_error(reply))
        log_warning("cannot note that EXISTS has used a key, so it may look unused: %s", reply->str);
}

static int by_place(const struct touched *a, const struct touched *b)
{
    return a->db != b->db ? a->db - b->db : a->slot - b->slot;
}

static void send_touches(struct deferred_call *unused)
{
    (void)unused;
    LL_SORT2(unsent, by_place, next_unsent);
    while (unsent) {
        const struct touched *first = unsent;
        struct control_call call = {
            .script = &touch_script, .db = first->db, .slot = first->slot, .follow_ask = true, .probe = true};
        /* While a slot moves, Redis refuses a call whose keys are on both nodes. */
        size_t most =
            first->slot != NO_SLOT && topology_slot_is_migrating(first->slot) ? 1 : MOST_KEYS_A_CALL;
        for (; unsent && by_place(first, unsent) == 0 && call.key_count < most; unsent = unsent->next_unsent)
            control_call_add_key(&call, (struct slice){unsent->name, unsent->size});
        control_send(&call, on_touched, NULL);
    }
}

static void end_period(void *unused)
{
    (void)unused;
    send_touches(NULL);
    struct touched *touched = recent, *next;
    HASH_CLEAR(hh, recent);
    for (; touched; touched = next) {
        next = touched->hh.next;
        free(touched);
    }
    remembered_bytes = 0;
}

static void touch(int db, struct slice key)
{
    struct touched *touched = alloc_zeroed(sizeof *touched + key.size), *known;
    touched->db = db;
    touched->size = key.size;
    memcpy(touched->name, key.data, key.size);
    HASH_FIND(hh, recent, &touched->db, sizeof db + key.size, known);
    if (known) {
        free(touched);
        return;
    }
    if (!recent)
        timer_start(period, COALESCE_US);
    touched->slot = topology_slot(key);
    HASH_ADD(hh, recent, db, sizeof db + key.size, touched);
    LL_PREPEND2(unsent, touched, next_unsent);
    loop_defer(&sending, PHASE_WORK);
    remembered_bytes += sizeof *touched + key.size;
    if (remembered_bytes > MOST_REMEMBERED_BYTES)
        end_period(NULL);
}

/* The reply does not say which of several keys exist, and touching one that does not is harmless. */
static void on_answered(int db, struct args args, struct slice reply)
{
    if (!slice_starts_with(reply, SLICE(":")) || slice_starts_with(reply, SLICE(":0")))
        return;
    for (size_t i = 1; i < args.count; i++)
        if (is_judged_by_use(db, args.at[i]))
            touch(db, args.at[i]);
}

void exists_start(void)
{
    period = timer_new(end_period, NULL);
    verb_watch("exists", names_such_a_key, on_answered);
}
