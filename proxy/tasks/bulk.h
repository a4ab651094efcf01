/* bulk.h: TIMEOUT CANCELALL and REQUEUEALL. A search finds the tasks, and each of its steps is acted on
 * before the next. The script checks that a task is still in the queue and state in which it was found. */
#pragma once

#include "verb/verb.h"

void timeout_cancel_all(struct request *request);
void timeout_requeue_all(struct request *request);
