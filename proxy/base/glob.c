#include "base/glob.h"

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

bool glob_match(struct slice pattern, struct slice text)
{
    /* Only the last star ever needs to take more, so no pattern costs more than pattern x text steps. */
    size_t at = 0, after_star = 0, star_end = 0;
    for (size_t i = 0; i < text.size;) {
        if (at < pattern.size && pattern.data[at] == '*') {
            after_star = ++at;
            star_end = i;
            if (at == pattern.size)
                return true;
        } else if (at < pattern.size && element_matches(pattern, &at, text.data[i])) {
            i++;
        } else if (after_star) {
            at = after_star;
            i = ++star_end;
        } else {
            return false;
        }
    }
    while (at < pattern.size && pattern.data[at] == '*')
        at++;
    return at == pattern.size;
}
