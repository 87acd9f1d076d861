"""Finding what has gone quiet or takes too long: lapsed leases, lost runs, late and slow runs."""

from datetime import datetime

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_contracts.events import Event
from qjs_contracts.statuses import ACTIVE, Cause
from qjs_dispatcher.clock import Vigil
from qjs_infra.database import as_json, database_time, execute, fetch, fetch_column, fetch_value, turn
from qjs_infra.presence import depart
from qjs_infra.transitions import recall, record

# A lease far in the future was renewed before the clock was put back.
_LAPSED = """
SELECT id, renewed_at, lease FROM process
WHERE ended_at IS NULL AND CAST(:now AS timestamptz) - CAST(:since AS timestamptz) > lease
  AND :now NOT BETWEEN renewed_at - lease AND renewed_at + lease
"""

_ORPHANS = """
SELECT run.id, run.attempt, run.executor_id, run.stop_by, process.name
FROM run JOIN process ON process.id = run.executor_id
WHERE run.status IN ('SPAWNED', 'STARTED', 'RUNNING') AND process.ended_at IS NOT NULL
"""

_INTO_QUIET = "SELECT id FROM run WHERE status = 'DUE' AND start_by <= :now"

_OVERDUE = """
SELECT id FROM run WHERE status = 'WAITING' AND alert_at <= :now
UNION ALL SELECT id FROM run WHERE status = 'DUE' AND alert_at <= :now
UNION ALL SELECT id FROM run WHERE status IN ('SPAWNED', 'STARTED', 'RUNNING') AND alert_at <= :now
"""

_ANYTHING = "SELECT " + " OR ".join(f"EXISTS ({sql})" for sql in (_LAPSED, _ORPHANS, _INTO_QUIET, _OVERDUE))


async def end_lost_runs(db: AsyncConnection, now: datetime, vigil: Vigil) -> None:
    """End the leases that have lapsed, and the runs that went with them."""
    for process in await fetch(db, f"{_LAPSED} FOR UPDATE", now=now, since=vigil.watched_since(now)):
        # Its slots count the lease in true seconds, whatever has been done to the database's clock.
        if vigil.watched_for(process.renewed_at, now) > process.lease:
            await depart(db, process.id, silently=True)
    for run in await fetch(db, _ORPHANS):
        error = {"description": f"its executor, {run.name}, went silent, so how far the run got is not known"}
        result = {"run": run.id, "attempt": run.attempt, "cause": Cause.LOST, "error": error}
        await execute(db, "SELECT qjs_finish(:executor, :results)", executor=run.executor_id, results=as_json([result]))


async def raise_alerts(db: AsyncConnection, now: datetime) -> None:
    overdue = await fetch(
        db,
        f"""UPDATE run SET alert_at = NULL
            WHERE id IN (SELECT id FROM run WHERE id IN ({_OVERDUE}) AND alert_at <= :now FOR UPDATE SKIP LOCKED)
            RETURNING id, status, finished_at""",
        now=now,
    )
    await record(db, [run.id for run in overdue if run.status in ACTIVE], Event.JOB_SLOW)
    await record(db, [run.id for run in overdue if run.status not in ACTIVE and not run.finished_at], Event.JOB_LATE)


async def find_overdue(engine: AsyncEngine, vigil: Vigil) -> None:
    async with engine.connect() as db:
        now = await database_time(db)
        if not await fetch_value(db, _ANYTHING, now=now, since=vigil.watched_since(now)):
            return
    async with turn(engine) as db:
        now = await database_time(db)
        await end_lost_runs(db, now, vigil)
        await recall(db, await fetch_column(db, _INTO_QUIET, now=now))
        await raise_alerts(db, now)
