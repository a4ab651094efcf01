/* A command of the proxy's own goes through these checks in order, and then to its row's handler: the number
 * of words, the client's state, the user's rights, and the arguments. */
#include "verb/table.h"

#include "relay/pool/dedicated.h"

#include <stdlib.h>
#include <utlist.h>

/* The command of like effect that stands for each right, by its bit. Redis only says whether it would run. */
static const char *const *const right_commands[] = {
    /* Some patterns match the name "*", but only the right to all keys also covers the empty name. */
    (const char *const[]){"UNLINK", "*", "", NULL},
    (const char *const[]){"SCAN", "0", NULL},
    (const char *const[]){"RESTORE", "", "0", "", NULL},
    (const char *const[]){"INFO", NULL},
    (const char *const[]){"CLIENT", "LIST", NULL},
    (const char *const[]){"SLOWLOG", "GET", NULL},
    (const char *const[]){"CONFIG", "GET", "*", NULL},
    (const char *const[]){"CONFIG", "SET", "loglevel", "notice", NULL},
};

struct requirement {
    struct request *request;
    unsigned rights; /* not yet asked for */
    void (*allowed)(struct request *request);
};

static struct verb_entry *verbs;

/* Finding */

const struct verb_entry *verb_first_entry(void)
{
    return verbs;
}

static struct verb_entry *find_in(struct verb_entry *list, struct slice name)
{
    while (list && !slice_is(name, list->row.name))
        list = list->next;
    return list;
}

const struct verb_entry *verb_entry_named(struct slice name)
{
    struct slice rest = name, first = name;
    bool is_subcommand = slice_contains(name, SLICE("|")) && slice_split(&rest, '|', &first);
    struct verb_entry *verb = find_in(verbs, first);
    return verb && is_subcommand ? find_in(verb->subcommands, rest) : verb;
}

/* An unknown subcommand finds its verb, which answers with the error. */
static const struct verb_entry *entry_called(struct args args)
{
    struct verb_entry *verb = find_in(verbs, args.at[0]);
    const struct verb_entry *subcommand =
        verb && args.count > 1 ? find_in(verb->subcommands, args.at[1]) : NULL;
    return subcommand ? subcommand : verb;
}

static struct verb_match match_verb(struct args args)
{
    const struct verb_entry *entry = entry_called(args);
    return entry ? (struct verb_match){&entry->for_relay, entry->statistics} : (struct verb_match){0};
}

/* Rights */

static void ask_next_right(void *context, const char *refusal)
{
    struct requirement *requirement = context, last = *requirement;
    if (!refusal && requirement->rights) {
        struct words command = words_of(right_commands[__builtin_ctz(requirement->rights)]);
        requirement->rights &= requirement->rights - 1;
        verb_ask(requirement->request, &command, ask_next_right, requirement);
        return;
    }
    free(requirement);
    if (refusal)
        request_fail(last.request, "%s", refusal);
    else
        last.allowed(last.request);
}

void verb_require_rights(struct request *request, unsigned rights, void (*allowed)(struct request *request))
{
    if (!rights || verb_is_trusted(request)) {
        allowed(request);
        return;
    }
    struct requirement *requirement = alloc_zeroed(sizeof *requirement);
    *requirement = (struct requirement){request, rights, allowed};
    ask_next_right(requirement, NULL);
}

/* Running */

static void read_and_run(struct request *request)
{
    const struct subcommand *row = &entry_called(request->args)->row;
    struct buffer error = {0};
    if (row->flags & VERB_OWN_SYNTAX ||
        arguments_read(row->arguments, request->args, &request->given, &error))
        row->run(request);
    else
        request_fail(request, "ERR %.*s", (int)buffer_size(&error), buffer_slice(&error).data);
    buffer_free(&error);
}

static void run_entry(struct request *request)
{
    verb_require_rights(request, entry_called(request->args)->row.rights, read_and_run);
}

static void refuse_subcommand(struct request *request)
{
    request_fail(request, "ERR unknown subcommand '%.*s'. Try %s HELP.", SLICE_SHOWN(request->args.at[1]),
                 find_in(verbs, request->args.at[0])->row.name);
}

static void start_verb(struct request *request, struct verb_match match)
{
    struct client *client = request->client;
    const char *name = match.statistics->name;
    client->has_written |= match.verb->run != refuse_subcommand;
    if (!command_accepts(match.statistics, request->args.count))
        request_fail(request, "ERR wrong number of arguments for '%s' command", name);
    else if (match.verb->run == refuse_subcommand)
        refuse_subcommand(request);
    else if (client_is_in_transaction(client) && !(match.verb->flags & VERB_IN_MULTI))
        request_fail(request, "ERR Command not allowed inside a transaction");
    else if (dedicated_confines_to_pubsub(client))
        request_fail(request,
                     "ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET "
                     "are allowed in this context",
                     name);
    else
        match.verb->run(request);
}

static void add_help_line(struct buffer *out, struct buffer *line)
{
    buffer_append(line, (struct slice){"", 1});
    resp_status(out, buffer_slice(line).data);
    buffer_free(line);
}

static void answer_help(struct request *request)
{
    const struct verb_entry *verb = find_in(verbs, request->args.at[0]), *entry;
    struct buffer *out = &request->reply, line = {0};
    size_t count;
    DL_COUNT(verb->subcommands, entry, count);
    resp_array(out, 2 * count + 1);
    buffer_printf(&line, "%s <subcommand> [<arg> [value] [opt] ...]. Subcommands are:", verb->row.name);
    add_help_line(out, &line);
    DL_FOREACH (verb->subcommands, entry) {
        buffer_printf(&line, "%s", entry->row.name);
        arguments_write_usage(entry->row.arguments, &line);
        add_help_line(out, &line);
        buffer_printf(&line, "    %s", entry->row.summary);
        add_help_line(out, &line);
    }
    request_finish(request);
}

/* Adding */

static struct verb_entry *entry_new(const char *verb, struct subcommand row)
{
    static const struct argument none[1];
    struct verb_entry *entry = alloc_zeroed(sizeof *entry);
    char *name = verb ? alloc_printf("%s|%s", verb, row.name) : alloc_printf("%s", row.name);
    row.arguments = row.arguments ? row.arguments : none;
    *entry = (struct verb_entry){{.flags = row.flags, .run = verb ? run_entry : refuse_subcommand},
                                 row,
                                 .statistics = commands_add_own(name)};
    entry->statistics->arity = verb ? arguments_arity(row.arguments) : -2;
    free(name);
    return entry;
}

static struct verb_entry *verb_named(const char *name)
{
    static const struct subcommand help = {"HELP", answer_help, VERB_READONLY, .summary = "Print this help."};
    struct verb_entry *verb = find_in(verbs, slice_of(name));
    if (verb)
        return verb;
    if (!verbs) {
        verbs_serve(match_verb, start_verb);
        catalog_start();
    }
    verb = entry_new(
        NULL, (struct subcommand){name, .summary = "A container for commands that lcnproxy answers itself."});
    struct verb_entry *last = entry_new(name, help);
    DL_APPEND(verb->subcommands, last);
    DL_APPEND(verbs, verb);
    return verb;
}

void verb_add(const char *name, const struct subcommand *rows, size_t count)
{
    struct verb_entry *verb = verb_named(name), *help = verb->subcommands->prev;
    for (size_t i = 0; i < count; i++) {
        struct verb_entry *entry = entry_new(name, rows[i]);
        assert(!find_in(verb->subcommands, slice_of(rows[i].name)));
        DL_PREPEND_ELEM(verb->subcommands, help, entry);
    }
}
