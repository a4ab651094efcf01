/* format.h: what an archive file holds. It is a run of commands, so `redis-cli --pipe` can replay it.
 *
 * The copies that are written together are a batch:
 *
 *     SELECT db
 *     PING "lcnproxy pass ID at MS from SERIES of UPSTREAM length N"     N more bytes belong to the batch
 *     PING "lcnproxy bytes 88 104-88"     each key's memory; a minus marks a key that stayed after all
 *     RESTORE key expiry value ABSTTL     for each key
 *
 * Version 0.2 wrote only "lcnproxy pass ID at MS", and version 0.1 no PING at all.
 * The functions that return an int block, and so are work for disk.h. They return 0, an errno or one of the
 * errors below. */
#pragma once

#include "base/buffer.h"
#include "base/identity.h"

#include <stdio.h>
#include <sys/stat.h>

enum {
    ARCHIVE_FOREIGN = -1, /* the file is no archive, or damaged before its end, and was left as it is */
    ARCHIVE_DISK_FULL = -2,
};

const char *archive_error_text(int error);

/* Where a batch comes from. What an earlier version did not record is empty, or 0. */
struct batch_origin {
    int db;
    int64_t at_ms; /* by Redis's clock: after the keys were dumped, and before they were deleted */
    char pass[RANDOM_ID_SIZE], series[RANDOM_ID_SIZE], upstream[RANDOM_ID_SIZE];
};

/* Writing */

/* Zeroed, it is empty. */
struct archive_batch {
    size_t count;
    struct buffer head, sizes, copies;
    size_t sizes_at;    /* where in the head the sizes are */
    FILE *file;         /* that it was appended to, or NULL */
    off_t sizes_offset; /* in that file */
};

/* `expires_at_ms` is as PEXPIRETIME gives it. */
void archive_batch_add(struct archive_batch *batch, struct slice key, int64_t expires_at_ms,
                       struct slice dump, int64_t bytes);
/* After the last copy. */
void archive_batch_seal(struct archive_batch *batch, const struct batch_origin *origin);
void archive_batch_free(struct archive_batch *batch);

/* Returns 0 once the batch is on disk. The file is opened anew each time, so it may be moved away, and
 * locked, so proxies may share it. An end that a crash has torn is cut off first; without a batch, that is
 * all. `known` is the file as the last call left it, which need not be read again. */
MUST_CHECK int archive_file_append(const char *path, struct stat *known, struct archive_batch *batch);
/* Marks the copies for which `went` is false, so that no restore brings back a key that no sweep took. */
MUST_CHECK int archive_file_withdraw(const struct archive_batch *batch, const bool *went);

/* Reading */

enum archive_item {
    ITEM_ORIGIN, /* the cursor's origin has changed */
    ITEM_COPY,
    ITEM_OTHER,
    ITEM_END,
};

/* Goes through a file without reading any value. Zeroed but for its file, it is at the start. */
struct archive_cursor {
    FILE *file;
    enum archive_item item;
    struct batch_origin origin;

    /* Of a copy. */
    struct slice key;
    off_t offset;
    int64_t bytes; /* of memory; a guess if the file does not say */
    bool is_withdrawn;

    struct slice command, sizes;
    size_t next_size;
    off_t batch_end, length_offset; /* 0 if the file does not say */
};

/* A torn end is an end like any other, since none of its keys was deleted. */
MUST_CHECK int archive_cursor_next(struct archive_cursor *cursor);
/* Jumps to the next batch, if the file says where that is. */
void archive_cursor_skip_batch(struct archive_cursor *cursor);
/* Leaves the file open, and the cursor zeroed. */
void archive_cursor_free(struct archive_cursor *cursor);

/* The arguments of a RESTORE. Each is reused by the next read, and its data must be freed at the end. */
struct archived_key {
    struct slice key, expiry, value;
};

/* Reads the copy that a cursor found at this offset. */
MUST_CHECK int archive_file_read(FILE *file, off_t offset, bool with_value, struct archived_key *copy);
