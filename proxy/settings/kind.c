#include "base/glob.h"
#include "base/own_prefix.h"
#include "settings/line.h"
#include "settings/table.h"
#include "settings/units.h"

#include <inttypes.h>
#include <stdlib.h>

bool kind_complain(const char *problem, const struct given *given)
{
    if (problem)
        buffer_printf(given->problem, "%s", problem);
    return !problem;
}

static bool parse_switch(const struct given *given, void *value)
{
    *(bool *)value = slice_is(given->words.at[0], "yes");
    return *(bool *)value || slice_is(given->words.at[0], "no");
}

static void format_switch(const void *value, struct buffer *out)
{
    buffer_printf(out, "%s", *(const bool *)value ? "yes" : "no");
}

const struct kind kind_switch = {
    .placeholder = "yes|no",
    .accepts = "yes or no",
    .size = sizeof(bool),
    .parse = parse_switch,
    .format = format_switch,
};

/* Defines a kind whose value is an enum, given the enum's names in order. */
#define CHOICE_KIND(kind_name, type, names, last, placeholder_text, accepts_text)                            \
    static bool parse_##kind_name(const struct given *given, void *value)                                    \
    {                                                                                                        \
        for (*(type *)value = 0; *(type *)value <= (last); ++*(type *)value) {                               \
            if (slice_is(given->words.at[0], (names)[*(type *)value]))                                       \
                return true;                                                                                 \
        }                                                                                                    \
        return false;                                                                                        \
    }                                                                                                        \
    static void format_##kind_name(const void *value, struct buffer *out)                                    \
    {                                                                                                        \
        buffer_printf(out, "%s", (names)[*(const type *)value]);                                             \
    }                                                                                                        \
    const struct kind kind_name = {placeholder_text, accepts_text, sizeof(type), .parse = parse_##kind_name, \
                                   .format = format_##kind_name}

static const char *const auto_switch_names[] = {"auto", "yes", "no"};

CHOICE_KIND(kind_log_level, enum log_level, log_level_names, LEVEL_ERROR, "LEVEL",
            "debug, info, warning or error");
CHOICE_KIND(kind_log_format, enum log_format, log_format_names, LOG_FORMAT_JSON, "text|json", "text or json");
CHOICE_KIND(kind_auto_switch, enum auto_switch, auto_switch_names, SWITCH_NO, "auto|yes|no",
            "auto, yes or no");

static bool parse_in_range(bool (*read)(struct slice, int64_t *), const struct given *given, int64_t *value)
{
    int64_t least, most;
    return read(slice_of(given->setting->least), &least) && read(slice_of(given->setting->most), &most) &&
           read(given->words.at[0], value) && *value >= least && *value <= most;
}

static bool parse_number(const struct given *given, void *value)
{
    return parse_in_range(slice_to_integer, given, value);
}

static void format_number(const void *value, struct buffer *out)
{
    buffer_printf(out, "%" PRId64, *(const int64_t *)value);
}

const struct kind kind_number = {
    .placeholder = "N",
    .accepts = "an integer",
    .size = sizeof(int64_t),
    .parse = parse_number,
    .format = format_number,
};

static bool parse_duration(const struct given *given, void *value)
{
    return kind_complain(units_duration_ambiguity(given->words.at[0]), given) &&
           parse_in_range(units_parse_duration, given, value);
}

static void format_duration(const void *value, struct buffer *out)
{
    units_format_duration(*(const int64_t *)value, out);
}

const struct kind kind_duration = {
    .placeholder = "DURATION",
    .accepts = "a duration (a number with ms, s, m, h, d or w)",
    .size = sizeof(int64_t),
    .parse = parse_duration,
    .format = format_duration,
};

static bool parse_size(const struct given *given, void *value)
{
    return parse_in_range(units_parse_size, given, value);
}

static void format_size(const void *value, struct buffer *out)
{
    units_format_size(*(const int64_t *)value, out);
}

const struct kind kind_size = {
    .placeholder = "SIZE",
    .accepts = "a size (bytes, or a number with kb, mb or gb)",
    .size = sizeof(int64_t),
    .parse = parse_size,
    .format = format_size,
};

static bool parse_stamp_limit(const struct given *given, void *value)
{
    struct stamp_limit *limit = value;
    limit->is_auto = slice_is(given->words.at[0], "auto");
    return limit->is_auto || limit_parse(given->words.at[0], units_parse_size, &limit->kept);
}

static void format_stamp_limit(const void *value, struct buffer *out)
{
    const struct stamp_limit *limit = value;
    if (limit->is_auto)
        buffer_printf(out, "auto");
    else if (limit->kept.percent > 0)
        buffer_printf(out, "%g%%", limit->kept.percent);
    else
        format_size(&limit->kept.amount, out);
}

const struct kind kind_stamp_limit = {
    .placeholder = "auto|N%|SIZE",
    .accepts =
        "auto, a percentage up to 100%, a size (bytes, or a number with kb, mb or gb), or 0 for no limit",
    .size = sizeof(struct stamp_limit),
    .parse = parse_stamp_limit,
    .format = format_stamp_limit,
};

/* Whoever writes 0 may mean "no limit" or "nothing at all", and a wrong guess would delete keys. */
static bool parse_count_limit(const struct given *given, void *value)
{
    struct slice word = given->words.at[0];
    return word.size == 0 || slice_is(word, "none") ||
           (limit_parse(word, slice_to_integer, value) && limit_is_set(*(struct limit *)value));
}

static void format_count_limit(const void *value, struct buffer *out)
{
    const struct limit *limit = value;
    if (limit->percent > 0)
        buffer_printf(out, "%g%%", limit->percent);
    else if (limit->amount)
        format_number(&limit->amount, out);
}

const struct kind kind_count_limit = {
    .placeholder = "N|N%",
    .accepts = "an integer above 0, a percentage above 0% and up to 100%, or none",
    .size = sizeof(struct limit),
    .parse = parse_count_limit,
    .format = format_count_limit,
};

static bool parse_text(const struct given *given, void *value)
{
    struct slice text = given->words.at[0];
    *(char **)value = text.size ? alloc_copy(text.data, text.size) : NULL;
    return kind_complain(slice_contains(text, SLICE("\0")) ? "it holds a NUL" : NULL, given);
}

static void format_text(const void *value, struct buffer *out)
{
    const char *text = *(char *const *)value;
    buffer_printf(out, "%s", text ? text : "");
}

static void format_secret(const void *value, struct buffer *out)
{
    buffer_printf(out, "%s", *(char *const *)value ? SECRET_MASK : "");
}

static void free_text(void *value)
{
    free(*(char **)value);
}

const struct kind kind_name = {
    .placeholder = "NAME",
    .accepts = "a name",
    .size = sizeof(char *),
    .parse = parse_text,
    .format = format_text,
    .free = free_text,
};
const struct kind kind_file = {
    .placeholder = "FILE",
    .accepts = "a path",
    .size = sizeof(char *),
    .parse = parse_text,
    .format = format_text,
    .free = free_text,
};
const struct kind kind_secret = {
    .placeholder = "PASSWORD",
    .accepts = "a password",
    .size = sizeof(char *),
    .parse = parse_text,
    .format = format_secret,
    .free = free_text,
};

static bool parse_key(const struct given *given, void *value)
{
    struct slice key = given->words.at[0];
    if (key.size == 0)
        return kind_complain("it cannot be empty", given);
    *(struct slice *)value = slice_copy(key);
    return !own_key_is(key);
}

static void format_key(const void *value, struct buffer *out)
{
    buffer_append(out, *(const struct slice *)value);
}

static void free_key(void *value)
{
    free((char *)((struct slice *)value)->data);
}

const struct kind kind_key = {
    .placeholder = "KEY",
    .accepts = "a key that does not start with " OWN_PREFIX,
    .size = sizeof(struct slice),
    .parse = parse_key,
    .format = format_key,
    .free = free_key,
};

static bool parse_addresses(const struct given *given, void *value)
{
    for (size_t i = 0; i < given->words.count; i++) {
        struct address address;
        if (given->words.at[i].size == 0 || slice_is(given->words.at[i], "none"))
            continue;
        if (!kind_complain(address_parse(given->words.at[i], &address), given))
            return false;
        address_list_add(value, &address);
    }
    return true;
}

static void format_addresses(const void *value, struct buffer *out)
{
    address_list_format(value, " ", out);
}

static void free_addresses(void *value)
{
    free(((struct address_list *)value)->at);
}

#define ADDRESS_FORMS "host:port, [::1]:port, unix:PATH or none"

const struct kind kind_address = {
    .placeholder = "ADDR",
    .accepts = ADDRESS_FORMS,
    .size = sizeof(struct address_list),
    .parse = parse_addresses,
    .format = format_addresses,
    .free = free_addresses,
};
const struct kind kind_addresses = {
    .placeholder = "ADDR",
    .accepts = ADDRESS_FORMS,
    .size = sizeof(struct address_list),
    .repeats = true,
    .parse = parse_addresses,
    .format = format_addresses,
    .free = free_addresses,
};

static bool parse_replica(const struct given *given, struct slice word, struct replica_choice *choice)
{
    struct address address;
    if (slice_is(word, "auto"))
        return kind_complain(choice->is_chosen ? "auto cannot stand beside others" : NULL, given);
    choice->is_chosen = true;
    if (slice_is(word, "none"))
        return true;
    if (!kind_complain(address_parse(word, &address), given))
        return false;
    address_list_add(&choice->addresses, &address);
    return true;
}

/* One word may hold several, as PROXY CONFIG GET shows them. */
static bool parse_replicas(const struct given *given, void *value)
{
    size_t count = 0, keywords = 0;
    for (size_t i = 0; i < given->words.count; i++) {
        for (struct slice rest = given->words.at[i], word; slice_split(&rest, ' ', &word); count++) {
            keywords += slice_is(word, "auto") || slice_is(word, "none");
            if (!parse_replica(given, word, value))
                return false;
        }
    }
    return kind_complain(keywords > 0 && count > 1 ? "auto and none stand alone" : NULL, given) && count > 0;
}

static void format_replicas(const void *value, struct buffer *out)
{
    const struct replica_choice *choice = value;
    if (choice->addresses.count > 0)
        address_list_format(&choice->addresses, " ", out);
    else
        buffer_append(out, slice_of(choice->is_chosen ? "none" : "auto"));
}

static void free_replicas(void *value)
{
    free_addresses(&((struct replica_choice *)value)->addresses);
}

const struct kind kind_replicas = {
    .placeholder = "ADDR",
    .accepts = "auto, none, or addresses as host:port, [::1]:port or unix:PATH",
    .size = sizeof(struct replica_choice),
    .repeats = true,
    .parse = parse_replicas,
    .format = format_replicas,
    .free = free_replicas,
};

static bool parse_announcement(const struct given *given, void *value)
{
    struct announcement *announcement = value;
    struct slice word = given->words.at[0];
    bool is_none = word.size == 0 || slice_is(word, "none");
    announcement->mode = is_none ? SWITCH_NO : slice_is(word, "auto") ? SWITCH_AUTO : SWITCH_YES;
    return announcement->mode != SWITCH_YES ||
           (kind_complain(address_parse(word, &announcement->address), given) &&
            announcement->address.port != 0);
}

static void format_announcement(const void *value, struct buffer *out)
{
    const struct announcement *announcement = value;
    char text[ADDRESS_TEXT_SIZE];
    if (announcement->mode == SWITCH_YES)
        buffer_append(out, slice_of(address_format(&announcement->address, text)));
    else
        buffer_append(out, slice_of(announcement->mode == SWITCH_AUTO ? "auto" : "none"));
}

const struct kind kind_announcement = {
    .placeholder = "HOST:PORT",
    .accepts = "auto, none, or host:port or [::1]:port with a port above 0",
    .size = sizeof(struct announcement),
    .parse = parse_announcement,
    .format = format_announcement,
};

static bool parse_upstream(const struct given *given, void *value)
{
    return kind_complain(upstream_url_parse(given->words.at[0], value), given);
}

static void format_upstream(const void *value, struct buffer *out)
{
    upstream_url_format(value, out);
}

static void free_upstream(void *value)
{
    upstream_url_free(value);
}

const struct kind kind_upstream = {
    .placeholder = "ADDR",
    .accepts = "host:port[,host:port...], unix:PATH, redis://[user:password@]host:port, rediss://... or "
               "sentinel://[user:password@]host:port[,host:port...]/NAME",
    .size = sizeof(struct upstream_setting),
    .parse = parse_upstream,
    .format = format_upstream,
    .free = free_upstream,
};

static bool parse_rules(const struct given *given, void *value)
{
    return rules_parse(value, given->words, given->problem);
}

static void format_rules(const void *value, struct buffer *out)
{
    rules_format(value, out);
}

static void free_rules(void *value)
{
    rules_free(value);
}

const struct kind kind_rules = {
    .placeholder = "PATTERN [DB n] CONDITION...|never",
    .accepts = "a pattern, perhaps DB n, then either never or any of BELOW n, LAG n, OLDER-THAN duration, "
               "UNUSED-FOR duration (which alone may be followed by UNSTAMPED)",
    .size = sizeof(struct rule_list),
    .repeats = true,
    .parse = parse_rules,
    .format = format_rules,
    .free = free_rules,
};

/* The settings that list keys, patterns or prefixes. Each word is an entry, and so is each line
 * of a word, which is how PROXY CONFIG shows and takes several. */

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
