#include "archive/archive_file.h"

#include "archive/disk.h"
#include "archive/resp_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    REMOVED_MEANWHILE = -2, /* by whoever held the lock before us */
};

/* The file as our last append left it. What it held then need not be read again. */
static struct stat known;

static bool take_command(FILE *file)
{
    off_t words;
    return resp_file_begin_command(file, &words) && resp_file_skip_words(file, words);
}

int archive_file_check_end(FILE *file)
{
    while (resp_file_take(file, '\0'))
        continue;
    if (getc_unlocked(file) != EOF)
        return ARCHIVE_FOREIGN;
    return ferror(file) ? EIO : 0;
}

/* Moves `end` past the whole commands that follow it. */
static int find_end(FILE *file, off_t *end)
{
    if (fseeko(file, *end, SEEK_SET) != 0)
        return errno;
    while (take_command(file))
        *end = ftello(file);
    return archive_file_check_end(file);
}

static int sync_directory_of(const char *path)
{
    char *copy = alloc_copy(path, strlen(path));
    int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int error = fd < 0 || fsync(fd) != 0 ? errno : 0;
    if (fd >= 0)
        close(fd);
    free(copy);
    return error;
}

static int write_synced(int fd, struct slice bytes)
{
    int error = disk_write(fd, bytes);
    return error || fdatasync(fd) == 0 ? error : errno;
}

/* A file that another hand has changed is read from its start, unless whole commands follow our last. */
static int find_end_of_archive(FILE *file, const char *path, const struct stat *now, off_t *end)
{
    if (now->st_dev == known.st_dev && now->st_ino == known.st_ino && now->st_size >= known.st_size) {
        *end = known.st_size;
        if (find_end(file, end) == 0 && *end == now->st_size)
            return 0;
    }
    *end = 0;
    int error = find_end(file, end);
    return error ? error : sync_directory_of(path);
}

static int append_locked(FILE *file, const char *path, struct slice records)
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
    int error = find_end_of_archive(file, path, &now, &end);
    if (error)
        return error;
    if (end < now.st_size && ftruncate(fd, end) != 0)
        return errno;
    error = write_synced(fd, records);
    if (error)
        return ftruncate(fd, end) == 0 ? error : errno;
    known = now;
    known.st_size = end + (off_t)records.size;
    return 0;
}

static int open_and_append(const char *path, struct slice records)
{
    int fd = open(path, O_RDWR | O_APPEND | O_CLOEXEC | (records.size > 0 ? O_CREAT : 0), 0600);
    if (fd < 0)
        return errno == ENOENT && records.size == 0 ? 0 : errno;
    FILE *file = fdopen(fd, "r");
    if (!file) {
        close(fd);
        return ENOMEM;
    }
    int error = append_locked(file, path, records);
    (void)fclose(file);
    return error;
}

int archive_file_append(const char *path, struct slice records)
{
    int error = open_and_append(path, records);
    while (error == REMOVED_MEANWHILE)
        error = open_and_append(path, records);
    return error;
}

const char *archive_file_error(int error)
{
    return error == ARCHIVE_FOREIGN ? "it holds something else" : strerror(error);
}
