/* streams.h: what the files of this folder share: the registry, its streams and the statistics. */
#pragma once

#include "base/loop.h"
#include "coord/shared.h"
#include "feed/feed.h"

enum {
    REGISTRY_TRUSTED_US = 400 * MILLISECOND_US,
    WHOLE_ENTRY = INT32_MAX,
};

struct feed_stats {
    uint64_t appends, append_failures;
    uint64_t reported, stale_cursors, blocked_readers;
    uint64_t observed_masters, observed_keys, observe_gaps;
};

extern struct feed_stats feed_stats;

/* The registry */

struct feed {
    int db;
    int64_t nonce; /* a feed that starts anew gets another, which makes its cursors stale */
    bool is_lost;  /* it must start anew */
    int *slots;    /* of its streams; NO_SLOT outside a Cluster */
    size_t stream_count;
    int64_t settled_at_us; /* from when cursors may be given out */
};

struct registry {
    bool is_on;
    int64_t retention_ms, memory;
    struct feed *feeds;
    size_t feed_count;
};

/* This proxy's copy. Pointers into it last until the current callback returns. */
extern struct registry registry;

/* `changed` gets the former copy whenever a feed has come, gone or gained a stream, or the terms differ. */
void registry_start(void (*changed)(const struct registry *former));
/* Makes the registry agree with this proxy's settings. */
void registry_tend(void);
/* Reads the registry now. `done` may be NULL, and never runs before this returns. */
void registry_refresh(feed_done done, void *context);
/* Reads it now if the copy is about to be too old, unless that is under way. */
void registry_keep_fresh(void);
/* Whether the copy may be acted on: it is recent, or Redis is not giving a newer one. */
bool registry_is_usable(void);
/* Says that a change goes unrecorded, because the copy shows no stream for it. */
void registry_note_unrecorded(void);

/* NULL if the database has no feed. */
const struct feed *registry_find(const struct registry *in, int db);
/* Finds a stream of the feed in a slot that this node serves and that is not moving. */
MUST_CHECK bool registry_stream_on(const struct feed *feed, const struct node *node, int *slot);

/* Gives the database a feed, if the feed is on. Database 0 always has one. */
void registry_open(int db);
/* These do nothing if the database's feed has another nonce by now. */
void registry_restart(int db, int64_t nonce);
void registry_add_stream(int db, int64_t nonce, int slot);

/* Logs an error of the feed's upkeep, which then pauses for a moment. NULL says that all went well. */
void registry_note_problem(const char *error);
/* The last such error, or NULL. */
const char *registry_problem(void);
bool registry_is_pausing(void);

/* The streams */

struct place {
    int slot;                /* of the stream */
    int64_t offset, time_us; /* the id of an entry */
    int64_t passed;          /* how many of its names lie before the place, or WHOLE_ENTRY */
};

struct stream_name {
    int db, slot;
    int64_t nonce; /* of its feed */
};

/* Before the first name of the entry with this id. */
struct place place_of_entry(int slot, struct slice id);
void place_add_id(const struct place *place, struct words *words);

/* Notes the id of an entry that this proxy has just added. */
void stream_note_entry(const struct stream_name *name, struct slice id);
/* Asks for the place's entry and about `bytes` of later ones, or for the stream's last entry. The reply is
 * that of read.lua. */
void stream_read_on(int db, const struct place *place, int64_t bytes, control_done done, void *context);
void stream_read_last(int db, int slot, control_done done, void *context);

/* Makes the streams that are missing, and checks and trims those that are due. */
void streams_tend(void);
/* Has every stream checked soon; cheap to call often. */
void streams_doubt(void);
/* Removes the streams that have left the registry since this copy. */
void streams_follow_registry(const struct registry *former);
int64_t streams_memory_bytes(void);

/* The readers and the observer */

void readers_start(void);
/* Has the waiting readers look again. */
void readers_wake(void);

void observer_start(void);
void observer_tend(void);
/* Gives up the lease, so that another proxy takes over soon. */
void observer_stop(void);
