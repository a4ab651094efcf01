#include "archive/resp_file.h"

#include <stdlib.h>
#include <sys/param.h>

bool resp_file_take(FILE *file, int wanted)
{
    int byte = getc_unlocked(file);
    if (byte != wanted)
        (void)ungetc(byte, file);
    return byte == wanted;
}

static bool take_line_end(FILE *file)
{
    return resp_file_take(file, '\r') && resp_file_take(file, '\n');
}

static bool take_header(FILE *file, char type, off_t *number)
{
    if (!resp_file_take(file, type))
        return false;
    int byte;
    for (*number = 0; (byte = getc_unlocked(file)) >= '0' && byte <= '9' && *number <= UINT32_MAX;)
        *number = *number * 10 + (byte - '0');
    (void)ungetc(byte, file);
    return take_line_end(file);
}

bool resp_file_begin_command(FILE *file, off_t *words)
{
    return take_header(file, '*', words);
}

static bool skip_bytes(FILE *file, off_t count)
{
    char discarded[BUFSIZ];
    if (count > BUFSIZ)
        return fseeko(file, count, SEEK_CUR) == 0;
    return fread(discarded, 1, (size_t)count, file) == (size_t)count;
}

bool resp_file_skip_words(FILE *file, off_t count)
{
    for (off_t size; count > 0; count--)
        if (!take_header(file, '$', &size) || !skip_bytes(file, size) || !take_line_end(file))
            return false;
    return true;
}

/* The memory grows with what is really there, as a damaged header may announce gigabytes. */
bool resp_file_read_word(FILE *file, struct slice *word)
{
    off_t size;
    if (!take_header(file, '$', &size))
        return false;
    char *bytes = (char *)word->data;
    size_t done = 0, wanted = 0;
    do {
        wanted = MIN((size_t)size, 2 * wanted + BUFSIZ);
        bytes = alloc_resize(bytes, wanted + 1);
        done += fread(bytes + done, 1, wanted - done, file);
    } while (done == wanted && done < (size_t)size);
    bytes[done] = '\0';
    *word = (struct slice){bytes, done};
    return done == (size_t)size && take_line_end(file);
}
