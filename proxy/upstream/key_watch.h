/* key_watch.h: resting until a key changes, in place of polling it.
 *
 * Redis's client tracking tells a connection once when a key that it has read changes, whoever changed it. So
 * a watch reads its key with EXISTS, calls its owner, and sleeps. When Redis's message comes it does both
 * again, but no sooner than `gap_us` after the last time, which bounds the cost of a key that changes all the
 * time. Where Redis cannot be reached or refuses tracking, the owner is called every `gap_us`, and at most
 * 50 times a second.
 *
 * Redis tracks a name in all databases alike. It reports a flush, but not SWAPDB or a full
 * resynchronisation. */
#pragma once

#include "upstream/node.h"
#include "upstream/own_keys.h"

/* The owner fills in the first five fields. */
struct key_watch {
    enum own_key kind;
    int slot; /* NO_SLOT outside a Cluster */
    int64_t gap_us;
    /* The key may have changed. Any change after this call begins leads to another call. */
    void (*changed)(struct key_watch *watch);
    struct slice key; /* if set, a client's key in place of the proxy's; borrowed */

    bool is_absent; /* for `changed` to read: database 0 is known not to have the key */
    struct own_key_name name;
    struct node *node;     /* that tracks the key, or has been asked to; NULL while `pause` runs */
    struct arming *arming; /* the EXISTS in flight */
    int64_t armed_us;
    struct timer *pause;
    struct watched_name *watched;
    struct key_watch *prev, *next; /* on the same name */
};

/* Call it once the topology is known. `changed` runs soon, for the first time. */
void key_watch_start(struct key_watch *watch);
void key_watch_stop(struct key_watch *watch);
/* What the watches add to Redis's own counts, on all nodes. */
int64_t key_watch_tracking_clients(void);
int64_t key_watch_tracked_keys(void);
/* Periodic: takes watches to their slots' new masters. */
void key_watches_follow_slots(void);
