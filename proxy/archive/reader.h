/* reader.h: reading the archives of this proxy's host for one restore, which may run on another proxy.
 *
 * So questions and answers are RESP arrays, and each answer is a page of about READER_PAGE_BYTES. A reader
 * opens only files in this proxy's own places, whatever it is asked, and answers one question at a time. */
#pragma once

#include "archive/latest.h"
#include "resp/value.h"
#include "resp/writer.h"

enum {
    READER_PAGE_BYTES = 64 * 1024,
    READER_MOST_KEYS = 500, /* in one question */
};

struct archive_query {
    int db; /* or CATALOG_EVERY_DB */
    struct slice match;
    struct slice pass; /* empty for any */
    int64_t after_ms;  /* 0 for any time. A copy from version 0.1 has neither pass nor time */
};

/* Asks for the next copies that the query and the range cover. The first such question also settles which
 * files are read: of those that belong to one pass, only the ones whose series is a word of `series`. */
struct words reader_list(const struct archive_query *query, struct slice series, struct digest_range range);

enum listed_field {
    LISTED_COPIES,   /* an array of struct copy, as bytes */
    LISTED_IS_LAST,  /* the next question starts again. Only then do the other fields count */
    LISTED_PASSES,   /* as words: the passes of the catalog that the reader has found */
    LISTED_HAS_PASS, /* that the query names */
    LISTED_FOREIGN,  /* how many passes it left out since they swept another Redis */
};

/* Asks for these copies. The answer has the key, the expiry and the value of the first few. */
struct words reader_fetch(const struct copy *copies, size_t count, bool with_values);

enum fetched_field {
    FETCHED_KEY,
    FETCHED_EXPIRY,
    FETCHED_VALUE,
    FETCHED_FIELDS,
};

/* With a path it reads that file alone, whichever Redis it is from. */
struct reader *reader_new(const char *path);
/* `done` runs later, unless the reader is freed first. The answer may be an error, and lives until then. */
void reader_answer(struct reader *reader, struct slice question,
                   void (*done)(void *context, struct slice answer), void *context);
void reader_free(struct reader *reader);
