#include "archive/archive.h"

#include "archive/archive_file.h"
#include "archive/disk.h"
#include "base/log.h"
#include "resp/writer.h"
#include "settings/settings.h"
#include "upstream/facts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

struct appending {
    char *path;
    struct buffer batch;
    void (*done)(void *context, const char *error);
    void *context;
};

void archive_encode_start(struct buffer *batch, int db, const char *pass, int64_t now_ms)
{
    struct words words = WORDS("SELECT");
    words_add_integer(&words, db);
    words_finish(&words, batch);
    char *label = alloc_printf(ARCHIVE_LABEL_START "%s at %" PRId64, pass, now_ms);
    words = WORDS("PING", label);
    words_finish(&words, batch);
    free(label);
}

/* RESTORE takes 0 for none. Lua rounds the very last expiries up to a number that comes back negative. */
static int64_t restore_expiry(int64_t expires_at_ms)
{
    if (expires_at_ms == -1)
        return 0;
    return expires_at_ms < 0 ? INT64_MAX : expires_at_ms;
}

void archive_encode_key(struct buffer *batch, struct slice key, int64_t expires_at_ms, struct slice dump)
{
    struct words words = WORDS("RESTORE");
    words_add(&words, key);
    words_add_integer(&words, restore_expiry(expires_at_ms));
    words_add(&words, dump);
    words_add_text(&words, "ABSTTL");
    words_finish(&words, batch);
}

static int append(void *context)
{
    const struct appending *appending = context;
    return archive_file_append(appending->path, buffer_slice(&appending->batch));
}

static void on_appended(void *context, int error)
{
    struct appending *appending = context;
    char *text = error ? alloc_printf("ERR cannot write the sweep archive, so keys stay: %s",
                                      archive_file_error(error))
                       : NULL;
    appending->done(appending->context, text);
    free(text);
    buffer_free(&appending->batch);
    free(appending->path);
    free(appending);
}

void archive_append(struct buffer *batch, void (*done)(void *context, const char *error), void *context)
{
    struct appending *appending = alloc_zeroed(sizeof *appending);
    const char *path = settings->sweep_archive; /* a reload may have removed it since the keys were dumped */
    *appending =
        (struct appending){.path = alloc_printf("%s", path ? path : ""), .done = done, .context = context};
    buffer_move(&appending->batch, batch);
    disk_run(append, on_appended, appending);
}

static void on_mended(void *context, const char *error)
{
    (void)context;
    if (error)
        log_warning("%s", error);
}

void archive_start(void)
{
    if (settings->sweep_archive)
        archive_append(&(struct buffer){0}, on_mended, NULL);
}

int64_t archive_max_key_size(void)
{
    return MIN(settings->sweep_archive_max_key_size, (int64_t)facts.max_bulk_size);
}
