#include "upstream/key_watch.h"

#include "base/identity.h"
#include "base/loop.h"
#include "upstream/connection.h"
#include "upstream/control.h"
#include "upstream/errors.h"

#include <stdlib.h>
#include <sys/param.h>
#include <uthash.h>
#include <utlist.h>

enum {
    SHORTEST_POLL_US = 20 * MILLISECOND_US,
    RETRY_US = SECOND_US,
    RETRY_REFUSED_US = 60 * SECOND_US, /* each refusal shows in Redis's ACL log and error counts */
};

/* A node's connection for tracking. It speaks RESP3, so that Redis's messages arrive on it too. */
struct tracker {
    struct connection *connection;
    int64_t retry_at_us;
    struct exchange hello, tracking;
};

struct arming {
    struct exchange exchange;
    struct key_watch *watch; /* NULL if it has gone on without the reply */
};

struct watched_name {
    struct slice name; /* owned */
    struct key_watch *watches;
    UT_hash_handle hh;
};

static struct watched_name *names;

static struct tracker *tracker_of(struct node *node)
{
    static const struct node_state_kind kind = {sizeof(struct tracker), NULL};
    return node_state(node, &kind);
}

static void wake_after(struct key_watch *watch, int64_t gap_us)
{
    if (watch->arming)
        watch->arming->watch = NULL;
    watch->arming = NULL;
    watch->node = NULL;
    timer_start(watch->pause, watch->armed_us + gap_us - clock_now_us());
}

static void wake(struct key_watch *watch)
{
    wake_after(watch, watch->gap_us);
}

static void poll_instead(struct key_watch *watch)
{
    wake_after(watch, MAX(watch->gap_us, SHORTEST_POLL_US));
}

static void wake_all_on(const struct node *node)
{
    for (const struct watched_name *watched = names; watched; watched = watched->hh.next)
        for (struct key_watch *watch = watched->watches; watch; watch = watch->next)
            if (watch->node == node)
                wake(watch);
}

/* The connection */

static bool on_pushed(struct connection *connection, struct slice frame)
{
    struct slice elements, kind, keys, key;
    size_t count;
    if (!frame_open(frame, &elements, &count) || !frame_next(&elements, &kind) ||
        !frame_next(&elements, &keys))
        return true;
    if (!frame_open(keys, &elements, &count)) {
        wake_all_on(connection->node); /* a flush names no key */
        return true;
    }
    while (frame_next(&elements, &key)) {
        struct slice name = frame_text(key);
        struct watched_name *watched;
        HASH_FIND(hh, names, name.data, name.size, watched);
        /* Redis keeps its order, so a watch that awaits its EXISTS will be called after this change. */
        for (struct key_watch *watch = watched ? watched->watches : NULL; watch; watch = watch->next)
            if (watch->node == connection->node && !watch->arming)
                wake(watch);
    }
    return true;
}

static void on_closed(struct connection *connection, const struct connection_failure *failure)
{
    struct tracker *tracker = connection->owner;
    tracker->connection = NULL;
    if (failure->refusal.size > 0 || !connection->server_id)
        tracker->retry_at_us = clock_now_us() + RETRY_US;
    wake_all_on(connection->node);
}

static void give_up_on_error(struct tracker *tracker, struct slice reply)
{
    if (!frame_is_error(reply))
        return;
    connection_close(tracker->connection, "Redis does not track keys for it");
    bool is_refused = error_kind_of(frame_text(reply)) == ERROR_REFUSED;
    tracker->retry_at_us = clock_now_us() + (is_refused ? RETRY_REFUSED_US : RETRY_US);
}

static void on_hello(struct exchange *exchange, struct slice reply)
{
    struct tracker *tracker = CONTAINER_OF(exchange, struct tracker, hello);
    connection_learn_id(tracker->connection, reply);
    give_up_on_error(tracker, reply);
}

static void on_tracking(struct exchange *exchange, struct slice reply)
{
    give_up_on_error(CONTAINER_OF(exchange, struct tracker, tracking), reply);
}

static void on_unanswered(struct exchange *exchange, const struct connection_failure *failure)
{
    (void)exchange, (void)failure;
}

/* NULL while the node is not to be tried. */
static struct connection *connection_to(struct node *node)
{
    static const struct connection_handlers handlers = {on_closed, on_pushed};
    static const struct exchange_handlers hello = {.replied = on_hello, .failed = on_unanswered},
                                          tracking = {.replied = on_tracking, .failed = on_unanswered};
    struct tracker *tracker = tracker_of(node);
    if (tracker->connection || clock_now_us() < tracker->retry_at_us || node_is_backing_off(node))
        return tracker->connection;
    struct buffer greeting = {0};
    control_encode_sign_in(&greeting);
    *tracker = (struct tracker){connection_open(node, &greeting, &handlers, tracker), 0,
                                .hello.handlers = &hello, .tracking.handlers = &tracking};
    control_send_words(tracker->connection, &tracker->hello,
                       WORDS("HELLO", "3", "SETNAME", identity_connection_name()));
    control_send_words(tracker->connection, &tracker->tracking, WORDS("CLIENT", "TRACKING", "ON"));
    return tracker->connection;
}

/* Arming */

static void on_armed(struct exchange *exchange, struct slice reply)
{
    struct arming *arming = CONTAINER_OF(exchange, struct arming, exchange);
    struct key_watch *watch = arming->watch;
    free(arming);
    if (!watch)
        return;
    watch->arming = NULL;
    watch->is_absent = slice_equal(reply, SLICE(":0\r\n"));
    if (frame_is_error(reply))
        poll_instead(watch);
    watch->changed(watch);
}

/* on_closed has woken the watch. */
static void on_arming_failed(struct exchange *exchange, const struct connection_failure *failure)
{
    (void)failure;
    free(CONTAINER_OF(exchange, struct arming, exchange));
}

static void arm(void *context)
{
    static const struct exchange_handlers handlers = {.replied = on_armed, .failed = on_arming_failed};
    struct key_watch *watch = context;
    struct connection *connection = connection_to(topology_node(watch->slot));
    watch->armed_us = clock_now_us();
    watch->is_absent = false;
    if (!connection) {
        poll_instead(watch);
        watch->changed(watch);
        return;
    }
    watch->node = connection->node;
    watch->arming = alloc_zeroed(sizeof *watch->arming);
    *watch->arming = (struct arming){{.handlers = &handlers}, watch};
    struct words exists = WORDS("EXISTS");
    words_add(&exists, watch->key);
    control_send_words(connection, &watch->arming->exchange, exists);
}

void key_watch_start(struct key_watch *watch)
{
    if (!watch->key.data) {
        watch->name = own_key(watch->kind, watch->slot);
        watch->key = slice_of(watch->name.text);
    }
    HASH_FIND(hh, names, watch->key.data, watch->key.size, watch->watched);
    if (!watch->watched) {
        watch->watched = alloc_zeroed(sizeof *watch->watched);
        watch->watched->name = slice_copy(watch->key);
        HASH_ADD_KEYPTR(hh, names, watch->watched->name.data, watch->key.size, watch->watched);
    }
    DL_APPEND(watch->watched->watches, watch);
    watch->pause = timer_new(arm, watch);
    timer_start(watch->pause, 0);
}

void key_watch_stop(struct key_watch *watch)
{
    struct watched_name *watched = watch->watched;
    if (watch->arming)
        watch->arming->watch = NULL;
    timer_free(watch->pause);
    DL_DELETE(watched->watches, watch);
    if (watched->watches)
        return;
    HASH_DEL(names, watched);
    free((char *)watched->name.data);
    free(watched);
}

void key_watches_follow_slots(void)
{
    for (const struct watched_name *watched = names; watched; watched = watched->hh.next)
        for (struct key_watch *watch = watched->watches; watch; watch = watch->next)
            if (watch->node && watch->node != topology_node(watch->slot))
                wake(watch);
}

int64_t key_watch_tracking_clients(void)
{
    int64_t count = 0;
    for (struct node *node = node_first(); node; node = node->next)
        count += tracker_of(node)->connection != NULL;
    return count;
}

int64_t key_watch_tracked_keys(void)
{
    int64_t count = 0;
    for (const struct watched_name *watched = names; watched; watched = watched->hh.next) {
        const struct key_watch *watch = watched->watches;
        while (watch && !watch->node)
            watch = watch->next;
        count += watch != NULL;
    }
    return count;
}
