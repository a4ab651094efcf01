#include "lifecycle/inspect/idle_clock.h"

#include "base/loop.h"
#include "upstream/facts.h"
#include "upstream/topology.h"

bool idle_clock_runs(void)
{
    return !strstr(facts.eviction_policy, "lfu") && !strstr(facts.eviction_policy, "lrm");
}

int64_t idle_clock_horizon_ms(void)
{
    if (!facts.idle_clock_spoilt_at_us)
        return INT64_MAX;
    return (clock_now_us() - facts.idle_clock_spoilt_at_us) / MILLISECOND_US;
}

/* In a Cluster any will do: a call reaches a promoted node only once the proxy knows of the failover. */
const char *idle_clock_server(void)
{
    return topology_is_cluster() ? "" : facts.run_id;
}
