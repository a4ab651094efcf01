/* admin.h: the PROXY verb, the statistics and --purge, as the rest of the program sees them. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

/* False, after logging why, if the metrics address cannot be bound. */
MUST_CHECK bool admin_start(void);
/* Makes /healthz fail from now on, for shutdown. */
void admin_stop(void);

/* `lcnproxy --purge`, which removes all the proxy's keys from Redis.
 *
 *     wait for Redis -> list the proxies -> walk every database, counting tasks -> walk again, deleting
 *
 * It stops at another proxy or at any task, before it has deleted anything. */

/* Prints the outcome. Nothing but the monitor of Redis may have been started. */
void purge_start(void (*done)(bool succeeded));
