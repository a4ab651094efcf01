#include "archive/sweep_log.h"

#include "archive/disk.h"
#include "base/buffer.h"
#include "base/log.h"
#include "base/text.h"
#include "coord/shared.h"
#include "settings/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

struct line {
    size_t start, size; /* in the text, without the newline */
    bool is_confirmed;
};

struct sweep_log_lines {
    char *path;
    struct buffer text;
    struct line *at;
    size_t count;
    bool is_written;
    off_t offset; /* of the text in the file */
    sweep_log_done done;
    void *context;
};

struct sweep_log_lines *sweep_log_new(const char *path)
{
    struct sweep_log_lines *lines = alloc_zeroed(sizeof *lines);
    lines->path = alloc_printf("%s", path);
    return lines;
}

void sweep_log_free(struct sweep_log_lines *lines)
{
    buffer_free(&lines->text);
    free(lines->at);
    free(lines->path);
    free(lines);
}

static json_t *json_text(struct slice text)
{
    if (utf8_is_valid(text))
        return json_stringn_nocheck(text.data, text.size);
    struct buffer shown = {0};
    buffer_append_printable(&shown, text);
    json_t *string = json_stringn_nocheck(buffer_slice(&shown).data, buffer_size(&shown));
    buffer_free(&shown);
    return string;
}

static json_t *json_base64(struct slice bytes)
{
    char *text = alloc_zeroed(bytes.size / 3 * 4 + sizeof "rest");
    EVP_EncodeBlock((unsigned char *)text, (const unsigned char *)bytes.data, (int)bytes.size);
    json_t *string = json_string_nocheck(text);
    free(text);
    return string;
}

static int append_json(const char *bytes, size_t size, void *buffer)
{
    buffer_append(buffer, (struct slice){bytes, size});
    return 0;
}

static void add_object(struct sweep_log_lines *lines, json_t *object)
{
    size_t start = buffer_size(&lines->text);
    json_dump_callback(object, append_json, &lines->text, JSON_COMPACT);
    json_decref(object);

    lines->at = alloc_resize(lines->at, (lines->count + 1) * sizeof *lines->at);
    lines->at[lines->count++] = (struct line){.start = start, .size = buffer_size(&lines->text) - start};
    buffer_append(&lines->text, SLICE("\n"));
}

void sweep_log_add(struct sweep_log_lines *lines, const struct sweep_log_entry *entry)
{
    bool is_stamped = entry->written_ms >= 0;
    json_t *object =
        json_pack("{sI si so so sI ss so so so so so*}", "time", (json_int_t)(entry->now_ms / 1000), "db",
                  entry->db, "key", json_text(entry->key), "type", json_text(entry->type), "bytes",
                  (json_int_t)entry->bytes, "pass", entry->pass, "why", json_text(slice_of(entry->why)),
                  "user", json_text(slice_of(entry->user)), "lcn", json_integer(entry->lcn), "written_at",
                  is_stamped ? json_integer(entry->written_ms / 1000) : json_null(), "key_base64",
                  utf8_is_valid(entry->key) ? NULL : json_base64(entry->key));
    add_object(lines, object);
}

/* Opening a pipe that nobody reads fails, instead of waiting for a reader. */
static int append(const char *path, struct slice text, off_t *offset)
{
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0600);
    if (fd < 0)
        return errno;
    struct stat file = {0};
    int error =
        fcntl(fd, F_SETFL, O_APPEND) != 0 || flock(fd, LOCK_EX) != 0 || fstat(fd, &file) != 0 ? errno : 0;
    if (!error) {
        error = disk_write(fd, text);
        if (error && S_ISREG(file.st_mode) && ftruncate(fd, file.st_size) != 0)
            error = errno;
    }
    *offset = file.st_size;
    return close(fd) != 0 && !error ? errno : error;
}

static int write_lines(void *context)
{
    struct sweep_log_lines *lines = context;
    return append(lines->path, buffer_slice(&lines->text), &lines->offset);
}

static void on_written(void *context, int error)
{
    struct sweep_log_lines *lines = context;
    char *text =
        error ? alloc_printf("ERR cannot write the sweep log, so keys stay: %s", strerror(error)) : NULL;
    lines->is_written = !error;
    lines->done(lines->context, text);
    free(text);
}

void sweep_log_write(struct sweep_log_lines *lines, sweep_log_done done, void *context)
{
    lines->done = done;
    lines->context = context;
    disk_run(write_lines, on_written, lines);
}

static void on_summary_written(void *lines, const char *error)
{
    if (error)
        log_warning("%s", error);
    sweep_log_free(lines);
}

void sweep_log_summary(const char *pass, const char *user, int64_t keys, int64_t bytes, struct slice text)
{
    if (!settings->sweep_log)
        return;
    struct sweep_log_lines *lines = sweep_log_new(settings->sweep_log);
    add_object(lines, json_pack("{sI sb ss so sI sI so}", "time", (json_int_t)(shared_now_ms() / 1000),
                                "dryrun", true, "pass", pass, "user", json_text(slice_of(user)), "keys",
                                (json_int_t)keys, "bytes", (json_int_t)bytes, "summary", json_text(text)));
    sweep_log_write(lines, on_summary_written, lines);
}

/* One newline goes with the line, so that the spaces join a neighbour and every line is still one object. */
static bool blank_out(int fd, off_t offset, struct slice line)
{
    char *bytes = alloc_zeroed(line.size + 1), before = '\0';
    bool is_there =
        pread(fd, bytes, line.size, offset) == (ssize_t)line.size && memcmp(bytes, line.data, line.size) == 0;
    if (offset > 0 && pread(fd, &before, 1, offset - 1) == 1 && before == '\n')
        offset--;
    memset(bytes, ' ', line.size + 1);
    bool is_blank = is_there && pwrite(fd, bytes, line.size + 1, offset) == (ssize_t)line.size + 1;
    free(bytes);
    return is_blank;
}

static int append_as_kept(const char *path, struct slice line)
{
    char *kept = alloc_printf("%.*s,\"kept\":true}\n", (int)line.size - 1, line.data);
    off_t offset;
    int error = append(path, slice_of(kept), &offset);
    free(kept);
    return error;
}

/* Spaces alone would have no neighbour to join. */
static int empty_if_only_these(int fd, const struct sweep_log_lines *lines)
{
    struct stat file;
    if (flock(fd, LOCK_EX) != 0 || fstat(fd, &file) != 0)
        return errno;
    return (size_t)file.st_size != buffer_size(&lines->text) || ftruncate(fd, 0) == 0 ? 0 : errno;
}

static int take_back(void *context)
{
    const struct sweep_log_lines *lines = context;
    struct slice text = buffer_slice(&lines->text);
    int fd = open(lines->path, O_RDWR | O_CLOEXEC | O_NONBLOCK), error = 0;
    size_t blanked = 0;
    for (size_t i = 0; i < lines->count && !error; i++) {
        struct slice line = {text.data + lines->at[i].start, lines->at[i].size};
        if (lines->at[i].is_confirmed)
            continue;
        if (fd >= 0 && blank_out(fd, lines->offset + (off_t)lines->at[i].start, line))
            blanked++;
        else
            error = append_as_kept(lines->path, line);
    }
    if (blanked == lines->count && lines->offset == 0)
        error = empty_if_only_these(fd, lines);
    if (fd >= 0)
        close(fd);
    return error;
}

static void on_settled(void *context, int error)
{
    struct sweep_log_lines *lines = context;
    if (error)
        log_warning("the sweep log names keys that were kept after all: %s", strerror(error));
    if (lines->done)
        lines->done(lines->context, NULL);
    sweep_log_free(lines);
}

void sweep_log_settle(struct sweep_log_lines *lines, const bool *went, sweep_log_done done, void *context)
{
    lines->done = done;
    lines->context = context;
    for (size_t i = 0; i < lines->count; i++)
        lines->at[i].is_confirmed = went[i];
    if (lines->is_written && memchr(went, false, lines->count))
        disk_run(take_back, on_settled, lines);
    else
        on_settled(lines, 0);
}
