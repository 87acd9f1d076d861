# alerts_test.yml shows each of these quiet and firing.
groups:
  - name: qjs
    rules:
      - alert: QjsSilent
        expr: absent(qjs_jobs)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No dispatcher reports on the installation. Either none is running, or the database does not answer."}

      - alert: QjsServiceMissing
        expr: max by (service) (qjs_service_processes) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No {{ $labels.service }} is running."}

      - alert: QjsProcessUnreachable
        expr: up{job="qjs"} == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} does not give its metrics."}

      - alert: QjsLoopFailing
        expr: sum by (instance, loop) (rate(qjs_loop_errors_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The loop {{ $labels.loop }} of {{ $labels.instance }} keeps failing. Its /health has the cause."}

      - alert: QjsScheduleBehind
        expr: max(qjs_schedule_lag_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Jobs are due, and no dispatcher is firing them."}

      - alert: QjsLeftSwitchedOff
        expr: max by (part) (qjs_switched_off) == 1
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.part }} has been paused or disabled for an hour. See: qjs status"}

      - alert: QjsMachineOffline
        expr: >-
          max by (machine) (qjs_machine_executors) == 0
          and max by (machine) (max_over_time(qjs_machine_executors[1d])) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.machine }} has no executor."}

      - alert: QjsSlotsExhausted
        expr: >-
          max by (machine) (qjs_machine_runs_due) > 0
          and max by (machine) (qjs_machine_slots_busy) >= max by (machine) (qjs_machine_slots)
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Runs have queued for the slots of {{ $labels.machine }} for 15 minutes."}

      - alert: QjsRunsWaitingLong
        expr: max by (reason) (qjs_runs_waiting_age_seconds{reason=~"parent|machine|lock|overlap"}) > 3600
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A run is an hour past its time, for the reason {{ $labels.reason }}. See: qjs why JOB"}

      - alert: QjsRunFailed
        expr: sum by (cause) (increase(qjs_runs_ended_total{status="ERROR", cause!="terminated"}[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "A run has failed, with the cause {{ $labels.cause }}. See: qjs runs"}

      - alert: QjsJobHeldAfterError
        expr: max by (job_name) (qjs_job_held{reason=~"ERROR.*"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.job_name }} failed, and will not run until it is released."}

      - alert: QjsJobsUnlisted
        expr: max(qjs_jobs_unlisted) > 0
        for: 1h
        labels: {severity: info}
        annotations: {summary: "Some jobs have no series, and so no alerts, of their own. Raise QJS_METRICS_JOBS."}

      - alert: QjsEventsStuck
        expr: max(qjs_outbox_age_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Events are not reaching the broker."}

      - alert: QjsAccountEventsStuck
        expr: max(qjs_account_outbox_age_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The account events of a batch that has ended are not reaching the broker."}

      - alert: QjsNoticesStuck
        expr: max(qjs_notice_age_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The notifier is not telling people of events."}

      - alert: QjsDeliveriesStuck
        expr: max by (channel) (qjs_deliveries_pending_age_seconds) > 1800
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A {{ $labels.channel }} has waited for half an hour. See: qjs deliveries"}

      - alert: QjsAccountsFailed
        expr: sum(increase(qjs_accounts_total{outcome="failed"}[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "Rules have failed on some accounts. See: qjs batches"}

      - alert: QjsSubscriberBehind
        expr: max by (subscriber) (qjs_subscriber_messages / qjs_subscriber_max_messages) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The queue of {{ $labels.subscriber }} is nearly full."}

      - alert: QjsSubscriberMissingEvents
        expr: max by (subscriber) (qjs_subscriber_missing_events) == 1
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.subscriber }} may be missing events. See: qjs subscriber list"}
