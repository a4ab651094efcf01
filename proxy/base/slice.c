#include "base/slice.h"

#include <ctype.h>
#include <strings.h>

bool slice_is(struct slice slice, const char *keyword)
{
    return slice.size == strlen(keyword) &&
           (slice.size == 0 || strncasecmp(slice.data, keyword, slice.size) == 0);
}

bool slice_take_prefix(struct slice *slice, const char *prefix)
{
    size_t size = strlen(prefix);
    if (slice->size < size || !slice_is((struct slice){slice->data, size}, prefix))
        return false;
    *slice = slice_from(*slice, size);
    return true;
}

bool slice_to_integer(struct slice slice, int64_t *value)
{
    bool negative = slice.size > 0 && slice.data[0] == '-';
    size_t first = negative ? 1 : 0;
    if (slice.size == first || (slice.data[first] == '0' && slice.size > 1))
        return false;

    /* Summed as a negative number, which has room for INT64_MIN. */
    int64_t sum = 0;
    for (size_t i = first; i < slice.size; i++) {
        int digit = slice.data[i] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(sum, 10, &sum) ||
            __builtin_sub_overflow(sum, digit, &sum))
            return false;
    }
    if (!negative && sum == INT64_MIN)
        return false;
    *value = negative ? sum : -sum;
    return true;
}

bool slice_split(struct slice *rest, char separator, struct slice *part)
{
    if (rest->size == 0)
        return false;
    const char *found = memchr(rest->data, separator, rest->size);
    *part = (struct slice){rest->data, found ? (size_t)(found - rest->data) : rest->size};
    *rest = slice_from(*rest, part->size + (found ? 1 : 0));
    return true;
}

char *alloc_lower_case(struct slice text)
{
    char *lower = alloc_copy(text.data, text.size);
    for (size_t i = 0; i < text.size; i++)
        lower[i] = (char)tolower((unsigned char)lower[i]);
    return lower;
}
