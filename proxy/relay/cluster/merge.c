#include "relay/cluster/merge.h"

#include "relay/commands/pushes.h"
#include "resp/reply_framer.h"
#include "resp/value.h"
#include "resp/writer.h"

#include <stdlib.h>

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
    case MERGE_LOG:
        merge_logs(command, replies, out);
        break;
    case MERGE_INFO:
        merge_info(chosen, replies, out);
        break;
    }
}
