#include "relay/cluster/parts.h"

#include "base/glob.h"
#include "relay/commands/commands.h"
#include "resp/reply_framer.h"
#include "resp/value.h"
#include "resp/writer.h"

#include <stdlib.h>
#include <sys/param.h>
#include <uthash.h>

enum {
    USUAL_LOG_LENGTH = 10, /* what Redis gives when no count is asked for */
};

/* Leaves the elements of each reply in its place, and returns how many there are in all. */
static size_t open_all(struct args replies)
{
    size_t total = 0, count;
    for (size_t i = 0; i < replies.count; i++)
        total += frame_open(replies.at[i], &replies.at[i], &count) ? count : 0;
    return total;
}

/* Takes the next frame off each reply. Integers are combined, and of anything else the first is kept. */
static struct slice combine_next(enum merge how, struct args replies, struct buffer *out)
{
    struct slice first = SLICE("_\r\n"), frame;
    frame_next(&replies.at[0], &first);
    int64_t result = frame_integer(first);
    for (size_t i = 1; i < replies.count && frame_next(&replies.at[i], &frame); i++) {
        int64_t number = frame_integer(frame);
        if (how == MERGE_SUM)
            result += number;
        else if (how == MERGE_LEAST ? number < result : number > result)
            result = number;
    }
    if (first.data[0] == ':')
        resp_integer(out, result);
    else
        buffer_append(out, first);
    return first;
}

/* Copies the first reply's header if it has elements, opens all, and returns the number of places. */
static size_t open_places(struct args replies, struct buffer *out)
{
    struct slice first = replies.at[0], elements;
    size_t places;
    if (!frame_open(first, &elements, &places))
        return 1;
    buffer_append(out, (struct slice){first.data, first.size - elements.size});
    open_all(replies);
    return places;
}

static void combine(enum merge how, struct args replies, struct buffer *out)
{
    for (size_t places = open_places(replies, out); places > 0; places--)
        combine_next(how, replies, out);
}

/* A client that listens for notifications is subscribed on every master, and must count once. */
static void count_subscribers(struct args replies, struct buffer *out)
{
    for (size_t channels = open_places(replies, out) / 2; channels > 0; channels--) {
        struct slice channel = frame_text(combine_next(MERGE_SUM, replies, out));
        combine_next(notification_may_come_on(channel) ? MERGE_MOST : MERGE_SUM, replies, out);
    }
}

static void concatenate(struct args replies, struct buffer *out)
{
    char type = replies.at[0].data[0];
    size_t total = open_all(replies);
    resp_header(out, type, (int64_t)(type == '%' ? total / 2 : total));
    for (size_t i = 0; i < replies.count; i++)
        buffer_append(out, replies.at[i]);
}

static void join_texts(struct args replies, struct buffer *out)
{
    struct buffer text = {0};
    for (size_t i = 0; i < replies.count; i++) {
        buffer_printf(&text, "%s# Master %zu of %zu\n", i > 0 ? "\n" : "", i + 1, replies.count);
        buffer_append(&text, frame_text(replies.at[i]));
    }
    resp_text(out, replies.at[0].data[0] == '=' ? 3 : 2, buffer_slice(&text));
    buffer_free(&text);
}

/* The elements of all the replies, in order by `compare`. The caller frees the array. */
static struct args sort_elements(struct args replies, int (*compare)(const void *, const void *))
{
    struct args all = {alloc_zeroed((open_all(replies) + 1) * sizeof *all.at), 0};
    for (size_t i = 0; i < replies.count; i++)
        while (frame_next(&replies.at[i], &all.at[all.count]))
            all.count++;
    qsort(all.at, all.count, sizeof *all.at, compare);
    return all;
}

static void write_array(struct args elements, struct buffer *out)
{
    resp_array(out, elements.count);
    for (size_t i = 0; i < elements.count; i++)
        buffer_append(out, elements.at[i]);
    free(elements.at);
}

/* Frames start with their length, so neither of two different ones is the start of the other. */
static int compare_bytes(const void *left, const void *right)
{
    const struct slice *a = left, *b = right;
    return memcmp(a->data, b->data, a->size < b->size ? a->size : b->size);
}

static void unite(struct args replies, struct buffer *out)
{
    struct args all = sort_elements(replies, compare_bytes), distinct = {all.at, 0};
    for (size_t i = 0; i < all.count; i++)
        if (i == 0 || !slice_equal(all.at[i], distinct.at[distinct.count - 1]))
            distinct.at[distinct.count++] = all.at[i];
    write_array(distinct, out);
}

static struct slice element_of(struct slice array, size_t index)
{
    struct slice element = SLICE("");
    size_t count;
    if (frame_open(array, &array, &count) && index < count)
        for (size_t i = 0; i <= index; i++)
            frame_next(&array, &element);
    return element;
}

/* An entry has an event's name, and then its latest time, its latest spike and its worst. */
static void merge_spikes(struct args replies, struct buffer *out)
{
    struct args entries = sort_elements(replies, compare_bytes);
    struct buffer merged = {0};
    size_t events = 0;
    for (size_t first = 0, end = 0; first < entries.count; first = end, events++) {
        struct slice event = element_of(entries.at[first], 0);
        while (end < entries.count && slice_equal(element_of(entries.at[end], 0), event))
            end++;
        combine(MERGE_MOST, (struct args){entries.at + first, end - first}, &merged);
    }
    resp_array(out, events);
    buffer_move(out, &merged);
    free(entries.at);
}

/* A command's entry has its calls, and for each of some bounds how many of them took no longer. Returns the
 * least bound above `after` that the entry has, or INT64_MAX, and adds the calls up to `after` to `count`. */
static int64_t next_bound(struct slice entry, int64_t after, int64_t *count)
{
    struct slice buckets = SLICE(""), bound, calls;
    size_t size;
    int64_t within = 0, next = INT64_MAX;
    frame_open(frame_field(entry, "histogram_usec"), &buckets, &size);
    while (next == INT64_MAX && frame_next(&buckets, &bound) && frame_next(&buckets, &calls)) {
        if (frame_integer(bound) > after)
            next = frame_integer(bound);
        else
            within = frame_integer(calls);
    }
    *count += within;
    return next;
}

/* `entries` are one command's, each its name and then its figures. */
static void merge_histogram(struct args entries, int protocol, struct buffer *out)
{
    struct buffer buckets = {0};
    struct slice name = SLICE("");
    int64_t calls = 0;
    size_t bounds = 0;
    for (size_t i = 0; i < entries.count; i++) {
        frame_next(&entries.at[i], &name);
        calls += frame_integer(frame_field(entries.at[i], "calls"));
    }
    for (int64_t bound = -1, next; bound < INT64_MAX; bound = next) {
        int64_t within = 0;
        next = INT64_MAX;
        for (size_t i = 0; i < entries.count; i++) {
            int64_t own_next = next_bound(entries.at[i], bound, &within);
            next = MIN(next, own_next);
        }
        if (bound >= 0) {
            resp_integer(&buckets, bound);
            resp_integer(&buckets, within);
            bounds++;
        }
    }
    buffer_append(out, name);
    resp_map(out, protocol, 2);
    resp_bulk_text(out, "calls");
    resp_integer(out, calls);
    resp_bulk_text(out, "histogram_usec");
    resp_map(out, protocol, bounds);
    buffer_move(out, &buckets);
}

static void merge_histograms(struct args replies, struct buffer *out)
{
    int protocol = replies.at[0].data[0] == '%' ? 3 : 2;
    struct args entries = {alloc_zeroed((open_all(replies) + 1) * sizeof *entries.at), 0};
    struct slice name, figures;
    for (size_t i = 0; i < replies.count; i++)
        while (frame_next(&replies.at[i], &name) && frame_next(&replies.at[i], &figures))
            entries.at[entries.count++] = (struct slice){name.data, name.size + figures.size};
    qsort(entries.at, entries.count, sizeof *entries.at, compare_bytes);

    struct buffer merged = {0};
    size_t commands = 0;
    for (size_t first = 0, end = 0; first < entries.count; first = end, commands++) {
        figures = entries.at[first];
        frame_next(&figures, &name);
        while (end < entries.count && slice_starts_with(entries.at[end], name))
            end++;
        merge_histogram((struct args){entries.at + first, end - first}, protocol, &merged);
    }
    resp_map(out, protocol, commands);
    buffer_move(out, &merged);
    free(entries.at);
}

/* Larger for a newer entry. One of ACL LOG has an age, and one of SLOWLOG starts with its id and its time. */
static double recency(struct slice entry)
{
    struct slice age = frame_text(frame_field(entry, "age-seconds"));
    if (age.size > 0)
        return -strtod(age.data, NULL); /* the frame's line end stops it */
    return (double)frame_integer(element_of(entry, 1));
}

/* Entries of one second keep their master's order. */
static int compare_newest_first(const void *left, const void *right)
{
    const struct slice *a = left, *b = right;
    double newer_by = recency(*b) - recency(*a);
    if (newer_by != 0)
        return newer_by > 0 ? 1 : -1;
    return (uintptr_t)a->data < (uintptr_t)b->data ? -1 : 1;
}

static void merge_logs(struct args command, struct args replies, struct buffer *out)
{
    int64_t wanted;
    if (command.count < 3 || !slice_to_integer(command.at[2], &wanted))
        wanted = USUAL_LOG_LENGTH;
    struct args entries = sort_elements(replies, compare_newest_first);
    if (wanted >= 0 && entries.count > (size_t)wanted)
        entries.count = (size_t)wanted;
    write_array(entries, out);
}

/* Choosing */

bool merge_by_tip(const struct command *command, enum merge *how)
{
    static const enum merge merges[] = {
        [RESPONSE_POLICY_DEFAULT] = MERGE_CONCATENATE, [RESPONSE_POLICY_ONE_SUCCEEDED] = MERGE_ANY_SUCCESS,
        [RESPONSE_POLICY_ALL_SUCCEEDED] = MERGE_FIRST, [RESPONSE_POLICY_AGG_LOGICAL_AND] = MERGE_LEAST,
        [RESPONSE_POLICY_AGG_LOGICAL_OR] = MERGE_MOST, [RESPONSE_POLICY_AGG_MIN] = MERGE_LEAST,
        [RESPONSE_POLICY_AGG_MAX] = MERGE_MOST,        [RESPONSE_POLICY_AGG_SUM] = MERGE_SUM,
        [RESPONSE_POLICY_SPECIAL] = MERGE_FIRST,
    };
    *how = merges[command->response_policy];
    return command->response_policy != RESPONSE_POLICY_SPECIAL;
}

/* The reply with the highest rank is the answer, or the pattern for it. */
static int rank(enum merge how, struct slice reply)
{
    if (how < MERGE_ANY_SUCCESS)
        return frame_is_error(reply);
    if (frame_is_error(reply))
        return !slice_starts_with(reply, SLICE("-NOTBUSY"));
    return 2 + (how == MERGE_RUNNING_SCRIPT && !frame_is_null(frame_field(reply, "running_script")));
}

void merge_replies(enum merge how, struct args command, struct args replies, struct buffer *out)
{
    struct slice chosen = replies.at[0], elements;
    size_t count;
    for (size_t i = 1; i < replies.count; i++)
        chosen = rank(how, replies.at[i]) > rank(how, chosen) ? replies.at[i] : chosen;
    bool needs_elements = how >= MERGE_CONCATENATE && how <= MERGE_LOG;
    if (frame_is_error(chosen) || (needs_elements && !frame_open(chosen, &elements, &count)))
        how = MERGE_FIRST;
    switch (how) {
    case MERGE_FIRST:
    case MERGE_ANY_SUCCESS:
    case MERGE_RUNNING_SCRIPT:
        buffer_append(out, chosen);
        break;
    case MERGE_SUM:
    case MERGE_LEAST:
    case MERGE_MOST:
        combine(how, replies, out);
        break;
    case MERGE_TEXTS:
        join_texts(replies, out);
        break;
    case MERGE_CONCATENATE:
        concatenate(replies, out);
        break;
    case MERGE_UNION:
        unite(replies, out);
        break;
    case MERGE_SUBSCRIBERS:
        count_subscribers(replies, out);
        break;
    case MERGE_SPIKES:
        merge_spikes(replies, out);
        break;
    case MERGE_HISTORY: /* each entry starts with a Unix time, and all of those have ten digits */
        write_array(sort_elements(replies, compare_bytes), out);
        break;
    case MERGE_HISTOGRAMS:
        merge_histograms(replies, out);
        break;
    case MERGE_LOG:
        merge_logs(command, replies, out);
        break;
    case MERGE_INFO:
        merge_info(chosen, replies, out);
        break;
    }
}

/* INFO in front of a Cluster is one master's text, in which the counts cover all masters. Memory, replication
 * and the server's identity stay that master's: a sum would hide one master that is full. */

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
    while (totals)                                    /* of sections that the chosen master lacks */
        end_section(&totals, totals->section, &text); // NOLINT(clang-analyzer-unix.Malloc): the head moves
    buffer_free(&text);
}
