/* admin.c: the subcommands of PROXY. */
#include "admin/admin.h"

#include "admin/sampling.h"
#include "admin/slowlog.h"
#include "admin/statistics.h"
#include "base/glob.h"
#include "coord/peers.h"
#include "relay/relay.h"
#include "settings/table.h"
#include "sweep/rules.h"
#include "verb/verb.h"

/* PROXY CONFIG and PROXY RELOAD. */

/* The words after PROXY CONFIG GET or SET. */
static struct args operands(const struct request *request)
{
    return (struct args){request->args.at + 3, request->args.count - 3};
}

static bool matches_any(struct args patterns, const char *name)
{
    bool found = false;
    for (size_t i = 0; !found && i < patterns.count; i++)
        found = glob_match_name(patterns.at[i], name);
    return found;
}

static void get_allowed(struct request *request)
{
    struct buffer pairs = {0}, value = {0};
    size_t count = 0;
    for (size_t i = 0; i < setting_count; i++) {
        const struct setting *setting = &setting_table[i];
        if (!matches_any(operands(request), setting->name))
            continue;
        setting->kind->format(setting_value(setting, settings), &value);
        resp_bulk_text(&pairs, setting->name);
        resp_bulk(&pairs, buffer_slice(&value));
        buffer_free(&value);
        count++;
    }
    resp_map(&request->reply, request->protocol, count);
    buffer_move(&request->reply, &pairs);
    request_finish(request);
}

static void answer_ok(void *context)
{
    struct request *request = context;
    resp_status(&request->reply, "OK");
    request_finish(request);
}

/* OK waits until new rules bind the other proxies too. */
static void finish_change(struct request *request, const char *command, struct buffer *error)
{
    if (buffer_size(error))
        request_fail(request, "ERR %s failed, nothing changed: %.*s", command, (int)buffer_size(error),
                     buffer_slice(error).data);
    else
        publish_when_settled(answer_ok, request);
    buffer_free(error);
}

static void log_change(const struct request *request, const struct setting *setting)
{
    struct buffer value = {0};
    setting->kind->format(setting_value(setting, settings), &value);
    log_info("user %.*s set %s to '%.*s'", SLICE_SHOWN(verb_user(request)), setting->name,
             (int)buffer_size(&value), buffer_slice(&value).data);
    buffer_free(&value);
}

static void set_allowed(struct request *request)
{
    struct args pairs = operands(request);
    struct buffer error = {0};
    if (settings_change(pairs, &error)) {
        for (size_t i = 0; i < pairs.count; i += 2)
            log_change(request, setting_find(pairs.at[i]));
    }
    finish_change(request, "CONFIG SET", &error);
}

/* Whoever steers the sweeper deletes keys, and so needs the right to. */
static unsigned rights_to_set(struct args pairs)
{
    for (size_t i = 0; i < pairs.count; i += 2) {
        struct slice name = pairs.at[i];
        if (slice_take_prefix(&name, "sweep"))
            return NEEDS_CONFIG_SET | NEEDS_UNLINK_OF_ANY_KEY;
    }
    return NEEDS_CONFIG_SET;
}

static void config_run(struct request *request)
{
    struct slice action = request->args.at[2];
    bool get = slice_is(action, "GET");
    size_t count = operands(request).count;
    if (!get && !slice_is(action, "SET")) {
        request_fail(request, "ERR unknown subcommand '%.*s'. Try PROXY HELP.", SLICE_SHOWN(action));
    } else if (count == 0 || (!get && count % 2 != 0)) {
        request_fail(request, "ERR wrong number of arguments for 'proxy|config|%s' command",
                     get ? "get" : "set");
    } else if (get) {
        verb_require_rights(request, NEEDS_CONFIG_GET, get_allowed);
    } else {
        verb_require_rights(request, rights_to_set(operands(request)), set_allowed);
    }
}

static void config_reload(struct request *request)
{
    struct buffer error = {0};
    if (settings_reload(&error))
        log_info("user %.*s reloaded the settings", SLICE_SHOWN(verb_user(request)));
    else
        log_warning("reload failed, nothing changed: %.*s", (int)buffer_size(&error),
                    buffer_slice(&error).data);
    finish_change(request, "RELOAD", &error);
}

static void finish_with_text(struct request *request, struct buffer *text)
{
    resp_text(&request->reply, request->protocol, buffer_slice(text));
    buffer_free(text);
    request_finish(request);
}

static struct args sections_asked(const struct request *request)
{
    return (struct args){request->args.at + 2, request->args.count - 2};
}

static void stats_counted(void *context, const struct task_counts *counts)
{
    struct buffer text = {0};
    info_write(sections_asked(context), counts, &text);
    finish_with_text(context, &text);
}

static void proxy_stats(struct request *request)
{
    struct buffer error = {0};
    if (!info_check(sections_asked(request), &error))
        request_fail(request, "ERR %.*s", (int)buffer_size(&error), buffer_slice(&error).data);
    else if (info_wants(sections_asked(request), "timeouts"))
        task_counts_read(false, stats_counted, request);
    else
        stats_counted(request, NULL);
    buffer_free(&error);
}

static void proxy_clients(struct request *request)
{
    struct buffer text = {0};
    relay_describe_clients(&text);
    finish_with_text(request, &text);
}

static void write_peer(const struct identity *peer, int protocol, struct buffer *out)
{
    resp_map(out, protocol, 3);
    resp_bulk_text(out, "id");
    resp_bulk(out, peer->id);
    resp_bulk_text(out, "host");
    resp_bulk(out, peer->host);
    resp_bulk_text(out, "version");
    resp_bulk(out, peer->version);
}

static void on_peers(void *context, struct peers peers, const char *error)
{
    struct request *request = context;
    if (error) {
        request_fail(request, "%s", error);
        return;
    }
    resp_array(&request->reply, peers.count);
    for (size_t i = 0; i < peers.count; i++)
        write_peer(&peers.at[i], request->protocol, &request->reply);
    request_finish(request);
}

static void proxy_peers(struct request *request)
{
    peers_list(on_peers, request);
}

static const struct argument sections[] = {
    {NULL, ARGUMENT_TEXT, "section", .flags = ARGUMENT_OPTIONAL | ARGUMENT_REPEATS},
    {0},
};
static const struct argument how_many[] = {
    {NULL, ARGUMENT_INTEGER, "count", .flags = ARGUMENT_OPTIONAL},
    {0},
};
static const struct argument slowlog_actions[] = {
    {NULL, ARGUMENT_CHOICE, .name = "GET|LEN|RESET"},
    {NULL, ARGUMENT_INTEGER, "count", .flags = ARGUMENT_OPTIONAL},
    {0},
};
static const struct argument config_actions[] = {
    {"GET", ARGUMENT_PATTERN, "pattern", .flags = ARGUMENT_REQUIRED | ARGUMENT_REST},
    {"SET", ARGUMENT_TEXT, "name", .flags = ARGUMENT_OR | ARGUMENT_REST, .second = "value"},
    {0},
};

static const struct subcommand subcommands[] = {
    {"STATS", proxy_stats, VERB_WITHOUT_REDIS | VERB_READONLY, NEEDS_INFO, sections,
     "Return this proxy's statistics, in the format of INFO."},
    {"PEERS", proxy_peers, VERB_READONLY, NEEDS_CLIENT_LIST, NULL,
     "List the proxies that are running against this Redis."},
    {"CLIENTS", proxy_clients, VERB_READONLY, NEEDS_CLIENT_LIST, NULL,
     "List this proxy's clients, and why any has a connection of its own."},
    {"SLOWLOG", slowlog_run, VERB_OWN_SYNTAX, 0, slowlog_actions,
     "Return the latest commands that were slow at this proxy, with the clients that sent them."},
    {"HOTKEYS", sampling_run_hotkeys, VERB_READONLY, NEEDS_SLOWLOG_GET, how_many,
     "Return the busiest keys of about the last minute."},
    {"WRITERS", sampling_run_writers, VERB_READONLY, NEEDS_CLIENT_LIST, how_many,
     "Return who writes which family of keys, most writes first."},
    {"CONFIG", config_run, VERB_OWN_SYNTAX, 0, config_actions,
     "Read this proxy's settings, or change them until the next reload."},
    {"RELOAD", config_reload, 0, NEEDS_CONFIG_SET, NULL,
     "Read the settings file and the certificates again."},
};

static void note_start(struct request *request, const struct command *command, struct args args,
                       struct slice frame)
{
    slowlog_note_start(request, args, frame);
    sampling_note_start(request, command, args);
}

bool admin_start(void)
{
    metrics_start();
    verb_add("PROXY", subcommands, COUNT_OF(subcommands));
    relay_observe(note_start, slowlog_note_finish);
    return endpoint_start();
}

void admin_stop(void)
{
    endpoint_note_shutdown();
}
