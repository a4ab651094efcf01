/* archive.h: the way back from a sweep.
 *
 * Before a sweep deletes a key, it writes a copy to a file on this proxy's host (format.h) and syncs it. Each
 * pass has a file of its own, in a folder for its Redis under state-dir, so old copies are removed a file at
 * a time. With `sweep-archive PATH`, all passes append to that one file instead. The pass and its file are
 * then listed in Redis (catalog.h), and only after that may the key go.
 *
 * LCN RESTORE (restore.c) runs on the proxy that is asked. Each proxy lends it a reader (reader.h) of the
 * files on its host, with questions and answers carried through Redis (exchange.h). The restore first learns
 * which copies there are, picks the latest of each key (latest.h), and then fetches those. Sweeps wait
 * meanwhile, so that no later copy appears. */
#pragma once

#include "archive/format.h"
#include "base/metrics.h"
#include "pass/pass.h"

struct archive_stats {
    uint64_t keys_archived, keys_restored;
    uint64_t failures, too_large, log_failures; /* keys that were kept for these reasons */
    uint64_t files_removed;
};

extern struct archive_stats archive_stats;

void archive_start(void);
void archive_list_metrics(const struct metrics_report *report);
/* Periodic: removes the files that are past sweep-archive-retention, and checks that new ones can be made. */
void archive_tend(void);
/* Whether the archive and the sweep log could be written. If not, it appends why and what to do. */
MUST_CHECK bool archive_check(struct buffer *error);

/* Writing */

bool archive_is_on(void);
/* No more than Redis takes in one argument: at a larger one, a restore would break off. */
int64_t archive_max_key_size(void);

/* The file of one pass. Zeroed, nothing has been written. Its owner frees `path`. */
struct archive_writer {
    char *path;
    char series[RANDOM_ID_SIZE];
    struct stat known;
};

/* Borrows all of these until `done` runs: later, with NULL once the batch is synced and listed, or with an
 * error to reply with. */
void archive_write(struct archive_writer *writer, struct pass *pass, int db, int64_t now_ms,
                   struct archive_batch *batch, void (*done)(void *context, const char *error),
                   void *context);
/* Takes the batch, and leaves it empty. `went` says for each copy whether its key may have been deleted. */
void archive_settle(struct archive_batch *batch, const bool *went);

/* For readers: where this proxy's archives are. Paths are absolute, and valid until the settings change. */

struct archive_places {
    char *root;                    /* has a folder for each Redis. NULL if there is no state folder */
    char *folder;                  /* of this Redis */
    char *file;                    /* the PATH of sweep-archive, or NULL */
    char upstream[RANDOM_ID_SIZE]; /* a digest of Redis's address */
};

const struct archive_places *archive_places(void);

/* Whether a listed file was written to these places, so that this proxy's retention applies to it. */
bool archive_is_local(const char *host, const char *path);
/* A pass's file is named TIME-SERIES-PASS.resp. False for any other name. */
MUST_CHECK bool archive_read_name(const char *name, struct batch_origin *origin);
/* The folder under `root` that stands for that of a listed file, which may have been mounted elsewhere when
 * it was written. NULL if the file is not a pass's own; else the caller frees it. */
char *archive_folder_of(const char *path);
