/* sweep_lease.h: lets one proxy at a time run the background pass. It only limits load: two sweeps at once
 * are safe. The lease is a reserved field of a stamps hash. It is renewed while held, and lapses soon after a
 * kill. */
#pragma once

#include "resp/writer.h"

/* sweep_lease.lua returns the first three. */
enum sweep_lease_result {
    LEASE_HELD_ELSEWHERE,
    LEASE_TAKEN,
    LEASE_NOT_NEEDED, /* no database has stamps */
    LEASE_FAILED,
};

void sweep_lease_start(void);
/* Takes the numbers of the databases that hold keys. `told` runs later with the result, and after LEASE_TAKEN
 * also whenever a renewal finds LEASE_HELD_ELSEWHERE. */
void sweep_lease_take(struct words *databases,
                      void (*told)(enum sweep_lease_result result, const char *error));
void sweep_lease_release(void);
