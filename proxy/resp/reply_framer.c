#include "resp/reply_framer.h"

/* More than any server can hold, and small enough that sums of counts cannot overflow. */
#define LONGEST_AGGREGATE ((int64_t)1 << 40)

static bool read_length(struct slice line, int64_t *length)
{
    return slice_to_integer(slice_from(line, 1), length) && *length >= -1 && *length <= LONGEST_AGGREGATE;
}

/* Accounts for one line, given without its CRLF. */
static bool take_line(struct reply_framer *framer, struct slice line)
{
    bool nested = framer->values_owed > 0;
    uint64_t owed = nested ? framer->values_owed - 1 : 0;
    int64_t length = 0;
    char type = line.data[0];
    switch (type) {
    case '+':
    case '-':
    case ':':
    case '_':
    case ',':
    case '#':
    case '(':
        break;
    case '$':
    case '=':
    case '!':
        if (!read_length(line, &length))
            return false;
        framer->bulk_left = length < 0 ? 0 : (uint64_t)length + 2;
        break;
    case '*':
    case '~':
    case '>':
    case '%':
    case '|':
        if (!read_length(line, &length))
            return false;
        owed += (length < 0 ? 0 : (uint64_t)length) * (type == '%' || type == '|' ? 2 : 1);
        /* An attribute only precedes a value, and so does a push that Redis 7.0 sends in mid-reply. */
        if (type == '|' || (type == '>' && nested))
            owed++;
        break;
    default:
        return false;
    }
    framer->values_owed = owed;
    return true;
}

enum frame_status reply_framer_scan(struct reply_framer *framer, struct slice input, size_t *scanned)
{
    size_t at = 0;
    enum frame_status status = FRAME_INCOMPLETE;
    while (at < input.size && status == FRAME_INCOMPLETE) {
        if (framer->bulk_left == 0) {
            const char *newline = memchr(input.data + at, '\n', input.size - at);
            if (!newline)
                break;
            size_t size = (size_t)(newline - (input.data + at));
            if (size < 2 || newline[-1] != '\r' ||
                !take_line(framer, (struct slice){input.data + at, size - 1}))
                return FRAME_MALFORMED;
            at += size + 1;
        }
        size_t taken = framer->bulk_left < input.size - at ? framer->bulk_left : input.size - at;
        framer->bulk_left -= taken;
        at += taken;
        if (framer->bulk_left == 0 && framer->values_owed == 0)
            status = FRAME_COMPLETE;
    }
    *scanned = at;
    return status;
}

/* Splits a frame into its first line, without the type and CRLF, and the rest. */
static struct slice split_header(struct slice frame, struct slice *rest)
{
    struct slice line = SLICE("");
    *rest = frame;
    slice_split(rest, '\n', &line);
    return line.size < 2 ? SLICE("") : (struct slice){line.data + 1, line.size - 2};
}

bool frame_is_null(struct slice frame)
{
    return slice_equal(frame, SLICE("_\r\n")) || slice_equal(frame, SLICE("$-1\r\n")) ||
           slice_equal(frame, SLICE("*-1\r\n"));
}

bool frame_open(struct slice frame, struct slice *elements, size_t *count)
{
    int64_t length;
    if (frame.size == 0 || !memchr("*~%>", frame.data[0], 4) ||
        !slice_to_integer(split_header(frame, elements), &length) || length < 0)
        return false;
    *count = (size_t)length * (frame.data[0] == '%' ? 2 : 1);
    return true;
}

bool frame_next(struct slice *elements, struct slice *frame)
{
    struct reply_framer framer = {0};
    size_t size;
    if (reply_framer_scan(&framer, *elements, &size) != FRAME_COMPLETE)
        return false;
    *frame = (struct slice){elements->data, size};
    *elements = slice_from(*elements, size);
    return true;
}

struct slice frame_field(struct slice pairs, const char *name)
{
    struct slice elements, key, value;
    size_t count;
    if (frame_open(pairs, &elements, &count))
        while (frame_next(&elements, &key) && frame_next(&elements, &value))
            if (slice_is(frame_text(key), name))
                return value;
    return SLICE("");
}

struct slice frame_text(struct slice frame)
{
    struct slice body;
    struct slice header = split_header(frame, &body);
    if (frame.size == 0 || memchr("+-:,(", frame.data[0], 5))
        return header;
    size_t skipped = frame.data[0] == '=' ? sizeof "txt:" - 1 : 0;
    if (!memchr("$=!", frame.data[0], 3) || body.size < skipped + 2)
        return SLICE("");
    return (struct slice){body.data + skipped, body.size - skipped - 2};
}

int64_t frame_integer(struct slice frame)
{
    int64_t value;
    return slice_to_integer(frame_text(frame), &value) ? value : 0;
}
