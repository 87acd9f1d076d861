"""What a job's watch has dealt with. It changes in one commit with the run that it calls for."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy.ext.asyncio import AsyncEngine

from qjs_contracts.events import Event
from qjs_contracts.grants import folders_for
from qjs_contracts.statuses import NOT_FOR_LATER
from qjs_contracts.watches import Outcome
from qjs_infra.database import as_json, execute, fetch, fetch_one, fetch_value, take_turn
from qjs_infra.transitions import log_event

_WATCHED = """
SELECT job.id, job.name, revision.definition -> 'watch' AS watch, job.active AND job.hold_reason IS NULL AS is_open,
       (SELECT configuration -> 'folders' FROM scheduler) AS folders
FROM revision JOIN job ON job.id = revision.job_id AND job.revision_id = revision.id
WHERE revision.definition ? 'watch' AND lower(revision.machine) = lower(:machine) AND job.deleted_at IS NULL
  AND job.id = coalesce(:job, job.id)
"""

_READ = f"""
SELECT coalesce(mark.value, '{{}}') AS value,
       EXISTS (SELECT FROM lock WHERE name = 'job:' || job.id)
           OR EXISTS (SELECT FROM run WHERE job_id = job.id AND status = 'WAITING' AND {NOT_FOR_LATER}) AS is_busy,
       CASE WHEN run.status IN ('RAN', 'SUCCESS') OR run.cause = 'mail' THEN 'done'
            WHEN run.status = 'SKIPPED' OR job.released_at > run.finished_at THEN 'undone'
            WHEN run.status = 'ERROR' THEN 'failed' END AS outcome
FROM job
LEFT JOIN mark ON mark.job_id = job.id AND mark.key = 'watch'
LEFT JOIN run ON run.id = (mark.value ->> 'run')::bigint
WHERE job.id = :job
"""

# Each executor of a machine watches, and only the first to act on what it has read gets its way.
_SWAP = """
INSERT INTO mark (job_id, key, value) VALUES (:job, 'watch', :value)
ON CONFLICT (job_id, key) DO UPDATE SET value = excluded.value WHERE mark.value = :before
"""

_FIRE = """
WITH made AS (
    INSERT INTO run (job_id, revision_id, origin, due_at, queued_at, run_order, status, machine, request, check_at, alert_at)
    SELECT job.id, revision.id, 'watch', now, now, job.run_order, 'WAITING', revision.machine, :request, 'epoch',
           now + revision.late_after
    FROM qjs_now() now, job JOIN revision ON revision.id = job.revision_id
    WHERE job.id = :job AND job.active AND job.hold_reason IS NULL AND revision.definition ? 'watch'
    RETURNING id
)
UPDATE mark SET value = value || jsonb_build_object('run', made.id) FROM made WHERE job_id = :job AND key = 'watch'
RETURNING made.id
"""


@dataclass(frozen=True)
class Watched:
    id: int
    name: str
    watch: dict[str, Any]
    is_open: bool
    folders: dict[str, Any]
    """The named folders that the watch uses."""


@dataclass(frozen=True)
class Mark:
    job: int
    value: dict[str, Any]
    """`seen` files, the last `run` and the files `offered` to it, and any `trouble` with the folder."""
    is_busy: bool
    outcome: Outcome | None


async def watched(engine: AsyncEngine, machine: str, only_job: int | None = None) -> list[Watched]:
    async with engine.connect() as db:
        rows = await fetch(db, _WATCHED, machine=machine, job=only_job)
    return [
        Watched(job, name, watch, is_open, folders_for([watch["files"], watch.get("set_aside")], folders or {}))
        for job, name, watch, is_open, folders in rows
    ]


async def set_aside(engine: AsyncEngine, job: int, detail: str) -> None:
    async with engine.begin() as db:
        await log_event(db, Event.FILE_SET_ASIDE, job_id=job, detail=detail)


async def read(engine: AsyncEngine, job: int) -> Mark:
    async with engine.connect() as db:
        row = await fetch_one(db, _READ, job=job)
    assert row is not None
    return Mark(job, row.value, row.is_busy, row.outcome)


async def write(engine: AsyncEngine, mark: Mark, value: dict[str, Any], request: dict[str, Any] | None) -> bool:
    """With a request, a run is made too. Returns whether anything has changed."""
    async with engine.connect() as db:
        if request:
            await take_turn(db)
        if not await execute(db, _SWAP, job=mark.job, value=as_json(value), before=as_json(mark.value)):
            return False
        if request:
            if not await fetch_value(db, _FIRE, job=mark.job, request=as_json(request)):
                return False
            await execute(db, "NOTIFY qjs_tick")
        await db.commit()
    return True
