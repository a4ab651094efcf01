/* stream.h: bytes to and from one socket, plain or TLS. What is written during a loop turn goes out at its
 * end in one system call, unless it is much. Handlers never run inside a call to this module, except
 * stream_replay. */
#pragma once

#include "base/buffer.h"
#include "base/loop.h"

#include <event2/event_struct.h>
#include <openssl/types.h>

struct stream;

struct stream_handlers {
    /* Returns how many bytes it consumed. The rest is offered again, with more behind it. */
    size_t (*input)(struct stream *stream, struct slice bytes);
    /* Some output has left. */
    void (*sent)(struct stream *stream);
    /* The peer sends no more, but may still read. */
    void (*ended)(struct stream *stream);
    void (*failed)(struct stream *stream, const char *reason);
    enum loop_phase write_phase;
};

/* Embedded in its owner, which must not be freed before PHASE_FREE of the turn that closes it. */
struct stream {
    const struct stream_handlers *handlers;
    int fd;
    bool open, paused, at_end, has_shaken_hands;
    bool offering; /* the input handler is running */
    bool ending;   /* the output ends once it has left */
    bool clogged;  /* the socket took less than it was given, and will ask for the rest */
    struct buffer in, out;
    size_t expected; /* a hint from the owner: the input is useless until it is this long */
    size_t send_at;  /* output of this size does not wait for the end of the turn */
    struct deferred_call flush;
    struct bufferevent *tls; /* if set, it does the reading and writing */
    struct event readable, writable;
};

/* Takes a connected, non-blocking socket, and `ssl` unless NULL, already set to accept or connect. */
void stream_open(struct stream *stream, int fd, SSL *ssl, const struct stream_handlers *handlers);
/* Drops what is unsent. Harmless on a stream that is closed or was never opened. */
void stream_close(struct stream *stream);

void stream_write(struct stream *stream, struct slice bytes);
/* For writing in place: whatever is appended to this buffer in this turn is sent. */
struct buffer *stream_output(struct stream *stream);
size_t stream_unsent(const struct stream *stream);

void stream_pause(struct stream *stream, bool paused);
/* If so, nothing that was written has left. */
bool stream_is_shaking_hands(const struct stream *stream);
/* The host that a TLS client asked for, or NULL. */
const char *stream_server_name(const struct stream *stream);
/* Asks the kernel, which knows even while the stream is paused. */
bool stream_peer_has_ended(const struct stream *stream);
/* Offers the unconsumed input again. Not to be called from the input handler. */
void stream_replay(struct stream *stream);
/* Tells the peer, after what is still unsent, that no more will come. */
void stream_end_output(struct stream *stream);
