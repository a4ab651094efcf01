#include "relay/serve/verbs.h"

#include <stdlib.h>

/* Another part's say in one of Redis's commands. It has the fields of one kind. */
struct hook {
    const char *command;
    bool (*intercepts)(struct args args);
    const struct verb *verb;
    reply_handler on_reply;
    bool (*watches)(int db, struct args args);
    void (*answered)(int db, struct args args, struct slice reply);
    struct hook *next;
};

uint32_t verb_hook_initials;

static struct verb_match (*match_verb)(struct args args);
static void (*start_verb)(struct request *request, struct verb_match match);
static struct hook *interceptions, *amendments;

void verbs_serve(struct verb_match (*match)(struct args args),
                 void (*start)(struct request *request, struct verb_match match))
{
    match_verb = match;
    start_verb = start;
}

static void add_hook(struct hook **list, struct hook hook)
{
    verb_hook_initials |= 1U << (hook.command[0] & 31);
    hook.next = *list;
    *list = alloc_zeroed(sizeof hook);
    **list = hook;
}

static const struct hook *find_hook(const struct hook *hook, const struct command *command)
{
    for (; hook; hook = hook->next) {
        size_t size = strlen(hook->command);
        if (hook->command[1] == command->name[1] && strncmp(hook->command, command->name, size) == 0 &&
            (!command->name[size] || command->name[size] == '|'))
            return hook;
    }
    return NULL;
}

void verb_intercept(const char *command, bool (*wanted)(struct args args), const struct verb *verb)
{
    add_hook(&interceptions, (struct hook){command, .intercepts = wanted, .verb = verb});
}

void verb_amend(const char *command, reply_handler on_reply)
{
    add_hook(&amendments, (struct hook){command, .on_reply = on_reply});
}

static void show_reply(struct request *request, struct slice reply)
{
    find_hook(amendments, request->command)->answered(request->db, request->args, reply);
    request_answer(request, reply);
}

void verb_watch(const char *command, bool (*wanted)(int db, struct args args),
                void (*answered)(int db, struct args args, struct slice reply))
{
    add_hook(&amendments,
             (struct hook){command, .on_reply = show_reply, .watches = wanted, .answered = answered});
}

reply_handler verb_amendment(const struct command *command, int db, struct args args)
{
    const struct hook *hook = find_hook(amendments, command);
    bool applies =
        hook && command_accepts(command, args.count) && (!hook->watches || hook->watches(db, args));
    return applies ? hook->on_reply : NULL;
}

struct verb_match verb_match(struct args args)
{
    return match_verb(args);
}

struct verb_match verb_match_interception(struct command *command, struct args args)
{
    const struct hook *hook = find_hook(interceptions, command);
    if (hook && command_accepts(command, args.count) && hook->intercepts(args))
        return (struct verb_match){hook->verb, command};
    return (struct verb_match){0};
}

void verb_start(struct request *request, struct verb_match match)
{
    start_verb(request, match);
}
