#include "lifecycle/tally.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <uthash.h>

enum {
    MOST_PREFIXES = 10000,
    PREFIXES_SHOWN = 30,
    LONGEST_PREFIX = 40,
    BAR_WIDTH = 24,
    MINUTE = 60,
    HOUR = 60 * MINUTE,
    DAY = 24 * HOUR,
};

static const struct {
    const char *label;
    int64_t under_seconds;
} ages[] = {
    {"under 1 minute", MINUTE},     {"1 to 60 minutes", HOUR},    {"1 to 24 hours", DAY},
    {"1 to 7 days", 7L * DAY},      {"7 to 30 days", 30L * DAY},  {"30 to 90 days", 90L * DAY},
    {"90 to 365 days", 365L * DAY}, {"over 365 days", INT64_MAX},
};

struct amount {
    int64_t keys, bytes;
};

struct prefix {
    char text[LONGEST_PREFIX];
    size_t size;
    struct amount amount;
    UT_hash_handle hh;
};

struct tally {
    bool has_conditions;
    struct prefix *by_name;
    struct prefix *prefixes; /* room for MOST_PREFIXES */
    size_t prefix_count;
    struct amount total, unstamped, by_age[COUNT_OF(ages)];
};

struct tally *tally_new(bool has_conditions)
{
    struct tally *tally = alloc_zeroed(sizeof *tally);
    tally->has_conditions = has_conditions;
    tally->prefixes = alloc_zeroed(MOST_PREFIXES * sizeof *tally->prefixes);
    return tally;
}

void tally_free(struct tally *tally)
{
    HASH_CLEAR(hh, tally->by_name);
    free(tally->prefixes);
    free(tally);
}

static void add_key(struct amount *amount, int64_t bytes)
{
    amount->keys++;
    amount->bytes += bytes;
}

/* A prefix ends with the first colon. Keys that have none near their start share the empty prefix. */
static void add_by_prefix(struct tally *tally, struct slice key, int64_t bytes)
{
    const char *colon = memchr(key.data, ':', MIN(key.size, LONGEST_PREFIX));
    size_t size = colon ? (size_t)(colon - key.data) + 1 : 0;
    struct prefix *prefix;
    HASH_FIND(hh, tally->by_name, key.data, size, prefix);
    if (!prefix && tally->prefix_count < MOST_PREFIXES) {
        prefix = &tally->prefixes[tally->prefix_count++];
        memcpy(prefix->text, key.data, size);
        prefix->size = size;
        HASH_ADD(hh, tally->by_name, text, size, prefix);
    }
    if (prefix)
        add_key(&prefix->amount, bytes);
    add_key(&tally->total, bytes);
}

void tally_add(struct tally *tally, struct slice key, int64_t bytes, int64_t age_ms)
{
    size_t age = 0;
    while (age_ms / 1000 >= ages[age].under_seconds)
        age++;
    add_key(&tally->by_age[age], bytes);
    add_by_prefix(tally, key, bytes);
}

void tally_add_unstamped(struct tally *tally, struct slice key, int64_t bytes)
{
    add_key(&tally->unstamped, bytes);
    if (!tally->has_conditions)
        add_by_prefix(tally, key, bytes);
}

struct size_text {
    char text[24];
};

static struct size_text format_size(int64_t bytes)
{
    static const char *const units[] = {"B", "KB", "MB", "GB", "TB"};
    double size = (double)bytes;
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1024;
    struct size_text result;
    (void)snprintf(result.text, sizeof result.text, "%.*f %s", unit > 0, size, units[unit]);
    return result;
}

/* Labels are ASCII, so that their bytes are their width. */
static char *label_of(const struct prefix *prefix)
{
    if (prefix->size == 0)
        return alloc_printf("(no prefix)");
    char text[4 * LONGEST_PREFIX + 1];
    size_t size = 0;
    for (size_t i = 0; i < prefix->size; i++) {
        unsigned char byte = (unsigned char)prefix->text[i];
        size += (size_t)snprintf(text + size, 5, byte >= ' ' && byte <= '~' ? "%c" : "\\x%02x", byte);
    }
    return alloc_copy(text, size);
}

struct table {
    struct buffer *out;
    int label_width;
    int64_t all_bytes;
};

static void write_heading(const struct table *table, const char *title)
{
    buffer_printf(table->out, "\n%-*s  %10s  %9s  share\n", table->label_width, title, "keys", "bytes");
}

static void write_row(const struct table *table, const char *label, struct amount amount)
{
    if (amount.keys == 0)
        return;
    double share = (double)amount.bytes / (double)MAX(table->all_bytes, 1);
    buffer_printf(table->out, "%-*s  %10" PRId64 "  %9s  %4.0f%%  ", table->label_width, label, amount.keys,
                  format_size(amount.bytes).text, 100 * share);
    for (int i = 0; i == 0 || i + 0.5 < share * BAR_WIDTH; i++)
        buffer_append(table->out, SLICE("#"));
    buffer_append(table->out, SLICE("\n"));
}

static int compare_bytes(const void *a, const void *b)
{
    int64_t first = ((const struct prefix *)a)->amount.bytes,
            second = ((const struct prefix *)b)->amount.bytes;
    return (first < second) - (first > second);
}

/* Also widens the table to fit the prefixes. */
static void write_prefixes(struct tally *tally, struct table *table)
{
    HASH_CLEAR(hh, tally->by_name);
    qsort(tally->prefixes, tally->prefix_count, sizeof *tally->prefixes, compare_bytes);
    size_t shown = MIN(tally->prefix_count, PREFIXES_SHOWN);
    char *labels[PREFIXES_SHOWN];
    for (size_t i = 0; i < shown; i++) {
        labels[i] = label_of(&tally->prefixes[i]);
        table->label_width = MAX(table->label_width, (int)strlen(labels[i]));
    }
    write_heading(table, "prefix");
    struct amount others = tally->total;
    for (size_t i = 0; i < shown; i++) {
        write_row(table, labels[i], tally->prefixes[i].amount);
        others.keys -= tally->prefixes[i].amount.keys;
        others.bytes -= tally->prefixes[i].amount.bytes;
        free(labels[i]);
    }
    write_row(table, "(all others)", others);
}

void tally_format(struct tally *tally, struct buffer *out)
{
    buffer_printf(out, "%" PRId64 " keys%s, about %s. %" PRId64 " %s have no stamp.\n", tally->total.keys,
                  tally->has_conditions ? " meet the conditions" : "", format_size(tally->total.bytes).text,
                  tally->unstamped.keys, tally->has_conditions ? "other keys" : "of them");
    if (tally->total.keys == 0)
        return;
    struct table table = {.out = out, .label_width = 16, .all_bytes = tally->total.bytes};
    write_prefixes(tally, &table);
    write_heading(&table, "age");
    for (size_t i = 0; i < COUNT_OF(ages); i++)
        write_row(&table, ages[i].label, tally->by_age[i]);
    if (!tally->has_conditions)
        write_row(&table, "no stamp", tally->unstamped);
}
