# Alert rules for Prometheus. They need a scrape at least every 30 s. See docs/reference/fleet.md.
# Job alerts keep the labels user, slurm_job, k8s_namespace and k8s_pod, for Alertmanager's routes.
groups:
  - name: stallplane-jobs
    rules:
      - alert: StallplaneJobStalled
        expr: increase(stallplane_stall_seconds_total[2m]) > 10
        labels:
          severity: info
        annotations:
          summary: >-
            {{ $labels.job_name }} on {{ $labels.instance }} lost {{ $value | printf "%.0f" }} s
            of the last 2 minutes to {{ $labels.cause }}
          description: "On that host, `stallplane report /var/lib/stallplane/runs` shows the newest saved run."
          owner: &owner >-
            {{ with $labels.user }}user {{ . }}{{ else }}not shown{{ end }}
            {{- with $labels.slurm_job }}, Slurm job {{ . }}{{ end }}
            {{- with $labels.k8s_pod }}, pod {{ $labels.k8s_namespace }}/{{ . }}{{ end }}

      # Daemons of an earlier release do not count the time between steps.
      - alert: StallplaneJobSlow
        expr: >-
          rate(stallplane_stall_seconds_total[10m])
          / ignoring (cause) group_left () (
            rate(stallplane_step_duration_seconds_sum[10m])
            + rate(stallplane_between_steps_seconds_total[10m])
            or rate(stallplane_step_duration_seconds_sum[10m])
          ) > 0.25
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.job_name }} on {{ $labels.instance }} keeps losing
            {{ $value | humanizePercentage }} of its step time to {{ $labels.cause }}
          description: "On that host, `stallplane report /var/lib/stallplane/runs` shows the newest saved run."
          owner: *owner

      # The report's rule for SLOW, for jobs in which no single cause is large enough for the alert above.
      - alert: StallplaneJobSlowInAll
        expr: >-
          sum without (cause) (rate(stallplane_stall_seconds_total{cause!="unknown"}[10m]))
          / (
            rate(stallplane_step_duration_seconds_sum[10m])
            + rate(stallplane_between_steps_seconds_total[10m])
          ) > 0.2
          unless max without (cause) (rate(stallplane_stall_seconds_total[10m]))
          / (
            rate(stallplane_step_duration_seconds_sum[10m])
            + rate(stallplane_between_steps_seconds_total[10m])
          ) > 0.25
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.job_name }} on {{ $labels.instance }} keeps losing
            {{ $value | humanizePercentage }} of its time to causes that are each small
          description: "On that host, `stallplane report /var/lib/stallplane/runs` shows the newest saved run."
          owner: *owner

      - alert: StallplaneJobHung
        expr: stallplane_hung_jobs > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job_name }} on {{ $labels.instance }} has made no step for 5 minutes"
          description: "The run that was saved when it stopped says which thread waits, and for what."
          owner: *owner

      - alert: StallplaneGpuIdle
        expr: >-
          increase(stallplane_gpu_idle_seconds_total[1h])
          / increase(stallplane_gpu_observed_seconds_total[1h]) > 0.5
          and stallplane_jobs > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: >-
            The GPU of {{ $labels.job_name }} on {{ $labels.instance }} is idle for
            {{ $value | humanizePercentage }} of its steps
          owner: *owner

  - name: stallplane-gpus
    rules:
      # A power cap is usual under full load, and a fixed clock is deliberate, so neither alerts.
      - alert: StallplaneGpuThrottled
        expr: avg_over_time(stallplane_gpu_throttled{reason=~"heat|power_brake|hardware"}[10m]) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "GPU {{ $labels.gpu }} on {{ $labels.instance }} is throttled by {{ $labels.reason }}"

      - alert: StallplaneGpuFault
        expr: >-
          max without (fault) (stallplane_gpu_fault) > 0
          or increase(stallplane_gpu_memory_errors_total[15m]) > 0
          or increase(stallplane_gpu_xid_errors_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "GPU {{ $labels.gpu }} on {{ $labels.instance }} has a fault, or had an error"
          description: "See stallplane_gpu_fault and stallplane_gpu_last_xid. Some Xids are a job's own fault."

  - name: stallplane-daemons
    rules:
      # This finds the targets by what they served, so the scrape job may have any name.
      - alert: StallplaneDown
        expr: up == 0 and on (job, instance) last_over_time(stallplane_watching[1h])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The daemon on {{ $labels.instance }} does not answer"

      - alert: StallplaneNotWatching
        expr: stallplane_watching == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The probes on {{ $labels.instance }} are not running"
          description: "See the daemon's log, and run `stallplane doctor` there."

      - alert: StallplaneCannotSave
        expr: >-
          increase(stallplane_failed_runs_total[15m]) > 0
          or increase(stallplane_history_write_errors_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "The daemon on {{ $labels.instance }} cannot write its history or its runs"
          description: "Its log gives the reason, which is usually a full disk."

      - alert: StallplaneLosingEvents
        expr: rate(stallplane_lost_events_total[5m]) > 10
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "The daemon on {{ $labels.instance }} keeps losing events, so more time has no known cause"

      - alert: StallplaneBackingOff
        expr: stallplane_backing_off == 1
        for: 30m
        labels:
          severity: info
        annotations:
          summary: "The daemon on {{ $labels.instance }} is over its budget, and makes fewer detailed captures"

      - alert: StallplaneConfigStale
        expr: stallplane_config_stale == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The daemon on {{ $labels.instance }} refused its new settings, and keeps the old ones"
          description: "The daemon's log says what is wrong. Fix that, and reload."
