/* sync.h: what sync.c, sync.lua and the copy in shared.c have to say to each other. */
#pragma once

#include "coord/shared.h"

/* In place of a cursor: make the changes whatever the position. */
#define SYNC_PUTTING_BACK "back"

enum sync_outcome {
    SYNC_CURRENT,
    SYNC_BEHIND,   /* more has changed than the log holds */
    SYNC_DIVERGED, /* the hash is not the one that the copy came from, or has lost changes */
};

enum sync_field {
    SYNC_NOW_MS,
    SYNC_OUTCOME,
    SYNC_HEAD,
    SYNC_APPLIED,
    SYNC_CURSOR,
    SYNC_ENTRIES, /* fields and what they hold, which is empty for one that is gone */
};

/* Takes a field of the hash into the copy, and marks it as seen. */
void copy_store(struct slice field, struct slice stored);
void copy_set_time(int64_t now_ms);
/* Before the whole hash is read. */
void copy_mark_unseen(void);
void copy_drop_unseen(void);

typedef void (*copy_visitor)(struct slice field, const struct shared_entry *entry, void *context);
/* These visit at most `most` entries, and return how many. The first marks them as seen. */
size_t copy_take_unseen(size_t most, copy_visitor visit, void *context);
size_t copy_each_lapsed(size_t most, copy_visitor visit, void *context);
/* Tells the listeners of the sections that have changed, or the first time all of them. */
void copy_announce(void);
