"""What was unfinished in a backup may have been finished since. So none of it goes on by itself, and all is listed."""

import shlex
from collections.abc import Sequence

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.events import Event
from qjs_contracts.statuses import NOT_FOR_LATER, Cause, Switched, WaitReason
from qjs_contracts.wall_clock import spoken
from qjs_dispatcher.enqueue import enqueue
from qjs_dispatcher.fire import fire_scheduled
from qjs_infra.backup_file import Manifest
from qjs_infra.backups import RESTORE
from qjs_infra.database import as_json, execute, fetch, fetch_column, fetch_value
from qjs_infra.lan_mail import post_to_inboxes
from qjs_infra.state import SCHEDULER, State, read_state
from qjs_infra.transitions import log_event, skip

_MOST_LISTED = 200
_WITHHELD = "withheld after a restore, since it may have been sent already"

_RUNS = "SELECT run.*, job.name FROM run JOIN job ON job.id = job_id WHERE status IN ({}) ORDER BY run.id"

_UNSTARTED = f"SELECT id FROM run WHERE status IN ('WAITING', 'DUE') AND ({NOT_FOR_LATER} OR due_at <= :now)"

_MISSED = """
SELECT job.name, count(*) AS times, min(due_at) AS first, max(due_at) AS last, bool_or(detail LIKE '%stands for%') AS more
FROM run JOIN job ON job.id = job_id WHERE (run.id > :after OR run.id = ANY (:waiting)) AND cause = 'missed'
GROUP BY job.id ORDER BY first, job.name
"""


def section(heading: str, lines: Sequence[str]) -> list[str]:
    more = [f"and {len(lines) - _MOST_LISTED:,} more"] if len(lines) > _MOST_LISTED else []
    return [heading, *(f"  {line}" for line in [*lines[:_MOST_LISTED], *more])] if lines else []


async def _withhold_messages(db: AsyncConnection, state: State) -> list[str]:
    deliveries = await fetch(
        db,
        """UPDATE delivery SET status = 'failed', answer = :answer WHERE status = 'pending'
           RETURNING id, recipient, subject""",
        answer=_WITHHELD,
    )
    await execute(
        db,
        """UPDATE run SET detail = :answer
           WHERE status = 'RAN' AND EXISTS (SELECT FROM event WHERE run_id = run.id AND unnoticed)""",
        answer=_WITHHELD,
    )
    (events,) = await fetch(
        db,
        """WITH withheld AS (
               UPDATE event SET unpublished = false, unnoticed = false WHERE unpublished OR unnoticed RETURNING at)
           SELECT count(*) AS number, min(at) AS first FROM withheld""",
    )
    news = section(
        "Mail and webhooks that were waiting, and are withheld. To send one: qjs resend DELIVERY",
        [f"{one.id} to {one.recipient}: {one.subject}" for one in sorted(deliveries)],
    )
    news += section(
        "Runs whose report had not gone. Each now fails for that, and holds its job:",
        [f"run {run.id} of {run.name}" for run in await fetch(db, _RUNS.format("'RAN'"))],
    )
    if events.number:
        since = spoken(events.first, state.configuration.zone)
        news.append(f"Events that were not yet published or told, and will not be: {events.number:,}, from {since}.")
    return news


async def _stop_batches(db: AsyncConnection) -> list[str]:
    """Closing one in the usual way would send its mail and ask for its jobs."""
    stopped = await fetch(
        db,
        """UPDATE batch SET status = 'stopped', ended_at = qjs_now(), detail = 'it was under way when the backup was made'
           WHERE status IN ('opening', 'applying', 'closing') RETURNING id, matches""",
    )
    lines = [f"qjs batch resume {one.id}" for one in sorted(stopped) if one.matches is not None]
    lines += [
        f"qjs batch undo {one}" for one in await fetch_column(db, "SELECT id FROM batch WHERE status = 'undoing'")
    ]
    return section("Batches that were under way. These go on by the firm's ledger, and change no account twice:", lines)


async def _end_running(db: AsyncConnection) -> list[str]:
    running = await fetch(db, _RUNS.format("'SPAWNED', 'STARTED', 'RUNNING'"))
    error = {"description": "it was under way when the backup was made, so how it ended is not known"}
    # A run that someone has stopped gets no retry.
    await execute(db, "UPDATE run SET stop_by = :by WHERE id = ANY (:ids)", by=RESTORE, ids=[run.id for run in running])
    for run in running:
        result = {"run": run.id, "attempt": run.attempt, "cause": Cause.LOST, "error": error}
        await execute(db, "SELECT qjs_finish(:executor, :results)", executor=run.executor_id, results=as_json([result]))
    held = set(await fetch_column(db, "SELECT id FROM job WHERE hold_reason IS NOT NULL"))
    return section(
        "Runs that were under way, and are now lost. See what each did, since it may have finished:",
        [
            f"run {run.id} of {run.name}" + f"; then: qjs release {shlex.quote(run.name)}" * (run.job_id in held)
            for run in running
        ],
    )


async def _skip_the_rest(db: AsyncConnection, state: State) -> list[str]:
    zone, after = state.configuration.zone, await fetch_value(db, "SELECT coalesce(max(id), 0) FROM run")
    waiting: list[int] = []
    # A run that waited for another attempt fails here, which may start the jobs that wait for its failure.
    while runs := await fetch_column(db, _UNSTARTED, now=state.now):
        waiting += await skip(
            db, runs, Cause.MISSED, "it had not started when the backup was made, and may have run since"
        )
    await execute(db, "UPDATE dependency SET fresh = false WHERE fresh")
    while firings := await fire_scheduled(db, state, state.now):
        await enqueue(db, state.now, firings, zone)
    lines = [
        f"{job.name}: {spoken(job.first, zone)}"
        if job.times == 1
        else f"{job.name}: {'over ' * job.more}{job.times:,} times, from {spoken(job.first, zone)} to {spoken(job.last, zone)}"
        for job in await fetch(db, _MISSED, after=after, waiting=waiting)
    ]
    heading = "Missed, and skipped. They may have run after the backup; to run one now: qjs run JOB"
    return section(heading, lines) or ["No time was missed."]


async def _still_for_later(db: AsyncConnection, state: State) -> list[str]:
    """These cannot have run since, but may have been cancelled."""
    return section(
        "Runs that were asked for a time still ahead, and go on waiting. To cancel one: qjs terminate RUN",
        [
            f"run {run.id} of {run.name}, at {spoken(run.due_at, state.configuration.zone)}"
            for run in await fetch(db, _RUNS.format("'WAITING'"))
            if run.wait_reason == WaitReason.LATER
        ],
    )


async def settle(db: AsyncConnection, manifest: Manifest) -> list[str]:
    """The caller has the turn."""
    await execute(db, "DELETE FROM switch WHERE name = :name", name=SCHEDULER)
    await execute(
        db,
        "INSERT INTO switch (name, state, actor, since) VALUES (:name, :state, :actor, qjs_now())",
        name=SCHEDULER,
        state=Switched.PAUSED,
        actor=RESTORE,
    )
    await execute(db, "UPDATE process SET ended_at = qjs_now() WHERE ended_at IS NULL")
    machines = await fetch_column(
        db, "UPDATE machine SET online_since = NULL WHERE online_since IS NOT NULL RETURNING name"
    )
    state = await read_state(db)
    made = spoken(manifest.made_at, state.configuration.zone)
    messages = await _withhold_messages(db, state)
    batches, lost = await _stop_batches(db), await _end_running(db)
    news = [f"Restored the backup of {made}. The scheduler is paused, and skips every time until: qjs resume"]
    if state.now < manifest.made_at:
        news.append("The database's clock is behind the time of the backup. Set it right before you resume.")
    news += [*await _skip_the_rest(db, state), *await _still_for_later(db, state), *lost, *batches, *messages]
    # This list tells of them all at once.
    await execute(db, "UPDATE event SET unnoticed = false WHERE unnoticed")
    await log_event(db, Event.SCHEDULER_RESTORED, actor=RESTORE, detail=f"from the backup of {made}")
    return news + ([f"Machines that were online: {', '.join(sorted(machines))}."] if machines else [])


async def tell_administrators(
    db: AsyncConnection, news: Sequence[str], subject: str = "The scheduler was restored"
) -> None:
    administrators = await fetch_column(db, "SELECT name FROM person WHERE role = 'admin'")
    await post_to_inboxes(db, administrators, [subject], ["\n".join(news) + "\n"], None)
