#include "resp/request_framer.h"

#include "base/text.h"
#include "resp/writer.h"

#include <limits.h>
#include <stdio.h>

enum {
    LONGEST_LINE = 64 * 1024, /* as in Redis */
};

struct scan {
    struct slice input;
    const struct request_limits *limits;
    size_t at;
    bool sloppy; /* a line ended in something other than CRLF, which only some servers forgive */
    const char *error;
};

/* Both hold the last command only; freeing them first returns the memory of a huge one. */
static struct buffer word_slices;
static struct buffer encoded;

static enum frame_status refuse(struct scan *scan, const char *error)
{
    scan->error = error;
    return FRAME_MALFORMED;
}

/* Reads the number on the line at scan->at, or INT64_MIN if there is none. */
static enum frame_status read_odd_header(struct scan *scan, int64_t *number, const char *too_long)
{
    struct slice rest = slice_from(scan->input, scan->at);
    const char *end = memchr(rest.data, '\r', rest.size);
    if (!end)
        return rest.size > LONGEST_LINE ? refuse(scan, too_long) : FRAME_INCOMPLETE;
    size_t size = (size_t)(end - rest.data);
    if (size + 2 > rest.size)
        return FRAME_INCOMPLETE;
    if (size == 0 || !slice_to_integer((struct slice){rest.data + 1, size - 1}, number))
        *number = INT64_MIN;
    scan->sloppy |= end[1] != '\n';
    scan->at += size + 2;
    return FRAME_COMPLETE;
}

static inline enum frame_status read_header(struct scan *scan, int64_t *number, const char *too_long)
{
    /* Nearly every header has one or two digits. */
    const char *line = scan->input.data + scan->at;
    if (scan->input.size - scan->at < 5 || line[1] < '1' || line[1] > '9' || line[0] == '\r')
        return read_odd_header(scan, number, too_long);
    size_t digits = line[2] >= '0' && line[2] <= '9' ? 2 : 1;
    if (line[digits + 1] != '\r' || line[digits + 2] != '\n')
        return read_odd_header(scan, number, too_long);
    *number = digits == 1 ? line[1] - '0' : (line[1] - '0') * 10 + line[2] - '0';
    scan->at += digits + 3;
    return FRAME_COMPLETE;
}

static enum frame_status read_array_header(struct scan *scan, size_t *words)
{
    int64_t count;
    enum frame_status status = read_header(scan, &count, "too big mbulk count string");
    if (status != FRAME_COMPLETE)
        return status;
    if (count == INT64_MIN || count > INT_MAX)
        return refuse(scan, "invalid multibulk length");
    if (!scan->limits->signed_in && count > (int64_t)scan->limits->pre_auth_arguments)
        return refuse(scan, "unauthenticated multibulk length");
    if (count > (int64_t)scan->limits->arguments)
        return refuse(scan,
                      scan->limits->memory_limits_arguments
                          ? "invalid multibulk length (more arguments than total-buffer-limit has room for)"
                          : "invalid multibulk length (more arguments than max-arguments)");
    *words = count > 0 ? (size_t)count : 0;
    return FRAME_COMPLETE;
}

static enum frame_status refuse_type(struct scan *scan, char type)
{
    static char error[32];
    (void)snprintf(error, sizeof error, "expected '$', got '%c'", type == '\r' || type == '\n' ? ' ' : type);
    return refuse(scan, error);
}

static inline enum frame_status read_bulk(struct scan *scan, struct slice *word, size_t *needed)
{
    size_t start = scan->at;
    int64_t size;
    enum frame_status status = read_header(scan, &size, "too big bulk count string");
    if (status != FRAME_COMPLETE)
        return status;
    if (scan->input.data[start] != '$')
        return refuse_type(scan, scan->input.data[start]);
    if (size < 0 || (uint64_t)size > scan->limits->bulk_size)
        return refuse(scan, "invalid bulk length");
    if (!scan->limits->signed_in && (uint64_t)size > scan->limits->pre_auth_bulk_size)
        return refuse(scan, "unauthenticated bulk length");
    size_t end = scan->at + (size_t)size + 2;
    if (end > scan->limits->request_size)
        return refuse(scan, "invalid bulk length (the request is larger than max-request-size)");
    if (end > scan->input.size) {
        *needed = end;
        scan->at = start;
        return FRAME_INCOMPLETE;
    }
    *word = (struct slice){scan->input.data + scan->at, (size_t)size};
    scan->sloppy |= memcmp(scan->input.data + end - 2, "\r\n", 2) != 0;
    scan->at = end;
    return FRAME_COMPLETE;
}

/* Goes on from where the framer stands. Only a scan from the first byte collects the words. */
static enum frame_status read_array(struct request_framer *framer, struct scan *scan)
{
    bool collecting = framer->words_left == 0;
    enum frame_status status = collecting ? read_array_header(scan, &framer->words_left) : FRAME_COMPLETE;
    while (status == FRAME_COMPLETE && framer->words_left > 0) {
        struct slice word;
        status = read_bulk(scan, &word, &framer->needed);
        if (status != FRAME_COMPLETE)
            break;
        if (collecting)
            buffer_append(&word_slices, (struct slice){(const char *)&word, sizeof word});
        framer->words_left--;
    }
    framer->scanned = scan->at;
    return status;
}

static struct args collected_words(void)
{
    return (struct args){(struct slice *)(void *)word_slices.block, word_slices.end / sizeof(struct slice)};
}

static enum frame_status read_whole(struct scan *scan)
{
    struct request_framer fresh = {0};
    scan->at = 0;
    word_slices.end = 0;
    return read_array(&fresh, scan);
}

static enum frame_status read_multibulk(struct request_framer *framer, struct scan *scan,
                                        struct parsed *parsed)
{
    bool resumed = framer->words_left > 0;
    scan->at = resumed ? framer->scanned : 0;
    enum frame_status status = read_array(framer, scan);
    if (status == FRAME_COMPLETE && resumed)
        status = read_whole(scan);
    parsed->frame = (struct slice){scan->input.data, scan->at};
    if (status == FRAME_COMPLETE && scan->sloppy) {
        buffer_free(&encoded);
        resp_command(&encoded, collected_words());
        parsed->frame = buffer_slice(&encoded);
    }
    return status;
}

static bool encode_line(struct slice line)
{
    struct words words = {0};
    struct buffer word = {0};
    enum quoted_result result;
    while ((result = quoted_next(&line, &word)) == QUOTED_WORD) {
        words_add(&words, buffer_slice(&word));
        buffer_free(&word);
    }
    buffer_free(&word);
    buffer_free(&encoded);
    words_finish(&words, &encoded);
    return result == QUOTED_END;
}

static enum frame_status read_inline(struct request_framer *framer, struct scan *scan, struct parsed *parsed)
{
    /* Redis looks for the newline with strchr, so a line with a NUL in it never ends. */
    struct slice fresh = slice_from(scan->input, framer->scanned);
    size_t before_nul = strnlen(fresh.data, fresh.size);
    const char *newline = memchr(fresh.data, '\n', before_nul);
    if (!newline) {
        framer->scanned += before_nul;
        return scan->input.size > LONGEST_LINE ? refuse(scan, "too big inline request") : FRAME_INCOMPLETE;
    }
    scan->at = (size_t)(newline - scan->input.data) + 1;
    if (!encode_line((struct slice){scan->input.data, scan->at - 1}))
        return refuse(scan, "unbalanced quotes in request");
    parsed->frame = buffer_slice(&encoded);
    struct scan again = {.input = parsed->frame, .limits = scan->limits};
    return read_whole(&again) == FRAME_COMPLETE ? FRAME_COMPLETE : refuse(scan, again.error);
}

enum frame_status request_framer_next(struct request_framer *framer, struct slice input,
                                      const struct request_limits *limits, struct parsed *parsed)
{
    if (input.size == 0 || input.size < framer->needed)
        return FRAME_INCOMPLETE;
    if (word_slices.capacity > LONGEST_LINE)
        buffer_free(&word_slices);
    word_slices.end = 0;

    struct scan scan = {.input = input, .limits = limits};
    enum frame_status status =
        input.data[0] == '*' ? read_multibulk(framer, &scan, parsed) : read_inline(framer, &scan, parsed);
    parsed->args = collected_words();
    parsed->consumed = scan.at;
    parsed->error = scan.error;
    if (status == FRAME_COMPLETE)
        *framer = (struct request_framer){0};
    return status;
}
