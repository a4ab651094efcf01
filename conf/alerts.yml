# Alert rules for Prometheus. They expect the proxies to be scraped by a job named lcnproxy.
groups:
  - name: lcnproxy
    rules:
      - alert: LcnproxyDown
        expr: up{job="lcnproxy"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: LcnproxyUpstreamDown
        expr: lcnproxy_upstream_up == 0 or lcnproxy_upstream_masters_down > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach Redis; PROXY STATS upstream says why."

      - alert: LcnproxyCannotStamp
        expr: lcnproxy_stamping_works == 0 and lcnproxy_upstream_up == 1
        for: 1m
        labels: {severity: critical}
        annotations: &cause
          summary: >-
            {{ $labels.instance }}:
            {{ range printf "lcnproxy_health_problem_info{instance=%q}" $labels.instance | query -}}
            {{ .Labels.health_problem }}{{ end }}

      - alert: LcnproxyCannotDispatch
        expr: lcnproxy_dispatch_works == 0 and lcnproxy_upstream_up == 1
        for: 1m
        labels: {severity: critical}
        annotations: *cause

      - alert: LcnproxyCannotSweep
        expr: lcnproxy_sweeping_works == 0 and lcnproxy_upstream_up == 1
        for: 5m
        labels: {severity: warning}
        annotations: *cause

      - alert: LcnproxyStampsFailing
        expr: rate(lcnproxy_stamp_failures_total[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails to stamp writes; check Redis's memory and the proxy's ACL."

      - alert: LcnproxyStampsWithheld
        expr: increase(lcnproxy_stamps_withheld_total[10m]) > 0 or increase(lcnproxy_stamps_given_back_total[10m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.instance }} leaves keys unstamped, as Redis is over 90% full, so rules on writes keep them.
            Sweep with UNUSED-FOR and UNSTAMPED, raise maxmemory or set no-stamp, and then run LCN ADOPT.

      - alert: LcnproxyObservingGaps
        expr: increase(lcnproxy_observe_gaps_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.instance }} may have missed changes to observed keys, so keys in use may look stale to
            any rule but UNUSED-FOR. Its log says why.

      - alert: LcnproxyChangesFailing
        expr: increase(lcnproxy_changes_append_failures_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not record writes for LCN CHANGES; its log says why."

      # A busy dispatcher always has a few tasks in hand, so this also asks that they leave late or not at all.
      - alert: LcnproxyTasksOverdue
        expr: >
          lcnproxy_timeouts_overdue > 0 unless
          rate(lcnproxy_timeouts_lateness_seconds_sum[2m]) / rate(lcnproxy_timeouts_lateness_seconds_count[2m]) < 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} sees tasks waiting past their deadlines."

      # A pause stops deliveries and not workers, so what waits in a paused queue should drain too.
      - alert: LcnproxyQueueNotDrained
        expr: lcnproxy_timeouts_queue_oldest_waiting_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Tasks have waited for over five minutes in the queue {{ $labels.queue }} of database
            {{ $labels.db }}. Start a worker, or more of them; TIMEOUT QUEUES shows the backlog.

      - alert: LcnproxyTasksFlushed
        expr: increase(lcnproxy_timeouts_flushed_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A client of {{ $labels.instance }} flushed a database with tasks, which will never fire."

      - alert: LcnproxyTasksDead
        expr: lcnproxy_timeouts_dead > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} sees dead tasks; TIMEOUT LIST DEAD says why."

      - alert: LcnproxyTicksFailing
        expr: increase(lcnproxy_timeouts_failed_ticks_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.instance }} gave up on a firing of a repeating task; its log has the id and the reason.

      - alert: LcnproxyDispatchFailing
        expr: rate(lcnproxy_dispatch_failures_total[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps failing to poll for tasks or deliver them; its log says why."

      - alert: LcnproxyTaskPartitionLarge
        expr: lcnproxy_timeouts_partition_fill_ratio > 0.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.instance }} sees a key of tasks that is growing too large for its Cluster slot to be
            moved. Keep large payloads in keys of their own.

      - alert: LcnproxySweeperStalled
        expr: >
          lcnproxy_sweep_stalled_seconds > 300 or
          (increase(lcnproxy_sweep_passes_failed_total[30m]) > 0 unless increase(lcnproxy_sweep_passes_total[30m]) > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not getting on with sweeping; its log says why."

      - alert: LcnproxySweepingHeld
        expr: lcnproxy_sweep_holds > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.instance }} is holding back from deleting. Read holds in LCN STATUS, rehearse with LCN
            SWEEP RULES DRYRUN FORCE, then run LCN RESUME.

      - alert: LcnproxyArchiveFailing
        expr: increase(lcnproxy_archive_failures_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write its sweep archive, and keeps the keys."

      - alert: LcnproxySweepLogFailing
        expr: increase(lcnproxy_sweep_log_failures_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write its sweep log, and keeps the keys."

      - alert: LcnproxyTasksEvictable
        expr: lcnproxy_eviction_risk == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The Redis behind {{ $labels.instance }} may evict tasks; change its maxmemory-policy."
