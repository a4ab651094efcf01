#include "relay/verb_table.h"

#include "relay/lease.h"

#include <stdlib.h>
#include <utlist.h>

struct verb_family {
    const char *name;
    const struct verb *verbs;
    size_t count;
    struct command **statistics; /* for each verb, and last for the family as a whole */
    struct verb_family *next;
};

struct interception {
    const char *command;
    bool (*wanted)(struct args args);
    const struct verb *verb;
    struct interception *next;
};

static struct verb_family *families;
static struct interception *interceptions;

void verb_register(const char *name, const struct verb *verbs, size_t count)
{
    struct verb_family *family = alloc_zeroed(sizeof *family);
    *family = (struct verb_family){name, verbs, count, alloc_zeroed((count + 1) * sizeof(struct command *)),
                                   families};
    for (size_t i = 0; i < count; i++) {
        char *full_name = alloc_printf("%s|%s", name, verbs[i].name);
        family->statistics[i] = commands_add_own(full_name);
        free(full_name);
    }
    family->statistics[count] = commands_add_own(name);
    families = family;
}

void verb_intercept(const char *command, bool (*wanted)(struct args args), const struct verb *verb)
{
    struct interception *interception = alloc_zeroed(sizeof *interception);
    *interception = (struct interception){command, wanted, verb, interceptions};
    interceptions = interception;
}

struct verb_match verb_match(struct args args)
{
    const struct verb_family *family = families;
    while (family && !slice_is(args.at[0], family->name))
        family = family->next;
    if (!family)
        return (struct verb_match){0};
    for (size_t i = 0; i < family->count && args.count > 1; i++)
        if (slice_is(args.at[1], family->verbs[i].name))
            return (struct verb_match){family, &family->verbs[i], family->statistics[i]};
    return (struct verb_match){family, NULL, family->statistics[family->count]};
}

struct verb_match verb_match_interception(struct command *command, struct args args)
{
    if (!(command->flags & COMMAND_WRITES))
        return (struct verb_match){0};
    for (const struct interception *one = interceptions; one; one = one->next)
        if (one->command[0] == command->name[0] && strcmp(one->command, command->name) == 0 &&
            command_accepts(command, args.count) && one->wanted(args))
            return (struct verb_match){NULL, one->verb, command};
    return (struct verb_match){0};
}

static void add_help_line(struct buffer *out, char *line)
{
    resp_status(out, line);
    free(line);
}

static void answer_help(struct request *request, const struct verb_family *family)
{
    struct buffer *out = &request->reply;
    resp_array(out, 2 * family->count + 3);
    add_help_line(out,
                  alloc_printf("%s <subcommand> [<arg> [value] [opt] ...]. Subcommands are:", family->name));
    for (const struct verb *verb = family->verbs; verb < family->verbs + family->count; verb++) {
        const char *usage = verb->usage ? verb->usage : "";
        add_help_line(out, alloc_printf("%s%s%s", verb->name, usage[0] ? " " : "", usage));
        add_help_line(out, alloc_printf("    %s", verb->summary));
    }
    resp_status(out, "HELP");
    resp_status(out, "    Print this help.");
    request_finish(request);
}

static bool has_right_arity(struct args args, struct verb_match match, bool is_help)
{
    if (!match.verb)
        return args.count >= 2 && (!is_help || args.count == 2);
    return !match.family || command_accepts(&(struct command){.arity = match.verb->arity}, args.count);
}

void verb_start(struct request *request, struct verb_match match)
{
    struct args args = request->args;
    struct client *client = request->client;
    const char *name = match.statistics->name;
    bool is_help = !match.verb && args.count > 1 && slice_is(args.at[1], "help");
    client->has_written |= match.verb != NULL;

    if (!has_right_arity(args, match, is_help))
        request_fail(request, "ERR wrong number of arguments for '%s%s' command", name,
                     is_help ? "|help" : "");
    else if (!match.verb && !is_help)
        request_fail(request, "ERR unknown subcommand '%.*s'. Try %s HELP.", SLICE_SHOWN(args.at[1]),
                     match.family->name);
    else if (client->transaction.open && (is_help || !(match.verb->flags & VERB_IN_MULTI)))
        request_fail(request, "ERR Command not allowed inside a transaction");
    else if (lease_confines_to_pubsub(client))
        request_fail(request,
                     "ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET "
                     "are allowed in this context",
                     name);
    else if (is_help)
        answer_help(request, match.family);
    else
        match.verb->run(request);
}
