/* Names are a few letters long, for which this is the quickest of uthash's functions. */
#define HASH_FUNCTION HASH_FNV

#include "upstream/commands.h"

enum {
    LONGEST_NAME = 128,
};

/* Positions in an entry of COMMAND's reply. */
enum {
    ENTRY_NAME = 0,
    ENTRY_ARITY = 1,
    ENTRY_FLAGS = 2,
    ENTRY_TIPS = 7,
    ENTRY_KEY_SPECS = 8,
    ENTRY_SUBCOMMANDS = 9,
};

static struct command *server_commands, *own_commands;

static void copy_in_lower_case(char *to, struct slice word)
{
    for (size_t i = 0; i < word.size; i++)
        to[i] =
            (char)(word.data[i] >= 'A' && word.data[i] <= 'Z' ? word.data[i] + ('a' - 'A') : word.data[i]);
}

static struct command *find(struct command *table, const char *name, size_t size)
{
    struct command *command;
    HASH_FIND(hh, table, name, size, command);
    return command;
}

static struct command *find_or_add(struct command **table, struct slice word)
{
    char *name = alloc_copy(word.data, word.size);
    copy_in_lower_case(name, word);
    struct command *command = find(*table, name, word.size);
    if (command) {
        free(name);
        return command;
    }
    command = alloc_zeroed(sizeof *command);
    command->name = name;
    HASH_ADD_KEYPTR(hh, *table, name, word.size, command);
    return command;
}

static bool only_inspects(struct slice name)
{
    static const char *const names[] = {"exists",      "type",     "ttl",        "pttl",        "expiretime",
                                        "pexpiretime", "object",   "memory",     "watch",       "del",
                                        "unlink",      "spublish", "ssubscribe", "sunsubscribe"};
    struct slice container = name;
    slice_split(&name, '|', &container);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (slice_is(container, names[i]))
            return true;
    return false;
}

static unsigned read_flags(struct slice name, const redisReply *listed)
{
    static const struct {
        const char *name;
        unsigned flag;
    } known[] = {{"write", COMMAND_WRITES},
                 {"readonly", COMMAND_READS},
                 {"blocking", COMMAND_BLOCKS},
                 {"module", COMMAND_MODULE},
                 {"no_auth", COMMAND_NO_AUTH}};
    bool is_script = slice_is(name, "eval") || slice_is(name, "evalsha") || slice_is(name, "fcall");
    unsigned flags = is_script ? COMMAND_WRITES | COMMAND_SCRIPT : 0;
    if (is_script || slice_is(name, "eval_ro") || slice_is(name, "evalsha_ro") || slice_is(name, "fcall_ro"))
        flags |= COMMAND_RUNS_CODE;
    for (size_t i = 0; i < COUNT_OF(known); i++)
        flags |= value_lists(listed, known[i].name) ? known[i].flag : 0;
    return flags | (only_inspects(name) ? COMMAND_INSPECTS : 0);
}

/* `names` are in their enum's order, between the default and "special". */
static int read_policy(const redisReply *tips, const char *prefix, const char *const *names)
{
    for (size_t i = 0; i < value_count(tips); i++) {
        struct slice tip = value_bytes(value_at(tips, i));
        if (!slice_take_prefix(&tip, prefix))
            continue;
        int found = 0;
        while (names[found] && !slice_is(tip, names[found]))
            found++;
        return found + 1;
    }
    return 0;
}

static void read_tips(struct command *command, const redisReply *tips)
{
    static const char *const requests[] = {"all_nodes", "all_shards", "multi_shard", NULL};
    static const char *const responses[] = {
        "one_succeeded", "all_succeeded", "agg_logical_and", "agg_logical_or",
        "agg_min",       "agg_max",       "agg_sum",         NULL};
    command->request_policy = (enum request_policy)read_policy(tips, "request_policy:", requests);
    command->response_policy = (enum response_policy)read_policy(tips, "response_policy:", responses);
}

static void learn(const redisReply *entry)
{
    struct slice name = value_bytes(value_at(entry, ENTRY_NAME));
    if (name.size == 0)
        return;
    struct command *command = find_or_add(&server_commands, name);
    command->arity = (int)value_integer(value_at(entry, ENTRY_ARITY));
    command->flags = read_flags(name, value_at(entry, ENTRY_FLAGS));
    command->has_subcommands = value_count(value_at(entry, ENTRY_SUBCOMMANDS)) > 0;
    command->is_subcommand = slice_contains(name, SLICE("|"));
    command->handling = NULL;
    read_tips(command, value_at(entry, ENTRY_TIPS));
    key_specs_read(&command->keys, command->name, value_at(entry, ENTRY_KEY_SPECS));
}

void commands_learn(const redisReply *table)
{
    for (size_t i = 0; i < value_count(table); i++) {
        learn(value_at(table, i));
        const redisReply *subcommands = value_at(value_at(table, i), ENTRY_SUBCOMMANDS);
        for (size_t j = 0; j < value_count(subcommands); j++)
            learn(value_at(subcommands, j));
    }
}

void commands_learn_as(struct slice name, const redisReply *table)
{
    struct slice true_name = value_bytes(value_at(value_at(table, 0), ENTRY_NAME));
    commands_learn(table);
    if (true_name.size == 0 || slice_contains(name, SLICE("|")))
        return;
    struct command *asked = find_or_add(&server_commands, name);
    struct command *found = find_or_add(&server_commands, true_name);
    asked->renamed = asked == found ? NULL : found;
}

struct command *commands_find(struct args args)
{
    char name[2 * LONGEST_NAME + 1];
    size_t size = args.at[0].size;
    if (size > LONGEST_NAME)
        return NULL;
    copy_in_lower_case(name, args.at[0]);
    struct command *command = find(server_commands, name, size);
    if (!command || command->is_subcommand)
        return NULL;
    if (command->renamed)
        command = command->renamed;
    if (!command->has_subcommands || args.count < 2)
        return command;
    if (args.at[1].size > LONGEST_NAME)
        return NULL;
    size = strnlen(command->name, LONGEST_NAME);
    memcpy(name, command->name, size);
    name[size++] = '|';
    copy_in_lower_case(name + size, args.at[1]);
    return find(server_commands, name, size + args.at[1].size);
}

bool command_accepts(const struct command *command, size_t word_count)
{
    return command->arity < 0 ? word_count >= (size_t)-command->arity : word_count == (size_t)command->arity;
}

struct command *commands_add_own(const char *name)
{
    return find_or_add(&own_commands, slice_of(name));
}

void command_note_call(struct command *command, int64_t latency_us)
{
    if (!command->latency)
        command->latency = alloc_zeroed(sizeof *command->latency);
    histogram_add(command->latency, latency_us);
}

void commands_each_called(void (*visit)(const struct command *command, void *context), void *context)
{
    struct command *tables[] = {server_commands, own_commands};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct command *command = tables[i]; command; command = command->hh.next)
            if (command->latency)
                visit(command, context);
}
