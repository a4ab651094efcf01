/* blocking.h: commands that block: WAIT, and ending any when its client leaves or the proxy stops. */
#pragma once

#include "relay/core/request.h"

/* From now on the proxy is stopping. */
void blocking_stop(void);
/* Does nothing unless the client has left or the proxy is stopping. Call it again until the client is gone.
 */
void blocking_end_waits(struct client *client);

/* For WAIT and WAITAOF. In a Cluster, request->slot must be one that request->node serves. */
void wait_start(struct request *request);
