#include "relay/cluster/parts.h"

#include "relay/forward/forward.h"
#include "resp/reply_framer.h"
#include "upstream/topology.h"

#include <stdlib.h>

struct parts {
    struct request *whole;
    parts_merge merge;
    size_t count;
    struct gather gather;
};

/* Finished parts wait behind the whole, and so do their replies. */
static struct args collect_replies(const struct parts *parts)
{
    struct args replies = {alloc_zeroed((parts->count + 1) * sizeof *replies.at), 0};
    for (struct request *part = parts->whole->next; replies.count < parts->count; part = part->next) {
        if (part->context != parts)
            continue;
        /* A part whose client is closing or gone has no reply, which must not pass for a success. */
        bool is_lost = part->silent || request_is_abandoned(part);
        parts->whole->silent |= is_lost;
        replies.at[replies.count++] =
            is_lost ? SLICE("-ERR the connection is closing\r\n") : buffer_slice(&part->reply);
        part->silent = true;
    }
    return replies;
}

static void merge_parts(struct gather *gather)
{
    struct parts *parts = CONTAINER_OF(gather, struct parts, gather);
    struct args replies = collect_replies(parts);
    parts->merge(parts->whole, replies);
    free(replies.at);
    free(parts);
}

struct parts *parts_begin(struct request *whole, parts_merge merge)
{
    struct parts *parts = alloc_zeroed(sizeof *parts);
    *parts = (struct parts){.whole = whole, .merge = merge};
    gather_begin(&parts->gather, merge_parts);
    return parts;
}

void parts_end(struct parts *parts)
{
    gather_end(&parts->gather);
}

static void on_part_finished(struct request *part)
{
    gather_arrive(&((struct parts *)part->context)->gather);
}

struct request *parts_add(struct parts *parts, struct slice frame, struct node *node, int slot)
{
    const struct request *whole = parts->whole;
    struct request *part = request_new_helper(parts->whole, frame, NULL);
    part->silent = false;
    part->context = parts;
    part->finished = on_part_finished;
    part->command = whole->command;
    part->flags = whole->flags;
    part->handling = whole->handling;
    part->stamping = whole->stamping;
    part->node = node;
    part->slot = slot;
    parts->count++;
    gather_expect(&parts->gather);
    return part;
}

bool parts_pass_error(struct request *whole, struct args replies)
{
    for (size_t i = 0; i < replies.count; i++) {
        if (frame_is_error(replies.at[i])) {
            request_take_reply(whole, replies.at[i]);
            return true;
        }
    }
    return false;
}

void parts_answer(struct request *whole, struct buffer *reply)
{
    request_take_reply(whole, buffer_slice(reply));
    buffer_free(reply);
}

void parts_answer_merged(struct request *whole, enum merge how, struct args replies)
{
    struct buffer reply = {0};
    merge_replies(how, whole->args, replies, &reply);
    parts_answer(whole, &reply);
}

/* MGET, MSET and the like with keys in several slots, sent as one command a slot */

struct place {
    int slot;
    size_t word; /* where the key stands in the command */
};

struct places {
    struct place *at;
    size_t count;
};

static int compare_places(const void *left, const void *right)
{
    const struct place *a = left, *b = right;
    return a->slot != b->slot ? a->slot - b->slot : (a->word > b->word) - (a->word < b->word);
}

/* The keys by slot. Within a slot they keep their order, so of two values for one key the last still wins. */
static struct places sort_keys(struct args args, size_t words_per_key)
{
    struct places places = {.count = (args.count - 1) / words_per_key};
    places.at = alloc_zeroed(places.count * sizeof *places.at);
    for (size_t i = 0, word = 1; i < places.count; i++, word += words_per_key)
        places.at[i] = (struct place){topology_slot(args.at[word]), word};
    qsort(places.at, places.count, sizeof *places.at, compare_places);
    return places;
}

static void merge_values(struct request *whole, struct args replies)
{
    if (parts_pass_error(whole, replies))
        return;
    struct places places = sort_keys(whole->args, 1);
    struct slice *values = alloc_zeroed(whole->args.count * sizeof *values), elements, value;
    size_t taken = 0, count;
    for (size_t i = 0; i < replies.count && frame_open(replies.at[i], &elements, &count); i++)
        while (taken < places.count && frame_next(&elements, &value))
            values[places.at[taken++].word] = value;

    struct buffer reply = {0};
    resp_array(&reply, taken);
    for (size_t word = 1; word < whole->args.count; word++)
        buffer_append(&reply, values[word]);
    free(values);
    free(places.at);
    parts_answer(whole, &reply);
}

/* Redis runs a command whole or not at all, so its bare error would say that nothing was written. */
static bool fail_if_partly_written(struct request *whole, struct args replies)
{
    struct slice error = {0};
    size_t failed = 0;
    for (size_t i = 0; i < replies.count; i++)
        if (frame_is_error(replies.at[i]) && failed++ == 0)
            error = frame_text(replies.at[i]);
    if (failed == 0 || failed == replies.count || !(whole->command->flags & COMMAND_WRITES))
        return false;
    error.size -= error.size > 0 && error.data[error.size - 1] == '.';
    request_fail(whole,
                 "%.*s. A part of this '%s' was written: lcnproxy split it over %zu slots, and %zu failed",
                 (int)error.size, error.data, whole->command->name, replies.count, failed);
    return true;
}

static void merge_by_its_tip(struct request *whole, struct args replies)
{
    enum merge how;
    merge_by_tip(whole->command, &how);
    if (!fail_if_partly_written(whole, replies))
        parts_answer_merged(whole, how, replies);
}

static void send_part(struct parts *parts, struct words *words, int slot)
{
    struct buffer command = {0};
    words_finish(words, &command);
    forward_request(parts_add(parts, buffer_slice(&command), topology_node(slot), slot));
    buffer_free(&command);
}

static void send_parts(struct request *whole, size_t words_per_key, parts_merge merge)
{
    struct args args = whole->args;
    struct places places = sort_keys(args, words_per_key);
    struct parts *parts = parts_begin(whole, merge);
    struct words words = {0};
    for (size_t i = 0; i < places.count; i++) {
        if (words.count == 0)
            words_add(&words, args.at[0]);
        for (size_t j = 0; j < words_per_key; j++)
            words_add(&words, args.at[places.at[i].word + j]);
        if (i + 1 == places.count || places.at[i + 1].slot != places.at[i].slot)
            send_part(parts, &words, places.at[i].slot);
    }
    free(places.at);
    parts_end(parts);
}

/* 0 unless the keys start at the second word and follow at even steps to the end. */
static size_t count_words_per_key(struct args args, struct args keys)
{
    size_t step = (args.count - 1 + keys.count - 1) / keys.count;
    for (size_t i = 0; i < keys.count; i++)
        if (1 + i * step >= args.count || args.at[1 + i * step].data != keys.at[i].data)
            return 0;
    return step;
}

/* Only keys that do not depend on each other can be split. Redis 7.0 gives MSETNX the tip too, with agg_min.
 */
bool split_start(struct request *request, struct args keys)
{
    const struct command *command = request->command;
    size_t words_per_key = count_words_per_key(request->args, keys);
    bool gives_values = command->response_policy == RESPONSE_POLICY_DEFAULT && words_per_key == 1;
    if (command->request_policy != REQUEST_POLICY_MULTI_SHARD || words_per_key == 0 ||
        !(gives_values || command->response_policy == RESPONSE_POLICY_ALL_SUCCEEDED ||
          command->response_policy == RESPONSE_POLICY_AGG_SUM))
        return false;
    if ((request->args.count - 1) % words_per_key != 0)
        request_fail(request, "ERR wrong number of arguments for '%s' command", command->name);
    else
        send_parts(request, words_per_key, gives_values ? merge_values : merge_by_its_tip);
    return true;
}
