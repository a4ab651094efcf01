/* target.h: where a task goes, as one string: a letter for the queue's type, then its key. */
#pragma once

#include "base/buffer.h"

static inline void target_write(struct buffer *target, struct slice queue, bool is_stream)
{
    buffer_append(target, is_stream ? SLICE("s") : SLICE("l"));
    buffer_append(target, queue);
}

static inline bool target_is_stream(struct slice target)
{
    return target.data[0] == 's';
}

static inline struct slice target_queue(struct slice target)
{
    return slice_from(target, 1);
}
