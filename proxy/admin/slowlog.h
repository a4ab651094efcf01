/* slowlog.h: PROXY SLOWLOG, the latest commands that took longer than slowlog-slower-than. */
#pragma once

#include "verb/verb.h"

void slowlog_keep_long(struct request *request, struct args args);

/* Keeps enough of a command to show it, should it prove slow. Every command pays for this, so one that fits
 * is only copied. Of a transaction that is one request, EXEC comes last and stays. */
static inline void slowlog_note_start(struct request *request, struct args args, struct slice frame)
{
    if (frame.size > sizeof request->short_frame) {
        slowlog_keep_long(request, args);
        return;
    }
    request->short_frame_size = frame.size;
    memcpy(request->short_frame, frame.data, frame.size);
}

void slowlog_note_finish(struct request *request, int64_t duration_us);

void slowlog_run(struct request *request);
