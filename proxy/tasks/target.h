/* target.h: where a task goes, as one string: a letter for the way it is pushed, then the queue's key. */
#pragma once

#include "base/buffer.h"

enum target_kind {
    TARGET_LIST = 'l',       /* LPUSH */
    TARGET_LIST_RIGHT = 'r', /* RPUSH */
    TARGET_STREAM = 's',     /* XADD */
};

static inline void target_write(struct buffer *target, enum target_kind kind, struct slice queue)
{
    char letter = (char)kind;
    buffer_append(target, (struct slice){&letter, 1});
    buffer_append(target, queue);
}

static inline enum target_kind target_kind(struct slice target)
{
    return (enum target_kind)target.data[0];
}

static inline struct slice target_queue(struct slice target)
{
    return slice_from(target, 1);
}
