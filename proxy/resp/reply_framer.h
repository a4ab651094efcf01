/* reply_framer.h: finding where a RESP2 or RESP3 reply ends, without decoding or rescanning it. */
#pragma once

#include "base/buffer.h"

enum frame_status {
    FRAME_INCOMPLETE,
    FRAME_COMPLETE,
    FRAME_MALFORMED,
};

/* Zeroed, it stands before a frame. Nesting costs no memory: only the values still owed are counted. */
struct reply_framer {
    uint64_t values_owed; /* 0 between frames */
    uint64_t bulk_left;   /* bytes of the current bulk still to come, with its CRLF */
};

/* Scans the bytes that follow those already scanned and sets how many it took: all of the frame that is
 * there, except for a line not yet ended, which must be offered again. */
MUST_CHECK enum frame_status reply_framer_scan(struct reply_framer *framer, struct slice input,
                                               size_t *scanned);

/* The rest is for looking into whole frames. Unlike decoding, it keeps RESP3 types and the exact bytes. */

static inline bool frame_is_error(struct slice frame)
{
    return frame.size > 0 && (frame.data[0] == '-' || frame.data[0] == '!');
}

bool frame_is_null(struct slice frame);
/* Opens an array, set, map or push: `elements` is what follows its header. False for any other frame. */
bool frame_open(struct slice frame, struct slice *elements, size_t *count);
/* Takes the first frame off `elements`; false if there is none. */
bool frame_next(struct slice *elements, struct slice *frame);
/* The frame after `name` in a map, or in a flat array of names and values; empty if there is none. */
struct slice frame_field(struct slice pairs, const char *name);
/* The text of a string of any kind, an error or a number; empty for other frames. */
struct slice frame_text(struct slice frame);
/* 0 unless the frame spells an integer. */
int64_t frame_integer(struct slice frame);
