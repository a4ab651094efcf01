/* archive_reader.h: finding the latest copies of some keys in the archive, and reading them in pieces.
 * It holds 24 bytes for each copy that is asked for, and no value but those of one piece. Both of the
 * functions that read block, and are work for disk.h. */
#pragma once

#include "base/slice.h"

struct archive_query {
    const char *path;
    int db;
    struct slice match;
    struct slice pass;        /* empty for any */
    int64_t deleted_after_ms; /* 0 for any time. A copy from an older archive has neither pass nor time */
};

/* The arguments of a RESTORE ... ABSTTL. */
struct archived_key {
    struct slice key, expiry, value;
};

struct archive_piece {
    struct archived_key *at;
    size_t count; /* 0 at the end */
};

/* The query's texts must outlive the reader. */
struct archive_reader *archive_reader_new(const struct archive_query *query);
/* These return 0, or what archive_file_error explains. A missing file is an empty archive. */
MUST_CHECK int archive_reader_search(struct archive_reader *reader);
/* The piece lives until the next call. */
MUST_CHECK int archive_reader_next(struct archive_reader *reader, struct archive_piece *piece);
void archive_reader_free(struct archive_reader *reader);
