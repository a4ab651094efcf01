/* restamp.h: holding back a write's reply until its stamp is certain, when the first stamp was not. */
#pragma once

#include "relay/request.h"

bool restamp_is_needed(struct request *request, struct slice reply);
/* If the stamp cannot be made, the client gets an error in place of the reply. */
void restamp_then_answer(struct request *request, struct slice reply);
