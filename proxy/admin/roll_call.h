/* roll_call.h: finding out whether any proxy, of any version, is using this Redis.
 *
 * Proxies do not register, and an idle one writes nothing. But each looks every 50 ms for task queues that
 * are due to be checked, and strikes off one that has no deliveries to wait for. So the roll call lists such
 * a queue in database 0 and sees whether it is struck off. That needs no right that a proxy lacks. */
#pragma once

#include <stdbool.h>

/* `error` is NULL, or why it is not known. */
typedef void (*roll_call_done)(bool answered, const char *error);

void roll_call_take(roll_call_done done);
/* Makes this proxy answer even while `timeout-dispatch no` keeps it from looking at queues. */
void roll_call_attend(void);
