/* archive_file.h: appending to the archive so that it always stays a run of whole commands. This blocks. */
#pragma once

#include "base/slice.h"

#include <stdio.h>

enum {
    ARCHIVE_FOREIGN = -1, /* the file is no archive, and was left as it is */
};

/* Returns 0 once the records are on disk, or else an errno or ARCHIVE_FOREIGN. The file is opened anew each
 * time, so it may be moved away, and locked, so proxies may share it. With no records it only cuts off a torn
 * end, if there is a file. One thread at a time may call this. */
MUST_CHECK int archive_file_append(const char *path, struct slice records);
/* For a file in which the next command could not be read. A crash can leave the start of one, and zeros where
 * the disk was never written; their keys were not deleted. Anything else is ARCHIVE_FOREIGN. */
MUST_CHECK int archive_file_check_end(FILE *file);
const char *archive_file_error(int error);
