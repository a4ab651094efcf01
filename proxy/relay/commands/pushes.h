/* pushes.h: what Redis sends unasked on a dedicated connection: messages, invalidations and MONITOR's lines.
 * The proxy's own keys are left out of notifications and invalidations. */
#pragma once

#include "base/slice.h"
#include "relay/core/request.h"
#include "relay/pool/pool.h"

/* Returns whether the frame was a push, or the confirmation that ends a (un)subscribing command. */
bool pushes_take(struct pooled *pooled, struct slice frame);

void pushes_start_monitor(struct request *request);
void pushes_on_monitor(struct request *request, struct slice reply);

/* Whether a channel, or a pattern, is for what each master tells only about its own keys. */
bool notification_may_come_on(struct slice channel);
bool notification_may_match(struct slice pattern);
