/* watch.h: waiting for the change feed to grow. However many readers wait, each stream has one watch: a
 * connection with a blocking XREAD, or a poll while Redis refuses that. */
#pragma once

#include "feed/cursor.h"

/* Embedded in its owner, which `wake` finds with CONTAINER_OF. */
struct watcher {
    int db;
    void (*wake)(struct watcher *watcher);
    struct watcher *prev, *next;
};

void watch_start(void);
/* Wakes the watcher once, and never before this returns, when something may lie beyond the cursor. */
void watch_add(struct watcher *watcher, const struct cursor *cursor);
void watch_remove(struct watcher *watcher);

static inline bool watch_is_waiting(const struct watcher *watcher)
{
    return watcher->prev != NULL;
}
