/* recording.h: the hook by which the change feed learns of each write before it is acknowledged. */
#pragma once

#include "stamp/batch.h"

#include <stdlib.h>

struct stamp_ticket;

/* A command that follows an inline batch's writes on their connection. This is the start of a larger block
 * from the recorder, which the batch and its tickets share. */
struct trailer {
    int references;
};

struct stamp_recorder {
    /* Writes are on their way. */
    void (*expect)(void);
    /* For a batch that has just been sealed. Returns its trailer, which goes out at the end of the turn, or
     * NULL if it has none. */
    struct trailer *(*follow)(const struct stamp_batch *batch, struct connection *connection);
    /* All the batch's writes have been sent, so its trailer may go now. */
    void (*send_now)(struct trailer *trailer);
    /* Asked once the write has run. */
    bool (*is_needed)(const struct stamp_ticket *ticket);
    /* Ends in ticket->recording.done, never before it returns. */
    void (*record)(struct stamp_ticket *ticket);
    /* A flush or SWAPDB has run. */
    void (*note_flush)(void);
    /* Whether the text starts with the hash of the script that a trailer calls. */
    bool (*is_script)(struct slice text);
};

/* Set before the first write. */
extern const struct stamp_recorder *stamp_recorder;

/* These take NULL. */
static inline struct trailer *trailer_retain(struct trailer *trailer)
{
    if (trailer)
        trailer->references++;
    return trailer;
}

static inline void trailer_release(struct trailer *trailer)
{
    if (trailer && --trailer->references == 0)
        free(trailer);
}
