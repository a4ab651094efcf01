#include "base/quoted.h"

#include <ctype.h>
#include <stdlib.h>

static char take(struct slice *rest)
{
    char byte = rest->data[0];
    *rest = slice_from(*rest, 1);
    return byte;
}

/* What a backslash between double quotes stands for, given the text after it. */
static char take_escape(struct slice *rest)
{
    static const char letters[] = "nrtba", meanings[] = "\n\r\t\b\a";
    char byte = take(rest);
    if (byte == 'x' && rest->size >= 2 && isxdigit((unsigned char)rest->data[0]) &&
        isxdigit((unsigned char)rest->data[1])) {
        char digits[] = {rest->data[0], rest->data[1], '\0'};
        *rest = slice_from(*rest, 2);
        return (char)strtol(digits, NULL, 16);
    }
    const char *letter = memchr(letters, byte, sizeof letters - 1);
    if (letter)
        byte = meanings[letter - letters];
    return byte;
}

static enum quoted_result take_quoted(struct slice *rest, char quote, struct buffer *word)
{
    while (rest->size > 0) {
        char byte = take(rest);
        if (byte == quote)
            return rest->size == 0 || isspace((unsigned char)rest->data[0]) ? QUOTED_WORD : QUOTED_UNBALANCED;
        if (byte == '\\' && rest->size > 0 && (quote == '"' || rest->data[0] == '\''))
            byte = take_escape(rest);
        buffer_append(word, (struct slice){&byte, 1});
    }
    return QUOTED_UNBALANCED;
}

enum quoted_result quoted_next(struct slice *rest, struct buffer *word)
{
    while (rest->size > 0 && isspace((unsigned char)rest->data[0]))
        take(rest);
    if (rest->size == 0)
        return QUOTED_END;
    while (rest->size > 0) {
        char byte = take(rest);
        if (byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n')
            break;
        if (byte == '"' || byte == '\'')
            return take_quoted(rest, byte, word);
        buffer_append(word, (struct slice){&byte, 1});
    }
    return QUOTED_WORD;
}
