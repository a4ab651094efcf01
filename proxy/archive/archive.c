/* archive.c: where archives are, writing to them, and removing old ones. archive.h explains the whole. */
#include "archive/archive.h"

#include "archive/catalog.h"
#include "archive/disk.h"
#include "base/health.h"
#include "base/log.h"
#include "coord/shared.h"
#include "settings/settings.h"
#include "upstream/facts.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define REMEDY "Make room there, point state-dir elsewhere, or set sweep-archive none to delete without undo"
#define PATH_REMEDY "Mend that, or set sweep-archive to another file, to auto or to none"
#define NO_STATE_DIR "there is no state folder. Set state-dir, or sweep-archive none to delete without undo"

enum {
    LONGEST_FOLDER_NAME = 64,
    TIDY_EVERY_US = 60 * SECOND_US,
};

struct archive_stats archive_stats;

static struct archive_places places;
static char series[RANDOM_ID_SIZE];
static struct stat known_file; /* places.file. Only the disk's thread touches it */
static struct health_source health = {.job = HEALTH_SWEEPING};
static bool is_tidying;
static int64_t tidy_due_us;

/* Places */

bool archive_is_on(void)
{
    return strcasecmp(settings->sweep_archive, "none") != 0;
}

int64_t archive_max_key_size(void)
{
    return MIN(settings->sweep_archive_max_key_size, (int64_t)facts.max_bulk_size);
}

static char *absolute(const char *path)
{
    char here[PATH_MAX];
    return path[0] != '/' && getcwd(here, sizeof here) ? alloc_printf("%s/%s", here, path)
                                                       : alloc_printf("%s", path);
}

/* systemd may name several folders, with colons between. XDG says to ignore a path that is not absolute. */
static char *find_state_dir(void)
{
    const char *service = getenv("STATE_DIRECTORY"), *xdg = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    if (settings->state_dir)
        return alloc_printf("%s", settings->state_dir);
    if (service && service[0])
        return alloc_copy(service, strcspn(service, ":"));
    if (xdg && xdg[0] == '/')
        return alloc_printf("%s/lcnproxy", xdg);
    return home && home[0] ? alloc_printf("%s/.local/state/lcnproxy", home) : NULL;
}

/* Appends a name for the folder of this Redis, and fills in its digest. */
static void name_upstream(struct buffer *name)
{
    struct buffer address = {0};
    if (settings->upstream.master_name)
        buffer_printf(&address, "%s@", settings->upstream.master_name);
    address_list_format(&settings->upstream.addresses, ",", &address);
    struct slice text = buffer_slice(&address);
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)text.data, text.size, digest);
    for (size_t i = 0; i < RANDOM_ID_SIZE / 2; i++)
        (void)snprintf(places.upstream + 2 * i, sizeof "ff", "%02x", digest[i]);
    for (size_t i = 0; i < text.size && i < LONGEST_FOLDER_NAME; i++)
        buffer_printf(name, "%c", isalnum((unsigned char)text.data[i]) ? text.data[i] : '-');
    if (text.size > LONGEST_FOLDER_NAME)
        buffer_printf(name, "-%s", places.upstream);
    buffer_free(&address);
}

static bool are_same(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* A series is in one place, so a new place starts a new one. */
static void find_places(void)
{
    struct archive_places old = places;
    struct buffer name = {0};
    char *given = find_state_dir(), *state_dir = given ? absolute(given) : NULL;
    name_upstream(&name);
    places.root = state_dir ? alloc_printf("%s/archive", state_dir) : NULL;
    places.folder = state_dir ? alloc_printf("%s/%.*s", places.root, SLICE_SHOWN(buffer_slice(&name))) : NULL;
    bool names_file = archive_is_on() && strcasecmp(settings->sweep_archive, "auto") != 0;
    places.file = names_file ? absolute(settings->sweep_archive) : NULL;
    if (!series[0] || !are_same(old.folder, places.folder) || !are_same(old.file, places.file))
        random_id(series);
    char *unneeded[] = {given, state_dir, old.root, old.folder, old.file};
    for (size_t i = 0; i < COUNT_OF(unneeded); i++)
        free(unneeded[i]);
    buffer_free(&name);
}

const struct archive_places *archive_places(void)
{
    return &places;
}

/* Names sort by time. */
static char *new_file_path(const struct batch_origin *origin)
{
    char date[sizeof "20270131T235959"];
    time_t seconds = origin->at_ms / 1000;
    (void)strftime(date, sizeof date, "%Y%m%dT%H%M%S", gmtime_r(&seconds, &(struct tm){0}));
    return alloc_printf("%s/%s.%03dZ-%s-%s.resp", places.folder, date, (int)(origin->at_ms % 1000),
                        origin->series, origin->pass);
}

bool archive_read_name(const char *name, struct batch_origin *origin)
{
    int size = 0;
    return sscanf(name, "%*[0-9T.]Z-%12[0-9a-f]-%12[0-9a-f].resp%n", origin->series, origin->pass, &size) ==
               2 &&
           size > 0 && name[size] == '\0';
}

char *archive_folder_of(const char *path)
{
    const char *end = strrchr(path, '/');
    const char *start = end ? memrchr(path, '/', (size_t)(end - path)) : NULL;
    if (!start || start[1] == '.' || !places.root || !archive_read_name(end + 1, &(struct batch_origin){0}))
        return NULL;
    return alloc_printf("%s%.*s", places.root, (int)(end - start), start);
}

/* Checking, without making anything that stays */

/* Permissions alone do not tell: root passes them all, even where a file system takes no new files. */
static const char *try_creating_in(const char *folder)
{
    char *trial = alloc_printf("%s/.lcnproxy-XXXXXX", folder);
    int fd = mkstemp(trial);
    const char *problem = fd < 0 ? strerror(errno) : NULL;
    if (fd >= 0) {
        close(fd);
        unlink(trial);
    }
    free(trial);
    return problem;
}

/* Returns NULL, or what is wrong. A log may be a pipe or a terminal, but an archive is also read and cut. */
static const char *find_problem_with_file(const char *path, bool is_archive)
{
    struct stat file;
    if (stat(path, &file) == 0) {
        if (S_ISDIR(file.st_mode))
            return strerror(EISDIR);
        if (is_archive && !S_ISREG(file.st_mode))
            return "it is not a regular file";
        return access(path, is_archive ? R_OK | W_OK : W_OK) == 0 ? NULL : strerror(errno);
    }
    if (errno != ENOENT || path[strlen(path) - 1] == '/')
        return strerror(errno);
    char *copy = alloc_printf("%s", path);
    const char *problem = try_creating_in(dirname(copy));
    free(copy);
    return problem;
}

static bool check_file(const char *setting, const char *path, bool is_archive, struct buffer *error)
{
    const char *problem = path ? find_problem_with_file(path, is_archive) : NULL;
    if (problem)
        buffer_printf(error, "cannot write %s %s: %s", setting, path, problem);
    return !problem;
}

static bool check_folder(struct buffer *error)
{
    if (!places.folder) {
        buffer_printf(error, "cannot write the sweep archive: " NO_STATE_DIR);
        return false;
    }
    char *copy = alloc_printf("%s", places.folder), *nearest = copy;
    while (access(nearest, F_OK) != 0 && errno == ENOENT && strlen(nearest) > 1)
        nearest = dirname(nearest);
    const char *problem = try_creating_in(nearest);
    if (problem)
        buffer_printf(error, "cannot write the sweep archive in %s: %s. " REMEDY, places.folder, problem);
    free(copy);
    return !problem;
}

/* A proxy without rules may never sweep, so it needs no state folder until it is told to. */
bool archive_check(struct buffer *error)
{
    find_places();
    bool needs_folder = archive_is_on() && !places.file && rules_may_delete(&settings->sweep, RULE_ANY_DB);
    return check_file("sweep-archive", places.file ? settings->sweep_archive : NULL, true, error) &&
           check_file("sweep-log", settings->sweep_log, false, error) &&
           (!needs_folder || check_folder(error));
}

static void report_health(void)
{
    struct buffer error = {0};
    bool is_writable = archive_check(&error);
    buffer_append(&error, SLICE("\0"));
    health_report(&health, is_writable ? NULL : buffer_slice(&error).data);
    buffer_free(&error);
}

/* Writing */

struct writing {
    struct archive_batch *batch;
    struct batch_origin origin;
    char *path;
    struct stat *known;
    struct pass *pass;
    void (*done)(void *context, const char *error);
    void *context;
};

static int append(void *context)
{
    const struct writing *writing = context;
    if (!writing->path)
        return ENOENT;
    int error = archive_file_append(writing->path, writing->known, writing->batch);
    if (error != ENOENT || writing->known == &known_file)
        return error;
    error = disk_make_folders_for(writing->path);
    return error ? error : archive_file_append(writing->path, writing->known, writing->batch);
}

static void on_appended(void *context, int error)
{
    struct writing *writing = context;
    struct buffer text = {0};
    if (!writing->path)
        buffer_printf(&text, "ERR cannot write the sweep archive, so keys stay: " NO_STATE_DIR "%c", '\0');
    else if (error)
        buffer_printf(&text, "ERR cannot write the sweep archive %s, so keys stay: %s. %s%c", writing->path,
                      archive_error_text(error), writing->known == &known_file ? PATH_REMEDY : REMEDY, '\0');
    if (error) {
        writing->done(writing->context, buffer_slice(&text).data);
    } else {
        archive_stats.keys_archived += writing->batch->count;
        buffer_free(&writing->batch->copies);
        pass_set_archive(writing->pass, writing->path);
        catalog_add(&writing->origin, writing->path, writing->done, writing->context);
    }
    buffer_free(&text);
    free(writing->path);
    free(writing);
}

void archive_write(struct archive_writer *writer, struct pass *pass, int db, int64_t now_ms,
                   struct archive_batch *batch, void (*done)(void *context, const char *error), void *context)
{
    struct writing *writing = alloc_zeroed(sizeof *writing);
    *writing =
        (struct writing){batch, {.db = db, .at_ms = now_ms}, .pass = pass, .done = done, .context = context};
    memcpy(writing->origin.pass, pass->id, RANDOM_ID_SIZE);
    memcpy(writing->origin.series, series, RANDOM_ID_SIZE);
    memcpy(writing->origin.upstream, places.upstream, RANDOM_ID_SIZE);
    if (strcmp(writer->series, series) != 0) {
        memcpy(writer->series, series, RANDOM_ID_SIZE);
        free(writer->path);
        writer->path = places.file     ? alloc_printf("%s", places.file)
                       : places.folder ? new_file_path(&writing->origin)
                                       : NULL;
    }
    writing->path = writer->path ? alloc_printf("%s", writer->path) : NULL;
    writing->known = places.file ? &known_file : &writer->known;
    archive_batch_seal(batch, &writing->origin);
    disk_run(append, on_appended, writing);
}

struct settling {
    struct archive_batch batch;
    bool went[];
};

static int withdraw(void *context)
{
    const struct settling *settling = context;
    return archive_file_withdraw(&settling->batch, settling->went);
}

static void on_withdrawn(void *context, int error)
{
    struct settling *settling = context;
    if (error)
        log_warning("the sweep archive has copies of keys that were kept after all: %s", strerror(error));
    archive_batch_free(&settling->batch);
    free(settling);
}

void archive_settle(struct archive_batch *batch, const bool *went)
{
    if (!batch->file || !memchr(went, false, batch->count)) {
        archive_batch_free(batch);
        return;
    }
    struct settling *settling = alloc_zeroed(sizeof *settling + batch->count * sizeof *went);
    settling->batch = *batch;
    memcpy(settling->went, went, batch->count * sizeof *went);
    *batch = (struct archive_batch){0};
    disk_run(withdraw, on_withdrawn, settling);
}

/* Retention. Only this Redis's folders are touched, as the proxies of another may have other settings. */

struct tidying {
    char **folders;
    size_t folder_count;
    char *file;
    int64_t before_ms; /* by the clock that dates files */
    uint64_t removed;
};

static bool is_old(const struct tidying *tidying, const struct stat *file)
{
    int64_t written_ms = file->st_mtim.tv_sec * 1000 + file->st_mtim.tv_nsec / 1000000;
    return S_ISREG(file->st_mode) && written_ms < tidying->before_ms;
}

static void tidy_folder(struct tidying *tidying, const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat file;
        if (archive_read_name(entry->d_name, &(struct batch_origin){0}) &&
            fstatat(dirfd(folder), entry->d_name, &file, AT_SYMLINK_NOFOLLOW) == 0 && is_old(tidying, &file))
            tidying->removed += unlinkat(dirfd(folder), entry->d_name, 0) == 0;
    }
    closedir(folder);
}

/* This version's batches say how long they are, so any copy that is met is an earlier version's. */
static bool has_only_own_batches(FILE *file)
{
    struct archive_cursor cursor = {.file = file};
    int error;
    while (!(error = archive_cursor_next(&cursor)) && cursor.item != ITEM_END && cursor.item != ITEM_COPY)
        archive_cursor_skip_batch(&cursor);
    bool is_own = !error && cursor.item == ITEM_END && cursor.origin.series[0];
    archive_cursor_free(&cursor);
    return is_own;
}

static void tidy_file(struct tidying *tidying)
{
    struct stat status;
    FILE *file =
        lstat(tidying->file, &status) == 0 && is_old(tidying, &status) ? fopen(tidying->file, "re") : NULL;
    if (!file)
        return;
    if (flock(fileno(file), LOCK_EX | LOCK_NB) == 0 && fstat(fileno(file), &status) == 0 &&
        status.st_nlink > 0 && is_old(tidying, &status) && has_only_own_batches(file))
        tidying->removed += unlink(tidying->file) == 0;
    (void)fclose(file);
}

static int tidy(void *context)
{
    struct tidying *tidying = context;
    for (size_t i = 0; i < tidying->folder_count; i++)
        tidy_folder(tidying, tidying->folders[i]);
    if (tidying->file)
        tidy_file(tidying);
    return 0;
}

static void on_tidied(void *context, int error)
{
    (void)error;
    struct tidying *tidying = context;
    if (tidying->removed > 0)
        log_info("removed %d archive files that were past sweep-archive-retention", (int)tidying->removed);
    archive_stats.files_removed += tidying->removed;
    for (size_t i = 0; i < tidying->folder_count; i++)
        free(tidying->folders[i]);
    free(tidying->folders);
    free(tidying->file);
    free(tidying);
    is_tidying = false;
}

/* Takes the folder, which may be NULL. */
static void add_folder(struct tidying *tidying, char *folder)
{
    for (size_t i = 0; folder && i < tidying->folder_count; i++) {
        if (strcmp(tidying->folders[i], folder) == 0) {
            free(folder);
            return;
        }
    }
    if (!folder)
        return;
    tidying->folders = alloc_resize(tidying->folders, (tidying->folder_count + 1) * sizeof folder);
    tidying->folders[tidying->folder_count++] = folder;
}

/* The catalog also knows the folders from before Redis's address changed. */
static void start_tidying(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct tidying *tidying = alloc_zeroed(sizeof *tidying);
    tidying->before_ms = now.tv_sec * 1000 + now.tv_nsec / 1000000 - settings->sweep_archive_retention_ms;
    tidying->file = places.file ? alloc_printf("%s", places.file) : NULL;
    add_folder(tidying, places.folder ? alloc_printf("%s", places.folder) : NULL);
    struct catalog catalog = catalog_read(CATALOG_EVERY_DB, 0);
    ARRAY_FOREACH (const struct listed_pass, listed, catalog.at, catalog.count) {
        if (!archive_is_local(listed->host, listed->path))
            continue;
        catalog_prolong(listed);
        add_folder(tidying, archive_folder_of(listed->path));
    }
    catalog_free(&catalog);
    is_tidying = true;
    disk_run(tidy, on_tidied, tidying);
}

bool archive_is_local(const char *host, const char *path)
{
    bool is_under_root = places.root && slice_starts_with(slice_of(path), slice_of(places.root));
    return strcmp(host, identity_own()->host.data) == 0 && (is_under_root || are_same(path, places.file));
}

void archive_tend(void)
{
    static int64_t check_due_us;
    if (health.problem && loop_now_us() >= check_due_us) {
        check_due_us = loop_now_us() + SECOND_US;
        report_health();
    }
    if (is_tidying || loop_now_us() < tidy_due_us || !shared_is_known())
        return;
    tidy_due_us =
        loop_now_us() + MIN(TIDY_EVERY_US, settings->sweep_archive_retention_ms * MILLISECOND_US / 8);
    start_tidying();
}

/* Starting */

static int mend(void *path)
{
    return archive_file_append(path, &known_file, NULL);
}

static void on_mended(void *path, int error)
{
    if (error)
        log_warning("cannot write the sweep archive %s: %s", (char *)path, archive_error_text(error));
    free(path);
}

static void on_settings_changed(void)
{
    report_health();
    tidy_due_us = 0;
}

void archive_start(void)
{
    disk_start();
    on_settings_changed();
    settings_on_change(on_settings_changed);
    if (places.file)
        disk_run(mend, on_mended, alloc_printf("%s", places.file));
}

void archive_list_metrics(const struct metrics_report *report)
{
    const struct archive_stats *archive = &archive_stats;
    COUNTER("keys_archived", archive->keys_archived, "Keys written to the archive.");
    COUNTER("keys_restored", archive->keys_restored, "Keys that LCN RESTORE brought back.");
    COUNTER("archive_failures", archive->failures, "Keys kept because the archive could not be written.");
    COUNTER("archive_too_large", archive->too_large, "Keys kept because they were too large to archive.");
    COUNTER("archive_files_removed", archive->files_removed, "Files that were past sweep-archive-retention.");
    COUNTER("sweep_log_failures", archive->log_failures,
            "Keys kept because the sweep log could not be written.");
}
