/* steps.h: the steps that a request's way to Redis (forward.c) and its way back (replies.c) share. */
#pragma once

#include "relay/core/request.h"

#define CLOSING SLICE("-ERR the connection is closing\r\n")

/* forward.c */
void forward_after_stamp(struct request *request);
void forward_after_outage(struct request *request);
bool forward_is_dispensable(const struct request *request);

/* replies.c */
struct slice replies_last(struct slice frames);
void replies_answer_unrun(struct request *request, struct slice error);
void replies_answer_unreachable(struct request *request, struct slice reason);
bool replies_follow_redirect(struct request *request, struct slice replies);
