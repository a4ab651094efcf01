#include "archive/format.h"

#include "archive/disk.h"
#include "resp/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define ORIGIN_START "lcnproxy pass "
#define SIZES_START "lcnproxy bytes"
#define NO_LENGTH "000000000000" /* a length has as many digits, so that it can be overwritten */

enum {
    REMOVED_MEANWHILE = -3, /* by whoever held the lock before us */
    SPARE_DISK_PERCENT = 5,
    ENOUGH_SPARE_DISK = 1 << 30,
    RESTORE_WORDS = 5,
    KEY_OVERHEAD_BYTES = 64,
    LINE_END_BYTES = 2,
};

const char *archive_error_text(int error)
{
    if (error == ARCHIVE_DISK_FULL)
        return "its disk is nearly full";
    return error == ARCHIVE_FOREIGN ? "it holds something else" : strerror(error);
}

/* Reading RESP word by word, so that a value can be skipped. False means the file's end, or something else.
 */

static bool take(FILE *file, int wanted)
{
    int byte = getc_unlocked(file);
    if (byte != wanted)
        (void)ungetc(byte, file);
    return byte == wanted;
}

static bool take_line_end(FILE *file)
{
    return take(file, '\r') && take(file, '\n');
}

static bool take_header(FILE *file, char type, off_t *number)
{
    if (!take(file, type))
        return false;
    int byte;
    for (*number = 0; (byte = getc_unlocked(file)) >= '0' && byte <= '9' && *number <= UINT32_MAX;)
        *number = *number * 10 + (byte - '0');
    (void)ungetc(byte, file);
    return take_line_end(file);
}

static bool skip_bytes(FILE *file, off_t count)
{
    char discarded[BUFSIZ];
    if (count > BUFSIZ)
        return fseeko(file, count, SEEK_CUR) == 0;
    return fread_unlocked(discarded, 1, (size_t)count, file) == (size_t)count;
}

static bool skip_words(FILE *file, off_t count, off_t *bytes)
{
    for (off_t size; count > 0; count--, *bytes += size)
        if (!take_header(file, '$', &size) || !skip_bytes(file, size) || !take_line_end(file))
            return false;
    return true;
}

/* The word ends in a NUL. Its memory grows with what is really there, as damage may announce gigabytes. */
static bool read_word(FILE *file, struct slice *word)
{
    off_t size;
    if (!take_header(file, '$', &size))
        return false;
    char *bytes = (char *)word->data;
    size_t done = 0, wanted = 0;
    do {
        wanted = MIN((size_t)size, 2 * wanted + BUFSIZ);
        bytes = alloc_resize(bytes, wanted + 1);
        done += fread_unlocked(bytes + done, 1, wanted - done, file);
    } while (done == wanted && done < (size_t)size);
    bytes[done] = '\0';
    *word = (struct slice){bytes, done};
    return done == (size_t)size && take_line_end(file);
}

/* Reading batches */

/* A crash can leave the start of a command, and zeros where the disk was never written. */
static int check_end(FILE *file)
{
    if (feof(file))
        return 0; /* whatever another proxy has appended since */
    while (take(file, '\0'))
        continue;
    if (getc_unlocked(file) != EOF)
        return ARCHIVE_FOREIGN;
    return ferror(file) ? EIO : 0;
}

static void take_id(struct slice *label, const char *keyword, char id[RANDOM_ID_SIZE])
{
    struct slice word;
    if (slice_take_prefix(label, keyword) && slice_split(label, ' ', &word))
        (void)snprintf(id, RANDOM_ID_SIZE, "%.*s", (int)word.size, word.data);
}

static void read_origin(struct archive_cursor *cursor, struct slice label)
{
    struct batch_origin *origin = &cursor->origin;
    struct slice time;
    take_id(&label, ORIGIN_START, origin->pass);
    if (slice_take_prefix(&label, "at ") && slice_split(&label, ' ', &time))
        origin->at_ms = strtoll(time.data, NULL, 10);
    take_id(&label, "from ", origin->series);
    take_id(&label, "of ", origin->upstream);
    off_t length = slice_take_prefix(&label, "length ") ? strtoll(label.data, NULL, 10) : 0;
    if (length > 0 && label.size == strlen(NO_LENGTH)) {
        cursor->batch_end = ftello(cursor->file) + length;
        cursor->length_offset = ftello(cursor->file) - LINE_END_BYTES - (off_t)label.size;
    }
    cursor->item = ITEM_ORIGIN;
}

static void read_label(struct archive_cursor *cursor)
{
    struct slice label = cursor->key;
    if (slice_starts_with(label, SLICE(ORIGIN_START))) {
        read_origin(cursor, label);
    } else if (slice_starts_with(label, SLICE(SIZES_START))) {
        cursor->key = cursor->sizes;
        cursor->sizes = label;
        cursor->next_size = strlen(SIZES_START);
    }
}

static void read_size(struct archive_cursor *cursor, off_t dump_size)
{
    cursor->item = ITEM_COPY;
    cursor->bytes = KEY_OVERHEAD_BYTES + (int64_t)cursor->key.size + dump_size;
    cursor->is_withdrawn = false;
    if (cursor->next_size >= cursor->sizes.size)
        return;
    const char *at = cursor->sizes.data + cursor->next_size;
    char *end;
    cursor->is_withdrawn = *at == '-';
    cursor->bytes = strtoll(at + 1, &end, 10);
    cursor->next_size = (size_t)(end - cursor->sizes.data);
}

static bool start_batch(struct archive_cursor *cursor)
{
    int64_t db;
    if (!slice_to_integer(cursor->key, &db) || db < 0 || db > INT_MAX)
        return false;
    cursor->item = ITEM_ORIGIN;
    cursor->origin = (struct batch_origin){.db = (int)db};
    cursor->next_size = cursor->sizes.size;
    cursor->batch_end = cursor->length_offset = 0;
    return true;
}

int archive_cursor_next(struct archive_cursor *cursor)
{
    FILE *file = cursor->file;
    off_t words, rest_size = 0;
    cursor->item = ITEM_END;
    if (!take_header(file, '*', &words) || words < 2 || !read_word(file, &cursor->command))
        return check_end(file);
    cursor->offset = ftello(file);
    if (!read_word(file, &cursor->key) || !skip_words(file, words - 2, &rest_size))
        return check_end(file);

    cursor->item = ITEM_OTHER;
    if (slice_is(cursor->command, "RESTORE") && words == RESTORE_WORDS)
        read_size(cursor, rest_size);
    else if (slice_is(cursor->command, "PING"))
        read_label(cursor);
    else if (!slice_is(cursor->command, "SELECT") || !start_batch(cursor))
        return ARCHIVE_FOREIGN;
    return 0;
}

void archive_cursor_skip_batch(struct archive_cursor *cursor)
{
    if (cursor->batch_end > 0)
        (void)fseeko(cursor->file, cursor->batch_end, SEEK_SET);
}

void archive_cursor_free(struct archive_cursor *cursor)
{
    free((char *)cursor->key.data);
    free((char *)cursor->command.data);
    free((char *)cursor->sizes.data);
    *cursor = (struct archive_cursor){0};
}

int archive_file_read(FILE *file, off_t offset, bool with_value, struct archived_key *copy)
{
    /* Copies are mostly read in order, and a seek is a system call even within the buffer. */
    off_t gap = offset - ftello(file);
    bool is_there = gap >= 0 ? skip_bytes(file, gap) : fseeko(file, offset, SEEK_SET) == 0;
    bool is_read = is_there && read_word(file, &copy->key) && read_word(file, &copy->expiry) &&
                   (!with_value || read_word(file, &copy->value));
    return is_read ? 0 : EIO;
}

/* Making batches */

/* RESTORE takes 0 for none. Lua rounds the very last expiries up to a number that comes back negative. */
static int64_t restore_expiry(int64_t expires_at_ms)
{
    if (expires_at_ms == -1)
        return 0;
    return expires_at_ms < 0 ? INT64_MAX : expires_at_ms;
}

static void append_digits(struct buffer *out, uint64_t number)
{
    char digits[sizeof "18446744073709551615"], *end = digits + sizeof digits, *start = end;
    do
        *--start = (char)('0' + number % 10);
    while ((number /= 10) > 0);
    buffer_append(out, (struct slice){start, (size_t)(end - start)});
}

void archive_batch_add(struct archive_batch *batch, struct slice key, int64_t expires_at_ms,
                       struct slice dump, int64_t bytes)
{
    struct words words = WORDS("RESTORE");
    words_add(&words, key);
    words_add_integer(&words, restore_expiry(expires_at_ms));
    words_add(&words, dump);
    words_add_text(&words, "ABSTTL");
    words_finish(&words, &batch->copies);
    buffer_append(&batch->sizes, batch->count++ == 0 ? SLICE(SIZES_START " ") : SLICE(" "));
    append_digits(&batch->sizes, (uint64_t)bytes);
}

static void encode_ping(struct slice label, struct buffer *out)
{
    resp_command(out, (struct args){(struct slice[]){SLICE("PING"), label}, 2});
}

void archive_batch_seal(struct archive_batch *batch, const struct batch_origin *origin)
{
    struct buffer label = {0}, sizes = {0};
    encode_ping(buffer_slice(&batch->sizes), &sizes);
    buffer_printf(&label, ORIGIN_START "%s at %" PRId64 " from %s of %s length %0*zu", origin->pass,
                  origin->at_ms, origin->series, origin->upstream, (int)strlen(NO_LENGTH),
                  buffer_size(&sizes) + buffer_size(&batch->copies));
    struct words select = WORDS("SELECT");
    words_add_integer(&select, origin->db);
    words_finish(&select, &batch->head);
    encode_ping(buffer_slice(&label), &batch->head);
    buffer_move(&batch->head, &sizes);
    batch->sizes_at = buffer_size(&batch->head) - LINE_END_BYTES - buffer_size(&batch->sizes);
    buffer_free(&label);
}

void archive_batch_free(struct archive_batch *batch)
{
    if (batch->file)
        (void)fclose(batch->file);
    buffer_free(&batch->head);
    buffer_free(&batch->sizes);
    buffer_free(&batch->copies);
    *batch = (struct archive_batch){0};
}

/* Appending, so that the file always stays a run of whole commands */

static int overwrite(FILE *file, off_t offset, struct slice bytes)
{
    while (bytes.size > 0) {
        ssize_t written = pwrite(fileno(file), bytes.data, bytes.size, offset);
        if (written < 0)
            return errno;
        bytes = slice_from(bytes, (size_t)written);
        offset += written;
    }
    return 0;
}

/* Moves `end` past the whole commands that follow it. The length of a torn batch would lead into the next
 * one, so it is struck out. */
static int find_end(FILE *file, off_t *end)
{
    struct archive_cursor cursor = {.file = file};
    int error = fseeko(file, *end, SEEK_SET) == 0 ? 0 : errno;
    while (!error && !(error = archive_cursor_next(&cursor)) && cursor.item != ITEM_END)
        *end = ftello(file);
    if (!error && cursor.batch_end > *end)
        error = overwrite(file, cursor.length_offset, SLICE(NO_LENGTH));
    archive_cursor_free(&cursor);
    return error;
}

static int sync_folder_of(const char *path)
{
    char *copy = alloc_copy(path, strlen(path));
    int error = disk_sync_folder(dirname(copy));
    free(copy);
    return error;
}

/* A file that another hand has changed is read from its start, unless whole commands follow our last. */
static int find_end_of_archive(FILE *file, const char *path, const struct stat *known, const struct stat *now,
                               off_t *end)
{
    if (now->st_dev == known->st_dev && now->st_ino == known->st_ino && now->st_size >= known->st_size) {
        *end = known->st_size;
        if (find_end(file, end) == 0 && *end == now->st_size)
            return 0;
    }
    *end = 0;
    int error = find_end(file, end);
    return error ? error : sync_folder_of(path);
}

/* The disk is seldom the proxy's alone, and Redis itself stops taking writes when it cannot save. */
static bool leaves_disk_spare(int fd, size_t size)
{
    struct statvfs disk;
    if (fstatvfs(fd, &disk) != 0 || disk.f_blocks == 0)
        return true;
    uint64_t spare = MIN(disk.f_blocks * disk.f_frsize / 100 * SPARE_DISK_PERCENT, ENOUGH_SPARE_DISK);
    return disk.f_bavail * disk.f_frsize >= spare + size;
}

static int write_batch(FILE *file, struct archive_batch *batch, off_t *end)
{
    int fd = fileno(file);
    size_t size = buffer_size(&batch->head) + buffer_size(&batch->copies);
    if (!leaves_disk_spare(fd, size))
        return ARCHIVE_DISK_FULL;
    int error = overwrite(file, *end, buffer_slice(&batch->head));
    if (!error)
        error = overwrite(file, *end + (off_t)buffer_size(&batch->head), buffer_slice(&batch->copies));
    if (!error && fdatasync(fd) != 0)
        error = errno;
    if (error)
        return ftruncate(fd, *end) == 0 ? error : errno;
    batch->sizes_offset = *end + (off_t)batch->sizes_at;
    *end += (off_t)size;
    return 0;
}

static int append_locked(FILE *file, const char *path, struct stat *known, struct archive_batch *batch)
{
    int fd = fileno(file);
    struct stat now;
    if (flock(fd, LOCK_EX) != 0 || fstat(fd, &now) != 0)
        return errno;
    if (!S_ISREG(now.st_mode))
        return ARCHIVE_FOREIGN;
    if (now.st_nlink == 0)
        return REMOVED_MEANWHILE;

    off_t end;
    int error = find_end_of_archive(file, path, known, &now, &end);
    if (!error && end < now.st_size && ftruncate(fd, end) != 0)
        error = errno;
    if (!error && batch)
        error = write_batch(file, batch, &end);
    if (error)
        return error;
    *known = now;
    known->st_size = end;
    return flock(fd, LOCK_UN) == 0 ? 0 : errno;
}

static int open_and_append(const char *path, struct stat *known, struct archive_batch *batch)
{
    int fd = open(path, O_RDWR | O_CLOEXEC | (batch ? O_CREAT : 0), 0600);
    if (fd < 0)
        return errno == ENOENT && !batch ? 0 : errno;
    FILE *file = fdopen(fd, "r");
    if (!file) {
        close(fd);
        return ENOMEM;
    }
    int error = append_locked(file, path, known, batch);
    if (!error && batch)
        batch->file = file;
    else
        (void)fclose(file);
    return error;
}

int archive_file_append(const char *path, struct stat *known, struct archive_batch *batch)
{
    int error = open_and_append(path, known, batch);
    while (error == REMOVED_MEANWHILE)
        error = open_and_append(path, known, batch);
    return error;
}

int archive_file_withdraw(const struct archive_batch *batch, const bool *went)
{
    struct slice sizes = slice_copy(buffer_slice(&batch->sizes));
    char *text = (char *)sizes.data, *found = alloc_zeroed(sizes.size + 1);
    /* Someone may have emptied the file since, as logrotate does. */
    bool is_there =
        pread(fileno(batch->file), found, sizes.size, batch->sizes_offset) == (ssize_t)sizes.size &&
        strcmp(found, text) == 0;
    for (size_t at = strlen(SIZES_START), place = 0; at < sizes.size; at++)
        if (text[at] == ' ' && !went[place++])
            text[at] = '-';
    int error = is_there ? overwrite(batch->file, batch->sizes_offset, sizes) : 0;
    free(found);
    free(text);
    return error;
}
