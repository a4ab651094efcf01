#include "settings/settings.h"

#include "settings/draft.h"
#include "settings/table.h"

#include <assert.h>
#include <stdlib.h>

enum {
    HOOKS_AT_MOST = 16,
};

const struct settings *settings;

static struct draft *in_force;
static struct flags flags;
static bool (*checks[HOOKS_AT_MOST])(const struct settings *candidate, struct buffer *error);
static void (*watchers[HOOKS_AT_MOST])(void);
static size_t check_count, watcher_count;

void settings_add_check(bool (*check)(const struct settings *candidate, struct buffer *error))
{
    assert(check_count < HOOKS_AT_MOST);
    checks[check_count++] = check;
}

void settings_on_change(void (*changed)(void))
{
    assert(watcher_count < HOOKS_AT_MOST);
    watchers[watcher_count++] = changed;
}

static void override(char **text, const char *with)
{
    if (!with)
        return;
    free(*text);
    *text = alloc_copy(with, strlen(with));
}

static void set_tls(struct address_list *addresses, bool tls)
{
    for (size_t i = 0; i < addresses->count; i++)
        addresses->at[i].tls = tls;
}

/* People type their passwords into the console, and those must not cross a network in clear. */
static bool resolve_console(struct settings *values, struct buffer *error)
{
    bool needs_tls = values->console.count > 0 && !address_is_loopback(values->console.at);
    set_tls(&values->console, needs_tls);
    if (!needs_tls || values->tls_cert_file)
        return true;
    buffer_printf(error,
                  "'console' off loopback needs TLS: set tls-cert-file and tls-key-file, or use 127.0.0.1");
    return false;
}

/* Works out the values that depend on several settings. */
static bool resolve(struct settings *values, struct buffer *error)
{
    if (values->listen.count + values->tls_listen.count == 0) {
        buffer_printf(error, "'listen' can be none only if 'tls-listen' is set");
        return false;
    }
    values->upstream_tls |= values->upstream.addresses.at[0].tls;
    set_tls(&values->upstream.addresses, values->upstream_tls);
    set_tls(&values->tls_listen, true);
    if (!resolve_console(values, error))
        return false;
    override(&values->upstream.user, values->upstream_user);
    override(&values->upstream.password, values->upstream_password);
    return file_read_password("upstream-password-file", values->upstream_password_file,
                              &values->upstream.password, error) &&
           file_read_password("sentinel-password-file", values->sentinel_password_file,
                              &values->sentinel_password, error);
}

static bool read_layers(struct draft *draft, struct buffer *error)
{
    if (flags.file && !file_read_settings(flags.file, draft, error))
        return false;
    draft_next_layer(draft);
    if (!environment_apply(draft, error))
        return false;
    draft_next_layer(draft);
    return flags_apply(&flags, draft, error) && resolve(&draft->values, error);
}

/* The password is left out, since it may change while the server stays. */
static void format_without_password(const struct setting *setting, struct settings values, struct buffer *out)
{
    values.upstream.password = NULL;
    setting->kind->format(setting_value(setting, &values), out);
}

static bool differs(const struct setting *setting, const struct settings *candidate)
{
    struct buffer before = {0}, after = {0};
    format_without_password(setting, *settings, &before);
    format_without_password(setting, *candidate, &after);
    bool different = !slice_equal(buffer_slice(&before), buffer_slice(&after));
    buffer_free(&before);
    buffer_free(&after);
    return different;
}

/* Half a file must not take effect: its sweep rules may be meant for its new upstream. */
static bool needs_no_restart(const struct settings *candidate, struct buffer *error)
{
    for (size_t i = 0; i < setting_count; i++) {
        if (setting_table[i].change == CHANGE_RESTART && differs(&setting_table[i], candidate)) {
            buffer_printf(error, "'%s' cannot change without a restart", setting_table[i].name);
            return false;
        }
    }
    return true;
}

/* Puts the draft in force if it is `valid` and passes the checks, and else frees it. */
static bool conclude(struct draft *draft, bool valid, struct buffer *error)
{
    for (size_t i = 0; valid && i < check_count; i++)
        valid = checks[i](&draft->values, error);
    if (!valid) {
        draft_free(draft);
        return false;
    }
    if (in_force)
        draft_succeed(draft, in_force);
    in_force = draft;
    settings = &draft->values;
    log_format = settings->log_format;
    log_threshold = settings->log_level;
    for (size_t i = 0; i < watcher_count; i++)
        watchers[i]();
    return true;
}

bool settings_load(int argc, char **argv, enum run_mode *mode, struct args *mode_words, struct buffer *error)
{
    if (!flags_parse(argc, argv, &flags, error) || !settings_reload(error))
        return false;
    *mode = flags.mode;
    *mode_words = flags.mode_words;
    return true;
}

bool settings_reload(struct buffer *error)
{
    struct draft *draft = draft_new();
    bool valid = read_layers(draft, error) && (!in_force || needs_no_restart(&draft->values, error));
    rules_succeed(&draft->values.sweep, in_force ? &settings->sweep : NULL);
    return conclude(draft, valid, error);
}

bool settings_drop_protection(struct slice pattern)
{
    bool has_dropped = rules_drop_protection(&in_force->values.sweep, pattern);
    for (size_t i = 0; has_dropped && i < watcher_count; i++)
        watchers[i]();
    return has_dropped;
}

static bool change_one(struct draft *draft, struct slice name, struct slice value, struct buffer *error)
{
    const struct setting *setting = setting_find(name);
    /* The proxy signs in at the addresses that it is given, so only the file may name any. */
    bool names_address =
        setting && setting->kind == &kind_replicas && !slice_is(value, "auto") && !slice_is(value, "none");
    if (!setting || (setting->change == CHANGE_LIVE && !names_address))
        return draft_set(draft, name, (struct args){&value, 1}, error);
    buffer_printf(error, "can't set immutable config '%s': change it in the file, then %s", setting->name,
                  setting->change == CHANGE_RESTART ? "restart" : "reload");
    return false;
}

bool settings_change(struct args pairs, struct buffer *error)
{
    struct draft *draft = draft_over(in_force);
    bool valid = true;
    for (size_t i = 0; valid && i + 1 < pairs.count; i += 2)
        valid = change_one(draft, pairs.at[i], pairs.at[i + 1], error);
    return conclude(draft, valid, error);
}
