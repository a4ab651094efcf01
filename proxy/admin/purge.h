/* purge.h: `lcnproxy --purge`, which removes all the proxy's keys from Redis.
 *
 *     wait for Redis -> list the proxies -> walk every database, counting tasks -> walk again, deleting
 *
 * It stops at another proxy or at any task, before it has deleted anything. */
#pragma once

#include <stdbool.h>

/* Prints the outcome. Nothing but the monitor of Redis may have been started. */
void purge_start(void (*done)(bool succeeded));
