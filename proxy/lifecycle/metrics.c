/* metrics.c: the statistics of sweeping. */
#include "lifecycle/lifecycle.h"

#include "settings/settings.h"
#include "sweep/holds.h"

static void list_rules(const struct metrics_report *report)
{
    const struct sweep_rule *rules = settings->sweep.at;
    for (size_t i = 0, listed = 0; i < settings->sweep.count; i++) {
        size_t first = 0;
        while (!slice_equal(rules[first].text, rules[i].text))
            first++;
        if (!rules[i].never && first == i)
            COUNTER_BY("keys_swept_by_rule", "rule", listed++, rules[i].text,
                       rule_stats_of(rules[i].text)->keys_swept, "Keys deleted by each rule in force.");
    }
}

void lifecycle_list_metrics(const struct metrics_report *report)
{
    const struct sweeper_stats *sweeper = &sweeper_stats;
    GAUGE("sweep_rules", settings->sweep.count, "Sweep rules in force, with those that say never.");
    GAUGE("sweep_running", sweeper->running, "1 during a pass.");
    GAUGE("sweep_stalled_seconds", metrics_seconds_since(sweeper->last_progress_us),
          "Time since background sweeping last took a step, or had none to take.");
    GAUGE("sweep_last_pass_seconds", (double)sweeper->last_pass_duration_ms / 1000,
          "How long the last pass took.");
    COUNTER("sweep_passes", sweeper->passes_completed, "Passes that reached their end.");
    COUNTER("sweep_passes_failed", sweeper->passes_failed, "Passes that an error ended.");
    COUNTER("keys_swept", sweeper->keys_swept, "Keys deleted.");
    list_rules(report);
    COUNTER("sweep_bytes_freed", sweeper->bytes_freed, "Memory of the deleted keys, by Redis's estimate.");
    COUNTER("keys_restored", sweeper->keys_restored, "Keys that LCN RESTORE brought back.");
    GAUGE("sweep_holds", holds_count(), "Holds that keep a rule from deleting; LCN STATUS says why.");
    COUNTER("sweep_log_failures", sweeper->log_failures,
            "Keys kept because the sweep log could not be written.");
    COUNTER("stamps_checked", sweeper->stamps_checked, "Stamps that passes looked at.");
    COUNTER("stamps_damaged", sweeper->stamps_damaged,
            "Stamps that could not be read; their keys were kept.");
    COUNTER("keys_archived", sweeper->keys_archived, "Keys written to the archive.");
    COUNTER("archive_failures", sweeper->archive_failures,
            "Keys kept because the archive could not be written.");
    COUNTER("archive_too_large", sweeper->archive_too_large,
            "Keys kept because they were too large to archive.");
}
