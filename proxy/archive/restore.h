/* restore.h: LCN RESTORE, and `lcnproxy --restore FILE`. archive.h explains the whole. */
#pragma once

#include "base/buffer.h"

void restore_start(void);
/* Whether any proxy is restoring, by this proxy's copy of the shared state. A sweep asks after it has
 * archived its keys: the restore then either finds those copies, or is seen here and waited for. */
bool restore_is_running(void);

/* Restores one file into its databases, once Redis answers. `words` are the flag, the file and the options of
 * LCN RESTORE. Unless it refuses those, it prints the outcome and calls `done`. */
MUST_CHECK bool restore_file(struct args words, void (*done)(bool succeeded), struct buffer *error);
/* Periodic: starts that restore. */
void restore_file_when_ready(void);

/* What restore.c and restore.lua have to say to each other */

enum restore_mode {
    MODE_RESTORE, /* as many as fit */
    MODE_FORCE,
    MODE_WEIGH, /* only say which would fit */
    MODE_COUNT, /* only say which are missing */
};

enum restored_field {
    RESTORED_EXISTING, /* these four count keys that are left out */
    RESTORED_EXPIRED,
    RESTORED_REFUSED,
    RESTORED_WITHOUT_ROOM,
    RESTORED_BYTES_NEEDED, /* by those without room */
    RESTORED_BYTES,
    RESTORED_KEYS,    /* the names */
    RESTORED_FAILURE, /* the error that ended it, or nothing */
};
