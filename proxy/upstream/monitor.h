/* monitor.h: the periodic work that keeps facts.h and topology.h true, and connections alive. */
#pragma once

/* Makes the first nodes from the settings, and starts watching them. */
void monitor_start(void);
/* Periodic: ends overdue calls, follows Sentinel and the slots, and starts the health checks that are due. */
void monitor_tick(void);

/* Checks the masters' health now, as after a CONFIG SET. */
void monitor_check_now(void);
/* The same, and calls back later, once each live master has had a check that began after this call. */
void monitor_check_then(void (*done)(void *context), void *context);
