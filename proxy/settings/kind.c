#include "settings/kind.h"

#include "base/own_prefix.h"
#include "settings/units.h"

#include <inttypes.h>
#include <stdlib.h>

/* All parsers have one signature, and few need all of it. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

static bool complain(const char *problem, struct buffer *error)
{
    if (problem)
        buffer_printf(error, "%s", problem);
    return !problem;
}

static bool parse_switch(const struct setting *setting, struct args words, void *value, struct buffer *error)
{
    *(bool *)value = slice_is(words.at[0], "yes");
    return *(bool *)value || slice_is(words.at[0], "no");
}

static void format_switch(const void *value, struct buffer *out)
{
    buffer_printf(out, "%s", *(const bool *)value ? "yes" : "no");
}

const struct kind kind_switch = {"yes|no",     "yes or no",   sizeof(bool), false,
                                 parse_switch, format_switch, NULL};

static bool parse_level(const struct setting *setting, struct args words, void *value, struct buffer *error)
{
    for (enum log_level level = LEVEL_DEBUG; level <= LEVEL_ERROR; level++) {
        if (slice_is(words.at[0], log_level_names[level])) {
            *(enum log_level *)value = level;
            return true;
        }
    }
    return false;
}

static void format_level(const void *value, struct buffer *out)
{
    buffer_printf(out, "%s", log_level_names[*(const enum log_level *)value]);
}

const struct kind kind_log_level = {
    "LEVEL", "debug, info, warning or error", sizeof(enum log_level), false, parse_level, format_level, NULL};

static bool parse_in_range(bool (*read)(struct slice, int64_t *), const struct setting *setting,
                           struct slice text, int64_t *value)
{
    int64_t least, most;
    return read(slice_of(setting->least), &least) && read(slice_of(setting->most), &most) &&
           read(text, value) && *value >= least && *value <= most;
}

static bool parse_number(const struct setting *setting, struct args words, void *value, struct buffer *error)
{
    return parse_in_range(slice_to_integer, setting, words.at[0], value);
}

static void format_number(const void *value, struct buffer *out)
{
    buffer_printf(out, "%" PRId64, *(const int64_t *)value);
}

const struct kind kind_number = {"N",           "an integer", sizeof(int64_t), false, parse_number,
                                 format_number, NULL};

static bool parse_duration(const struct setting *setting, struct args words, void *value,
                           struct buffer *error)
{
    return parse_in_range(units_parse_duration, setting, words.at[0], value);
}

static void format_duration(const void *value, struct buffer *out)
{
    units_format_duration(*(const int64_t *)value, out);
}

const struct kind kind_duration = {
    .placeholder = "DURATION",
    .accepts = "a duration (a number with ms, s, m, h or d)",
    .size = sizeof(int64_t),
    .parse = parse_duration,
    .format = format_duration,
};

static bool parse_size(const struct setting *setting, struct args words, void *value, struct buffer *error)
{
    return parse_in_range(units_parse_size, setting, words.at[0], value);
}

static void format_size(const void *value, struct buffer *out)
{
    units_format_size(*(const int64_t *)value, out);
}

const struct kind kind_size = {
    "SIZE", "a size (bytes, or a number with kb, mb or gb)", sizeof(int64_t), false, parse_size, format_size,
    NULL};

static bool parse_text(const struct setting *setting, struct args words, void *value, struct buffer *error)
{
    struct slice text = words.at[0];
    *(char **)value = text.size ? alloc_copy(text.data, text.size) : NULL;
    return complain(slice_contains(text, SLICE("\0")) ? "it holds a NUL" : NULL, error);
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

const struct kind kind_name = {"NAME", "a name", sizeof(char *), false, parse_text, format_text, free_text};
const struct kind kind_file = {"FILE", "a path", sizeof(char *), false, parse_text, format_text, free_text};
const struct kind kind_secret = {"PASSWORD", "a password",  sizeof(char *), false,
                                 parse_text, format_secret, free_text};

static bool parse_key(const struct setting *setting, struct args words, void *value, struct buffer *error)
{
    struct slice key = words.at[0];
    if (key.size == 0)
        return complain(setting->initial ? "it cannot be empty" : NULL, error);
    *(struct slice *)value = (struct slice){alloc_copy(key.data, key.size), key.size};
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
    "KEY",   "a key that does not start with " OWN_PREFIX, sizeof(struct slice), false, parse_key, format_key,
    free_key};

static bool parse_addresses(const struct setting *setting, struct args words, void *value,
                            struct buffer *error)
{
    for (size_t i = 0; i < words.count; i++) {
        struct address address;
        if (words.at[i].size == 0 || slice_is(words.at[i], "none"))
            continue;
        if (!complain(address_parse(words.at[i], &address), error))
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

const struct kind kind_address = {"ADDR",        ADDRESS_FORMS,   sizeof(struct address_list),
                                  false,         parse_addresses, format_addresses,
                                  free_addresses};
const struct kind kind_addresses = {"ADDR",        ADDRESS_FORMS,   sizeof(struct address_list),
                                    true,          parse_addresses, format_addresses,
                                    free_addresses};

static bool parse_upstream(const struct setting *setting, struct args words, void *value,
                           struct buffer *error)
{
    return complain(upstream_url_parse(words.at[0], value), error);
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
    .accepts = "host:port, unix:PATH, redis://[user:password@]host:port, rediss://... or "
               "sentinel://[user:password@]host:port[,host:port...]/NAME",
    .size = sizeof(struct upstream_setting),
    .parse = parse_upstream,
    .format = format_upstream,
    .free = free_upstream,
};

static bool parse_rules(const struct setting *setting, struct args words, void *value, struct buffer *error)
{
    return rules_parse(value, words, error);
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
    .placeholder = "PATTERN CONDITION...|never",
    .accepts =
        "a pattern, then either never or any of BELOW n, LAG n, OLDER-THAN duration, UNUSED-FOR duration",
    .size = sizeof(struct rule_list),
    .repeats = true,
    .parse = parse_rules,
    .format = format_rules,
    .free = free_rules,
};
