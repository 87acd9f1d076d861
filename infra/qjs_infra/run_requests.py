"""A run that someone, or a rule, has asked for. The caller has the turn."""

from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.events import Event
from qjs_contracts.statuses import Cause, HoldReason
from qjs_infra.database import as_json, execute, fetch_column, fetch_one, fetch_value
from qjs_infra.logs import log_run
from qjs_infra.state import job_of
from qjs_infra.transitions import record, skip

# A run that resumes another has its revision and parameters, and counts its successful steps as done.
_INSERT = """
INSERT INTO run (job_id, revision_id, origin, due_at, queued_at, run_order, status, machine, asked_by, request, steps,
                 check_at, alert_at, once, wait_reason)
SELECT job.id, revision.id, 'request', due, due, job.run_order, 'WAITING',
       coalesce(given.request ->> 'here', revision.machine), :by,
       coalesce(earlier.request - 'anew' - 'here' - 'at', '{}') || given.request || CASE WHEN earlier.id IS NULL THEN '{}' ELSE
           jsonb_build_object('lineage', coalesce(earlier.request -> 'lineage', '[]') || to_jsonb(earlier.id)) END,
       (SELECT jsonb_agg(step || '{"attempt": 0}') FROM jsonb_array_elements(earlier.steps) step
        WHERE step ->> 'status' = 'SUCCESS'),
       'epoch', due + revision.late_after, :once, CASE WHEN due > now THEN 'later' END
FROM qjs_now() now, job
CROSS JOIN jsonb_array_elements(:requests) given (request)
CROSS JOIN coalesce((given.request ->> 'at')::timestamptz, now) due
LEFT JOIN run earlier ON earlier.id = (given.request ->> 'resume')::bigint
JOIN revision ON revision.id = coalesce(earlier.revision_id, job.revision_id)
WHERE job.id = :job
RETURNING id
"""


async def add_requests(
    db: AsyncConnection, job_id: int, by: str, requests: list[dict[str, Any]], once: str | None = None
) -> list[int]:
    runs = await fetch_column(db, _INSERT, job=job_id, by=by, requests=as_json(requests), once=once)
    await record(db, runs, Event.JOB_REQUESTED, actor=by)
    await execute(db, "NOTIFY qjs_tick")
    for run in runs:
        log_run("a run was asked for", run, by=by)
    return runs


async def request_on_behalf(
    db: AsyncConnection, of_run: int | None, by: str, name: str, params: list[dict[str, str]], once: str | None = None
) -> str | None:
    """A request for each set of parameters, made by a run's rule or step. Returns what stood in the way, if anything."""
    job = await fetch_one(
        db,
        """SELECT job.*, definition::text FROM job JOIN revision ON revision.id = job.revision_id
           WHERE key = :key AND deleted_at IS NULL""",
        key=name.casefold(),
    )
    if job is None:
        return f'no job is called "{name}"'
    if once and await fetch_value(db, "SELECT id FROM run WHERE job_id = :job AND once = :once", job=job.id, once=once):
        return None
    if unknown := params[0].keys() - job_of(job.definition).params.keys():
        return f"{job.name} has no parameter {min(unknown)}"
    chain = (
        await fetch_value(
            db,
            """SELECT coalesce(request -> 'chain', '[]') || to_jsonb(job.name) FROM run JOIN job ON job.id = job_id
           WHERE run.id = :run""",
            run=of_run,
        )
        or []
    )
    if job.name in chain:
        return f"the jobs ask for each other in a loop: {' > '.join([*chain[chain.index(job.name) :], job.name])}"
    requests = [{"operator": False, "chain": chain} | ({"params": own} if own else {}) for own in params]
    runs = await add_requests(db, job.id, by, requests, once)
    if not job.active:
        await skip(db, runs, Cause.INACTIVE, "the job was inactive")
    elif job.hold_reason not in (None, HoldReason.ONE_TIME):
        await skip(db, runs, Cause.HELD, "the job was on hold")
    return None
