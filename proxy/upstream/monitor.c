#include "upstream/monitor.h"

#include "net/resolver.h"
#include "settings/settings.h"
#include "upstream/discovery.h"
#include "upstream/health_check.h"
#include "upstream/sentinel.h"
#include "upstream/topology.h"
#include "upstream/upkeep.h"

void monitor_tick(void)
{
    upkeep_tick();
    sentinel_tick();
    discovery_tick();
    if (!sentinel_is_in_first_round())
        health_check_tick();
}

void monitor_check_now(void)
{
    if (!sentinel_is_in_first_round())
        health_check_hurry();
}

void monitor_start(void)
{
    resolver_init();
    topology_start();
    if (settings->upstream.master_name)
        sentinel_follow(topology_node(NO_SLOT));
    settings_on_change(monitor_check_now);
}

void monitor_check_then(void (*done)(void *context), void *context)
{
    health_check_await(done, context);
    monitor_check_now();
}
