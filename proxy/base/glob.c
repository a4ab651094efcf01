/* Stars cut a pattern into runs of elements, each of which matches one byte. The first run must match at the
 * start of the text and the last at its end, and those between are found from left to right. */
#include "base/glob.h"

#include <stdlib.h>

enum {
    MOST_PLAIN_STEPS =
        1 << 16, /* up to here, trying a run at every place is quicker than preparing a search */
};

struct run {
    struct slice pattern;
    size_t length; /* in elements */
    bool is_literal;
};

/* `at` is just past the opening bracket, and moves past the closing one. An unclosed set ends the pattern. */
static bool set_holds(struct slice pattern, size_t *at, char wanted)
{
    const char *p = pattern.data;
    size_t i = *at;
    bool negated = i < pattern.size && p[i] == '^';
    bool found = false;
    for (i += negated ? 1 : 0; i < pattern.size && p[i] != ']'; i++) {
        if (p[i] == '\\' && i + 1 < pattern.size) {
            found |= p[++i] == wanted;
        } else if (i + 2 < pattern.size && p[i + 1] == '-') {
            found |= (p[i] <= wanted && wanted <= p[i + 2]) || (p[i + 2] <= wanted && wanted <= p[i]);
            i += 2;
        } else {
            found |= p[i] == wanted;
        }
    }
    *at = i < pattern.size ? i + 1 : i;
    return found != negated;
}

/* Matches one byte against the pattern's element at `at`, and moves past that element. */
static bool element_matches(struct slice pattern, size_t *at, char wanted)
{
    char element = pattern.data[(*at)++];
    if (element == '?')
        return true;
    if (element == '[')
        return set_holds(pattern, at, wanted);
    if (element == '\\' && *at < pattern.size)
        element = pattern.data[(*at)++];
    return element == wanted;
}

/* Takes all before the next star. */
static struct run take_run(struct slice *pattern)
{
    struct run run = {{pattern->data, 0}, 0, true};
    for (; run.pattern.size < pattern->size && pattern->data[run.pattern.size] != '*'; run.length++) {
        char first = pattern->data[run.pattern.size];
        run.is_literal &= first != '?' && first != '[' && first != '\\';
        element_matches(*pattern, &run.pattern.size, 0);
    }
    *pattern = slice_from(*pattern, run.pattern.size);
    return run;
}

/* Matches the elements before the next star, and moves past them in both. */
static bool take_match(struct slice *pattern, struct slice *text)
{
    size_t at = 0, matched = 0;
    while (at < pattern->size && pattern->data[at] != '*')
        if (matched == text->size || !element_matches(*pattern, &at, text->data[matched++]))
            return false;
    *pattern = slice_from(*pattern, at);
    *text = slice_from(*text, matched);
    return true;
}

/* Bit i of `alive` says that the run's first i + 1 elements match the bytes that end here. Each byte moves
 * all bits up by one, and keeps those whose element it matches (the shift-and method). */
static const char *search_by_bits(struct run run, struct slice text)
{
    size_t words = (run.length + 63) / 64, last = run.length - 1;
    uint64_t *matches = alloc_zeroed((256 + 1) * words * sizeof *matches), *alive = matches + 256 * words;
    for (size_t byte = 0; byte < 256; byte++)
        for (size_t at = 0, i = 0; i < run.length; i++)
            matches[byte * words + i / 64] |= (uint64_t)element_matches(run.pattern, &at, (char)byte)
                                              << i % 64;
    const char *found = NULL;
    for (size_t end = 0; end < text.size && !found; end++) {
        const uint64_t *mask = matches + (unsigned char)text.data[end] * words;
        for (size_t i = words; i-- > 0;)
            alive[i] = (alive[i] << 1 | (i > 0 ? alive[i - 1] >> 63 : 1)) & mask[i];
        found = alive[last / 64] >> last % 64 & 1 ? text.data + end - last : NULL;
    }
    free(matches);
    return found;
}

/* Where the run first matches, or NULL. The text is at least as long as the run. */
static const char *search(struct run run, struct slice text)
{
    size_t places = text.size - run.length + 1;
    if (run.is_literal)
        return memmem(text.data, text.size, run.pattern.data, run.length);
    if (places > 256 && places * run.pattern.size > MOST_PLAIN_STEPS)
        return search_by_bits(run, text);
    for (size_t i = 0; i < places; i++) {
        struct slice pattern = run.pattern, rest = slice_from(text, i);
        if (take_match(&pattern, &rest))
            return text.data + i;
    }
    return NULL;
}

bool glob_match(struct slice pattern, struct slice text)
{
    if (!take_match(&pattern, &text))
        return false;
    while (pattern.size > 0) {
        pattern = slice_from(pattern, 1);
        struct run run = take_run(&pattern);
        if (run.length > text.size)
            return false;
        if (pattern.size == 0) {
            text = slice_from(text, text.size - run.length);
            return take_match(&run.pattern, &text);
        }
        const char *found = run.length > 0 ? search(run, text) : text.data;
        if (!found)
            return false;
        text = slice_from(text, (size_t)(found - text.data) + run.length);
    }
    return text.size == 0;
}

bool glob_match_name(struct slice pattern, const char *name)
{
    char *lower = alloc_lower_case(pattern);
    bool matches = glob_match((struct slice){lower, pattern.size}, slice_of(name));
    free(lower);
    return matches;
}
