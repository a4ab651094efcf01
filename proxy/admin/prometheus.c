#include "admin/prometheus.h"

#include "admin/metrics.h"
#include "base/loop.h"
#include "upstream/commands.h"

#include <inttypes.h>
#include <stdlib.h>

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

static void add_metric(struct buffer *out, const struct metric *metric)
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

void prometheus_write(const struct task_counts *counts, struct buffer *out)
{
    struct metrics_report report = {counts, out, add_metric};
    for (size_t i = 0; i < metric_section_count; i++)
        metric_sections[i].list(&report);
    add_heading(out, BY_COMMAND, "histogram", "From reading a command to having its reply.");
    commands_each_called(add_command, out);
}
