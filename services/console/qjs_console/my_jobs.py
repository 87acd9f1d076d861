"""The jobs whose `users` name someone."""

from dataclasses import dataclass

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.people import Caller
from qjs_contracts.jobs import Job
from qjs_contracts.statuses import NOT_FOR_LATER, HoldReason, Role
from qjs_infra.database import Record, fetch
from qjs_infra.state import job_of

_MINE = """
SELECT job.*, definition::text,
       (SELECT status FROM run WHERE job_id = job.id AND status IN ('SPAWNED', 'STARTED', 'RUNNING') LIMIT 1) AS running
FROM (SELECT job.* FROM job JOIN listing ON listing.job_id = job.id
      WHERE users @> ARRAY[CAST(:user AS text)] AND key > :after AND strpos(key, :like) > 0
      ORDER BY key LIMIT :limit) job
JOIN revision ON revision.id = job.revision_id ORDER BY key
"""

_LAST_RUNS = f"""
SELECT run.* FROM unnest(CAST(:jobs AS bigint[])) job (id), LATERAL (
    SELECT id, job_id, status, detail, asked_by, due_at, finished_at - started_at AS took FROM run
    WHERE job_id = job.id AND {NOT_FOR_LATER} ORDER BY due_at DESC LIMIT 3) run
ORDER BY due_at DESC, run.id DESC
"""


@dataclass(frozen=True)
class MyJob:
    row: Record
    definition: Job | None
    runs: list[Record]
    may_start: bool


async def list_my_jobs(db: AsyncConnection, caller: Caller, *, like: str, after: str, limit: int) -> list[MyJob]:
    rows = await fetch(db, _MINE, user=caller.key, like=like.casefold(), after=after.casefold(), limit=limit)
    runs = await fetch(db, _LAST_RUNS, jobs=[row.id for row in rows])
    found = []
    for row in rows:
        try:
            definition = job_of(row.definition)
        except ValueError:
            definition = None  # one broken job must not hide the others
        is_open = row.active and row.hold_reason in (None, HoldReason.ONE_TIME)
        may_start = definition is not None and (is_open or caller.role.covers(Role.OPERATOR))
        found.append(MyJob(row, definition, [run for run in runs if run.job_id == row.id], may_start))
    return found
