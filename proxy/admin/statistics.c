#include "admin/statistics.h"

#include "archive/archive.h"
#include "base/buffer.h"
#include "base/health.h"
#include "base/loop.h"
#include "base/metrics.h"
#include "feed/feed.h"
#include "net/http.h"
#include "relay/relay.h"
#include "settings/settings.h"
#include "stamp/memory.h"
#include "sweep/sweep.h"
#include "tasks/tasks.h"
#include "upstream/commands.h"
#include "upstream/facts.h"
#include "upstream/monitor.h"
#include "upstream/topology.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* Whether this proxy should be sent clients, as /healthz and the statistics tell it. */

static bool shutting_down;

/* NULL while Redis can serve, or else why it cannot. In a Cluster any one master is enough. */
static const char *upstream_problem(void)
{
    if (!facts.reachable)
        return facts.problem[0] ? facts.problem : "not connected yet";
    return facts.is_loading ? "Redis is loading its data" : NULL;
}

/* All that is wrong, on one line, for the caller to free; NULL if nothing is. */
static char *all_problems(void)
{
    /* Without Redis every job fails, and to list them would only bury the cause. */
    const char *overriding = shutting_down ? "shutting down" : upstream_problem();
    if (overriding)
        return alloc_printf("%s", overriding);
    char *problems = NULL;
    for (enum health_job job = 0; job < HEALTH_JOB_COUNT; job++) {
        if (!health_problem(job))
            continue;
        char *earlier = problems;
        problems = alloc_printf("%s%s%s cannot work: %s", earlier ? earlier : "", earlier ? "; " : "",
                                health_job_names[job], health_problem(job));
        free(earlier);
    }
    return problems;
}

void endpoint_note_shutdown(void)
{
    shutting_down = true;
}

static bool works(enum health_job job)
{
    return !upstream_problem() && !health_problem(job);
}

static void list_health(const struct metrics_report *report)
{
    char *problems = all_problems();
    GAUGE("healthy", !problems, "1 while /healthz answers 200.");
    if (problems)
        LABEL("health_problem", problems, "Why /healthz does not answer 200.");
    GAUGE("stamping_works", works(HEALTH_STAMPING), "1 while writes can be stamped.");
    GAUGE("sweeping_works", works(HEALTH_SWEEPING), "1 while stale keys can be swept.");
    GAUGE("dispatch_works", works(HEALTH_DISPATCH), "1 while due tasks can be delivered.");
    free(problems);
}

/* Every metric that the proxy reports, named once for both PROXY STATS and /metrics. */

struct section {
    const char *name;
    void (*list)(const struct metrics_report *report);
};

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
    const char *problem = upstream_problem();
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

static const struct section metric_sections[] = {
    {"Server", list_server},        {"Clients", list_clients}, {"Upstream", list_upstream},
    {"Stamps", stamp_list_metrics}, {"Sweeper", list_sweeper}, {"Timeouts", list_timeouts},
    {"Changes", feed_list_metrics}, {"Health", list_health},
};

static void add_percentile(struct buffer *out, const struct metric *metric, const char *name, double percent)
{
    buffer_printf(out, "%s_%s_usec:%" PRId64 "\r\n", metric->name, name,
                  histogram_percentile(metric->histogram, percent));
}

static void add_metric(struct buffer *out, const struct metric *metric)
{
    if (metric->type == METRIC_HISTOGRAM) {
        add_percentile(out, metric, "p50", 50);
        add_percentile(out, metric, "p99", 99);
        add_percentile(out, metric, "p999", 99.9);
    } else if (metric->label) {
        buffer_printf(out, "%s_%zu:count=%.15g,%s=", metric->name, metric->index, metric->number,
                      metric->label);
        buffer_append_printable(out, metric->label_value);
        buffer_append(out, SLICE("\r\n"));
    } else if (metric->text) {
        buffer_printf(out, "%s:", metric->name);
        buffer_append_printable(out, slice_of(metric->text));
        buffer_append(out, SLICE("\r\n"));
    } else {
        buffer_printf(out, "%s:%.15g\r\n", metric->name, metric->number);
    }
}

static void add_calls(const struct command *command, void *out)
{
    const struct histogram *latency = command->latency;
    buffer_printf(out, "cmdstat_%s:calls=%" PRIu64 ",usec=%" PRIu64 ",usec_per_call=%.2f\r\n", command->name,
                  latency->count, latency->sum_us, (double)latency->sum_us / (double)latency->count);
}

static void add_percentiles(const struct command *command, void *out)
{
    const struct histogram *latency = command->latency;
    buffer_printf(out, "latency_percentiles_usec_%s:p50=%" PRId64 ",p99=%" PRId64 ",p99.9=%" PRId64 "\r\n",
                  command->name, histogram_percentile(latency, 50), histogram_percentile(latency, 99),
                  histogram_percentile(latency, 99.9));
}

static void list_calls(const struct metrics_report *report)
{
    commands_each_called(add_calls, report->out);
}

static void list_percentiles(const struct metrics_report *report)
{
    commands_each_called(add_percentiles, report->out);
}

/* The sections of metrics, then those with a line a command, then NULL. */
static const struct section *section_at(size_t index)
{
    static const struct section by_command[] = {{"Commandstats", list_calls},
                                                {"Latencystats", list_percentiles}};
    if (index < COUNT_OF(metric_sections))
        return &metric_sections[index];
    index -= COUNT_OF(metric_sections);
    return index < COUNT_OF(by_command) ? &by_command[index] : NULL;
}

bool info_wants(struct args asked, const char *section)
{
    for (size_t i = 0; i < asked.count; i++) {
        struct slice word = asked.at[i];
        if (slice_is(word, section) || slice_is(word, "all") || slice_is(word, "default") ||
            slice_is(word, "everything"))
            return true;
    }
    return asked.count == 0;
}

static bool is_known(struct slice word)
{
    for (size_t i = 0; section_at(i); i++) {
        if (info_wants((struct args){&word, 1}, section_at(i)->name))
            return true;
    }
    return false;
}

bool info_check(struct args asked, struct buffer *error)
{
    for (size_t i = 0; i < asked.count; i++) {
        if (is_known(asked.at[i]))
            continue;
        buffer_printf(error, "unknown section '%.*s'. The sections are", SLICE_SHOWN(asked.at[i]));
        for (size_t j = 0; section_at(j); j++)
            buffer_printf(error, "%s %s", j ? "," : "", section_at(j)->name);
        return false;
    }
    return true;
}

void info_write(struct args asked, const struct task_counts *counts, struct buffer *out)
{
    struct metrics_report report = {counts, out, add_metric};
    for (size_t i = 0; section_at(i); i++) {
        const struct section *section = section_at(i);
        if (!info_wants(asked, section->name))
            continue;
        buffer_printf(out, "%s# %s\r\n", buffer_size(out) ? "\r\n" : "", section->name);
        section->list(&report);
    }
}

/* The metrics in Prometheus's text format. */

#define BY_COMMAND "lcnproxy_command_duration_seconds"

static const int64_t bounds_us[] = {100,   250,    500,    1000,    2500,    5000,    10000,
                                    25000, 100000, 250000, 1000000, 5000000, 30000000};

static void add_heading(struct buffer *out, const char *metric, const char *type, const char *help)
{
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", metric, help, metric, type);
}

/* Makes `name="value"`, which is valid whatever bytes the value holds. */
static char *label_new(const char *name, struct slice value)
{
    struct buffer printable = {0}, label = {0};
    buffer_append_printable(&printable, value);
    buffer_printf(&label, "%s=\"", name);
    for (struct slice rest = buffer_slice(&printable); rest.size > 0; rest = slice_from(rest, 1)) {
        if (rest.data[0] == '"' || rest.data[0] == '\\')
            buffer_append(&label, SLICE("\\"));
        buffer_append(&label, (struct slice){rest.data, 1});
    }
    char *text = alloc_printf("%.*s\"", (int)buffer_size(&label), buffer_slice(&label).data);
    buffer_free(&printable);
    buffer_free(&label);
    return text;
}

static void add_histogram(struct buffer *out, const char *metric, const char *label,
                          const struct histogram *histogram)
{
    const char *comma = *label ? "," : "", *open = *label ? "{" : "", *close = *label ? "}" : "";
    for (size_t i = 0; i < COUNT_OF(bounds_us); i++)
        buffer_printf(out, "%s_bucket{%s%sle=\"%g\"} %" PRIu64 "\n", metric, label, comma,
                      (double)bounds_us[i] / SECOND_US, histogram_count_up_to(histogram, bounds_us[i]));
    buffer_printf(out, "%s_bucket{%s%sle=\"+Inf\"} %" PRIu64 "\n", metric, label, comma, histogram->count);
    buffer_printf(out, "%s_sum%s%s%s %.6f\n", metric, open, label, close,
                  (double)histogram->sum_us / SECOND_US);
    buffer_printf(out, "%s_count%s%s%s %" PRIu64 "\n", metric, open, label, close, histogram->count);
}

static void add_series(struct buffer *out, const struct metric *metric)
{
    static const struct {
        const char *suffix, *type;
    } forms[] = {
        [METRIC_COUNTER] = {"_total", "counter"},
        [METRIC_GAUGE] = {"", "gauge"},
        [METRIC_LABEL] = {"_info", "gauge"},
        [METRIC_HISTOGRAM] = {"_seconds", "histogram"},
    };
    if (metric->type == METRIC_NOTE)
        return;
    const char *suffix = forms[metric->type].suffix;
    char *name = alloc_printf("lcnproxy_%s%s", metric->name, strstr(metric->name, suffix) ? "" : suffix);
    if (metric->index == 0)
        add_heading(out, name, forms[metric->type].type, metric->help);
    if (metric->type == METRIC_HISTOGRAM) {
        add_histogram(out, name, "", metric->histogram);
    } else if (metric->type == METRIC_LABEL) {
        char *label = label_new(metric->name, slice_of(metric->text));
        buffer_printf(out, "%s{%s} 1\n", name, label);
        free(label);
    } else if (metric->label) {
        char *label = label_new(metric->label, metric->label_value);
        buffer_printf(out, "%s{", name);
        if (metric->db)
            buffer_printf(out, "db=\"%d\",", *metric->db);
        buffer_printf(out, "%s} %.15g\n", label, metric->number);
        free(label);
    } else {
        buffer_printf(out, "%s %.15g\n", name, metric->number);
    }
    free(name);
}

static void add_command(const struct command *command, void *out)
{
    char *label = label_new("command", slice_of(command->name));
    add_histogram(out, BY_COMMAND, label, command->latency);
    free(label);
}

static void prometheus_write(const struct task_counts *counts, struct buffer *out)
{
    struct metrics_report report = {counts, out, add_series};
    for (size_t i = 0; i < COUNT_OF(metric_sections); i++)
        metric_sections[i].list(&report);
    add_heading(out, BY_COMMAND, "histogram", "From reading a command to having its reply.");
    commands_each_called(add_command, out);
}

static void send_metrics(void *request, const struct task_counts *counts)
{
    struct buffer body = {0};
    prometheus_write(counts, &body);
    http_respond(request, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", &body);
}

static void send_health(struct evhttp_request *request)
{
    char *problems = all_problems();
    http_respond_text(request, problems ? HTTP_SERVUNAVAIL : HTTP_OK, problems ? problems : "ok");
    free(problems);
}

static void handle(struct evhttp_request *request)
{
    struct slice path = http_path(request);
    if (slice_equal(path, SLICE("/metrics")))
        task_counts_read(true, send_metrics, request);
    else if (slice_equal(path, SLICE("/healthz")))
        send_health(request);
    else if (slice_equal(path, SLICE("/livez")))
        http_respond_text(request, HTTP_OK, "ok");
    else
        http_respond_text(request, HTTP_NOTFOUND, "This port serves /metrics, /healthz and /livez.");
}

bool endpoint_start(void)
{
    static struct http_server server = {.handle = handle};
    return settings->metrics.count == 0 || http_serve(&server, &settings->metrics);
}
