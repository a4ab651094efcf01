/* shared.h: the state that all proxies of one Redis share, such as rules, holds, passes and leases.
 *
 * It is one hash in database 0, in slot 0 of a Cluster. An entry has a section, a name, a value and perhaps a
 * time at which it lapses. Every proxy keeps a copy of all entries, and reads from that. Redis tells it when
 * the hash changes, and it then fetches only the changed entries, which the hash lists in a short log.
 *
 * A flush, an eviction, a restored backup or a failover can take entries away. A proxy then finds that the
 * log does not continue what it has read, and puts back each entry of its copy that the hash lacks. So a
 * reason not to delete lasts while any proxy runs. Until the first entry is written, nothing is stored. */
#pragma once

#include "base/buffer.h"

struct shared_entry {
    struct slice name, value; /* each ends in a NUL */
    int64_t until_ms;         /* by Redis's clock; 0 if it never lapses */
};

/* These read the copy, and leave out lapsed entries. An entry is valid until the caller returns to the loop.
 * A section's name is a word in lower case. */
const struct shared_entry *shared_find(const char *section, struct slice name);
const struct shared_entry *shared_first(const char *section);
const struct shared_entry *shared_next(const struct shared_entry *entry);

/* Whether the copy has been read at least once. Before that, it is empty. */
bool shared_is_known(void);
/* The copy shows all that was written before this moment of clock_now_us. Listeners see the former value. */
int64_t shared_current_at_us(void);
/* The Unix time at the master that has the hash, as estimated from its last reply. */
int64_t shared_now_ms(void);
/* Names the state that the copy shows, for shared_has_changed in log.lua. */
struct slice shared_position(void);
/* `changed` runs when the copy is first read, and whenever an entry of the section has changed or lapsed. It
 * runs before the callbacks of the refresh or write that brought the news. */
void shared_on_change(const char *section, void (*changed)(void));

/* `error` is NULL if the copy now shows all that was written before the call, by any proxy. `applied` counts
 * the caller's changes whose condition held; a removal counts only if there was an entry. After an error a
 * change may have been made or not. It never runs before the call returns, and may be NULL. */
typedef void (*shared_done)(void *context, const char *error, size_t applied);

/* Writes nothing, unless it has entries to put back. Costs one round trip. */
void shared_refresh(shared_done done, void *context);

enum shared_condition {
    SHARED_ALWAYS,
    SHARED_IF_ABSENT,
    SHARED_IF_EXPECTED, /* the entry has the value `expected` */
    SHARED_IF_EXPECTED_OR_ABSENT,
};

struct shared_change {
    const char *section;
    struct slice name, value;
    bool removes;
    int64_t for_ms; /* how long until the entry lapses; 0 for never */
    enum shared_condition condition;
    struct slice expected;
};

/* Copies the changes, and makes them in one script, each on its own condition. Writes run in the order of
 * their calls, and work with Redis's memory full. Each change wakes every proxy, so keep them rare. */
void shared_write(const struct shared_change *changes, size_t count, shared_done done, void *context);
/* Whether every write and refresh has ended, for a shutdown. */
bool shared_is_idle(void);

/* Periodic: starts following the hash, looks for changes that Redis does not announce, and removes lapsed
 * entries. */
void shared_tend(void);
