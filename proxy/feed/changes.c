#include "feed/changes.h"

#include "feed/feed.h"
#include "feed/observer.h"
#include "feed/registry.h"
#include "feed/stats.h"
#include "feed/watch.h"

struct changes_stats changes_stats;

void changes_start(void)
{
    static const struct argument arguments[] = {{NULL, ARGUMENT_TEXT, .name = "cursor"},
                                                MATCH_ARGUMENT,
                                                {"COUNT", ARGUMENT_INTEGER, "n", .least = 1},
                                                {"BLOCK", ARGUMENT_INTEGER, .name = "ms"},
                                                {0}};
    static const struct subcommand row = {
        "CHANGES",  lcn_changes, VERB_READONLY,
        NEEDS_SCAN, arguments,   "Return the keys that changed since a cursor; $ means from now."};
    verb_add("LCN", &row, 1);
    feed_start();
    watch_start();
    observer_start();
}

void changes_stop(void)
{
    observer_stop();
}

void changes_metrics(const struct metrics_report *report)
{
    GAUGE("changes_enabled", registry.is_on, "1 while any proxy has the change feed on.");
    GAUGE("changes_memory_bytes", feed_stats.memory_bytes,
          "About what the feed's history takes, on all masters.");
    COUNTER("changes_appends", feed_stats.appends, "Batches of changed keys sent to the feed.");
    COUNTER("changes_append_failures", feed_stats.append_failures, "Batches that could not be recorded.");
    COUNTER("changes_reported", changes_stats.reported, "Changes given to readers.");
    COUNTER("changes_stale_cursors", changes_stats.stale_cursors, "STALECURSOR replies.");
    GAUGE("changes_blocked_readers", changes_stats.blocked_readers, "Clients waiting in LCN CHANGES BLOCK.");
    GAUGE("observed_masters", changes_stats.observed_masters, "Masters that this proxy observes.");
    COUNTER("observed_keys", changes_stats.observed_keys, "Changes that this proxy learnt of by observing.");
    COUNTER("observe_gaps", changes_stats.observe_gaps,
            "Times that changes to observed keys may have been missed.");
}
