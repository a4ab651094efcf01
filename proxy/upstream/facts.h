/* facts.h: what the proxy knows of the Redis behind it, from a look at start and another every second. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct facts {
    bool known;        /* the version, the commands and the topology have been read; stays true */
    bool reachable;    /* the last look succeeded */
    char problem[256]; /* why it did not; empty during the first */
    char version[48];  /* "redis 7.0.15" */
    char run_id[64];
    bool is_replica;
    bool is_loading;

    char eviction_policy[32];
    bool may_evict_own_keys; /* an allkeys policy */
    /* When the proxy last saw something that spoils Redis's idle clocks, by clock_now_us: another server
     * process, a change of role, or the end of an LFU or LRM policy. 0 if it never has. */
    int64_t idle_clock_spoilt_at_us;

    /* From CONFIG GET; Redis's defaults stand in where that is not allowed. */
    size_t max_bulk_size;
    int64_t idle_timeout_s; /* after which Redis closes a quiet connection; 0 for never */
    bool protected_mode;
    bool limits_normal_output; /* one client's replies could then close a connection that others share */
    bool debug_is_local_only, modules_are_local_only, protected_configs_are_local_only;
};

extern struct facts facts;

void facts_start(void);
/* Looks again now, as after a CONFIG SET. */
void facts_refresh(void);
/* The same, and calls back when a look that began after this call is over. */
void facts_refresh_then(void (*done)(void *context), void *context);
/* Registers a function to call after every look, successful or not. */
void facts_on_look(void (*looked)(void));
