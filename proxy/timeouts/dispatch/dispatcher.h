/* dispatcher.h: runs dispatch.lua in each partition when something is due there. The proxy's clock only says
 * when to ask; whether a task is due is decided in Redis, so any number of proxies may ask at once. */
#pragma once

#include "timeouts/store/partition.h"

void dispatcher_start(void);
void dispatcher_stop(void);

/* Says that the partition has work after this long. Being wrong costs one call that finds nothing. */
void dispatcher_expect(struct partition *partition, int64_t delay_us);
