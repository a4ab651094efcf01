#include "admin/config.h"

#include "base/glob.h"
#include "settings/table.h"
#include "sweep/rules.h"
#include "verb/verb.h"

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

void config_run(struct request *request)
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

void config_reload(struct request *request)
{
    struct buffer error = {0};
    if (settings_reload(&error))
        log_info("user %.*s reloaded the settings", SLICE_SHOWN(verb_user(request)));
    else
        log_warning("reload failed, nothing changed: %.*s", (int)buffer_size(&error),
                    buffer_slice(&error).data);
    finish_change(request, "RELOAD", &error);
}
