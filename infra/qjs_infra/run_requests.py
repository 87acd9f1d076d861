"""A run that someone, or a rule, has asked for. The caller has the turn."""

from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.events import Event
from qjs_infra.database import as_json, execute, fetch_column
from qjs_infra.transitions import record

# A run that resumes another has its revision and parameters, and counts its successful steps as done.
_INSERT = """
INSERT INTO run (job_id, revision_id, origin, due_at, queued_at, run_order, status, machine, asked_by, request, steps,
                 check_at, alert_at)
SELECT job.id, revision.id, 'request', now, now, job.run_order, 'WAITING', revision.machine, :by,
       coalesce(earlier.request - 'anew', '{}') || given.request,
       (SELECT jsonb_agg(step || '{"attempt": 0}') FROM jsonb_array_elements(earlier.steps) step
        WHERE step ->> 'status' = 'SUCCESS'),
       'epoch', now + revision.late_after
FROM qjs_now() now, job
CROSS JOIN jsonb_array_elements(:requests) given (request)
LEFT JOIN run earlier ON earlier.id = (given.request ->> 'resume')::bigint
JOIN revision ON revision.id = coalesce(earlier.revision_id, job.revision_id)
WHERE job.id = :job
RETURNING id
"""


async def add_requests(db: AsyncConnection, job_id: int, by: str, requests: list[dict[str, Any]]) -> list[int]:
    runs = await fetch_column(db, _INSERT, job=job_id, by=by, requests=as_json(requests))
    await record(db, runs, Event.JOB_REQUESTED, actor=by)
    await execute(db, "NOTIFY qjs_tick")
    return runs
