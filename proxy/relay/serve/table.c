#include "relay/serve/serve.h"

#include "relay/cluster/cluster.h"
#include "relay/commands/commands.h"
#include "relay/commands/disguise.h"
#include "relay/forward/forward.h"
#include "relay/pool/dedicated.h"
#include "upstream/monitor.h"

/* Commands that change the server, or what a connection to it is for */

static void finish(void *request)
{
    request_finish(request);
}

/* Answers once the proxy knows of the change, since the client's next command may depend on it. */
static void server_on_change(struct request *request, struct slice reply)
{
    buffer_append(&request->reply, reply);
    monitor_check_then(finish, request);
}

/* For CLIENT PAUSE and UNPAUSE. */
static void server_on_pause(struct request *request, struct slice reply)
{
    struct args args = request->args;
    int64_t duration_ms = 0;
    bool pauses_writes =
        args.count == 4 && slice_is(args.at[3], "write") && slice_to_integer(args.at[2], &duration_ms);
    if (!frame_is_error(reply) && (args.count == 2 || pauses_writes))
        dedicated_note_write_pause(duration_ms);
    request_answer(request, reply);
}

static void answer_only_errors(struct request *request, struct slice reply)
{
    request->silent |= !frame_is_error(reply);
    request_answer(request, reply);
}

/* ACK and GETACK mean something only from a replica. Neither is answered, so a bare REPLCONF stands in. */
static bool server_prepare_replconf(struct request *request)
{
    const struct pooled *pooled = dedicated_find(request->client, request->node);
    for (size_t i = 1; i + 1 < request->args.count && !(pooled && pooled->connection->tunnel); i += 2) {
        if (slice_is(request->args.at[i], "ack") || slice_is(request->args.at[i], "getack")) {
            struct words words = WORDS("REPLCONF");
            request_rewrite_as(request, &words);
            request->on_reply = answer_only_errors;
            break;
        }
    }
    return true;
}

static void server_start_script_debug(struct request *request)
{
    if (slice_is(request->args.at[2], "yes") || slice_is(request->args.at[2], "sync"))
        request->flags |= HANDLING_TUNNELS;
    forward_request(request);
}

/* The table */

enum {
    ALONE = HANDLING_ALONE,
    STATEFUL = ALONE | HANDLING_STATEFUL,
    SESSION = STATEFUL | HANDLING_SESSION,
    /* No CLIENT SETNAME may go just ahead, since Redis 8.8 drops a refused sign-in's reply behind another. */
    SIGNS_IN = SESSION | HANDLING_BRIEF,
    BORROWS = ALONE | HANDLING_DEDICATED,
    BLOCKS = BORROWS | HANDLING_BLOCKS,
    KEEPS = BORROWS | HANDLING_STATEFUL | HANDLING_PINS,
    CHANGES = KEEPS | HANDLING_NO_INLINE_STAMP,
    SUBSCRIBES = BORROWS | HANDLING_STATEFUL | HANDLING_SUBSCRIPTION,
    BEGINS = BORROWS | HANDLING_STATEFUL | HANDLING_IMMEDIATE | HANDLING_BRIEF | HANDLING_TRANSACTION,
    ENDS = STATEFUL | HANDLING_IMMEDIATE | HANDLING_BRIEF,
    FLUSHES = ALONE | HANDLING_FLUSHES,
};

/* For a row whose command the server's tips would not send to the right masters of a Cluster. */
#define ON_ONE_MASTER .cluster = {.reach = REACH_ONE_MASTER}
#define ON_ALL_MASTERS(how) .cluster = {.reach = REACH_ALL_MASTERS, .merge = MERGE_##how}
#define ON_NO_MASTER .cluster = {.reach = REACH_NONE}
#define SPREAD_BY(function) .cluster = {.reach = REACH_ALL_MASTERS, .start = (function)}
#define MIRRORED_BY(function)                                                                                \
    .cluster = {.reach = REACH_ALL_MASTERS, .start = (function), .in_transaction = true}

static bool has_word(struct args args, size_t from, const char *word)
{
    for (size_t i = from; i < args.count; i++)
        if (slice_is(args.at[i], word))
            return true;
    return false;
}

static bool has_block_option(struct args args)
{
    return has_word(args, 1, "block");
}

static bool has_db_option(struct args args)
{
    return has_word(args, 3, "db");
}

/* A row for a container, such as "config", serves those of its subcommands that have none of their own. */
static const struct handling table[] = {
    {"auth", SIGNS_IN, .start = handshake_start_auth, .on_reply = handshake_on_auth},
    {"hello", SIGNS_IN, .start = handshake_start_hello, .on_reply = handshake_on_hello},
    {"select", SESSION, .start = handshake_start_select, .on_reply = handshake_on_select},
    {"reset", SESSION | HANDLING_IMMEDIATE, .start = handshake_start_reset, .on_reply = handshake_on_reset},
    {"quit", ALONE | HANDLING_IMMEDIATE | HANDLING_WITHOUT_REDIS, .start = handshake_start_quit},
    {"client|setname", ALONE, .on_reply = handshake_on_setname, ON_ONE_MASTER},
    {"client|setinfo", ALONE, .on_reply = handshake_on_setinfo, ON_ONE_MASTER},
    {"client|getname", .on_reply = handshake_on_getname},
    {"client|capa", .prepare = handshake_prepare_capa},
    {"client|reply", STATEFUL, .prepare = handshake_prepare_reply, .on_reply = handshake_on_reply},
    {"client|id", .flags = KEEPS},
    {"client|info", KEEPS, .on_reply = client_list_on_reply},
    {"client|tracking", CHANGES, .prepare = client_filter_prepare_tracking,
     SPREAD_BY(subscriptions_start_tracking)},
    {"client|caching", CHANGES, SPREAD_BY(subscriptions_start_caching)},
    {"client|no-evict", KEEPS, ON_ALL_MASTERS(FIRST)},
    {"client|no-touch", KEEPS, .on_reply = handshake_on_no_touch, ON_ALL_MASTERS(FIRST)},
    {"client|list", BORROWS, .on_reply = client_list_on_reply},
    {"client|kill", BORROWS, .prepare = client_filter_prepare_kill, .on_reply = client_filter_on_kill,
     SPREAD_BY(spread_start_kill)},
    {"client|unblock", BORROWS, .prepare = client_filter_prepare_unblock},
    {"client|pause", BORROWS, .on_reply = server_on_pause, ON_ALL_MASTERS(FIRST)},
    {"client|unpause", BORROWS, .on_reply = server_on_pause, ON_ALL_MASTERS(FIRST)},

    {"multi", BEGINS | HANDLING_BEGINS_WHOLE, .on_reply = transaction_on_multi},
    {"watch", BEGINS, .on_reply = transaction_on_watch},
    {"unwatch", ALONE | HANDLING_BRIEF, .on_reply = transaction_on_unwatch},
    {"exec", ENDS | HANDLING_ENDS_WHOLE | HANDLING_ANY_ARITY, .start = transaction_start_exec,
     .on_reply = transaction_on_exec},
    {"discard", ENDS, .on_reply = transaction_on_end},

    {"subscribe", SUBSCRIBES, MIRRORED_BY(subscriptions_add_channels)},
    {"psubscribe", SUBSCRIBES, MIRRORED_BY(subscriptions_add_patterns)},
    {"ssubscribe", .flags = SUBSCRIBES},
    {"unsubscribe", SUBSCRIBES, MIRRORED_BY(subscriptions_leave)},
    {"punsubscribe", SUBSCRIBES, MIRRORED_BY(subscriptions_leave)},
    {"sunsubscribe", SUBSCRIBES, MIRRORED_BY(subscriptions_leave_all_shards)},
    {"publish", .flags = HANDLING_MAY_TRAIL},
    {"monitor", KEEPS, .start = pushes_start_monitor, .on_reply = pushes_on_monitor,
     MIRRORED_BY(subscriptions_add_monitor)},
    {"pubsub|channels", ON_ALL_MASTERS(UNION)},
    {"pubsub|shardchannels", ON_ALL_MASTERS(UNION)},
    {"pubsub|numsub", ON_ALL_MASTERS(SUBSCRIBERS)},
    {"pubsub|shardnumsub", ON_ALL_MASTERS(SUM)},
    {"pubsub|numpat", ON_ALL_MASTERS(SUM)},

    {"eval", .flags = HANDLING_SLOW},
    {"evalsha", .flags = HANDLING_SLOW},
    {"eval_ro", .flags = HANDLING_SLOW},
    {"evalsha_ro", .flags = HANDLING_SLOW},
    {"fcall", .flags = HANDLING_SLOW},
    {"fcall_ro", .flags = HANDLING_SLOW},

    {"blmove", .flags = BLOCKS | HANDLING_WRITES_LATE},
    {"brpoplpush", .flags = BLOCKS | HANDLING_WRITES_LATE},
    {"xread", BLOCKS, .applies = has_block_option},
    {"xreadgroup", BLOCKS, .applies = has_block_option},
    {"wait", BLOCKS, .start = wait_start, .cluster.in_transaction = true},
    {"waitaof", BLOCKS, .start = wait_start, .cluster.in_transaction = true},

    {"keys", .on_reply = hide_on_keys},
    {"scan", .on_reply = hide_on_scan, SPREAD_BY(scan_start)},
    {"clusterscan", .on_reply = hide_on_scan},
    {"dbsize", ALONE, .prepare = hide_prepare_dbsize, .on_reply = hide_on_dbsize},
    {"randomkey", ALONE, .prepare = hide_prepare_randomkey, .on_reply = hide_on_randomkey,
     SPREAD_BY(scan_start_randomkey)},
    {"info", ALONE, .on_reply = hide_on_info, .cluster = {.reach = REACH_LIVE_MASTERS, MERGE_INFO}},

    {"cluster", .prepare = as_cluster_prepare, .on_reply = as_cluster_on_reply, ON_ONE_MASTER},
    {"asking", .prepare = as_cluster_prepare_steering},
    {"readonly", .prepare = as_cluster_prepare_steering},
    {"readwrite", .prepare = as_cluster_prepare_steering},
    {"role", .on_reply = disguise_on_role, .applies = disguise_may_apply},
    {"config|get", .on_reply = disguise_on_config_get, .applies = disguise_may_apply},
    {"ping", ON_ONE_MASTER},

    {"flushdb", .flags = FLUSHES},
    {"flushall", .flags = FLUSHES},
    {"swapdb", .flags = FLUSHES},
    /* Their stamps go to another database, and must not overtake those of earlier writes. */
    {"move", .flags = ALONE},
    {"copy", ALONE, .applies = has_db_option},

    {"config|set", ALONE, .prepare = admission_prepare_config_set, .on_reply = server_on_change},
    {"config|resetstat", ON_ALL_MASTERS(FIRST)},
    {"config|rewrite", ON_ALL_MASTERS(FIRST)},
    {"acl|setuser", ON_ALL_MASTERS(FIRST)},
    {"acl|deluser", ON_ALL_MASTERS(FIRST)},
    {"acl|save", ON_ALL_MASTERS(FIRST)},
    {"acl|load", ON_ALL_MASTERS(FIRST)},
    {"acl|log", ON_ALL_MASTERS(LOG)},
    {"slowlog|get", ON_ALL_MASTERS(LOG)},
    {"commandlog|get", ON_ALL_MASTERS(LOG)},
    {"latency|latest", ON_ALL_MASTERS(SPIKES)},
    {"latency|history", ON_ALL_MASTERS(HISTORY)},
    {"latency|histogram", ON_ALL_MASTERS(HISTOGRAMS)},
    {"latency|doctor", ON_ALL_MASTERS(TEXTS)},
    {"memory|doctor", ON_ALL_MASTERS(TEXTS)},
    {"latency|reset", ON_ALL_MASTERS(SUM)},
    {"replicaof", ALONE, .on_reply = server_on_change},
    {"slaveof", ALONE, .on_reply = server_on_change},
    {"debug", KEEPS, .prepare = admission_prepare_debug,
     .cluster = {.reach = REACH_ALL_MASTERS, .start = spread_start_debug, .in_transaction = true}},
    {"module|list", .flags = 0},
    {"module|help", .flags = 0},
    {"module", ALONE, .prepare = admission_prepare_module, ON_ALL_MASTERS(FIRST)},
    /* These must reach a server whose shared connection is stuck behind a script. */
    {"script|kill", BORROWS | HANDLING_BRIEF, .start = handshake_start_rescue, .on_reply = handshake_answer},
    {"function|kill", BORROWS | HANDLING_BRIEF, .start = handshake_start_rescue,
     .on_reply = handshake_answer},
    {"function|stats", BORROWS | HANDLING_BRIEF, .start = handshake_start_rescue,
     .on_reply = handshake_answer, ON_ALL_MASTERS(RUNNING_SCRIPT)},
    {"shutdown", BLOCKS, .start = handshake_start_rescue, .on_reply = handshake_answer, ON_NO_MASTER},
    {"save", BLOCKS,
     .cluster = {.reach = REACH_ALL_MASTERS, .in_transaction = true}}, /* Redis refuses that */
    {"bgsave", ON_ALL_MASTERS(FIRST)},
    {"bgrewriteaof", ON_ALL_MASTERS(FIRST)},
    {"lastsave", ON_ALL_MASTERS(LEAST)},

    {"sync", CHANGES | HANDLING_TUNNELS, ON_NO_MASTER},
    {"psync", CHANGES | HANDLING_TUNNELS, ON_NO_MASTER},
    {"replconf", CHANGES, .prepare = server_prepare_replconf},
    {"script|debug", CHANGES, .start = server_start_script_debug},
};

/* Commands without keys that leave nothing on a connection. */
static const char *const shareable[] = {
    "acl",     "client|help", "client|maint_notifications",
    "command", "commandlog",  "config",
    "echo",    "failover",    "function",
    "hotkeys", "latency",     "lolwut",
    "memory",  "object",      "pfselftest",
    "pubsub",  "script",      "slowlog",
    "time",    "xgroup",      "xinfo",
};

const struct handling plain_handling = {0};

static const struct handling *find_row(struct slice name)
{
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (slice_is(name, table[i].name))
            return &table[i];
    for (size_t i = 0; i < COUNT_OF(shareable); i++)
        if (slice_is(name, shareable[i]))
            return &plain_handling;
    return NULL;
}

const struct handling *table_choose(struct command *command)
{
    static const struct handling blocking = {.flags = BLOCKS},
                                 module_blocking = {.flags = BLOCKS | HANDLING_WRITES_LATE},
                                 unlisted = {.flags = CHANGES}, slow = {.flags = HANDLING_SLOW};
    struct slice name = slice_of(command->name), container = name;
    const struct handling *handling = find_row(name);
    if (!handling && slice_split(&name, '|', &container))
        handling = find_row(container);
    if (!handling && (command->flags & COMMAND_BLOCKS))
        handling = command->flags & COMMAND_MODULE ? &module_blocking : &blocking;
    /* A module need not declare that a command blocks. One that touches no data likely does. */
    if (!handling && (command->flags & COMMAND_MODULE))
        handling = command->flags & (COMMAND_READS | COMMAND_WRITES) ? &slow : &blocking;
    if (!handling && command->keys.count > 0)
        handling = &plain_handling;
    command->handling = handling ? handling : &unlisted;
    return command->handling;
}

struct command *table_unknown_command(void)
{
    static struct command *unknown;
    if (!unknown)
        unknown = commands_add_own("unknown");
    return unknown;
}
