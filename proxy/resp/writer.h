/* writer.h: encoding replies and commands. `protocol` is 2 or 3. */
#pragma once

#include "base/buffer.h"

/* A type byte, a number and CRLF, which is how integers, bulks and aggregates all begin. */
void resp_header(struct buffer *out, char type, int64_t number);

void resp_status(struct buffer *out, const char *text);
/* The message starts with its code, as in "ERR syntax error". Users' text is safe to pass. */
void resp_error(struct buffer *out, const char *format, ...) PRINTF_LIKE(2);
void resp_verror(struct buffer *out, const char *format, va_list values)
    __attribute__((format(printf, 2, 0)));
void resp_integer(struct buffer *out, int64_t value);
void resp_bulk(struct buffer *out, struct slice bytes);
void resp_bulk_text(struct buffer *out, const char *text);
void resp_null(struct buffer *out, int protocol);
void resp_array(struct buffer *out, size_t count);
void resp_map(struct buffer *out, int protocol, size_t pairs);
/* Text for people, typed as INFO's is. */
void resp_text(struct buffer *out, int protocol, struct slice text);
void resp_command(struct buffer *out, struct args args);

/* The words of a command under construction, before their number is known. Zeroed, it is empty. */
struct words {
    struct buffer encoded;
    size_t count;
};

void words_add(struct words *words, struct slice word);
void words_add_text(struct words *words, const char *text);
void words_add_integer(struct words *words, int64_t value);
void words_add_all(struct words *words, const struct words *more);
/* Appends the words to `out` as a command, and empties them. */
void words_finish(struct words *words, struct buffer *out);
void words_free(struct words *words);

/* Words from C strings: WORDS("CONFIG", "GET", name). */
#define WORDS(...) words_of((const char *const[]){__VA_ARGS__, NULL})
struct words words_of(const char *const *texts);
