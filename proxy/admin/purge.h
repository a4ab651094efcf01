/* purge.h: `lcnproxy --purge`, which removes all the proxy's keys from Redis.
 *
 *     wait for Redis -> roll call -> walk every database, counting tasks -> walk again, deleting
 *
 * It stops at a proxy that answers the roll call or at any task, before it has deleted anything. */
#pragma once

#include <stdbool.h>

/* Prints the outcome. Nothing but the monitor of Redis may have been started. */
void purge_start(void (*done)(bool succeeded));
