/* commands.h: the handlers of the subcommands that name tasks by id. Each starts an operation. */
#pragma once

#include "verb/verb.h"

void timeout_set(struct request *request);
void timeout_get(struct request *request);
void timeout_cancel(struct request *request);
void timeout_requeue(struct request *request);
void timeout_reschedule(struct request *request);
void timeout_ack(struct request *request);
void timeout_extend(struct request *request);
void timeout_nack(struct request *request);
void timeout_fail(struct request *request);
/* In restore.c. */
void timeout_restore(struct request *request);
