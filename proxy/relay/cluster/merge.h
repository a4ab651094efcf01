/* merge.h: making one reply of those that several masters gave to one command, or to its parts. */
#pragma once

#include "base/buffer.h"
#include "relay/core/handling.h"
#include "upstream/commands.h"

/* The merge that the server's tip asks for. False if the tip says that only special knowledge would do. */
bool merge_by_tip(const struct command *command, enum merge *how);

/* There is at least one reply. Uses up the slices in `replies`. */
void merge_replies(enum merge how, struct args command, struct args replies, struct buffer *out);
/* Its case for INFO. `chosen` is one of the replies. */
void merge_info(struct slice chosen, struct args replies, struct buffer *out);
