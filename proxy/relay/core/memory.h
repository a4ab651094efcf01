/* memory.h: keeping bounded what the proxy holds for a client.
 *
 * That is its unread input, its requests with their records and argument tables (in the queue, or set aside
 * in a transaction), what its verbs work with, replies that wait for earlier ones, and its unsent output. A
 * client is slowed down where that harms nobody else, and is closed where it would. */
#pragma once

#include "relay/core/client.h"

enum {
    MOST_QUEUED = 1024,
    MOST_QUEUED_BYTES = 4 << 20,
    /* Replies arrive whether or not the client reads, so the larger they are, the fewer are asked for. */
    MOST_EXPECTED_BYTES = 16 << 20,
    FIRST_GUESS_OF_REPLY_SIZE = 128 << 10,
    MODEST_SIZE = 256 << 10, /* what a verb may take however short memory is */
    OUTPUT_LOW = 1 << 20,    /* above this, no further command is started */
    OUTPUT_HIGH = 8 << 20,   /* above this, connections are paused if they can be */
};

/* Whether there is room for another request. */
static inline bool memory_has_room(const struct client *client)
{
    return client->queued < MOST_QUEUED && client->queued_bytes < MOST_QUEUED_BYTES &&
           client->queued * client->usual_reply_size < MOST_EXPECTED_BYTES &&
           stream_unsent(&client->stream) < OUTPUT_LOW;
}

/* The estimate rises at once and falls slowly. */
static inline void memory_note_reply(struct client *client, size_t size)
{
    size_t fading = client->usual_reply_size - client->usual_reply_size / 8;
    client->usual_reply_size = size > fading ? size : fading;
}

/* The replies that the client has not read yet. */
static inline size_t memory_backlog(const struct client *client)
{
    return stream_unsent(&client->stream) + client->reply_bytes;
}

/* What counts against total-buffer-limit: all buffers, and the records of requests. */
size_t memory_in_use(void);
struct request_limits memory_request_limits(const struct client *client);

/* Call with what is left after taking the client's input. */
void memory_check_input(struct client *client, size_t unconsumed);
/* Closes the client that holds the most, if total-buffer-limit is exceeded. */
void memory_check_total(void);
/* Whether so much of an unfinished reply may be held. If not, the client has been closed. */
bool memory_may_hold(struct client *client, size_t size);
/* Whether a verb may take so much more. */
bool memory_has_spare(const struct client *client, size_t size);
/* Call when the proxy itself has made a reply of this size. The client may be closed. */
void memory_check_own_reply(struct client *client, size_t size);
void memory_drop(struct client *client, const char *setting);
