"""Finding the jobs whose moment has come: by the clock, by their parents, or by their machine's start."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.events import Event
from qjs_contracts.missed import Occurrence, occurrences
from qjs_contracts.statuses import Cause, HoldReason, Origin
from qjs_contracts.waiting_line import HANDOVER
from qjs_dispatcher.enqueue import Firing
from qjs_infra.backups import is_freshly_restored
from qjs_infra.database import Record, describe, fetch
from qjs_infra.logs import log
from qjs_infra.reschedule import set_next_runs
from qjs_infra.state import SCHEDULER, State, job_of
from qjs_infra.transitions import hold, log_event

MOST_JOBS = 400
_MOST_FIRINGS = 5000

_DUE = """
SELECT job.id, job.next_run, job.hold_reason, job.released_at,
       (SELECT definition::text FROM revision WHERE id = job.revision_id) AS definition
FROM job WHERE next_run <= :now ORDER BY next_run, run_order, id LIMIT :most
"""

_READY_CHILDREN = """
WITH ready AS (
    SELECT DISTINCT child_id FROM dependency link
    WHERE parent_id = ANY (:parents) AND triggers AND fresh
      AND NOT EXISTS (SELECT FROM dependency WHERE child_id = link.child_id AND NOT fresh)
), used AS (
    UPDATE dependency SET fresh = false FROM ready WHERE dependency.child_id = ready.child_id
)
SELECT job.id, job.hold_reason, revision.definition::text
FROM ready JOIN job ON job.id = ready.child_id JOIN revision ON revision.id = job.revision_id
WHERE job.active ORDER BY job.id
"""

_AT_STARTUP = """
SELECT job.id, job.hold_reason, revision.definition::text,
       ARRAY(SELECT key FROM machine WHERE online_since IS NOT NULL ORDER BY online_since) AS online
FROM job JOIN revision ON revision.id = job.revision_id WHERE job.at_startup AND job.active
"""


async def set_aside(db: AsyncConnection, job_id: int, error: Exception) -> None:
    """Hold a job whose definition no longer works, so that it stops no other."""
    log.error("a job cannot be scheduled", job_id=job_id, exc_info=error)
    detail = f"its definition cannot be used ({describe(error)}). Apply it again, then release it"
    await log_event(db, Event.JOB_BROKEN, job_id=job_id, notice=True, detail=detail)
    await hold(db, job_id, HoldReason.ERROR, None, detail)


def _after_a_restore(occurrence: Occurrence) -> Occurrence:
    """The system that the backup came from may have run it."""
    if occurrence.skipped == Cause.HELD:
        return occurrence
    return replace(occurrence, skipped=Cause.MISSED, because="it fell between a backup and the end of its restore")


async def fire_scheduled(db: AsyncConnection, state: State, watched_since: datetime) -> list[Firing]:
    now = state.now
    firings: list[Firing] = []
    next_runs: list[dict[str, object]] = []
    due = await fetch(db, _DUE, now=now, most=MOST_JOBS)
    restored = bool(due) and SCHEDULER in state.switches and await is_freshly_restored(db)
    for row in due:
        next_run = None
        try:
            job = job_of(row.definition)
            timetable = state.configuration.timetable(job)
            passed = occurrences(
                timetable,
                row.next_run,
                now,
                policy="skip" if restored else job.missed,
                held_until=now if row.hold_reason else row.released_at,
                watched_since=watched_since - HANDOVER,
            )
            passed = list(map(_after_a_restore, passed)) if restored else passed
            next_run = timetable.next_after(now)
            firings += (Firing(row.id, Origin.SCHEDULE, occurrence, job.missed == "all") for occurrence in passed)
        except Exception as error:
            firings.append(Firing(row.id, Origin.SCHEDULE, Occurrence(row.next_run, Cause.HELD)))
            await set_aside(db, row.id, error)
        next_runs.append({"id": row.id, "next_run": next_run})
        if len(firings) > _MOST_FIRINGS:
            break
    if next_runs:
        await set_next_runs(db, next_runs)
    return firings


def _now_unless_held(row: Record, now: datetime) -> Occurrence:
    return Occurrence(now, Cause.HELD if row.hold_reason else None)


async def fire_children(db: AsyncConnection, state: State, parents: Collection[int]) -> list[Firing]:
    """Jobs with no schedule, each of whose parents has succeeded anew."""
    firings = []
    for row in await fetch(db, _READY_CHILDREN, parents=list(parents)) if parents else []:
        try:
            keeps_backlog = job_of(row.definition).missed == "all"
            firings.append(Firing(row.id, Origin.PARENTS, _now_unless_held(row, state.now), keeps_backlog))
        except Exception as error:
            await set_aside(db, row.id, error)
    return firings


async def fire_at_startup(db: AsyncConnection, state: State, started: Collection[str]) -> list[Firing]:
    """A job that may run on several machines starts with the first of them."""
    firings = []
    for row in await fetch(db, _AT_STARTUP) if started else []:
        try:
            job = job_of(row.definition)
            own = [name.lower() for name in job.machine]
            first = next((key for key in row.online if job.on_any_machine or key in own), None)
            if first in started and state.configuration.timetable(job).runs_at_startup(state.now):
                firings.append(Firing(row.id, Origin.STARTUP, _now_unless_held(row, state.now)))
        except Exception as error:
            await set_aside(db, row.id, error)
    return firings
