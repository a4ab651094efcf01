/* idle_clock.h: how far Redis's record of when each key was last used can be believed. */
#pragma once

#include "upstream/own.h"

#define IDLE_CLOCK_MISSING "needs idle times, which Redis does not keep under an LFU or LRM maxmemory-policy"

/* Whether the eviction policy lets Redis keep the time of each key's last use. */
bool idle_clock_runs(void);
/* The longest idle time that can be believed. */
int64_t idle_clock_horizon_ms(void);
/* Ends the arguments of a script that includes idle_clock.lua. */
void idle_clock_vouch(struct own_call *call);
