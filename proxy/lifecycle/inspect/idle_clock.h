/* idle_clock.h: how far Redis's record of when each key was last used can be believed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define IDLE_CLOCK_MISSING "needs idle times, which Redis does not keep under an LFU or LRM maxmemory-policy"

/* Whether the eviction policy lets Redis keep the time of each key's last use. */
bool idle_clock_runs(void);
/* The longest idle time that can be believed. */
int64_t idle_clock_horizon_ms(void);
/* What a script passes to idle_clock.lua: the run_id of the server that the horizon is about. */
const char *idle_clock_server(void);
