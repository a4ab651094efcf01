#include "archive/archive_reader.h"

#include "archive/archive.h"
#include "archive/archive_file.h"
#include "archive/resp_file.h"
#include "base/glob.h"
#include "base/own_prefix.h"

#include <errno.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    PIECE_KEYS = 100,
    PIECE_BYTES = 64 * 1024,
    RESTORE_WORDS = 5,
    NO_DB = -1,
};

struct copy {
    unsigned char digest[16]; /* of its key's name */
    off_t offset;             /* of that name in the file */
};

struct archive_reader {
    struct archive_query query;
    FILE *file; /* stays open, so the archive may be renamed meanwhile */
    struct copy *copies;
    size_t count, capacity, next;
    struct archived_key piece[PIECE_KEYS];
};

/* What the commands before a RESTORE have said. */
struct search {
    int64_t db;
    bool is_wanted_batch;
    struct slice name, argument;
};

struct archive_reader *archive_reader_new(const struct archive_query *query)
{
    struct archive_reader *reader = alloc_zeroed(sizeof *reader);
    reader->query = *query;
    return reader;
}

static bool is_wanted_label(const struct archive_query *query, struct slice label)
{
    struct slice pass;
    int64_t at_ms;
    return slice_take_prefix(&label, ARCHIVE_LABEL_START) && slice_split(&label, ' ', &pass) &&
           slice_take_prefix(&label, "at ") && slice_to_integer(label, &at_ms) &&
           (query->pass.size == 0 || slice_equal(pass, query->pass)) && at_ms >= query->deleted_after_ms;
}

static void add_copy(struct archive_reader *reader, struct slice key, off_t offset)
{
    if (reader->count == reader->capacity) {
        reader->capacity = MAX(2 * reader->capacity, PIECE_KEYS);
        reader->copies = alloc_resize(reader->copies, reader->capacity * sizeof *reader->copies);
    }
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)key.data, key.size, digest);
    struct copy *copy = &reader->copies[reader->count++];
    memcpy(copy->digest, digest, sizeof copy->digest);
    copy->offset = offset;
}

static bool search_command(struct archive_reader *reader, struct search *search)
{
    const struct archive_query *query = &reader->query;
    off_t words;
    if (!resp_file_begin_command(reader->file, &words) || words < 2 ||
        !resp_file_read_word(reader->file, &search->name))
        return false;
    off_t offset = ftello(reader->file);
    if (!resp_file_read_word(reader->file, &search->argument) ||
        !resp_file_skip_words(reader->file, words - 2))
        return false;

    if (slice_is(search->name, "SELECT")) {
        search->is_wanted_batch = query->pass.size == 0 && query->deleted_after_ms == 0;
        return slice_to_integer(search->argument, &search->db);
    }
    if (slice_is(search->name, "PING"))
        search->is_wanted_batch = is_wanted_label(query, search->argument);
    else if (!slice_is(search->name, "RESTORE") || words != RESTORE_WORDS)
        return false;
    else if (search->db == query->db && search->is_wanted_batch && !own_key_is(search->argument) &&
             glob_match(query->match, search->argument))
        add_copy(reader, search->argument, offset);
    return true;
}

static int by_offset(const void *a, const void *b)
{
    const struct copy *first = a, *second = b;
    return (first->offset > second->offset) - (first->offset < second->offset);
}

static int by_name(const void *a, const void *b)
{
    const struct copy *first = a, *second = b;
    return memcmp(first->digest, second->digest, sizeof first->digest);
}

static int by_name_and_offset(const void *a, const void *b)
{
    int order = by_name(a, b);
    return order ? order : by_offset(a, b);
}

static void keep_latest(struct archive_reader *reader)
{
    struct copy *copies = reader->copies;
    size_t kept = 0;
    qsort(copies, reader->count, sizeof *copies, by_name_and_offset);
    for (size_t i = 0; i < reader->count; i++)
        if (i + 1 == reader->count || by_name(&copies[i], &copies[i + 1]) != 0)
            copies[kept++] = copies[i];
    reader->count = kept;
    qsort(copies, kept, sizeof *copies, by_offset);
}

/* With damage in its middle, the copies before it might not be the latest, so none is used. */
int archive_reader_search(struct archive_reader *reader)
{
    reader->file = fopen(reader->query.path, "re");
    if (!reader->file)
        return errno == ENOENT ? 0 : errno;
    struct search search = {.db = NO_DB};
    while (search_command(reader, &search))
        continue;
    free((char *)search.name.data);
    free((char *)search.argument.data);
    if (reader->count > 0)
        keep_latest(reader);
    /* Having met the end, it has seen all that another proxy had appended by then. */
    return feof(reader->file) ? 0 : archive_file_check_end(reader->file);
}

static void free_piece(struct archive_reader *reader)
{
    for (size_t i = 0; i < PIECE_KEYS; i++) {
        free((char *)reader->piece[i].key.data);
        free((char *)reader->piece[i].expiry.data);
        free((char *)reader->piece[i].value.data);
        reader->piece[i] = (struct archived_key){0};
    }
}

int archive_reader_next(struct archive_reader *reader, struct archive_piece *piece)
{
    free_piece(reader);
    *piece = (struct archive_piece){.at = reader->piece};
    for (size_t bytes = 0;
         reader->next < reader->count && piece->count < PIECE_KEYS && bytes < PIECE_BYTES;) {
        struct archived_key *key = &piece->at[piece->count++];
        if (fseeko(reader->file, reader->copies[reader->next++].offset, SEEK_SET) != 0 ||
            !resp_file_read_word(reader->file, &key->key) ||
            !resp_file_read_word(reader->file, &key->expiry) ||
            !resp_file_read_word(reader->file, &key->value))
            return EIO;
        bytes += key->key.size + key->value.size;
    }
    return 0;
}

void archive_reader_free(struct archive_reader *reader)
{
    if (reader->file)
        (void)fclose(reader->file);
    free_piece(reader);
    free(reader->copies);
    free(reader);
}
