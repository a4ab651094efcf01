#include "verb/entries.h"

#include "admin/lower_case.h"

#include <stdlib.h>
#include <utlist.h>

enum {
    FIRST_ARGUMENT = 2, /* after the verb and its subcommand */
    MOST_KEY_ARGUMENTS = 8,
};

/* The arguments of one entry that are keys. One without a token can only be the first argument. */
struct key_arguments {
    const struct argument *at[MOST_KEY_ARGUMENTS];
    size_t count;
};

static struct entry *entries;
static size_t entry_count;

static void add_entry(struct entry entry)
{
    entries = alloc_resize(entries, (entry_count + 1) * sizeof entry);
    entries[entry_count++] = entry;
}

static void add_subcommand(const struct verb_family *family, const struct verb *verb)
{
    add_entry((struct entry){lower_case(alloc_printf("%s|%s", family->name, verb->name)), verb->arity,
                             verb->flags & VERB_READONLY, verb->summary, usage_parse(verb->usage),
                             .is_subcommand = true});
}

const struct entry *entries_all(void)
{
    static const struct verb help = {"HELP", 2,  VERB_READONLY,
                                     NULL,   "", "Print the subcommands and what they do."};
    if (!entries) {
        for (const struct verb_family *family = verb_families(); family; family = family->next) {
            add_entry((struct entry){lower_case(alloc_printf("%s", family->name)), -2,
                                     .subcommand_count = family->count + 1,
                                     .summary = "A container for commands that lcnproxy answers itself."});
            for (size_t i = 0; i < family->count; i++)
                add_subcommand(family, &family->verbs[i]);
            add_subcommand(family, &help);
        }
        add_entry((struct entry){0});
    }
    return entries;
}

const struct entry *entries_find(struct slice name)
{
    const struct entry *entry = entries_all();
    while (entry->name && !slice_is(name, entry->name))
        entry++;
    return entry->name ? entry : NULL;
}

// NOLINTBEGIN(misc-no-recursion): these follow the nesting of arguments and subcommands, which is shallow.

static void collect_keys(const struct argument *list, const struct argument *first,
                         struct key_arguments *keys)
{
    for (const struct argument *argument = list; argument; argument = argument->next) {
        if (argument_is_key(argument) && (argument->token.size || argument == first) &&
            keys->count < MOST_KEY_ARGUMENTS)
            keys->at[keys->count++] = argument;
        collect_keys(argument->children, first, keys);
    }
}

static struct key_arguments key_arguments_of(const struct entry *entry)
{
    struct key_arguments keys = {0};
    collect_keys(entry->arguments, entry->arguments, &keys);
    return keys;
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

static void write_key_flags(const struct entry *entry, int protocol, struct buffer *out)
{
    write_flags(out, protocol, slice_of(entry->readonly ? "RO" : "RW update"));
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

static void write_key_spec(const struct entry *entry, const struct argument *key, int protocol,
                           struct buffer *out)
{
    resp_map(out, protocol, 3);
    resp_bulk_text(out, "flags");
    write_key_flags(entry, protocol, out);
    if (key->token.size) {
        open_search(out, protocol, "begin_search", "keyword", 2);
        write_text_field(out, "keyword", key->token);
        write_number_field(out, "startfrom", FIRST_ARGUMENT);
    } else {
        open_search(out, protocol, "begin_search", "index", 1);
        write_number_field(out, "index", FIRST_ARGUMENT);
    }
    open_search(out, protocol, "find_keys", "range", 3);
    write_number_field(out, "lastkey", key->multiple && !key->token.size ? -1 : 0);
    write_number_field(out, "keystep", 1);
    write_number_field(out, "limit", 0);
}

void entry_write_info(const struct entry *entry, int protocol, struct buffer *out)
{
    struct key_arguments keys = key_arguments_of(entry);
    bool leads = keys.count > 0 && !keys.at[0]->token.size;
    char *flags =
        alloc_printf("%s%s%s",
                     !entry->is_subcommand ? ""
                     : entry->readonly     ? "readonly "
                                           : "write ",
                     entry->is_subcommand ? "noscript" : "", keys.count > leads ? " movablekeys" : "");
    resp_array(out, 10);
    resp_bulk_text(out, entry->name);
    resp_integer(out, entry->arity);
    write_flags(out, protocol, slice_of(flags));
    free(flags);
    resp_integer(out, leads ? FIRST_ARGUMENT : 0);
    resp_integer(out, !leads ? 0 : keys.at[0]->multiple ? -1 : FIRST_ARGUMENT);
    resp_integer(out, leads);
    write_set(out, protocol, 0); /* no ACL category, since Redis does not know the verbs */
    write_set(out, protocol, 0); /* no tips */
    write_set(out, protocol, keys.count);
    for (size_t i = 0; i < keys.count; i++)
        write_key_spec(entry, keys.at[i], protocol, out);
    if (entry->subcommand_count == 0)
        write_set(out, protocol, 0);
    else
        resp_array(out, entry->subcommand_count);
    for (size_t i = 1; i <= entry->subcommand_count; i++)
        entry_write_info(entry + i, protocol, out);
}

static const char *type_of(const struct argument *argument)
{
    static const char *const by_kind[] = {[ARGUMENT_TOKEN] = "pure-token",
                                          [ARGUMENT_VALUE] = "string",
                                          [ARGUMENT_BLOCK] = "block",
                                          [ARGUMENT_ONEOF] = "oneof"};
    static const char *const by_name[][2] = {{"key", "key"},   {"glob", "pattern"},  {"pattern", "pattern"},
                                             {"n", "integer"}, {"count", "integer"}, {"offset", "integer"}};
    for (size_t i = 0; argument->kind == ARGUMENT_VALUE && i < COUNT_OF(by_name); i++) {
        if (slice_is(argument->name, by_name[i][0]))
            return by_name[i][1];
    }
    return by_kind[argument->kind];
}

static void write_arguments(const struct argument *list, const struct key_arguments *keys, int protocol,
                            struct buffer *out);

static void write_argument(const struct argument *argument, const struct key_arguments *keys, int protocol,
                           struct buffer *out)
{
    size_t spec = 0;
    while (spec < keys->count && keys->at[spec] != argument)
        spec++;
    char *name = lower_case(alloc_copy(argument->name.data, argument->name.size));
    char *flags =
        alloc_printf("%s%s%s", argument->optional ? "optional " : "", argument->multiple ? "multiple " : "",
                     argument->repeats_token ? "multiple_token" : "");
    resp_map(out, protocol,
             2 + (spec < keys->count) + (argument->token.size > 0) + (*flags != '\0') +
                 (argument->children != NULL));
    write_text_field(out, "name", slice_of(name));
    write_text_field(out, "type", slice_of(type_of(argument)));
    if (spec < keys->count)
        write_number_field(out, "key_spec_index", (int64_t)spec);
    if (argument->token.size)
        write_text_field(out, "token", argument->token);
    if (*flags) {
        resp_bulk_text(out, "flags");
        write_flags(out, protocol, slice_of(flags));
    }
    if (argument->children)
        write_arguments(argument->children, keys, protocol, out);
    free(name);
    free(flags);
}

static void write_arguments(const struct argument *list, const struct key_arguments *keys, int protocol,
                            struct buffer *out)
{
    const struct argument *argument;
    size_t count;
    DL_COUNT(list, argument, count);
    resp_bulk_text(out, "arguments");
    resp_array(out, count);
    DL_FOREACH (list, argument)
        write_argument(argument, keys, protocol, out);
}

void entry_write_docs(const struct entry *entry, int protocol, struct buffer *out)
{
    struct key_arguments keys = key_arguments_of(entry);
    resp_bulk_text(out, entry->name);
    resp_map(out, protocol, 2 + (entry->arguments != NULL) + (entry->subcommand_count > 0));
    write_text_field(out, "summary", slice_of(entry->summary));
    write_text_field(out, "group", SLICE("lcnproxy"));
    if (entry->arguments)
        write_arguments(entry->arguments, &keys, protocol, out);
    if (entry->subcommand_count > 0) {
        resp_bulk_text(out, "subcommands");
        resp_map(out, protocol, entry->subcommand_count);
    }
    for (size_t i = 1; i <= entry->subcommand_count; i++)
        entry_write_docs(entry + i, protocol, out);
}

/* The argument that this word introduces, or NULL. */
static const struct argument *find_token(const struct argument *list, struct slice word)
{
    const struct argument *found = NULL;
    for (const struct argument *argument = list; argument && !found; argument = argument->next) {
        bool matches = word.size > 0 && argument->token.size == word.size &&
                       strncasecmp(argument->token.data, word.data, word.size) == 0;
        found = matches ? argument : find_token(argument->children, word);
    }
    return found;
}

// NOLINTEND(misc-no-recursion)

/* This follows the call word by word, so an id or a payload that spells QUEUE is not taken for the token. */
void entry_write_keys(const struct entry *entry, struct args call, bool with_flags, int protocol,
                      struct buffer *out)
{
    struct buffer keys = {0};
    size_t count = 0;
    const struct argument *positional = entry->arguments;
    for (size_t i = FIRST_ARGUMENT; i < call.count; i++) {
        const struct argument *argument = positional;
        if (argument && argument->kind == ARGUMENT_VALUE && !argument->token.size && !argument->optional)
            positional = argument->multiple && !argument->next ? argument : argument->next;
        else if ((argument = find_token(entry->arguments, call.at[i])))
            i += argument->kind == ARGUMENT_VALUE;
        if (!argument || !argument_is_key(argument) || i == call.count)
            continue;
        if (with_flags)
            resp_array(&keys, 2);
        resp_bulk(&keys, call.at[i]);
        if (with_flags)
            write_key_flags(entry, protocol, &keys);
        count++;
    }
    if (key_arguments_of(entry).count == 0)
        resp_error(out, "ERR The command has no key arguments");
    else if (!command_accepts(&(struct command){.arity = entry->arity}, call.count))
        resp_error(out, "ERR Invalid number of arguments specified for command");
    else {
        resp_array(out, count);
        buffer_move(out, &keys);
    }
    buffer_free(&keys);
}
