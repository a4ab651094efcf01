/* sweep_lock.h: lets one proxy at a time run the background pass. It only limits load: two sweeps at once
 * are safe. The lock is a note in a stamps hash. It is renewed while held, and lapses soon after a
 * kill. */
#pragma once

#include "resp/writer.h"

enum sweep_lock_result {
    LOCK_HELD_ELSEWHERE,
    LOCK_TAKEN,
    LOCK_NOT_NEEDED, /* no database has stamps */
    LOCK_FAILED,
};

void sweep_lock_start(void);
/* Takes the numbers of the databases that hold keys. `told` runs later with the result, and after LOCK_TAKEN
 * also whenever a renewal finds LOCK_HELD_ELSEWHERE. */
void sweep_lock_take(struct words *databases, bool even_without_stamps,
                     void (*told)(enum sweep_lock_result result, const char *error));
void sweep_lock_release(void);
