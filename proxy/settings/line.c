#include "settings/line.h"

#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>

/* Files that were joined can have a byte order mark on any line, and one that was converted twice has two. */
struct slice line_take(struct slice *rest)
{
    while (slice_take_prefix(rest, "\xef\xbb\xbf"))
        continue;
    struct slice line = {rest->data, 0};
    while (line.size < rest->size && rest->data[line.size] != '\r' && rest->data[line.size] != '\n')
        line.size++;
    *rest = slice_from(*rest, line.size);
    slice_take_prefix(rest, "\r");
    slice_take_prefix(rest, "\n");
    return line;
}

void line_add(struct args *line, struct slice word)
{
    line->at = alloc_resize(line->at, (line->count + 1) * sizeof *line->at);
    line->at[line->count++] = slice_copy(word);
}

/* Text pasted from a web page can hold these. As part of a `never` pattern, they would protect nothing. */
static bool starts_with_lookalike(struct slice text)
{
    static const char *const lookalikes[] = {"\u201c", "\u201d", "\u201e", "\u2018", "\u2019", "\u00a0"};
    for (size_t i = 0; i < COUNT_OF(lookalikes); i++) {
        if (slice_starts_with(text, slice_of(lookalikes[i])))
            return true;
    }
    return false;
}

const char *line_split(struct args *line, struct slice text)
{
    for (;;) {
        while (text.size > 0 && isspace((unsigned char)text.data[0]))
            text = slice_from(text, 1);
        if (text.size == 0 || text.data[0] == '#')
            return NULL;
        if (starts_with_lookalike(text))
            return "a curly quote or a no-break space stands where a plain one belongs";
        struct buffer word = {0};
        enum quoted_result result = quoted_next(&text, &word);
        line_add(line, buffer_slice(&word));
        buffer_free(&word);
        if (result == QUOTED_UNBALANCED)
            return "unbalanced quotes";
    }
}

void line_free(struct args *line)
{
    for (size_t i = 0; i < line->count; i++)
        free((char *)line->at[i].data);
    free(line->at);
    *line = (struct args){0};
}

static bool needs_quotes(struct slice word)
{
    for (size_t i = 0; i < word.size; i++) {
        if (!isgraph((unsigned char)word.data[i]) || strchr("\"'#", word.data[i]))
            return true;
    }
    return word.size == 0;
}

void line_quote(struct slice word, struct buffer *out)
{
    if (!needs_quotes(word)) {
        buffer_append(out, word);
        return;
    }
    buffer_append(out, SLICE("\""));
    for (size_t i = 0; i < word.size; i++) {
        unsigned char byte = (unsigned char)word.data[i];
        if (isprint(byte))
            buffer_printf(out, "%s%c", byte == '"' || byte == '\\' ? "\\" : "", byte);
        else
            buffer_printf(out, "\\x%02x", byte);
    }
    buffer_append(out, SLICE("\""));
}
