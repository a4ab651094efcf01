/* disk.h: work on files, which a thread does so that the loop never waits for a disk. Jobs run one at a time,
 * in the order they were given. */
#pragma once

#include "base/buffer.h"

/* Runs in the thread, so it may read buffers but not change them, and must not log. Returns 0 or an errno. */
typedef int (*disk_work)(void *context);
/* Runs in the loop with what the work returned, never before disk_run has. */
typedef void (*disk_done)(void *context, int error);

void disk_start(void);
void disk_run(disk_work work, disk_done done, void *context);
bool disk_is_idle(void);

/* For work. Each returns 0 or an errno. */

/* Writes all of the bytes. */
MUST_CHECK int disk_write(int fd, struct slice bytes);
/* Makes the names in a folder outlast a power cut. */
MUST_CHECK int disk_sync_folder(const char *path);
/* Makes the missing folders of a file's absolute path, for their owner only. */
MUST_CHECK int disk_make_folders_for(const char *path);
