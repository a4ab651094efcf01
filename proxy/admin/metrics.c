#include "admin/metrics.h"

#include "admin/verdict.h"
#include "archive/archive.h"
#include "base/loop.h"
#include "base/metrics.h"
#include "feed/feed.h"
#include "relay/relay.h"
#include "settings/settings.h"
#include "stamp/memory.h"
#include "sweep/sweep.h"
#include "upstream/commands.h"
#include "upstream/facts.h"
#include "upstream/monitor.h"
#include "upstream/topology.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / SECOND_US;
}

static long resident_memory(void)
{
    char sizes[128] = "";
    int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    const char *second = read(fd, sizes, sizeof sizes - 1) > 0 ? strchr(sizes, ' ') : NULL;
    close(fd);
    return second ? strtol(second, NULL, 10) * sysconf(_SC_PAGESIZE) : 0;
}

static void list_server(const struct metrics_report *report)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    LABEL("version", LCNPROXY_VERSION, "The proxy's version.");
    GAUGE("process_id", getpid(), "The proxy's process.");
    GAUGE("uptime_in_seconds", metrics_seconds_since(0), "Time since the proxy started.");
    COUNTER("cpu_seconds", seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime), "Processor time used.");
    GAUGE("resident_memory_bytes", resident_memory(), "Memory in use.");
    GAUGE("buffer_memory_bytes", relay_memory_in_use(), "Memory that counts against total-buffer-limit.");
}

static void merge_latency(const struct command *command, void *all)
{
    histogram_merge(all, command->latency);
}

static void list_clients(const struct metrics_report *report)
{
    struct histogram latency = {0};
    commands_each_called(merge_latency, &latency);
    GAUGE("connected_clients", stats.connected_clients, "Clients connected now.");
    COUNTER("connections_received", stats.connections_received, "Clients that connected.");
    COUNTER("connections_rejected", stats.connections_rejected, "Refused as too many, or by protected mode.");
    COUNTER("clients_dropped", stats.clients_dropped, "Clients closed for exceeding a buffer limit.");
    COUNTER("protocol_errors", stats.protocol_errors, "Clients closed for a malformed frame.");
    COUNTER("commands_total", stats.commands_total, "Commands received from clients.");
    HISTOGRAM("latency", &latency, "From reading a command to having its reply, over all commands.");
}

static size_t masters_down(void)
{
    size_t count = 0;
    for (size_t i = 0; i < topology_master_count(); i++)
        count += !node_is_live(topology_master(i));
    return count;
}

static const char *upstream_mode(void)
{
    if (topology_is_cluster())
        return "cluster";
    return settings->upstream.master_name ? "sentinel" : "standalone";
}

static void list_upstream(const struct metrics_report *report)
{
    const char *problem = verdict_upstream_problem();
    GAUGE("upstream_up", !problem, "1 while Redis answers.");
    if (problem)
        NOTE("upstream_problem", problem);
    NOTE("upstream_address", topology_node(NO_SLOT)->name);
    LABEL("upstream_mode", upstream_mode(), "standalone, sentinel or cluster.");
    LABEL("upstream_version", facts.version, "The server's name and version.");
    GAUGE("upstream_is_replica", facts.is_replica, "1 if the server is a replica, which takes no writes.");
    GAUGE("upstream_masters", topology_master_count(), "Masters known.");
    GAUGE("upstream_masters_down", masters_down(), "Masters that are down or do not answer.");
    GAUGE("upstream_connections", stats.upstream_connections, "Connections to Redis now.");
    GAUGE("private_connections", stats.private_connections,
          "Connections to Redis that one client has to itself.");
    COUNTER("upstream_connects", stats.upstream_connects, "Connections made to Redis.");
    COUNTER("upstream_failures", stats.upstream_failures, "Connections that could not be made, or broke.");
    COUNTER("cluster_redirects", stats.cluster_redirects, "Redirects followed in a Cluster.");
    const char *rights = monitor_missing_rights();
    GAUGE("upstream_lacks_rights", rights != NULL, "1 while the proxy's Redis user lacks a right.");
    if (rights)
        NOTE("upstream_missing_rights", rights);
    LABEL("eviction_policy", facts.eviction_policy, "Redis's maxmemory-policy.");
    GAUGE("eviction_risk", facts.may_evict_own_keys, "1 if Redis may evict tasks and stamps.");
    if (facts.may_evict_own_keys)
        NOTE("eviction_warning",
             "an allkeys policy can evict tasks and stamps; use noeviction or volatile-*");
}

static void list_sweeper(const struct metrics_report *report)
{
    sweep_list_metrics(report);
    archive_list_metrics(report);
}

static void list_timeouts(const struct metrics_report *report)
{
    timeouts_list_metrics(report, report->context);
}

const struct section metric_sections[] = {
    {"Server", list_server},        {"Clients", list_clients},        {"Upstream", list_upstream},
    {"Stamps", stamp_list_metrics}, {"Sweeper", list_sweeper},        {"Timeouts", list_timeouts},
    {"Changes", feed_list_metrics}, {"Health", verdict_list_metrics},
};
const size_t metric_section_count = COUNT_OF(metric_sections);
