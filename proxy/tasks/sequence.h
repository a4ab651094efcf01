/* sequence.h: keeps one client's commands in order. They may prepare side by side, for different lengths of
 * time, but each acts only when the earlier ones have. */
#pragma once

#include "verb/verb.h"

/* A command's place in its client's sequence, embedded in its owner. Zeroed, it is in none and never waits.
 */
struct sequence_place {
    struct sequence *sequence;
    void (*act)(struct sequence_place *place); /* set once it is ready */
    struct sequence_place *prev, *next;
};

/* Joins the end of the client's sequence. Returns whether any command is ahead. */
bool sequence_join(struct sequence_place *place, const struct client *client);
/* Calls `act` when none is ahead, which may be at once. */
void sequence_await(struct sequence_place *place, void (*act)(struct sequence_place *place));
/* Leaves the sequence, if it is still in it. The next may act before this returns. */
void sequence_leave(struct sequence_place *place);
