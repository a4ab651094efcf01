/* timeouts.h: the TIMEOUT verb and the dispatcher, as the rest of the program sees them.
 *
 * A folder uses only those above it. Each has its Lua beside the C that calls it.
 *
 *   store/     where tasks are kept in Redis, and in what form
 *   inspect/   reading them: LIST, COUNT, and the census for the statistics
 *   dispatch/  moving due tasks to their queues, and timing retries
 *   actions/   commands on tasks named by id: SET, GET, CANCEL, ACK, REQUEUE and a captured LPUSH
 *
 * A task's way:
 *
 *   TIMEOUT SET -> schedule -> operation -> bundle -> actions.lua     stores it, and says when it is due
 *   that news, or the poll -> dispatcher -> dispatch.lua              claim, watch, deliver, settle
 *   in a Cluster:          dispatcher -> cluster_lease.lua -> cluster_push.lua -> cluster_close.lua
 */
#pragma once

#include "timeouts/inspect/census.h"
#include "timeouts/stats.h"

void timeouts_start(void);
/* Starts no further dispatch, for shutdown. */
void timeouts_stop(void);
