#include "archive/reader.h"

#include "archive/archive.h"
#include "archive/catalog.h"
#include "archive/disk.h"
#include "base/glob.h"
#include "base/own_prefix.h"
#include "coord/shared.h"
#include "settings/settings.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    MOST_COMMANDS_A_PAGE = 20000, /* so that a search which finds nothing still lets sweeps write */
};

enum list_word {
    LIST_DB = 1,
    LIST_MATCH,
    LIST_PASS,
    LIST_AFTER_MS,
    LIST_SERIES,
    LIST_RANGE,
};

enum fetch_word {
    FETCH_WITH_VALUES = 1,
    FETCH_PLACES,
};

struct place {
    int64_t file, offset;
};

/* While a question is being answered, the disk's thread has all of this to itself but `is_freed`. */
struct reader {
    redisReply *first_question; /* which the query points into */
    struct archive_query query;
    struct catalog catalog;
    char **folders; /* that are still to be searched */
    size_t folder_count;
    char upstream[RANDOM_ID_SIZE];

    /* The first is the file that passes share, or NULL. It stays open, so it may be renamed meanwhile. */
    char **paths;
    size_t path_count;
    FILE *shared_file, *other_file;
    size_t other_number;
    bool takes_any_redis;

    size_t current; /* the file that is being read */
    struct archive_cursor cursor;
    bool wants_batch, has_found_pass, has_listed;
    char last_foreign[RANDOM_ID_SIZE];
    int64_t foreign;
    EVP_MD *sha256;
    EVP_MD_CTX *hasher;

    redisReply *question;
    FILE *page;
    size_t page_items;
    char *page_bytes;
    size_t page_size;
    void (*done)(void *context, struct slice answer);
    void *context;
    bool is_freed;
};

/* Questions */

struct words reader_list(const struct archive_query *query, struct slice series, struct digest_range range)
{
    struct words words = WORDS("list");
    words_add_integer(&words, query->db);
    words_add(&words, query->match);
    words_add(&words, query->pass);
    words_add_integer(&words, query->after_ms);
    words_add(&words, series);
    words_add(&words, (struct slice){(const char *)&range, sizeof range});
    return words;
}

struct words reader_fetch(const struct copy *copies, size_t count, bool with_values)
{
    struct place places[READER_MOST_KEYS];
    count = MIN(count, COUNT_OF(places));
    for (size_t i = 0; i < count; i++)
        places[i] = (struct place){copies[i].file, copies[i].offset};
    struct words words = WORDS("fetch", with_values ? "1" : "0");
    words_add(&words, (struct slice){(const char *)places, count * sizeof *places});
    return words;
}

static bool is_listing(const struct reader *reader)
{
    return slice_is(value_bytes(value_at(reader->question, 0)), "list");
}

/* Which files there are */

static void add_text(char ***texts, size_t *count, char *text)
{
    *texts = alloc_resize(*texts, (*count + 1) * sizeof text);
    (*texts)[(*count)++] = text;
}

static void add_folder(struct reader *reader, char *folder)
{
    for (size_t i = 0; folder && i < reader->folder_count; i++) {
        if (strcmp(reader->folders[i], folder) == 0) {
            free(folder);
            return;
        }
    }
    if (folder)
        add_text(&reader->folders, &reader->folder_count, folder);
}

/* A pass that retention has removed is not missing. */
static void look_up_places(struct reader *reader)
{
    const struct archive_places *places = archive_places();
    memcpy(reader->upstream, places->upstream, RANDOM_ID_SIZE);
    add_text(&reader->paths, &reader->path_count, places->file ? alloc_printf("%s", places->file) : NULL);
    add_folder(reader, places->folder ? alloc_printf("%s", places->folder) : NULL);
    reader->catalog = catalog_read(CATALOG_EVERY_DB, 0);
    for (size_t i = 0; i < reader->catalog.count; i++) {
        struct listed_pass *listed = &reader->catalog.at[i];
        add_folder(reader, archive_folder_of(listed->path));
        listed->is_found = archive_is_local(listed->host, listed->path) &&
                           listed->origin.at_ms + settings->sweep_archive_retention_ms <= shared_now_ms();
    }
}

static void take_query(struct reader *reader)
{
    const redisReply *question = reader->first_question = reader->question;
    reader->query = (struct archive_query){
        .db = (int)value_integer(value_at(question, LIST_DB)),
        .match = value_bytes(value_at(question, LIST_MATCH)),
        .pass = value_bytes(value_at(question, LIST_PASS)),
        .after_ms = value_integer(value_at(question, LIST_AFTER_MS)),
    };
    if (!reader->takes_any_redis)
        look_up_places(reader);
}

static bool is_wanted_pass(const struct reader *reader, const struct batch_origin *origin)
{
    return reader->query.pass.size == 0 || slice_equal(reader->query.pass, slice_of(origin->pass));
}

/* Whether the catalog has the pass, or had it once. An origin without a time is a file's. */
static bool is_listed(const struct reader *reader, const struct batch_origin *origin)
{
    for (size_t i = 0; i < reader->catalog.count; i++) {
        const struct listed_pass *listed = &reader->catalog.at[i];
        if (strcmp(listed->origin.series, origin->series) == 0 &&
            (strcmp(listed->origin.pass, origin->pass) == 0 ||
             (listed->stands_for_more && origin->at_ms <= listed->origin.at_ms + CATALOG_TIME_SLACK_MS)))
            return true;
    }
    return false;
}

static void note_found(struct reader *reader, const struct batch_origin *origin)
{
    reader->has_found_pass |= reader->query.pass.size > 0 && is_wanted_pass(reader, origin);
    for (size_t i = 0; i < reader->catalog.count; i++)
        reader->catalog.at[i].is_found |= strcmp(reader->catalog.at[i].origin.pass, origin->pass) == 0;
}

static void search_folder(struct reader *reader, const char *path)
{
    struct slice series = value_bytes(value_at(reader->first_question, LIST_SERIES));
    DIR *folder = opendir(path);
    if (!folder)
        return; /* what is missing shows in the catalog */
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct batch_origin origin = {0};
        if (!archive_read_name(entry->d_name, &origin))
            continue;
        if (!is_wanted_pass(reader, &origin))
            note_found(reader, &origin);
        else if (!is_listed(reader, &origin))
            reader->foreign++;
        else if (slice_contains(series, slice_of(origin.series)))
            add_text(&reader->paths, &reader->path_count, alloc_printf("%s/%s", path, entry->d_name));
    }
    closedir(folder);
}

/* Sets errno if it returns NULL. */
static FILE *open_file(struct reader *reader, size_t number)
{
    reader->current = number;
    if (number > 0 && reader->other_file && reader->other_number != number) {
        (void)fclose(reader->other_file);
        reader->other_file = NULL;
    }
    FILE **file = number == 0 ? &reader->shared_file : &reader->other_file;
    errno = ENOENT;
    if (!*file && reader->paths[number])
        *file = fopen(reader->paths[number], "re");
    reader->other_number = number > 0 ? number : reader->other_number;
    return *file;
}

/* Listing copies */

/* A file that passes share is never trimmed, and may outlast the catalog, so there the address counts too.
 * Whoever names a file of an earlier version in the settings has asked for its copies. */
static bool is_from_this_redis(const struct reader *reader, const struct batch_origin *origin)
{
    return reader->takes_any_redis || !origin->series[0] || is_listed(reader, origin) ||
           (reader->current == 0 && strcmp(origin->upstream, reader->upstream) == 0);
}

static void judge_batch(struct reader *reader)
{
    const struct batch_origin *origin = &reader->cursor.origin;
    const struct archive_query *query = &reader->query;
    note_found(reader, origin);
    reader->wants_batch = (query->db == CATALOG_EVERY_DB || query->db == origin->db) &&
                          origin->at_ms >= query->after_ms && is_wanted_pass(reader, origin);
    if (reader->wants_batch && !is_from_this_redis(reader, origin)) {
        reader->wants_batch = false;
        reader->foreign += !reader->has_listed && strcmp(reader->last_foreign, origin->pass) != 0;
        memcpy(reader->last_foreign, origin->pass, RANDOM_ID_SIZE);
    }
    if (!reader->wants_batch)
        archive_cursor_skip_batch(&reader->cursor);
}

static void list_copy(struct reader *reader, struct digest_range range)
{
    const struct archive_cursor *cursor = &reader->cursor;
    if (cursor->is_withdrawn || own_key_is(cursor->key) || !glob_match(reader->query.match, cursor->key))
        return;
    struct copy copy = {.at_ms = cursor->origin.at_ms,
                        .offset = cursor->offset,
                        .db = cursor->origin.db,
                        .file = (uint32_t)reader->current,
                        .bytes = (uint32_t)MIN(cursor->bytes, UINT32_MAX)};
    unsigned char digest[EVP_MAX_MD_SIZE];
    EVP_DigestInit_ex(reader->hasher, reader->sha256, NULL);
    EVP_DigestUpdate(reader->hasher, cursor->key.data, cursor->key.size);
    EVP_DigestFinal_ex(reader->hasher, digest, NULL);
    memcpy(copy.digest, digest, sizeof copy.digest);
    if (digest_is_in(range, &copy))
        reader->page_items += fwrite(&copy, sizeof copy, 1, reader->page);
}

/* Moves on by one command or one file. */
static int list_next(struct reader *reader, struct digest_range range)
{
    struct archive_cursor *cursor = &reader->cursor;
    if (!cursor->file) {
        if (!(cursor->file = open_file(reader, reader->current))) {
            bool may_be_missing = errno == ENOENT && !reader->takes_any_redis;
            reader->current += may_be_missing;
            return may_be_missing ? 0 : errno;
        }
        rewind(cursor->file);
        reader->wants_batch = false;
    }
    int error = archive_cursor_next(cursor);
    if (error)
        return error;
    if (cursor->item == ITEM_ORIGIN) {
        judge_batch(reader);
    } else if (cursor->item == ITEM_COPY && reader->wants_batch) {
        list_copy(reader, range);
    } else if (cursor->item == ITEM_END) {
        archive_cursor_free(cursor);
        reader->current++;
    }
    return 0;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static int list_page(struct reader *reader)
{
    struct digest_range range = EVERY_DIGEST;
    struct slice given = value_bytes(value_at(reader->question, LIST_RANGE));
    memcpy(&range, given.data, MIN(given.size, sizeof range));
    while (reader->folder_count > 0) {
        char *folder = reader->folders[--reader->folder_count];
        search_folder(reader, folder);
        free(folder);
        qsort(reader->paths + 1, reader->path_count - 1, sizeof *reader->paths, by_path);
    }
    int error = 0;
    for (int commands = 0;
         !error && commands < MOST_COMMANDS_A_PAGE && reader->current < reader->path_count &&
         reader->page_items < READER_PAGE_BYTES / sizeof(struct copy);
         commands++)
        error = list_next(reader, range);
    return error;
}

static void write_listed(struct reader *reader, struct slice copies, struct buffer *answer)
{
    bool is_last = reader->current == reader->path_count;
    struct buffer passes = {0};
    for (size_t i = 0; is_last && i < reader->catalog.count; i++)
        if (reader->catalog.at[i].is_found)
            buffer_printf(&passes, "%s ", reader->catalog.at[i].origin.pass);
    resp_array(answer, LISTED_FOREIGN + 1);
    resp_bulk(answer, copies);
    resp_integer(answer, is_last);
    resp_bulk(answer, buffer_slice(&passes));
    resp_integer(answer, reader->has_found_pass);
    resp_integer(answer, reader->foreign);
    buffer_free(&passes);
    reader->has_listed |= is_last;
}

/* Fetching copies */

static void write_word(struct reader *reader, struct slice word)
{
    (void)fprintf(reader->page, "$%zu\r\n", word.size);
    (void)fwrite(word.size ? word.data : "", 1, word.size, reader->page);
    (void)fputs("\r\n", reader->page);
    reader->page_items++;
}

static int fetch_page(struct reader *reader)
{
    struct slice places = value_bytes(value_at(reader->question, FETCH_PLACES));
    bool with_values = value_integer(value_at(reader->question, FETCH_WITH_VALUES));
    struct archived_key copy = {0};
    struct place place;
    int error = 0;
    for (size_t bytes = 0; !error && places.size >= sizeof place && bytes < READER_PAGE_BYTES;) {
        memcpy(&place, places.data, sizeof place);
        places = slice_from(places, sizeof place);
        FILE *file = (uint64_t)place.file < reader->path_count ? open_file(reader, (size_t)place.file) : NULL;
        error = file ? archive_file_read(file, place.offset, with_values, &copy) : ENOENT;
        write_word(reader, copy.key);
        write_word(reader, copy.expiry);
        write_word(reader, copy.value);
        bytes += copy.key.size + copy.value.size;
    }
    free((char *)copy.key.data);
    free((char *)copy.expiry.data);
    free((char *)copy.value.data);
    return error;
}

/* Answering */

static int work(void *context)
{
    struct reader *reader = context;
    reader->page_items = 0;
    reader->page = open_memstream(&reader->page_bytes, &reader->page_size);
    if (!reader->page)
        return ENOMEM;
    int error = is_listing(reader) ? list_page(reader) : fetch_page(reader);
    return fclose(reader->page) == 0 ? error : ENOMEM;
}

static void write_answer(struct reader *reader, int error, struct buffer *answer)
{
    struct slice page = {reader->page_bytes, reader->page_size};
    const char *path = reader->current < reader->path_count ? reader->paths[reader->current] : NULL;
    if (error) {
        resp_error(answer, "ERR cannot read the sweep archive %s on the host %s: %s", path ? path : "",
                   identity_own()->host.data, archive_error_text(error));
    } else if (is_listing(reader)) {
        write_listed(reader, page, answer);
    } else {
        resp_array(answer, reader->page_items);
        buffer_append(answer, page);
    }
    if (!is_listing(reader) || reader->current == reader->path_count)
        reader->current = 0;
}

static void on_worked(void *context, int error)
{
    struct reader *reader = context;
    struct buffer answer = {0};
    write_answer(reader, error, &answer);
    free(reader->page_bytes);
    reader->page_bytes = NULL;
    if (reader->question != reader->first_question)
        value_free(reader->question);
    reader->question = NULL;
    if (reader->is_freed)
        reader_free(reader);
    else
        reader->done(reader->context, buffer_slice(&answer));
    buffer_free(&answer);
}

void reader_answer(struct reader *reader, struct slice question,
                   void (*done)(void *context, struct slice answer), void *context)
{
    reader->question = value_decode(question);
    reader->done = done;
    reader->context = context;
    if (!reader->first_question)
        take_query(reader);
    disk_run(work, on_worked, reader);
}

struct reader *reader_new(const char *path)
{
    struct reader *reader = alloc_zeroed(sizeof *reader);
    reader->sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
    reader->hasher = EVP_MD_CTX_new();
    reader->takes_any_redis = path != NULL;
    if (path)
        add_text(&reader->paths, &reader->path_count, alloc_printf("%s", path));
    return reader;
}

static void free_texts(char **texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(texts[i]);
    free(texts);
}

void reader_free(struct reader *reader)
{
    reader->is_freed = true;
    if (reader->question)
        return; /* until the disk's thread is done with it */
    if (reader->shared_file)
        (void)fclose(reader->shared_file);
    if (reader->other_file)
        (void)fclose(reader->other_file);
    archive_cursor_free(&reader->cursor);
    free_texts(reader->paths, reader->path_count);
    free_texts(reader->folders, reader->folder_count);
    catalog_free(&reader->catalog);
    EVP_MD_CTX_free(reader->hasher);
    EVP_MD_free(reader->sha256);
    if (reader->first_question)
        value_free(reader->first_question);
    free(reader);
}
