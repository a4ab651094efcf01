/* Names are a few letters long, for which this is the quickest of uthash's functions. */
#define HASH_FUNCTION HASH_FNV

#include "upstream/commands.h"

#include "base/buffer.h"

#include <limits.h>
#include <stdlib.h>

/* A command's keys */

/* The fields are those of Redis's "key specifications". */
struct key_spec {
    bool written;
    char keyword[32]; /* if not empty, the keys follow this word, which is sought from `begin` on */
    int64_t begin;
    bool counted; /* a word says how many keys there are; else `last` and `limit` do */
    int64_t count_at, first;
    int64_t last, limit;
    int64_t step;
};

struct key_quirk {
    const char *command;
    /* Stands in for the specs: adds the keys to `found_keys`. */
    void (*find)(struct args args, enum key_choice choice);
    int (*destination)(struct args args);
};

static struct buffer found_keys;

static void add_key(struct slice key)
{
    buffer_append(&found_keys, (struct slice){(const char *)&key, sizeof key});
}

/* Quirks */

struct option_width {
    const char *name;
    size_t values;
};

/* Steps over an option's values, so that a value which spells an option is not taken for one. */
static size_t next_option(struct args args, size_t at, const struct option_width *widths)
{
    for (; widths->name; widths++)
        if (slice_is(args.at[at], widths->name))
            return at + 1 + widths->values;
    return at + 1;
}

/* The first key is read, and the last STORE written. */
static void find_stored(struct args args, enum key_choice choice, size_t options_at)
{
    static const struct option_width widths[] = {{"store", 1}, {"storedist", 1}, {"by", 1}, {"get", 1},
                                                 {"limit", 2}, {"count", 1},     {NULL, 0}};
    size_t store = 0;
    for (size_t at = options_at; at + 1 < args.count; at = next_option(args, at, widths))
        if (slice_is(args.at[at], "store") || slice_is(args.at[at], "storedist"))
            store = at + 1;
    if (choice == KEYS_ALL)
        add_key(args.at[1]);
    if (store)
        add_key(args.at[store]);
}

static void find_in_sort(struct args args, enum key_choice choice)
{
    find_stored(args, choice, 2);
}

static void find_in_georadius(struct args args, enum key_choice choice)
{
    find_stored(args, choice, 6);
}

static void find_in_georadiusbymember(struct args args, enum key_choice choice)
{
    find_stored(args, choice, 5);
}

/* Adds the words after `keyword`, or the first of every `share` of them. */
static void find_after(struct args args, size_t at, const char *keyword, const struct option_width *widths,
                       size_t share)
{
    while (at < args.count && !slice_is(args.at[at], keyword))
        at = next_option(args, at, widths);
    size_t words = at < args.count ? args.count - at - 1 : 0;
    for (size_t i = 0; words % share == 0 && i < words / share; i++)
        add_key(args.at[at + 1 + i]);
}

static void find_in_migrate(struct args args, enum key_choice choice)
{
    static const struct option_width widths[] = {{"auth", 1}, {"auth2", 2}, {NULL, 0}};
    (void)choice;
    find_after(args, 6, "keys", widths, 1);
    if (buffer_size(&found_keys) == 0)
        add_key(args.at[3]);
}

/* It moves the group's position in streams that its spec calls read-only. */
static void find_in_xreadgroup(struct args args, enum key_choice choice)
{
    static const struct option_width widths[] = {{"group", 2}, {NULL, 0}};
    (void)choice;
    find_after(args, 1, "streams", widths, 2);
}

static int read_database(struct slice word)
{
    int64_t db;
    return slice_to_integer(word, &db) && db >= 0 && db <= INT_MAX ? (int)db : SAME_DATABASE;
}

static int destination_of_move(struct args args)
{
    return read_database(args.at[2]);
}

static int destination_of_copy(struct args args)
{
    int db = SAME_DATABASE;
    for (size_t at = 3; at + 1 < args.count; at++)
        if (slice_is(args.at[at], "db"))
            db = read_database(args.at[++at]);
    return db;
}

static const struct key_quirk quirks[] = {
    {"sort", .find = find_in_sort},
    {"georadius", .find = find_in_georadius},
    {"georadiusbymember", .find = find_in_georadiusbymember},
    {"migrate", .find = find_in_migrate},
    {"xreadgroup", .find = find_in_xreadgroup},
    {"move", .destination = destination_of_move},
    {"copy", .destination = destination_of_copy},
};

/* Specs */

static bool read_spec(const redisReply *entry, struct key_spec *spec)
{
    const redisReply *flags = value_field(entry, "flags");
    const redisReply *begin = value_field(value_field(entry, "begin_search"), "spec");
    const redisReply *find = value_field(value_field(entry, "find_keys"), "spec");
    struct slice keyword = value_bytes(value_field(begin, "keyword"));
    *spec = (struct key_spec){
        .written = value_lists(flags, "RW") || value_lists(flags, "OW") || value_lists(flags, "RM"),
        .begin = value_integer(value_field(begin, keyword.size ? "startfrom" : "index")),
        .counted = value_field(find, "keynumidx") != NULL,
        .count_at = value_integer(value_field(find, "keynumidx")),
        .first = value_integer(value_field(find, "firstkey")),
        .last = value_integer(value_field(find, "lastkey")),
        .limit = value_integer(value_field(find, "limit")),
        .step = value_integer(value_field(find, "keystep")),
    };
    if (keyword.size >= sizeof spec->keyword || spec->begin == 0 || spec->step < 1)
        return false;
    memcpy(spec->keyword, keyword.data, keyword.size);
    return true;
}

void key_specs_read(struct key_specs *specs, const char *command_name, const redisReply *entries)
{
    free(specs->at);
    *specs = (struct key_specs){.at = alloc_zeroed(value_count(entries) * sizeof *specs->at)};
    for (size_t i = 0; i < value_count(entries); i++)
        if (read_spec(value_at(entries, i), &specs->at[specs->count]))
            specs->count++;
    for (size_t i = 0; i < COUNT_OF(quirks); i++)
        if (strcmp(quirks[i].command, command_name) == 0)
            specs->quirk = &quirks[i];

    const struct key_spec *spec = specs->at;
    if (specs->count == 1 && !specs->quirk && !spec->keyword[0] && !spec->counted && spec->last == 0)
        specs->only_key = (size_t)spec->begin;
}

/* Where the spec's keys begin, or 0 if its keyword is absent. */
static int64_t find_begin(const struct key_spec *spec, struct args args)
{
    if (!spec->keyword[0])
        return spec->begin;
    int64_t count = (int64_t)args.count, direction = spec->begin > 0 ? 1 : -1;
    for (int64_t at = spec->begin > 0 ? spec->begin : count + spec->begin; at > 0 && at < count;
         at += direction)
        if (slice_is(args.at[at], spec->keyword))
            return at + 1;
    return 0;
}

static bool find_range(const struct key_spec *spec, struct args args, int64_t *first, int64_t *last)
{
    int64_t count = (int64_t)args.count, keys;
    if (spec->counted) {
        int64_t at = *first + spec->count_at;
        if (at >= count || !slice_to_integer(args.at[at], &keys) || keys < 0 || keys > count)
            return false;
        *first += spec->first;
        *last = *first + keys * spec->step - 1;
    } else if (spec->last >= 0) {
        *last = *first + spec->last;
    } else if (spec->limit > 1) {
        *last = *first + (count - *first) / spec->limit + spec->last;
    } else {
        *last = count + spec->last;
    }
    return *last < count;
}

static bool find_by_spec(const struct key_spec *spec, struct args args, enum key_choice choice)
{
    int64_t first = find_begin(spec, args), last;
    if (first == 0 || first >= (int64_t)args.count)
        return true;
    if (!find_range(spec, args, &first, &last))
        return false;
    /* MSET a 1 b writes nothing, but a Cluster routes it by its keys before it finds that out. */
    if (choice == KEYS_WRITTEN && spec->last == -1 && (last + 1 - first) % spec->step != 0)
        return false;
    for (int64_t at = first; at <= last; at += spec->step)
        add_key(args.at[at]);
    return true;
}

struct args key_specs_find(const struct key_specs *specs, struct args args, enum key_choice choice)
{
    if (specs->only_key && specs->only_key < args.count)
        return (struct args){&args.at[specs->only_key], choice == KEYS_ALL || specs->at->written ? 1 : 0};
    buffer_free(&found_keys);
    bool by_quirk = specs->quirk && specs->quirk->find;
    if (by_quirk)
        specs->quirk->find(args, choice);
    for (size_t i = 0; i < specs->count && !by_quirk; i++)
        if ((choice == KEYS_ALL || specs->at[i].written) && !find_by_spec(&specs->at[i], args, choice))
            return (struct args){0};
    return (struct args){(struct slice *)(void *)found_keys.block,
                         buffer_size(&found_keys) / sizeof(struct slice)};
}

int key_specs_destination(const struct key_specs *specs, struct args args)
{
    return specs->quirk && specs->quirk->destination ? specs->quirk->destination(args) : SAME_DATABASE;
}

/* The table */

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

bool command_may_set_integer(struct slice name)
{
    static const char *const names[] = {"set",    "setex",  "psetex",   "setnx",  "mset",
                                        "msetnx", "getset", "incr",     "incrby", "decr",
                                        "decrby", "rename", "renamenx", "copy",   "move"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (slice_is(name, names[i]))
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
    return flags | (only_inspects(name) ? COMMAND_INSPECTS : 0) |
           (command_may_set_integer(name) ? COMMAND_SETS_INTEGER : 0);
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
