#include "admin/excerpt.h"

#include "resp/reply_framer.h"
#include "resp/writer.h"

#include <sys/param.h>

/* The packed form is the number of words, and then each word's size and first bytes. */

static char *put_number(char *at, size_t number)
{
    return mempcpy(at, &number, sizeof number);
}

static size_t take_number(struct slice *packed)
{
    size_t number;
    memcpy(&number, packed->data, sizeof number);
    *packed = slice_from(*packed, sizeof number);
    return number;
}

void excerpt_pack(struct args args, struct buffer *packed)
{
    size_t count = MIN(args.count, EXCERPT_MOST_WORDS), size = (count + 1) * sizeof(size_t);
    for (size_t i = 0; i < count; i++)
        size += MIN(args.at[i].size, EXCERPT_LONGEST_WORD);
    char *at = put_number(buffer_reserve(packed, size), args.count);
    for (size_t i = 0; i < count; i++)
        at = mempcpy(put_number(at, args.at[i].size), args.at[i].data,
                     MIN(args.at[i].size, EXCERPT_LONGEST_WORD));
    packed->end += size;
}

void excerpt_read_frame(struct slice frame, struct excerpt *excerpt)
{
    struct slice rest = {0}, word;
    excerpt->full_count = 0;
    frame_open(frame, &rest, &excerpt->full_count);
    for (excerpt->count = 0; excerpt->count < EXCERPT_MOST_WORDS && frame_next(&rest, &word);
         excerpt->count++) {
        struct slice text = frame_text(word);
        excerpt->full_sizes[excerpt->count] = text.size;
        excerpt->words[excerpt->count] = (struct slice){text.data, MIN(text.size, EXCERPT_LONGEST_WORD)};
    }
}

void excerpt_unpack(struct slice packed, struct excerpt *excerpt)
{
    excerpt->full_count = take_number(&packed);
    for (excerpt->count = 0; packed.size > 0; excerpt->count++) {
        size_t size = excerpt->full_sizes[excerpt->count] = take_number(&packed);
        excerpt->words[excerpt->count] = (struct slice){packed.data, MIN(size, EXCERPT_LONGEST_WORD)};
        packed = slice_from(packed, excerpt->words[excerpt->count].size);
    }
}

void excerpt_append_word(struct slice start, size_t full_size, struct buffer *out)
{
    buffer_append(out, start);
    if (full_size > start.size)
        buffer_printf(out, "... (%zu more bytes)", full_size - start.size);
}

void excerpt_write(const struct excerpt *excerpt, size_t shown, struct buffer *out)
{
    size_t count = MIN(excerpt->count, shown + 1);
    resp_array(out, count);
    for (size_t i = 0; i < count; i++) {
        struct buffer word = {0};
        if (i == shown)
            buffer_append(&word, SLICE("(redacted)"));
        else if (i == excerpt->count - 1 && excerpt->full_count > excerpt->count)
            buffer_printf(&word, "... (%zu more arguments)", excerpt->full_count - i);
        else
            excerpt_append_word(excerpt->words[i], excerpt->full_sizes[i], &word);
        resp_bulk(out, buffer_slice(&word));
        buffer_free(&word);
    }
}
