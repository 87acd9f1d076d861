"""One step that a person has asked for, done on a machine as a run like any other.

The run belongs to a job that counts as deleted from the start, so it has a history, and stands in no list of jobs. Its
name has a colon, as no other job's can.
"""

from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.jobs import Job
from qjs_contracts.machines import ANY_MACHINE
from qjs_contracts.refusal import Refused, Unknown
from qjs_infra.database import as_json, execute, fetch_column, fetch_value
from qjs_infra.run_requests import add_requests

_NEW_JOB = """
INSERT INTO job (name, key, revision_id, run_order, active, active_since, at_startup, notable_only, deleted_at)
VALUES (:name, :key, 0, :run_order, false, qjs_now(), false, false, qjs_now()) RETURNING id
"""

_REVISE = """
WITH made AS (
    INSERT INTO revision (job_id, number, name, author, made_at, definition, machine, secrets, retry_delays,
                          slow_after, late_after, notifies)
    SELECT id, (SELECT coalesce(max(number), 0) + 1 FROM revision WHERE job_id = job.id), name, :author, qjs_now(),
           :definition, :machine, '{}', '{}', :slow_after, :late_after, false
    FROM job WHERE id = :job AND NOT EXISTS (SELECT FROM revision WHERE id = job.revision_id AND definition = :definition)
    RETURNING id
)
UPDATE job SET revision_id = made.id FROM made WHERE job.id = :job
"""


async def online_machines(db: AsyncConnection) -> list[str]:
    return await fetch_column(
        db,
        """SELECT DISTINCT machine FROM process
           WHERE ended_at IS NULL AND service = 'executor' AND machine IS NOT NULL AND renewed_at > qjs_now() - lease
           ORDER BY machine""",
    )


async def job_of_one_offs(db: AsyncConnection, name: str) -> int | None:
    found: int | None = await fetch_value(db, "SELECT id FROM job WHERE key = :key", key=name.casefold())
    return found


async def request_one_off(
    db: AsyncConnection, by: str, name: str, step: dict[str, Any], machine: str | None, **request: Any
) -> int:
    """The caller has the turn. Returns the run."""
    online = {one.lower(): one for one in await online_machines(db)}
    if not online:
        raise Refused("no machine is online to do this. Start one with: qjs serve executor")
    if machine and machine.lower() not in (*online, ANY_MACHINE):
        raise Unknown("machine that is online", machine, online.values())
    machine = online.get((machine or "").lower(), ANY_MACHINE)
    params = dict.fromkeys(request.get("params", {}), "")
    job = Job.model_validate({"machine": machine, "steps": [step], "params": params, "on_failure": "continue"})
    number = await job_of_one_offs(db, name) or await fetch_value(
        db, _NEW_JOB, name=name, key=name.casefold(), run_order=job.run_order
    )
    limits = {"slow_after": job.slow_after, "late_after": job.late_after}
    await execute(db, _REVISE, job=number, author=by, definition=as_json(job.stored()), machine=machine, **limits)
    (run,) = await add_requests(db, number, by, [request | {"operator": True}])
    return run
