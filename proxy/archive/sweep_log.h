/* sweep_log.h: the sweep log, one line of JSON for each deleted key.
 *
 * Lines are written before their keys are deleted, so that neither a full disk nor a kill can hide a
 * deletion. The line of a key that then stays after all, because it was used in between, is taken back:
 * overwritten with spaces, or where that cannot be done, as in a pipe, repeated with "kept":true. The file is
 * opened anew each time, so it may be rotated, and locked, so proxies may share it. */
#pragma once

#include "base/buffer.h"

struct sweep_log_entry {
    int64_t now_ms;
    int db;
    struct slice key, type;
    int64_t bytes;
    const char *pass, *why, *user;
    int64_t lcn, written_ms; /* written_ms is negative if the key has no stamp */
};

/* The lines of keys that are to be deleted together. */
struct sweep_log_lines *sweep_log_new(const char *path);
void sweep_log_add(struct sweep_log_lines *lines, const struct sweep_log_entry *entry);

typedef void (*sweep_log_done)(void *context, const char *error);

/* `done` runs later, with NULL or with an error to reply with. After an error none of the lines is in the
 * file. */
void sweep_log_write(struct sweep_log_lines *lines, sweep_log_done done, void *context);
/* Takes back the written lines for which `went` is false, and frees them all. `done` may run at once, or be
 * NULL, and gets no error. */
void sweep_log_settle(struct sweep_log_lines *lines, const bool *went, sweep_log_done done, void *context);
/* Leaves the file as it is. */
void sweep_log_free(struct sweep_log_lines *lines);

/* Appends the one line of a pass under sweep-dryrun, if there is a sweep log. */
void sweep_log_summary(const char *pass, const char *user, int64_t keys, int64_t bytes, struct slice text);
