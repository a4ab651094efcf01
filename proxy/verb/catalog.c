/* catalog.c: every COMMAND goes to Redis first, which checks the rights and the syntax. Only its reply is
 * amended. */
#include "base/glob.h"
#include "resp/reply_framer.h"
#include "verb/table.h"

#include <stdlib.h>

/* The elements of an array or map reply: Redis's, and then ours. */
struct amended {
    struct buffer elements;
    size_t count;
    int protocol;
};

static void add_info(struct amended *reply, const struct verb_entry *entry)
{
    entry_write_info(entry, reply->protocol, &reply->elements);
    reply->count++;
}

static void add_docs(struct amended *reply, const struct verb_entry *entry)
{
    entry_write_docs(entry, reply->protocol, &reply->elements);
    reply->count += 2;
}

static void add_verbs(struct amended *reply, void (*add)(struct amended *, const struct verb_entry *))
{
    for (const struct verb_entry *entry = verb_first_entry(); entry; entry = entry->next)
        add(reply, entry);
}

/* Redis answers nil in the place of each name that it does not know. */
static void fill_in_info(struct amended *reply, struct args names, struct slice elements)
{
    struct slice element;
    for (size_t i = 0; i < names.count && frame_next(&elements, &element); i++) {
        const struct verb_entry *entry = verb_entry_named(names.at[i]);
        if (entry)
            entry_write_info(entry, reply->protocol, &reply->elements);
        else
            buffer_append(&reply->elements, element);
    }
}

static void add_named_docs(struct amended *reply, struct args names)
{
    for (size_t i = 0; i < names.count; i++)
        if (verb_entry_named(names.at[i]))
            add_docs(reply, verb_entry_named(names.at[i]));
}

static void add_name(struct amended *reply, struct args filter, const struct verb_entry *entry)
{
    if (filter.count > 0 && !glob_match_name(filter.at[2], entry->statistics->name))
        return;
    resp_bulk_text(&reply->elements, entry->statistics->name);
    reply->count++;
}

/* The verbs belong to no module and no ACL category, so of the filters only PATTERN can match them. */
static void add_names(struct amended *reply, struct args filter)
{
    if (filter.count > 0 && !(filter.count == 3 && slice_is(filter.at[1], "pattern")))
        return;
    for (const struct verb_entry *verb = verb_first_entry(); verb; verb = verb->next) {
        add_name(reply, filter, verb);
        for (const struct verb_entry *entry = verb->subcommands; entry; entry = entry->next)
            add_name(reply, filter, entry);
    }
}

static void amend_aggregate(struct request *request, struct slice action, struct args operands,
                            struct slice original)
{
    struct amended reply = {.protocol = request->protocol};
    struct slice elements;
    frame_open(original, &elements, &reply.count);
    bool is_info = slice_is(action, "info"), is_docs = slice_is(action, "docs");
    if (is_info && operands.count > 0)
        fill_in_info(&reply, operands, elements);
    else
        buffer_append(&reply.elements, elements);

    if (slice_is(action, "list"))
        add_names(&reply, operands);
    else if (operands.count == 0 && (is_info || is_docs))
        add_verbs(&reply, is_info ? add_info : add_docs);
    else if (is_docs)
        add_named_docs(&reply, operands);
    resp_header(&request->reply, original.data[0], (int64_t)reply.count / (original.data[0] == '%' ? 2 : 1));
    buffer_move(&request->reply, &reply.elements);
}

static const struct verb_entry *entry_called(struct args call)
{
    if (call.count < 2)
        return NULL;
    char *name = alloc_printf("%.*s|%.*s", SLICE_SHOWN(call.at[0]), SLICE_SHOWN(call.at[1]));
    const struct verb_entry *entry = verb_entry_named(slice_of(name));
    free(name);
    return entry;
}

static int64_t verb_count(void)
{
    int64_t count = 0;
    for (const struct verb_entry *entry = verb_first_entry(); entry; entry = entry->next)
        count++;
    return count;
}

static void amend(struct request *request, struct slice reply)
{
    struct args args = request->args;
    struct slice action = args.count > 1 ? args.at[1] : SLICE("info"), elements;
    struct args operands = args.count > 1 ? (struct args){args.at + 2, args.count - 2} : (struct args){0};
    size_t count;
    const struct verb_entry *called =
        slice_starts_with(reply, SLICE("-ERR Invalid command")) ? entry_called(operands) : NULL;
    if (called)
        entry_write_keys(called, operands, slice_is(action, "getkeysandflags"), request->protocol,
                         &request->reply);
    else if (reply.data[0] == ':')
        resp_integer(&request->reply, frame_integer(reply) + verb_count());
    else if (frame_open(reply, &elements, &count))
        amend_aggregate(request, action, operands, reply);
    else
        buffer_append(&request->reply, reply);
    request_finish(request);
}

void catalog_start(void)
{
    verb_amend("command", amend);
}
