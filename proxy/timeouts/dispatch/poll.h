/* poll.h: keeps asking each server when its partitions are next due. That is how the dispatcher learns of
 * tasks that this proxy did not set, and how it takes up work again after a failure. */
#pragma once

void poll_start(void);
void poll_stop(void);
