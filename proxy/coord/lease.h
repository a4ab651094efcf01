/* lease.h: letting one proxy at a time do a job, such as the background pass.
 *
 * A lease is an entry of the shared state that names its holder and lapses after three seconds. The holder
 * renews it every second, so another proxy takes over soon after a kill. It only limits load: for a moment
 * two proxies can both think that they hold it, and the job must be safe then too. */
#pragma once

#include "base/buffer.h"

/* The owner fills in the first two fields, and keeps the lease for ever. */
struct lease {
    const char *name;
    /* Runs when the lease is won or lost while it is wanted, and with `error` when it cannot be asked for. */
    void (*changed)(struct lease *lease, const char *error);

    bool is_listed, is_wanted, is_held;
    int calls_in_flight;
    int64_t asked_us, held_until_us;
    struct lease *next;
};

/* Takes it as soon as no other proxy holds it, and keeps it until lease_give_up. Both may be repeated. */
void lease_want(struct lease *lease);
void lease_give_up(struct lease *lease);
bool lease_is_held(const struct lease *lease);
/* The id of the proxy that holds it, by this proxy's copy of the shared state. Empty if none does. */
struct slice lease_holder(const struct lease *lease);

/* Periodic: renews the leases that are held, and tries for those that have become free. */
void leases_tend(void);
