/* outage.h: letting commands wait while Redis restarts or fails over. outage.c explains it. */
#pragma once

#include "relay/core/request.h"

bool outage_look_at(struct node *node);

/* Whether commands for this node should wait. */
static inline bool outage_is_on_at(struct node *node)
{
    return node->away_since_us != 0 && outage_look_at(node);
}

/* Whether a command that any master can serve should wait, or a verb, which may need every master. */
bool outage_is_on(bool for_verb);

/* Holds the request for a moment, and then until its node is back. `resume` gets an empty slice and must send
 * it on its way, or gets the error with which it must be answered; its client is then being closed. */
void outage_wait(struct request *request, reply_handler resume);
/* Holds back the client's next command, which stays in its input. */
void outage_hold_client(struct client *client, bool for_verb);
/* Whether the request may wait any longer. */
bool outage_has_time_for(const struct request *request);
