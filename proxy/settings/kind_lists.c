/* kind_lists.c: the settings that list keys, patterns or prefixes. Each word is an entry, and so is each line
 * of a word, which is how PROXY CONFIG shows and takes several. */
#include "base/glob.h"
#include "base/own_prefix.h"
#include "settings/kind.h"
#include "settings/line.h"

enum {
    MOST_ENTRIES = 1000, /* each is compared with the key of every write */
};

/* `check` may shorten the entry. It returns NULL, or what is wrong. */
static bool parse_entries(const struct given *given, struct args *list,
                          const char *(*check)(struct slice *entry))
{
    for (size_t i = 0; i < given->words.count; i++) {
        if (given->words.at[i].size == 0)
            line_free(list);
        for (struct slice rest = given->words.at[i]; rest.size > 0;) {
            struct slice entry = line_take(&rest);
            if (entry.size == 0)
                continue;
            if (!kind_complain(list->count == MOST_ENTRIES ? "it has more than the limit of 1000 entries"
                                                           : check(&entry),
                               given))
                return false;
            line_add(list, entry);
        }
    }
    return true;
}

static void format_entries(const struct args *list, const char *suffix, struct buffer *out)
{
    for (size_t i = 0; i < list->count; i++) {
        buffer_append(out, slice_of(i ? "\n" : ""));
        buffer_append(out, list->at[i]);
        buffer_append(out, slice_of(suffix));
    }
}

static void format_list(const void *value, struct buffer *out)
{
    format_entries(value, "", out);
}

static void free_list(void *value)
{
    line_free(value);
}

static const char *check_pattern(struct slice *pattern)
{
    return pattern->size > GLOB_LONGEST ? "a pattern is longer than the limit of 1024 bytes" : NULL;
}

static bool parse_patterns(const struct given *given, void *value)
{
    return parse_entries(given, value, check_pattern);
}

const struct kind kind_patterns = {
    .placeholder = "PATTERN",
    .accepts = "a glob pattern",
    .size = sizeof(struct args),
    .repeats = true,
    .parse = parse_patterns,
    .format = format_list,
    .free = free_list,
};

static const char *check_key(struct slice *key)
{
    return own_key_is(*key) ? "that key is the proxy's own" : NULL;
}

static bool parse_keys(const struct given *given, void *value)
{
    return parse_entries(given, value, check_key);
}

const struct kind kind_keys = {
    .placeholder = "KEY",
    .accepts = "a key that does not start with " OWN_PREFIX,
    .size = sizeof(struct args),
    .repeats = true,
    .parse = parse_keys,
    .format = format_list,
    .free = free_list,
};

/* Redis tracks keys by literal prefix, so any other wildcard would silently match nothing. */
static const char *check_prefix(struct slice *prefix)
{
    if (prefix->data[--prefix->size] != '*')
        return "it does not end in *";
    for (size_t i = 0; i < prefix->size; i++) {
        if (memchr("*?[\\", prefix->data[i], 4))
            return "only the final * may be a wildcard";
    }
    return own_key_is(*prefix) ? "those keys are the proxy's own" : NULL;
}

static bool parse_prefixes(const struct given *given, void *value)
{
    return parse_entries(given, value, check_prefix);
}

static void format_prefixes(const void *value, struct buffer *out)
{
    format_entries(value, "*", out);
}

const struct kind kind_prefixes = {
    .placeholder = "PREFIX*",
    .accepts = "a prefix followed by *, or * for every key",
    .size = sizeof(struct args),
    .repeats = true,
    .parse = parse_prefixes,
    .format = format_prefixes,
    .free = free_list,
};
