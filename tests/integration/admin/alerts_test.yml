# For `promtool test rules`. Proxy "well" is busy but healthy; each other one has the fault it is named for.
rule_files: [../../../conf/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="lcnproxy",instance="well"}', values: 1+0x10}
      - {series: 'lcnproxy_upstream_up{instance="well"}', values: 1+0x10}
      - {series: 'lcnproxy_stamping_works{instance="well"}', values: 1+0x10}
      - {series: 'lcnproxy_stamp_failures_total{instance="well"}', values: 0 1+0x9}
      - {series: 'lcnproxy_timeouts_overdue{instance="well"}', values: 3+0x10}
      - {series: 'lcnproxy_timeouts_lateness_seconds_sum{instance="well"}', values: 0+60x10}
      - {series: 'lcnproxy_timeouts_lateness_seconds_count{instance="well"}', values: 0+60000x10}
      - {series: 'lcnproxy_sweep_stalled_seconds{instance="well"}', values: 0+0x10}
      - {series: 'lcnproxy_sweep_passes_failed_total{instance="well"}', values: 0 1+0x9}
      - {series: 'lcnproxy_sweep_passes_total{instance="well"}', values: 0+1x10}
      - {series: 'lcnproxy_stamps_withheld_total{instance="well"}', values: 7+0x10}
      - {series: 'lcnproxy_observe_gaps_total{instance="well"}', values: 7+0x10}
      - {series: 'lcnproxy_changes_append_failures_total{instance="well"}', values: 7+0x10}
      - {series: 'lcnproxy_timeouts_failed_ticks_total{instance="well"}', values: 7+0x10}
      - {series: 'lcnproxy_timeouts_flushed_total{instance="well"}', values: 7+0x10}
      - {series: 'lcnproxy_timeouts_queue_oldest_waiting_seconds{instance="well",queue="q"}', values: 20+0x10}
      - {series: 'lcnproxy_dispatch_failures_total{instance="well"}', values: 7+0x10}
      - {series: 'lcnproxy_timeouts_partition_fill_ratio{instance="well"}', values: 0+0x10}
      - {series: 'lcnproxy_sweep_holds{instance="well"}', values: 0+0x10}
      - {series: 'lcnproxy_sweep_log_failures_total{instance="well"}', values: 7+0x10}

      - {series: 'up{job="lcnproxy",instance="gone"}', values: 0+0x10}
      - {series: 'lcnproxy_upstream_up{instance="cut-off"}', values: 0+0x10}
      - {series: 'lcnproxy_stamping_works{instance="cut-off"}', values: 0+0x10}
      - {series: 'lcnproxy_upstream_up{instance="no-scripts"}', values: 1+0x10}
      - {series: 'lcnproxy_stamping_works{instance="no-scripts"}', values: 0+0x10}
      - {series: 'lcnproxy_sweeping_works{instance="no-scripts"}', values: 0+0x10}
      - {series: 'lcnproxy_dispatch_works{instance="no-scripts"}', values: 0+0x10}
      - {series: 'lcnproxy_health_problem_info{instance="no-scripts",health_problem="no EVAL"}', values: 1+0x10}
      - {series: 'lcnproxy_stamp_failures_total{instance="unstamped"}', values: 0+5x10}
      - {series: 'lcnproxy_timeouts_overdue{instance="stuck"}', values: 3+0x10}
      - {series: 'lcnproxy_timeouts_lateness_seconds_sum{instance="stuck"}', values: 1+0x10}
      - {series: 'lcnproxy_timeouts_lateness_seconds_count{instance="stuck"}', values: 900+0x10}
      - {series: 'lcnproxy_timeouts_queue_oldest_waiting_seconds{instance="no-worker",queue="q"}', values: 90+60x10}
      - {series: 'lcnproxy_timeouts_flushed_total{instance="flushed"}', values: 0 40+0x9}
      - {series: 'lcnproxy_timeouts_dead{instance="dead"}', values: 1+0x10}
      - {series: 'lcnproxy_sweep_stalled_seconds{instance="stalled"}', values: 300+60x10}
      - {series: 'lcnproxy_sweep_passes_failed_total{instance="failing"}', values: 0+1x10}
      - {series: 'lcnproxy_sweep_passes_total{instance="failing"}', values: 4+0x10}
      - {series: 'lcnproxy_archive_failures_total{instance="disk-full"}', values: 0+1x10}
      - {series: 'lcnproxy_eviction_risk{instance="lru"}', values: 1+0x10}
      - {series: 'lcnproxy_stamps_withheld_total{instance="full"}', values: 0+9x10}
      - {series: 'lcnproxy_observe_gaps_total{instance="blind"}', values: 0+1x10}
      - {series: 'lcnproxy_changes_append_failures_total{instance="no-feed"}', values: 0+1x10}
      - {series: 'lcnproxy_timeouts_failed_ticks_total{instance="bad-cron"}', values: 0+1x10}
      - {series: 'lcnproxy_dispatch_failures_total{instance="no-poll"}', values: 0+60x10}
      - {series: 'lcnproxy_timeouts_partition_fill_ratio{instance="large"}', values: 0.3+0x10}
      - {series: 'lcnproxy_sweep_holds{instance="held"}', values: 1+0x10}
      - {series: 'lcnproxy_sweep_log_failures_total{instance="no-log"}', values: 0+1x10}
    alert_rule_test:
      - alertname: LcnproxyCannotDispatch
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: no-scripts, severity: critical}
            exp_annotations: {summary: "no-scripts: no EVAL"}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="LcnproxyDown",instance="gone"}', value: 1}
          - {labels: '{alertname="LcnproxyUpstreamDown",instance="cut-off"}', value: 1}
          - {labels: '{alertname="LcnproxyCannotStamp",instance="no-scripts"}', value: 1}
          - {labels: '{alertname="LcnproxyCannotSweep",instance="no-scripts"}', value: 1}
          - {labels: '{alertname="LcnproxyCannotDispatch",instance="no-scripts"}', value: 1}
          - {labels: '{alertname="LcnproxyStampsFailing",instance="unstamped"}', value: 1}
          - {labels: '{alertname="LcnproxyTasksOverdue",instance="stuck"}', value: 1}
          - {labels: '{alertname="LcnproxyQueueNotDrained",instance="no-worker"}', value: 1}
          - {labels: '{alertname="LcnproxyTasksFlushed",instance="flushed"}', value: 1}
          - {labels: '{alertname="LcnproxyTasksDead",instance="dead"}', value: 1}
          - {labels: '{alertname="LcnproxySweeperStalled",instance="stalled"}', value: 1}
          - {labels: '{alertname="LcnproxySweeperStalled",instance="failing"}', value: 1}
          - {labels: '{alertname="LcnproxyArchiveFailing",instance="disk-full"}', value: 1}
          - {labels: '{alertname="LcnproxyTasksEvictable",instance="lru"}', value: 1}
          - {labels: '{alertname="LcnproxyStampsWithheld",instance="full"}', value: 1}
          - {labels: '{alertname="LcnproxyObservingGaps",instance="blind"}', value: 1}
          - {labels: '{alertname="LcnproxyChangesFailing",instance="no-feed"}', value: 1}
          - {labels: '{alertname="LcnproxyTicksFailing",instance="bad-cron"}', value: 1}
          - {labels: '{alertname="LcnproxyDispatchFailing",instance="no-poll"}', value: 1}
          - {labels: '{alertname="LcnproxyTaskPartitionLarge",instance="large"}', value: 1}
          - {labels: '{alertname="LcnproxySweepingHeld",instance="held"}', value: 1}
          - {labels: '{alertname="LcnproxySweepLogFailing",instance="no-log"}', value: 1}
