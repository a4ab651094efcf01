#include "settings/kind.h"

#include "base/own_prefix.h"
#include "settings/units.h"

#include <inttypes.h>
#include <stdlib.h>

static bool complain(const char *problem, struct buffer *error)
{
    if (problem)
        buffer_printf(error, "%s", problem);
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

static bool parse_level(const struct given *given, void *value)
{
    for (enum log_level level = LEVEL_DEBUG; level <= LEVEL_ERROR; level++) {
        if (slice_is(given->words.at[0], log_level_names[level])) {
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
    .placeholder = "LEVEL",
    .accepts = "debug, info, warning or error",
    .size = sizeof(enum log_level),
    .parse = parse_level,
    .format = format_level,
};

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
    return parse_in_range(units_parse_duration, given, value);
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

static bool parse_text(const struct given *given, void *value)
{
    struct slice text = given->words.at[0];
    *(char **)value = text.size ? alloc_copy(text.data, text.size) : NULL;
    return complain(slice_contains(text, SLICE("\0")) ? "it holds a NUL" : NULL, given->problem);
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
        return complain(given->setting->initial ? "it cannot be empty" : NULL, given->problem);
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
        if (!complain(address_parse(given->words.at[i], &address), given->problem))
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

static bool parse_upstream(const struct given *given, void *value)
{
    return complain(upstream_url_parse(given->words.at[0], value), given->problem);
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
    .placeholder = "PATTERN CONDITION...|never",
    .accepts =
        "a pattern, then either never or any of BELOW n, LAG n, OLDER-THAN duration, UNUSED-FOR duration",
    .size = sizeof(struct rule_list),
    .repeats = true,
    .parse = parse_rules,
    .format = format_rules,
    .free = free_rules,
};
