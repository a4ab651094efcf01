#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>

/* UTF-8 */

/* Returns the size of the character that starts `text`, or 0. */
static size_t decode(struct slice text, uint32_t *point)
{
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const unsigned char *bytes = (const unsigned char *)text.data;
    *point = text.size ? bytes[0] : 0;
    if (*point < 0x80)
        return text.size ? 1 : 0;
    size_t size = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8 || size > text.size)
        return 0;
    *point &= 0x7fU >> size;
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *point = *point << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = *point >= 0xd800 && *point <= 0xdfff;
    return *point < smallest[size] || *point > 0x10ffff || surrogate ? 0 : size;
}

size_t utf8_character_size(struct slice text)
{
    uint32_t point;
    return decode(text, &point);
}

size_t utf8_printable_size(struct slice text)
{
    static const uint32_t hidden[][2] = {
        {0x0000, 0x001f},   /* controls */
        {0x007f, 0x009f},   /* more controls, among them one that starts a terminal's escape sequences */
        {0x00ad, 0x00ad},   /* the soft hyphen */
        {0x061c, 0x061c},   /* the Arabic direction mark */
        {0x200b, 0x200b},   /* the space without width */
        {0x200e, 0x200f},   /* direction marks */
        {0x2028, 0x202e},   /* line separators and direction overrides */
        {0x2060, 0x206f},   /* invisible operators and direction isolates */
        {0xfeff, 0xfeff},   /* the byte order mark */
        {0xfff9, 0xfffb},   /* annotations */
        {0xe0000, 0xe007f}, /* tags */
    };
    uint32_t point;
    size_t size = decode(text, &point);
    for (size_t i = 0; i < COUNT_OF(hidden) && point >= hidden[i][0]; i++)
        if (point <= hidden[i][1])
            return 0;
    return size;
}

bool utf8_is_valid(struct slice text)
{
    for (size_t size; (size = utf8_character_size(text)) > 0;)
        text = slice_from(text, size);
    return text.size == 0;
}

/* Words and quotes */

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
