/* facts.h: what the proxy knows of the Redis behind it. A health check reads each master's facts at the start
 * and then once a second. `facts` sums them up, taking the less favourable value where masters differ. */
#pragma once

#include "resp/value.h"
#include "resp/writer.h"
#include "upstream/node.h"

/* Redis's defaults stand in for what could not be read, as when CONFIG is hidden. */
struct server_config {
    bool was_read;
    size_t max_bulk_size;
    bool names_timeout; /* some services give only a few of the settings asked for */
    int64_t timeout_s;
    bool protected_mode, limits_normal_output;
    bool debug_is_local_only, modules_are_local_only, protected_configs_are_local_only;
};

/* A database that is not empty. The count includes the proxy's own keys. */
struct database_facts {
    int db;
    int64_t keys;
};

/* As of the last health check that the server answered. Zeroed before the first. */
struct server_facts {
    bool known;
    char version[48]; /* "redis 7.0.15" */
    int major_version;
    char run_id[48];
    bool is_sentinel, in_cluster, is_replica, is_loading;

    char eviction_policy[32];
    bool keeps_idle_times;   /* the policy is neither LFU nor LRM */
    bool may_evict_own_keys; /* an allkeys policy */
    int64_t max_clients;
    struct server_config config;

    struct slice info;  /* the whole reply to INFO; this and `databases` are replaced by the next check */
    int64_t read_at_us; /* by clock_now_us */
    int64_t time_ms;    /* the server's Unix time then */
    int64_t uptime_s;
    int64_t used_memory, max_memory; /* what counts against the limit, and the limit or 0 */
    bool has_child;                  /* it is saving or rewriting, and its idle clocks stand still */
    struct database_facts *databases;
    size_t database_count;
};

struct facts {
    bool known;        /* the version, the commands and the topology have been read; stays true */
    bool reachable;    /* some master passed its last health check; see node_is_live for each */
    char problem[256]; /* why none did, as an error's text; empty during the first checks */
    char version[48];
    bool is_replica, is_loading; /* all masters are */

    char eviction_policy[32]; /* of the master whose policy matters most */
    bool may_evict_own_keys;  /* any master may */

    size_t max_bulk_size;
    int64_t max_clients;            /* Redis's maxclients; 0 if unknown */
    int64_t client_timeout_s;       /* Redis's timeout; 0 for none, or if unknown */
    int64_t idle_timeout_s;         /* the same, but a guess on the safe side if unknown */
    bool protected_mode;            /* by the setting of that name, or else by Redis's */
    bool protected_mode_is_assumed; /* neither of them said so */
    bool limits_normal_output;      /* one client's replies could then close a connection that others share */
    bool debug_is_local_only, modules_are_local_only, protected_configs_are_local_only;
};

extern struct facts facts;

/* Never NULL, and valid for ever. */
struct server_facts *facts_of(struct node *node);

/* Registers a function to call after every health check, passed or not, and when the home node changes. */
void facts_on_check(void (*checked)(void));
/* Registers a function that sees each master's reply to INFO, before those above hear of the check. */
void facts_on_info(void (*seen)(struct node *master, struct slice info));

/* For the health check. */

void facts_read_info(struct node *node, struct slice info);
/* Gives the CONFIG GET whose reply facts_read_config takes. */
struct words facts_config_query(void);
void facts_read_config(struct node *node, const redisReply *config);
/* Sums up the masters' facts, and tells the observers. */
void facts_publish(void);
