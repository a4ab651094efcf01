#include "upstream/facts.h"

#include "base/loop.h"
#include "resp/value.h"
#include "settings/settings.h"
#include "upstream/topology.h"

#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

enum {
    DEFAULT_BULK_SIZE = 512 << 20,
    GUESSED_TIMEOUT_S = 60,
};

struct observer {
    void (*checked)(void);
    void (*seen)(struct node *master, struct slice info);
    struct observer *next;
};

struct facts facts = {
    .max_bulk_size = DEFAULT_BULK_SIZE, .idle_timeout_s = GUESSED_TIMEOUT_S, .protected_mode = true};

static struct observer *observers;

struct server_facts *facts_of(struct node *node)
{
    static const struct node_state_kind kind = {sizeof(struct server_facts), NULL};
    return node_state(node, &kind);
}

static void observe(struct observer wanted)
{
    struct observer *observer = alloc_zeroed(sizeof *observer);
    *observer = wanted;
    LL_APPEND(observers, observer);
}

void facts_on_check(void (*checked)(void))
{
    observe((struct observer){.checked = checked});
}

void facts_on_info(void (*seen)(struct node *master, struct slice info))
{
    observe((struct observer){.seen = seen});
}

/* One server */

#define KEEP_TEXT(field, text) (void)snprintf(field, sizeof(field), "%.*s", SLICE_SHOWN(text))

static void read_version(struct server_facts *server, struct slice info)
{
    struct slice valkey = info_field(info, "valkey_version");
    struct slice version = valkey.size > 0 ? valkey : info_field(info, "redis_version"), major_text;
    (void)snprintf(server->version, sizeof server->version, "%s %.*s", valkey.size > 0 ? "valkey" : "redis",
                   SLICE_SHOWN(version));
    int64_t major;
    bool is_number = slice_split(&version, '.', &major_text) && slice_to_integer(major_text, &major);
    server->major_version = is_number ? (int)major : 0;
}

static void read_databases(struct server_facts *server, struct slice info)
{
    server->database_count = 0;
    for (struct database_facts database; info_next_database(&info, &database.db, &database.keys);) {
        server->databases = alloc_resize(server->databases, (server->database_count + 1) * sizeof database);
        server->databases[server->database_count++] = database;
    }
}

static void read_activity(struct server_facts *server, struct slice info)
{
    free((char *)server->info.data);
    server->info = slice_copy(info);
    server->read_at_us = clock_now_us();
    server->time_ms = info_integer(info, "server_time_usec") / MILLISECOND_US;
    server->uptime_s = info_integer(info, "uptime_in_seconds");
    server->used_memory = info_counted_memory(info);
    server->max_memory = info_integer(info, "maxmemory");
    server->has_child = info_integer(info, "rdb_bgsave_in_progress") ||
                        info_integer(info, "aof_rewrite_in_progress") ||
                        info_integer(info, "module_fork_in_progress");
    read_databases(server, info);
}

void facts_read_info(struct node *node, struct slice info)
{
    struct server_facts *server = facts_of(node);
    struct slice policy = info_field(info, "maxmemory_policy"), run_id = info_field(info, "run_id");
    server->known = true;
    read_version(server, info);
    read_activity(server, info);
    KEEP_TEXT(server->run_id, run_id);
    server->is_sentinel = slice_contains(info, SLICE("_mode:sentinel\r"));
    server->in_cluster = info_integer(info, "cluster_enabled") == 1;
    server->is_replica = !slice_is(info_field(info, "role"), "master");
    server->is_loading = info_integer(info, "loading") == 1;

    KEEP_TEXT(server->eviction_policy, policy);
    server->keeps_idle_times = !slice_contains(policy, SLICE("lfu")) && !slice_contains(policy, SLICE("lrm"));
    server->may_evict_own_keys = slice_starts_with(policy, SLICE("allkeys"));
    server->max_clients = info_integer(info, "maxclients");

    bool is_used = !server->is_sentinel && (!server->in_cluster || topology_is_cluster());
    for (const struct observer *observer = observers; observer && is_used; observer = observer->next)
        if (observer->seen)
            observer->seen(node, info);
}

struct words facts_config_query(void)
{
    return WORDS("CONFIG", "GET", "proto-max-bulk-len", "timeout", "protected-mode",
                 "client-output-buffer-limit", "maxmemory-clients", "enable-*");
}

static bool config_is(const redisReply *config, const char *name, const char *value)
{
    return slice_is(value_bytes(value_field(config, name)), value);
}

void facts_read_config(struct node *node, const redisReply *config)
{
    if (value_count(config) == 0)
        return;
    struct slice output_limits = value_bytes(value_field(config, "client-output-buffer-limit"));
    bool limits_each = output_limits.size > 0 && !slice_starts_with(output_limits, SLICE("normal 0 0 "));
    bool limits_all =
        value_field(config, "maxmemory-clients") && !config_is(config, "maxmemory-clients", "0");
    facts_of(node)->config = (struct server_config){
        .was_read = true,
        .max_bulk_size = (size_t)value_integer(value_field(config, "proto-max-bulk-len")),
        .names_timeout = value_field(config, "timeout") != NULL,
        .timeout_s = value_integer(value_field(config, "timeout")),
        .protected_mode = config_is(config, "protected-mode", "yes"),
        .limits_normal_output = limits_each || limits_all,
        .debug_is_local_only = config_is(config, "enable-debug-command", "local"),
        .modules_are_local_only = config_is(config, "enable-module-command", "local"),
        .protected_configs_are_local_only = config_is(config, "enable-protected-configs", "local"),
    };
}

/* All masters */

/* 0 stands for no limit. */
static int64_t tighter(int64_t a, int64_t b)
{
    return a > 0 && (b <= 0 || a < b) ? a : b;
}

static int policy_weight(const struct server_facts *server)
{
    return 2 * !server->keeps_idle_times + server->may_evict_own_keys;
}

static void add_config(struct facts *sum, const struct server_config *config)
{
    sum->max_bulk_size = (size_t)tighter((int64_t)sum->max_bulk_size, (int64_t)config->max_bulk_size);
    sum->client_timeout_s = tighter(sum->client_timeout_s, config->timeout_s);
    sum->idle_timeout_s =
        tighter(sum->idle_timeout_s, config->names_timeout ? config->timeout_s : GUESSED_TIMEOUT_S);
    sum->protected_mode |= config->protected_mode;
    sum->protected_mode_is_assumed &= !config->was_read;
    sum->limits_normal_output |= config->limits_normal_output;
    sum->debug_is_local_only |= config->debug_is_local_only;
    sum->modules_are_local_only |= config->modules_are_local_only;
    sum->protected_configs_are_local_only |= config->protected_configs_are_local_only;
}

static void add_server(struct facts *sum, const struct server_facts *server)
{
    sum->is_replica &= server->is_replica;
    sum->is_loading &= server->is_loading;
    sum->may_evict_own_keys |= server->may_evict_own_keys;
    sum->max_clients = tighter(sum->max_clients, server->max_clients);
    add_config(sum, &server->config);
}

static void sum_up(void)
{
    struct facts sum = {.known = facts.known,
                        .reachable = facts.reachable,
                        .is_replica = true,
                        .is_loading = true,
                        .protected_mode_is_assumed = true};
    const struct server_facts *weightiest = NULL;
    for (size_t i = 0; i < topology_master_count(); i++) {
        const struct server_facts *server = facts_of(topology_master(i));
        if (!server->known)
            continue;
        add_server(&sum, server);
        if (!weightiest || policy_weight(server) > policy_weight(weightiest))
            weightiest = server;
    }
    if (!weightiest)
        return;
    memcpy(sum.problem, facts.problem, sizeof sum.problem);
    memcpy(sum.version, weightiest->version, sizeof sum.version);
    memcpy(sum.eviction_policy, weightiest->eviction_policy, sizeof sum.eviction_policy);
    if (sum.max_bulk_size == 0)
        sum.max_bulk_size = DEFAULT_BULK_SIZE;
    sum.protected_mode |= sum.protected_mode_is_assumed;
    if (settings->protected_mode != SWITCH_AUTO) {
        sum.protected_mode = settings->protected_mode == SWITCH_YES;
        sum.protected_mode_is_assumed = false;
    }
    facts = sum;
}

void facts_publish(void)
{
    bool was_at_risk = facts.may_evict_own_keys;
    sum_up();
    for (size_t i = 0; !was_at_risk && i < topology_master_count(); i++) {
        struct node *master = topology_master(i);
        if (facts_of(master)->may_evict_own_keys)
            log_warning("Redis's maxmemory-policy is %s at %s, so it may evict tasks and stamps; noeviction "
                        "and the volatile policies never do",
                        facts_of(master)->eviction_policy, master->name);
    }
    for (const struct observer *observer = observers; observer; observer = observer->next)
        if (observer->checked)
            observer->checked();
}
