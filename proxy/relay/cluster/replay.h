/* replay.h: getting a transaction to the node of its slot.
 *
 * MULTI comes before any key, so it goes to the node of the client's WATCH, or else to its home node. Redis
 * checks a command's words and the user's rights before it redirects, so a redirect there counts as QUEUED.
 * That node then refuses EXEC and has run nothing, and the whole transaction is sent again where it belongs.
 * A watch cannot be moved: a transaction that has one fails as if the watched key had changed. */
#pragma once

#include "relay/client.h"

/* Notes the slot of a WATCH or a queued command. Returns true if its reply is a redirect. */
bool replay_note_reply(const struct request *request, struct slice reply);

/* Returns true if EXEC failed for being on the wrong node. It is then sent again, or answered otherwise. */
bool replay_if_misplaced(struct request *exec, struct slice reply);
