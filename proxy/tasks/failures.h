/* failures.h: counts the calls of the dispatcher and the task poll that fail, and tells base/health.h. */
#pragma once

#include "resp/value.h"

/* `doing` says what failed, as in "dispatching tasks". */
void dispatch_note_failure(const char *doing, struct slice error);
/* Notes the reply if it is an error, and returns whether it is. */
bool dispatch_failed(const char *doing, const redisReply *reply);
