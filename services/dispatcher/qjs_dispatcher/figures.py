"""The gauges that describe the whole installation, each as one query on the database."""

from dataclasses import dataclass

from qjs_contracts.statuses import BATCH_UNDER_WAY, WHOLE_SUCCESS, HoldReason, WaitReason
from qjs_dispatcher.relay import OLDEST_UNPUBLISHED


@dataclass(frozen=True, slots=True)
class Reading:
    """Each row of `sql` has the labels, and then a value for each gauge. A `usual` label with no row reads 0."""

    gauges: dict[str, str]
    sql: str
    labels: tuple[str, ...] = ()
    usual: tuple[str, ...] = ()


def _age(of: str) -> str:
    return f"greatest(extract(epoch FROM qjs_now() - ({of})), 0)"


_OLDEST_UNNOTICED = "SELECT at FROM event WHERE unnoticed ORDER BY unnoticed, id LIMIT 1"
_UNDER_WAY = "status IN ('opening', 'applying', 'closing')"

_INSTALLATION = [
    Reading(
        {
            "qjs_schedule_lag_seconds": "How long the most overdue scheduled time has waited for a dispatcher.",
            "qjs_outbox_events": "Events that the broker has not confirmed.",
            "qjs_outbox_age_seconds": "The age of the oldest of them.",
            "qjs_notice_age_seconds": "The age of the oldest event that the notifier has yet to handle.",
            "qjs_account_outbox_age_seconds": "Since the end of the oldest batch whose events are not all confirmed.",
            "qjs_accounts_pending": "Matches of the batches under way that are still to be applied.",
        },
        f"""SELECT {_age("SELECT min(next_run) FROM job")}, (SELECT count(*) FROM event WHERE unpublished),
                   {_age(OLDEST_UNPUBLISHED)}, {_age(_OLDEST_UNNOTICED)},
                   {_age("SELECT min(ended_at) FROM batch WHERE unpublished")},
                   (SELECT sum(matches - done - failed) FROM batch WHERE {_UNDER_WAY})""",
    ),
    Reading(
        {"qjs_jobs": "Jobs. A failing one is active and not held, and its last result is an ERROR."},
        """SELECT CASE WHEN NOT active THEN 'inactive' WHEN hold_reason IS NOT NULL THEN 'held'
                       WHEN failing THEN 'failing' ELSE 'ready' END, count(*)
           FROM job WHERE deleted_at IS NULL GROUP BY 1""",
        ("state",),
        ("ready", "failing", "held", "inactive"),
    ),
    Reading(
        {"qjs_jobs_held": "Active jobs that are on hold."},
        "SELECT hold_reason, count(*) FROM job WHERE hold_reason IS NOT NULL AND active AND deleted_at IS NULL GROUP BY 1",
        ("reason",),
        tuple(HoldReason),
    ),
    Reading(
        {
            "qjs_runs_waiting": "Runs that may not start yet.",
            "qjs_runs_waiting_age_seconds": "Since the due time of the oldest of them.",
        },
        f"""SELECT wait_reason, count(*), {_age("min(due_at)")} FROM run
            WHERE status = 'WAITING' AND wait_reason IS NOT NULL GROUP BY 1""",
        ("reason",),
        tuple(WaitReason),
    ),
    Reading(
        {
            "qjs_machine_executors": "Executors that have a lease.",
            "qjs_machine_slots": "Their slots, less those of executors that a person has stopped.",
            "qjs_machine_slots_busy": "Runs that they have in hand.",
            "qjs_machine_runs_due": "Runs that wait only for a slot.",
        },
        """SELECT machine.name, count(process.id), sum(process.slots) FILTER (WHERE switch.name IS NULL),
                  sum((SELECT count(*) FROM run WHERE executor_id = process.id AND status IN ('SPAWNED', 'STARTED', 'RUNNING'))),
                  (SELECT count(*) FROM run WHERE status = 'DUE' AND run.machine = machine.name)
           FROM machine
           LEFT JOIN process ON process.ended_at IS NULL AND process.machine = machine.name
           LEFT JOIN switch ON switch.name = lower(process.name)
           GROUP BY machine.name""",
        ("machine",),
    ),
    Reading(
        {"qjs_service_processes": "Processes that have a lease."},
        "SELECT service, count(*) FROM process WHERE ended_at IS NULL GROUP BY 1",
        ("service",),
        ("console", "dispatcher", "executor", "notifier", "qfilestep"),
    ),
    Reading(
        {"qjs_switched_off": "1 while a person has paused or disabled it."},
        "SELECT name, 1 FROM switch WHERE name = 'scheduler' OR state = 'disabled'",
        ("part",),
        ("scheduler", "dispatcher", "notifier", "mail"),
    ),
    Reading(
        {
            "qjs_deliveries_pending": "Deliveries that have yet to go.",
            "qjs_deliveries_pending_age_seconds": "The age of the oldest of them.",
        },
        f"""SELECT CASE kind WHEN 'webhook' THEN kind ELSE 'mail' END, count(*), {_age("min(made_at)")}
            FROM delivery WHERE status = 'pending' GROUP BY 1""",
        ("channel",),
        ("mail", "webhook"),
    ),
    Reading(
        {"qjs_batches": "Batches under way."},
        f"SELECT status, count(*) FROM batch WHERE {_UNDER_WAY} GROUP BY 1",
        ("status",),
        BATCH_UNDER_WAY,
    ),
    Reading(
        {
            "qjs_subscriber_messages": "Events that wait in its queue.",
            "qjs_subscriber_max_messages": "The most that its queue holds.",
            "qjs_subscriber_consumers": "Its readers.",
            "qjs_subscriber_missing_events": "1 while its queue is lost, or has been full and has had no replay.",
        },
        "SELECT name, waiting, max_messages, consumers, (NOT on_broker OR dropped_since IS NOT NULL)::int FROM subscriber",
        ("subscriber",),
    ),
]


def readings(most_jobs: int) -> list[Reading]:
    """The oldest jobs are the ones with series of their own, so that a flood of new ones displaces none."""
    listed = f"(SELECT * FROM job WHERE deleted_at IS NULL AND active ORDER BY id LIMIT {most_jobs:d}) job"
    return [
        *_INSTALLATION,
        Reading(
            {"qjs_job_last_success_timestamp_seconds": "When all of a job's steps last succeeded; 0 if never."},
            f"""SELECT name, extract(epoch FROM (SELECT max(finished_at) FROM run WHERE job_id = job.id AND {WHOLE_SUCCESS}))
                FROM {listed}""",
            ("job_name",),
        ),
        Reading(
            {"qjs_job_held": "1 for a job that is on hold."},
            f"SELECT name, hold_reason, 1 FROM {listed} WHERE hold_reason IS NOT NULL",
            ("job_name", "reason"),
        ),
        Reading(
            {"qjs_jobs_unlisted": "Active jobs that have no series of their own; see QJS_METRICS_JOBS."},
            f"SELECT greatest(count(*) - {most_jobs:d}, 0) FROM job WHERE deleted_at IS NULL AND active",
        ),
    ]
