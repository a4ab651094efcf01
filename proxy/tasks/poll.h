/* poll.h: the task poll, which keeps asking each master when its partitions are next due. That is how the
 * dispatcher learns of tasks that this proxy did not set, and how it takes up work again after a failure.
 * A slower poll of the same kind serves upkeep.h. */
#pragma once

void poll_start(void);
void poll_stop(void);
