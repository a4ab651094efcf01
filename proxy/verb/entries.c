/* entries.c: the verbs' rows in the formats of COMMAND INFO, COMMAND DOCS and COMMAND GETKEYS. */
#include "relay/commands/disguise.h"
#include "verb/table.h"

#include <stdlib.h>
#include <utlist.h>

enum {
    FIRST_ARGUMENT = 2, /* after the verb and its subcommand */
};

/* How many of the entry's arguments before `end` are keys, or with NULL of all. Each has a key spec. */
static size_t count_keys(const struct verb_entry *entry, const struct argument *end)
{
    size_t count = 0;
    for (const struct argument *at = entry->row.arguments; at != end && !argument_is_last(at); at++)
        count += at->type == ARGUMENT_KEY;
    return count;
}

static size_t count_subcommands(const struct verb_entry *entry)
{
    size_t count;
    const struct verb_entry *subcommand;
    DL_COUNT(entry->subcommands, subcommand, count);
    return count;
}

static void write_set(struct buffer *out, int protocol, size_t count)
{
    resp_header(out, protocol == 3 ? '~' : '*', (int64_t)count);
}

/* Writes a set of the words in `flags`. */
static void write_flags(struct buffer *out, int protocol, struct slice flags)
{
    struct buffer elements = {0};
    size_t count = 0;
    for (struct slice flag; slice_split(&flags, ' ', &flag); count++)
        buffer_printf(&elements, "+%.*s\r\n", (int)flag.size, flag.data);
    write_set(out, protocol, count);
    buffer_move(out, &elements);
}

static void write_key_flags(const struct verb_entry *entry, int protocol, struct buffer *out)
{
    write_flags(out, protocol, slice_of(entry->row.flags & VERB_READONLY ? "RO" : "RW update"));
}

static void write_text_field(struct buffer *out, const char *name, struct slice text)
{
    resp_bulk_text(out, name);
    resp_bulk(out, text);
}

static void write_number_field(struct buffer *out, const char *name, int64_t number)
{
    resp_bulk_text(out, name);
    resp_integer(out, number);
}

/* Opens one of the two halves of a key spec, up to its `field_count` fields. */
static void open_search(struct buffer *out, int protocol, const char *name, const char *type,
                        size_t field_count)
{
    resp_bulk_text(out, name);
    resp_map(out, protocol, 2);
    write_text_field(out, "type", slice_of(type));
    resp_bulk_text(out, "spec");
    resp_map(out, protocol, field_count);
}

/* A spec cannot say "up to the first option", so then it names only the first of the keys. */
static int last_key_offset(const struct argument *key)
{
    return !key->token && key->flags & ARGUMENT_REPEATS && argument_is_last(key + 1) ? -1 : 0;
}

static void write_key_spec(const struct verb_entry *entry, const struct argument *key, int protocol,
                           struct buffer *out)
{
    resp_map(out, protocol, 3);
    resp_bulk_text(out, "flags");
    write_key_flags(entry, protocol, out);
    if (key->token) {
        open_search(out, protocol, "begin_search", "keyword", 2);
        write_text_field(out, "keyword", slice_of(key->token));
        write_number_field(out, "startfrom", FIRST_ARGUMENT);
    } else {
        open_search(out, protocol, "begin_search", "index", 1);
        write_number_field(out, "index", FIRST_ARGUMENT + (key - entry->row.arguments));
    }
    open_search(out, protocol, "find_keys", "range", 3);
    write_number_field(out, "lastkey", last_key_offset(key));
    write_number_field(out, "keystep", 1);
    write_number_field(out, "limit", 0);
}

static void write_command_flags(const struct verb_entry *entry, bool has_movable_keys, int protocol,
                                struct buffer *out)
{
    char *flags = alloc_printf("%s noscript%s", entry->row.flags & VERB_READONLY ? "readonly" : "write",
                               has_movable_keys ? " movablekeys" : "");
    write_flags(out, protocol, slice_of(entry->subcommands ? "" : flags));
    free(flags);
}

// NOLINTNEXTLINE(misc-no-recursion): a subcommand has none of its own.
/* Some Cluster clients refuse a command in which they find no key. Every slot leads to the proxy, so any word
 * will do, and they are given the subcommand's name. */
static void write_key_range(const struct verb_entry *entry, bool leads, struct buffer *out)
{
    int first = leads ? FIRST_ARGUMENT : entry->subcommands && disguise_has_cluster() ? 1 : 0;
    resp_integer(out, first);
    resp_integer(out, leads && last_key_offset(entry->row.arguments) ? -1 : first);
    resp_integer(out, first > 0);
}

void entry_write_info(const struct verb_entry *entry, int protocol, struct buffer *out)
{
    const struct argument *first = entry->row.arguments;
    bool leads = first->type == ARGUMENT_KEY && !first->token;
    resp_array(out, 10);
    resp_bulk_text(out, entry->statistics->name);
    resp_integer(out, entry->statistics->arity);
    write_command_flags(entry, count_keys(entry, NULL) > leads, protocol, out);
    write_key_range(entry, leads, out);
    write_set(out, protocol, 0); /* no ACL category, since Redis does not know the verbs */
    write_set(out, protocol, 0); /* no tips */
    write_set(out, protocol, count_keys(entry, NULL));
    for (const struct argument *argument = first; !argument_is_last(argument); argument++)
        if (argument->type == ARGUMENT_KEY)
            write_key_spec(entry, argument, protocol, out);
    if (entry->subcommands)
        resp_array(out, count_subcommands(entry));
    else
        write_set(out, protocol, 0);
    for (const struct verb_entry *subcommand = entry->subcommands; subcommand; subcommand = subcommand->next)
        entry_write_info(subcommand, protocol, out);
}

/* COMMAND DOCS */

/* One node of the tree of arguments. Its children follow it. */
struct documented {
    struct slice name, token;
    const char *type;
    bool is_optional, is_multiple, repeats_token;
    size_t key_spec; /* counting from 1 */
    size_t children;
};

static void write_node(struct documented node, int protocol, struct buffer *out)
{
    char *name = alloc_lower_case(node.name);
    char *flags =
        alloc_printf("%s%s%s", node.is_optional ? "optional " : "", node.is_multiple ? "multiple " : "",
                     node.repeats_token ? "multiple_token" : "");
    resp_map(out, protocol,
             2 + (node.key_spec > 0) + (node.token.size > 0) + (*flags != '\0') + (node.children > 0));
    write_text_field(out, "name", slice_of(name));
    write_text_field(out, "type", slice_of(node.type));
    if (node.key_spec > 0)
        write_number_field(out, "key_spec_index", (int64_t)node.key_spec - 1);
    if (node.token.size > 0)
        write_text_field(out, "token", node.token);
    if (*flags) {
        resp_bulk_text(out, "flags");
        write_flags(out, protocol, slice_of(flags));
    }
    if (node.children > 0) {
        resp_bulk_text(out, "arguments");
        resp_array(out, node.children);
    }
    free(name);
    free(flags);
}

static void write_choices(struct documented node, int protocol, struct buffer *out)
{
    struct slice choices = node.name, choice;
    for (struct slice rest = choices; slice_split(&rest, '|', &choice);)
        node.children++;
    node.name = node.token.size > 0 ? node.token : SLICE("choice");
    write_node(node, protocol, out);
    while (slice_split(&choices, '|', &choice))
        write_node((struct documented){choice, choice, .type = "pure-token"}, protocol, out);
}

static void write_argument(const struct verb_entry *entry, const struct argument *argument, bool is_optional,
                           int protocol, struct buffer *out)
{
    static const char *const types[] = {
        [ARGUMENT_FLAG] = "pure-token", [ARGUMENT_TEXT] = "string",     [ARGUMENT_KEY] = "key",
        [ARGUMENT_PATTERN] = "pattern", [ARGUMENT_INTEGER] = "integer", [ARGUMENT_NUMBER] = "double",
        [ARGUMENT_DURATION] = "string", [ARGUMENT_CHOICE] = "oneof",
    };
    struct documented node = {
        .name = slice_of(argument->name ? argument->name : argument->token),
        .token = slice_of(argument->token ? argument->token : ""),
        .type = argument->second ? "block" : types[argument->type],
        .is_optional = is_optional,
        .is_multiple = argument->flags & (ARGUMENT_REPEATS | ARGUMENT_REST),
        .repeats_token = argument->token && argument->flags & ARGUMENT_REPEATS,
        .key_spec = argument->type == ARGUMENT_KEY ? count_keys(entry, argument) + 1 : 0,
        .children = argument->second ? 2 : 0,
    };
    (argument->type == ARGUMENT_CHOICE ? write_choices : write_node)(node, protocol, out);
    if (!argument->second)
        return;
    write_node((struct documented){node.name, .type = types[argument->type]}, protocol, out);
    write_node((struct documented){slice_of(argument->second), .type = types[argument->type]}, protocol, out);
}

static void write_arguments(const struct verb_entry *entry, int protocol, struct buffer *out)
{
    struct buffer groups = {0};
    size_t count = 0, size;
    for (const struct argument *group = entry->row.arguments; !argument_is_last(group);
         group += size, count++) {
        bool is_optional = !argument_is_required(group);
        size = arguments_group_size(group);
        if (size > 1)
            write_node(
                (struct documented){slice_of(group->token), .type = "oneof", is_optional, .children = size},
                protocol, &groups);
        for (size_t i = 0; i < size; i++)
            write_argument(entry, &group[i], is_optional && size == 1, protocol, &groups);
    }
    resp_bulk_text(out, "arguments");
    resp_array(out, count);
    buffer_move(out, &groups);
}

// NOLINTNEXTLINE(misc-no-recursion): as above.
void entry_write_docs(const struct verb_entry *entry, int protocol, struct buffer *out)
{
    bool has_arguments = !argument_is_last(entry->row.arguments);
    resp_bulk_text(out, entry->statistics->name);
    resp_map(out, protocol, 2 + has_arguments + (entry->subcommands != NULL));
    write_text_field(out, "summary", slice_of(entry->row.summary));
    write_text_field(out, "group", SLICE("lcnproxy"));
    if (has_arguments)
        write_arguments(entry, protocol, out);
    if (entry->subcommands) {
        resp_bulk_text(out, "subcommands");
        resp_map(out, protocol, count_subcommands(entry));
    }
    for (const struct verb_entry *subcommand = entry->subcommands; subcommand; subcommand = subcommand->next)
        entry_write_docs(subcommand, protocol, out);
}

/* COMMAND GETKEYS */

static size_t write_given_keys(const struct verb_entry *entry, const struct given_argument *found,
                               bool with_flags, int protocol, struct buffer *out)
{
    size_t count = found->argument->type == ARGUMENT_KEY ? found->values.count : 0;
    for (size_t i = 0; i < count; i++) {
        if (with_flags)
            resp_array(out, 2);
        resp_bulk(out, found->values.at[i]);
        if (with_flags)
            write_key_flags(entry, protocol, out);
    }
    return count;
}

/* A call with a fault still has the keys before it. The verb itself will name the fault. */
void entry_write_keys(const struct verb_entry *entry, struct args call, bool with_flags, int protocol,
                      struct buffer *out)
{
    if (count_keys(entry, NULL) == 0) {
        resp_error(out, "ERR The command has no key arguments");
        return;
    }
    if (!command_accepts(entry->statistics, call.count)) {
        resp_error(out, "ERR Invalid number of arguments specified for command");
        return;
    }
    struct buffer found = {0}, fault = {0}, keys = {0};
    size_t count = 0;
    if (!arguments_read(entry->row.arguments, call, &found, &fault))
        buffer_free(&fault);
    for (size_t at = 0; at < buffer_size(&found); at += sizeof(struct given_argument))
        count += write_given_keys(entry, (const void *)(found.block + at), with_flags, protocol, &keys);
    resp_array(out, count);
    buffer_move(out, &keys);
    buffer_free(&found);
}
