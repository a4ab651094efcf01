#include "admin/figures.h"

#include "base/loop.h"
#include "base/stats.h"
#include "lifecycle/lifecycle.h"
#include "settings/settings.h"
#include "upstream/commands.h"
#include "upstream/facts.h"
#include "upstream/topology.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* A new figure also needs a line in docs/operations.md; a test checks that. */
#define COUNTER(name, value, help)                                                                           \
    add(report, (struct figure){FIGURE_COUNTER, name, help, .number = (double)(value)})
#define GAUGE(name, value, help)                                                                             \
    add(report, (struct figure){FIGURE_GAUGE, name, help, .number = (double)(value)})
#define LABEL(name, value, help) add(report, (struct figure){FIGURE_LABEL, name, help, .text = (value)})
#define NOTE(name, value) add(report, (struct figure){FIGURE_NOTE, name, .text = (value)})
#define HISTOGRAM(name, value, help)                                                                         \
    add(report, (struct figure){FIGURE_HISTOGRAM, name, help, .histogram = (value)})

static int64_t started_us;

static void add(const struct report *report, struct figure figure)
{
    report->add(report->out, &figure);
}

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / SECOND_US;
}

static int64_t seconds_since(int64_t then_us)
{
    return (clock_now_us() - (then_us > started_us ? then_us : started_us)) / SECOND_US;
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

static void list_server(const struct report *report)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    LABEL("version", LCNPROXY_VERSION, "The proxy's version.");
    GAUGE("process_id", getpid(), "The proxy's process.");
    GAUGE("uptime_in_seconds", seconds_since(started_us), "Time since the proxy started.");
    COUNTER("cpu_seconds", seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime), "Processor time used.");
    GAUGE("resident_memory_bytes", resident_memory(), "Memory in use.");
    GAUGE("buffer_memory_bytes", buffer_memory_in_use(), "Memory that counts against total-buffer-limit.");
}

static void merge_latency(const struct command *command, void *all)
{
    histogram_merge(all, command->latency);
}

static void list_clients(const struct report *report)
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

const char *figures_upstream_problem(void)
{
    if (!facts.reachable)
        return facts.problem[0] ? facts.problem : "not connected yet";
    return facts.is_loading ? "Redis is loading its data" : NULL;
}

static size_t masters_down(void)
{
    size_t count = 0;
    for (size_t i = 0; i < topology_master_count(); i++)
        count += topology_master(i)->failures > 0;
    return count;
}

static const char *upstream_mode(void)
{
    if (topology_is_cluster())
        return "cluster";
    return settings->upstream.master_name ? "sentinel" : "standalone";
}

static void list_upstream(const struct report *report)
{
    const char *problem = figures_upstream_problem();
    GAUGE("upstream_up", !problem, "1 while Redis answers.");
    if (problem)
        NOTE("upstream_problem", problem);
    NOTE("upstream_address", topology_node(NO_SLOT)->name);
    LABEL("upstream_mode", upstream_mode(), "standalone, sentinel or cluster.");
    LABEL("upstream_version", facts.version, "The server's name and version.");
    GAUGE("upstream_is_replica", facts.is_replica, "1 if the server is a replica, which takes no writes.");
    GAUGE("upstream_masters", topology_master_count(), "Masters known.");
    GAUGE("upstream_masters_down", masters_down(), "Masters that the last attempt could not connect to.");
    GAUGE("upstream_connections", stats.upstream_connections, "Connections to Redis now.");
    GAUGE("private_connections", stats.private_connections,
          "Connections to Redis that one client has to itself.");
    COUNTER("upstream_connects", stats.upstream_connects, "Connections made to Redis.");
    COUNTER("upstream_failures", stats.upstream_failures, "Connections that could not be made, or broke.");
    COUNTER("cluster_redirects", stats.cluster_redirects, "Redirects followed in a Cluster.");
    LABEL("eviction_policy", facts.eviction_policy, "Redis's maxmemory-policy.");
    GAUGE("eviction_risk", facts.may_evict_own_keys, "1 if Redis may evict tasks and stamps.");
    if (facts.may_evict_own_keys)
        NOTE("eviction_warning",
             "an allkeys policy can evict tasks and stamps; use noeviction or volatile-*");
}

static void list_stamps(const struct report *report)
{
    COUNTER("writes_stamped", stats.writes_stamped, "Write commands stamped.");
    COUNTER("stamp_batches", stats.stamp_batches, "Scripts that stamped them.");
    COUNTER("stamps_repeated", stats.stamps_repeated, "Writes stamped again after their reply.");
    COUNTER("stamp_failures", stats.stamp_failures, "Stamp scripts that failed.");
}

static void list_sweeper(const struct report *report)
{
    const struct sweeper_stats *sweeper = &sweeper_stats;
    GAUGE("sweep_rules", settings->sweep.count, "Sweep rules in force, with those that say never.");
    GAUGE("sweep_running", sweeper->running, "1 during a pass.");
    GAUGE("sweep_stalled_seconds", seconds_since(sweeper->last_progress_us),
          "Time since background sweeping last took a step, or had none to take.");
    GAUGE("sweep_last_pass_seconds", (double)sweeper->last_pass_duration_ms / 1000,
          "How long the last pass took.");
    COUNTER("sweep_passes", sweeper->passes_completed, "Passes that reached their end.");
    COUNTER("sweep_passes_failed", sweeper->passes_failed, "Passes that an error ended.");
    COUNTER("keys_swept", sweeper->keys_swept, "Keys deleted.");
    COUNTER("stamps_checked", sweeper->stamps_checked, "Stamps that passes looked at.");
    COUNTER("stamps_dropped", sweeper->stamps_dropped, "Stamps removed because their key was gone.");
    COUNTER("stamps_damaged", sweeper->stamps_damaged,
            "Stamps that could not be read; their keys were kept.");
    COUNTER("keys_archived", sweeper->keys_archived, "Keys written to the archive.");
    COUNTER("archive_failures", sweeper->archive_failures,
            "Keys kept because the archive could not be written.");
    COUNTER("archive_too_large", sweeper->archive_too_large,
            "Keys kept because they were too large to archive.");
}

static void list_timeouts(const struct report *report)
{
    const struct timeout_census *census = report->census;
    const struct timeout_stats *done = &timeout_stats;
    if (census) {
        GAUGE("timeouts_pending", census->pending,
              "Tasks in Redis that wait for their deadline or dispatch.");
        GAUGE("timeouts_overdue", census->overdue, "Pending tasks whose deadline has passed.");
        GAUGE("timeouts_unacknowledged", census->unacknowledged, "Tasks delivered and not yet acknowledged.");
        GAUGE("timeouts_dead", census->dead, "Tasks in Redis that were given up on.");
    }
    COUNTER("timeouts_scheduled", done->scheduled, "Tasks set.");
    COUNTER("timeouts_captured", done->captured, "Pushes held by timeout-capture.");
    COUNTER("timeouts_cancelled", done->cancelled, "Tasks cancelled.");
    COUNTER("timeouts_dispatched", done->dispatched, "Deliveries to a queue.");
    COUNTER("timeouts_redelivered", done->redelivered, "Deliveries that were retries.");
    COUNTER("timeouts_acknowledged", done->acknowledged, "Tasks acknowledged.");
    COUNTER("timeouts_died", done->died, "Tasks that this proxy marked dead.");
    COUNTER("dispatch_failures", done->dispatch_failures, "Dispatch scripts that failed.");
    HISTOGRAM("timeouts_lateness", &done->lateness, "From a task's deadline to its delivery.");
}

const struct section figure_sections[] = {
    {"Server", list_server}, {"Clients", list_clients}, {"Upstream", list_upstream},
    {"Stamps", list_stamps}, {"Sweeper", list_sweeper}, {"Timeouts", list_timeouts},
};
const size_t figure_section_count = COUNT_OF(figure_sections);

void figures_start(void)
{
    started_us = clock_now_us();
}
