"""Calls into `routines/` that several services make. The caller has the turn."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.events import Event
from qjs_contracts.statuses import Cause, HoldReason
from qjs_infra.database import as_json, execute, fetch_value

EVERYTHING = "everything"
"""The key that has every waiting run looked at again, apart from those in line for a lock."""

# By its age, since only the scheduler's clock is that of the events. A statement stamps its events as it begins.
_OLDEST_WRITER = """
SELECT qjs_now() - max(clock_timestamp() - xact_start) - interval '1 second' FROM pg_stat_activity
WHERE datname = current_database() AND pid IN (
    SELECT pid FROM pg_locks WHERE relation = CAST('event' AS regclass) AND mode = 'RowExclusiveLock')
"""


async def wake(db: AsyncConnection, *keys: str) -> None:
    await execute(db, "SELECT qjs_wake(:keys)", keys=keys)


async def log_event(
    db: AsyncConnection,
    event: Event,
    *,
    job_id: int | None = None,
    machine: str | None = None,
    actor: str | None = None,
    notice: bool = False,
    **facts: Any,
) -> None:
    """An event that is not about one run. With `notice`, the notifier tells people."""
    await execute(
        db,
        "SELECT qjs_log(:type, :job, :machine, :actor, :facts, :notice)",
        type=event,
        job=job_id,
        machine=machine,
        actor=actor,
        facts=as_json(facts),
        notice=notice,
    )


async def record(
    db: AsyncConnection,
    runs: Sequence[int],
    event: Event | None = None,
    *,
    actor: str | None = None,
    urgent: Sequence[int] = (),
) -> None:
    """An event for each run; by default, the one that its status calls for."""
    if runs:
        await execute(
            db, "SELECT qjs_record(:runs, :type, :actor, :urgent)", runs=runs, type=event, actor=actor, urgent=urgent
        )


async def events_unsettled_since(db: AsyncConnection) -> datetime | None:
    """From this time on, events may yet appear among those that are there: their transaction has still to commit."""
    since: datetime | None = await fetch_value(db, _OLDEST_WRITER)
    return since


async def recall(db: AsyncConnection, runs: Sequence[int]) -> None:
    if runs:
        await execute(db, "SELECT qjs_recall(:runs)", runs=runs)


async def skip(
    db: AsyncConnection, runs: Sequence[int], cause: Cause, because: str | None, actor: str | None = None
) -> list[int]:
    """Returns the runs that had not started. With no `because`, each keeps what it was waiting for."""
    if not runs:
        return []
    skipped: list[int] = await fetch_value(
        db, "SELECT qjs_skip(:runs, :cause, :because, :actor)", runs=runs, cause=cause, because=because, actor=actor
    )
    return skipped


async def hold(
    db: AsyncConnection, job_id: int, reason: HoldReason, actor: str | None, because: str | None = None
) -> bool:
    held: bool = await fetch_value(
        db, "SELECT qjs_hold(:job, :reason, :actor, :because)", job=job_id, reason=reason, actor=actor, because=because
    )
    return held
