/* INFO in front of a Cluster is one master's text, in which the counts cover all masters. Memory, replication
 * and the server's identity stay that master's: a sum would hide one master that is full. */
#include "relay/cluster/merge.h"

#include "base/glob.h"
#include "resp/reply_framer.h"
#include "resp/writer.h"

#include <stdlib.h>
#include <sys/param.h>
#include <uthash.h>

enum {
    MOST_NUMBERS = 16, /* on one line */
};

enum combining {
    KEEP,
    ADD,
    TAKE_MOST,
};

/* The first row that fits a line decides. Without one it is kept. */
static const struct {
    const char *section, *pattern;
    enum combining how;
} rules[] = {
    {"Clients", "client_recent_max_*", TAKE_MOST},
    {"Clients", "maxclients", KEEP},
    {"Clients", "cluster_connections", KEEP},
    {"Clients", "*", ADD},
    {"Memory", "lazyfree*", ADD},
    {"Persistence", "rdb_changes_since_last_save", ADD},
    {"Persistence", "*_in_progress", TAKE_MOST},
    {"Persistence", "*loading", TAKE_MOST},
    {"Persistence", "aof_rewrite_scheduled", TAKE_MOST},
    {"Stats", "*_perc", TAKE_MOST},
    {"Stats", "*_usec", TAKE_MOST},
    {"Stats", "current_*", TAKE_MOST},
    {"Stats", "avg_*", KEEP},
    {"Stats", "*", ADD},
    {"CPU", "*", ADD},
    {"Commandstats", "*", ADD},
    {"Errorstats", "*", ADD},
    {"Latencystats", "*", TAKE_MOST},
    {"Keyspace", "*", ADD},
};

/* In a line such as db0:keys=12,expires=3,avg_ttl=5000, these fields are means over another. */
static const char *const means[][2] = {{"avg_ttl=", "expires="}, {"usec_per_call=", "calls="}};

/* A line of all masters. Its value is one number, or fields with a number each. */
struct total {
    struct slice name, section;
    struct slice pattern; /* the first master's value, which gives the fields' names and precision */
    enum combining how;
    long double numbers[MOST_NUMBERS];
    UT_hash_handle hh;
};

static enum combining rule_for(struct slice section, struct slice name)
{
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (slice_is(section, rules[i].section) && glob_match(slice_of(rules[i].pattern), name))
            return rules[i].how;
    return KEEP;
}

/* Takes the next line, without its end. */
static bool next_line(struct slice *rest, struct slice *line)
{
    if (!slice_split(rest, '\n', line))
        return false;
    line->size -= line->size > 0 && line->data[line->size - 1] == '\r';
    return true;
}

/* What follows the field's name, if it has one. */
static struct slice digits_of(struct slice field)
{
    const char *equals = memchr(field.data, '=', field.size);
    return equals ? slice_from(field, (size_t)(equals - field.data) + 1) : field;
}

/* The line's end stops strtold. */
static bool read_number(struct slice field, long double *number)
{
    struct slice digits = digits_of(field);
    char *end;
    *number = digits.size > 0 ? strtold(digits.data, &end) : 0;
    return digits.size > 0 && end == digits.data + digits.size;
}

/* If the field is a mean, the place in the line of the field that it is over; else -1. */
static int place_of_weight(struct slice value, struct slice field)
{
    for (size_t i = 0; i < COUNT_OF(means); i++) {
        struct slice rest = value, other;
        for (int place = 0; slice_starts_with(field, slice_of(means[i][0])) && place < MOST_NUMBERS &&
                            slice_split(&rest, ',', &other);
             place++)
            if (slice_starts_with(other, slice_of(means[i][1])))
                return place;
    }
    return -1;
}

static void add_value(struct total *total, struct slice value)
{
    long double numbers[MOST_NUMBERS] = {0};
    struct slice rest = value, field;
    for (size_t i = 0; i < MOST_NUMBERS && slice_split(&rest, ',', &field); i++) {
        read_number(field, &numbers[i]);
        int weight = place_of_weight(value, field);
        long double number = numbers[i] * (weight < 0 ? 1 : numbers[weight]);
        total->numbers[i] = total->how == ADD ? total->numbers[i] + number : MAX(total->numbers[i], number);
    }
}

static void add_master(struct total **totals, struct slice info)
{
    struct slice section = {0}, name;
    for (struct slice line; next_line(&info, &line);) {
        if (slice_take_prefix(&line, "# ")) {
            section = line;
            continue;
        }
        enum combining how = slice_split(&line, ':', &name) ? rule_for(section, name) : KEEP;
        struct total *total;
        if (how == KEEP)
            continue;
        HASH_FIND(hh, *totals, name.data, name.size, total);
        if (!total) {
            total = alloc_zeroed(sizeof *total);
            *total = (struct total){.name = name, .section = section, .pattern = line, .how = how};
            HASH_ADD_KEYPTR(hh, *totals, name.data, name.size, total);
        }
        add_value(total, line);
    }
}

static void write_field(const struct total *total, size_t place, struct slice field, struct buffer *text)
{
    long double number;
    if (place >= MOST_NUMBERS || !read_number(field, &number)) {
        buffer_append(text, field);
        return;
    }
    struct slice digits = digits_of(field), decimals = digits, whole;
    int weight = place_of_weight(total->pattern, field);
    slice_split(&decimals, '.', &whole);
    number = total->numbers[place] / (weight >= 0 && total->numbers[weight] > 0 ? total->numbers[weight] : 1);
    buffer_printf(text, "%.*s%.*Lf", (int)(field.size - digits.size), field.data, (int)decimals.size, number);
}

/* Writes the line, and drops it from the table. */
static void write_total(struct total **totals, struct total *total, struct buffer *text)
{
    struct slice rest = total->pattern, field;
    buffer_printf(text, "%.*s:", (int)total->name.size, total->name.data);
    for (size_t place = 0; slice_split(&rest, ',', &field); place++) {
        buffer_append(text, place > 0 ? SLICE(",") : SLICE(""));
        write_field(total, place, field, text);
    }
    buffer_append(text, SLICE("\r\n"));
    HASH_DEL(*totals, total);
    free(total);
}

/* Writes the lines that only other masters have. */
static void end_section(struct total **totals, struct slice section, struct buffer *text)
{
    struct total *total, *next;
    HASH_ITER (hh, *totals, total, next)
        if (slice_equal(total->section, section))
            write_total(totals, total, text);
}

static void write_merged(struct total **totals, struct slice info, struct buffer *text)
{
    struct slice section = {0}, name = {0};
    for (struct slice line; next_line(&info, &line);) {
        struct slice rest = line;
        struct total *total = NULL;
        if (line.size == 0)
            end_section(totals, section, text);
        else if (slice_take_prefix(&rest, "# "))
            section = rest;
        else if (slice_split(&rest, ':', &name))
            HASH_FIND(hh, *totals, name.data, name.size, total);
        if (total)
            write_total(totals, total, text);
        else
            buffer_printf(text, "%.*s\r\n", (int)line.size, line.data);
    }
    end_section(totals, section, text);
}

void merge_info(struct slice chosen, struct args replies, struct buffer *out)
{
    struct total *totals = NULL;
    struct buffer text = {0};
    for (size_t i = 0; i < replies.count; i++)
        if (!frame_is_error(replies.at[i]))
            add_master(&totals, frame_text(replies.at[i]));
    write_merged(&totals, frame_text(chosen), &text);
    resp_text(out, chosen.data[0] == '=' ? 3 : 2, buffer_slice(&text));
    while (totals) /* of sections that the chosen master lacks */
        end_section(&totals, totals->section, &text);
    buffer_free(&text);
}
