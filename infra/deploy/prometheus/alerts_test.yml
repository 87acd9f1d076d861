# promtool test rules alerts_test.yml
# In each case the trouble begins at 20m. The alert is quiet until its wait is over, and then fires.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'qjs_jobs{state="ready"}', values: 3x19 stale}
    alert_rule_test:
      - {alertname: QjsSilent, eval_time: 24m}
      - alertname: QjsSilent
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No dispatcher reports on the installation. Either none is running, or the database does not answer."}

  - interval: 1m
    input_series:
      - {series: 'qjs_service_processes{service="notifier"}', values: 2x19 0x100}
      - {series: 'qjs_service_processes{service="console"}', values: 1x120}
    alert_rule_test:
      - {alertname: QjsServiceMissing, eval_time: 21m}
      - alertname: QjsServiceMissing
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: critical, service: notifier}
            exp_annotations: {summary: "No notifier is running."}

  - interval: 1m
    input_series:
      - {series: 'up{job="qjs", instance="a:9100"}', values: 1x19 0x100}
      - {series: 'up{job="other", instance="b:9100"}', values: 0x120}
    alert_rule_test:
      - {alertname: QjsProcessUnreachable, eval_time: 24m}
      - alertname: QjsProcessUnreachable
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: qjs, instance: "a:9100"}
            exp_annotations: {summary: "a:9100 does not give its metrics."}

  - interval: 1m
    input_series:
      - {series: 'qjs_loop_errors_total{instance="a:9100", loop="tick"}', values: 0x9 3x9 9+60x100}
    alert_rule_test:
      - {alertname: QjsLoopFailing, eval_time: 24m}
      - alertname: QjsLoopFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a:9100", loop: tick}
            exp_annotations: {summary: "The loop tick of a:9100 keeps failing. Its /health has the cause."}

  - interval: 1m
    input_series:
      - {series: 'qjs_schedule_lag_seconds', values: 1x19 90x100}
    alert_rule_test:
      - {alertname: QjsScheduleBehind, eval_time: 21m}
      - alertname: QjsScheduleBehind
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Jobs are due, and no dispatcher is firing them."}

  - interval: 1m
    input_series:
      - {series: 'qjs_switched_off{part="scheduler"}', values: 0x19 1x100}
    alert_rule_test:
      - {alertname: QjsLeftSwitchedOff, eval_time: 79m}
      - alertname: QjsLeftSwitchedOff
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, part: scheduler}
            exp_annotations: {summary: "scheduler has been paused or disabled for an hour. See: qjs status"}

  - interval: 1m
    input_series:
      - {series: 'qjs_machine_executors{machine="M1"}', values: 1x19 0x100}
      - {series: 'qjs_machine_executors{machine="RETIRED"}', values: 0x120}
    alert_rule_test:
      - {alertname: QjsMachineOffline, eval_time: 24m}
      - alertname: QjsMachineOffline
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, machine: M1}
            exp_annotations: {summary: "M1 has no executor."}

  - interval: 1m
    input_series:
      - {series: 'qjs_machine_runs_due{machine="M1"}', values: 0x19 7x100}
      - {series: 'qjs_machine_slots_busy{machine="M1"}', values: 4x120}
      - {series: 'qjs_machine_slots{machine="M1"}', values: 4x120}
    alert_rule_test:
      - {alertname: QjsSlotsExhausted, eval_time: 34m}
      - alertname: QjsSlotsExhausted
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, machine: M1}
            exp_annotations: {summary: "Runs have queued for the slots of M1 for 15 minutes."}

  - interval: 1m
    input_series:
      - {series: 'qjs_runs_waiting_age_seconds{reason="parent"}', values: 3000x19 4000x100}
      - {series: 'qjs_runs_waiting_age_seconds{reason="quiet"}', values: 9000x120}
    alert_rule_test:
      - {alertname: QjsRunsWaitingLong, eval_time: 24m}
      - alertname: QjsRunsWaitingLong
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, reason: parent}
            exp_annotations: {summary: "A run is an hour past its time, for the reason parent. See: qjs why JOB"}

  - interval: 1m
    input_series:
      - {series: 'qjs_runs_ended_total{status="ERROR", cause="exit"}', values: 0x19 1x100}
      - {series: 'qjs_runs_ended_total{status="ERROR", cause="terminated"}', values: 0+1x120}
      - {series: 'qjs_runs_ended_total{status="SUCCESS", cause="none"}', values: 0+1x120}
    alert_rule_test:
      - {alertname: QjsRunFailed, eval_time: 19m}
      - alertname: QjsRunFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, cause: exit}
            exp_annotations: {summary: "A run has failed, with the cause exit. See: qjs runs"}

  - interval: 1m
    input_series:
      - {series: 'qjs_job_held{job_name="download", reason="ERROR-ONRE"}', values: _x20 1x100}
      - {series: 'qjs_job_held{job_name="new", reason="INIT-SETUP"}', values: 1x120}
    alert_rule_test:
      - {alertname: QjsJobHeldAfterError, eval_time: 24m}
      - alertname: QjsJobHeldAfterError
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job_name: download}
            exp_annotations: {summary: "download failed, and will not run until it is released."}

  - interval: 1m
    input_series:
      - {series: 'qjs_jobs_unlisted', values: 0x19 5x100}
    alert_rule_test:
      - {alertname: QjsJobsUnlisted, eval_time: 79m}
      - alertname: QjsJobsUnlisted
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations: {summary: "Some jobs have no series, and so no alerts, of their own. Raise QJS_METRICS_JOBS."}

  - interval: 1m
    input_series:
      - {series: 'qjs_outbox_age_seconds', values: 3x19 90x100}
    alert_rule_test:
      - {alertname: QjsEventsStuck, eval_time: 21m}
      - alertname: QjsEventsStuck
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Events are not reaching the broker."}

  - interval: 1m
    input_series:
      - {series: 'qjs_account_outbox_age_seconds', values: 120x19 1000x100}
    alert_rule_test:
      - {alertname: QjsAccountEventsStuck, eval_time: 24m}
      - alertname: QjsAccountEventsStuck
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The account events of a batch that has ended are not reaching the broker."}

  - interval: 1m
    input_series:
      - {series: 'qjs_notice_age_seconds', values: 2x19 1000x100}
    alert_rule_test:
      - {alertname: QjsNoticesStuck, eval_time: 24m}
      - alertname: QjsNoticesStuck
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The notifier is not telling people of events."}

  - interval: 1m
    input_series:
      - {series: 'qjs_deliveries_pending_age_seconds{channel="mail"}', values: 600x19 2000x100}
    alert_rule_test:
      - {alertname: QjsDeliveriesStuck, eval_time: 24m}
      - alertname: QjsDeliveriesStuck
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, channel: mail}
            exp_annotations: {summary: "A mail has waited for half an hour. See: qjs deliveries"}

  - interval: 1m
    input_series:
      - {series: 'qjs_accounts_total{outcome="failed"}', values: 0x19 1x100}
      - {series: 'qjs_accounts_total{outcome="done"}', values: 0+500x120}
    alert_rule_test:
      - {alertname: QjsAccountsFailed, eval_time: 19m}
      - alertname: QjsAccountsFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Rules have failed on some accounts. See: qjs batches"}

  - interval: 1m
    input_series:
      - {series: 'qjs_subscriber_messages{subscriber="crm"}', values: 50x19 90x100}
      - {series: 'qjs_subscriber_max_messages{subscriber="crm"}', values: 100x120}
    alert_rule_test:
      - {alertname: QjsSubscriberBehind, eval_time: 24m}
      - alertname: QjsSubscriberBehind
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, subscriber: crm}
            exp_annotations: {summary: "The queue of crm is nearly full."}

  - interval: 1m
    input_series:
      - {series: 'qjs_subscriber_missing_events{subscriber="crm"}', values: 0x19 1x100}
    alert_rule_test:
      - {alertname: QjsSubscriberMissingEvents, eval_time: 21m}
      - alertname: QjsSubscriberMissingEvents
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, subscriber: crm}
            exp_annotations: {summary: "crm may be missing events. See: qjs subscriber list"}
