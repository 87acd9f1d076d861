"""Reading all that a forecast starts from. The database writes the JSON, so the console's loop hardly touches it."""

from dataclasses import asdict
from datetime import datetime, time, timedelta

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.errands import is_served
from qjs_console.usual_times import usual_seconds
from qjs_contracts.wall_clock import first_pass
from qjs_infra.database import as_json, execute, fetch_one, fetch_value
from qjs_infra.state import SCHEDULER, State, read_machines, read_state

_SHORTEST_NIGHT = timedelta(hours=1)
_OVERTIME = timedelta(hours=24)
_JOBS_AT_ONCE = 1000

_LIVE = """
SELECT * FROM run WHERE status = 'WAITING' UNION ALL SELECT * FROM run WHERE status = 'DUE'
UNION ALL SELECT * FROM run WHERE status IN ('SPAWNED', 'STARTED', 'RUNNING')
"""

# A person's own computer is not a machine, and nothing says when it will take a run.
_RUNS = f"""
SELECT coalesce(json_agg(one ORDER BY id), '[]')::text FROM (
    SELECT run.id, run.job_id, origin, due_at, queued_at, run.run_order, status, attempt, run.machine, request, wait_reason,
           wait_key, wants, detail, retry_at, start_by, check_at, claimed_at, stop_by IS NOT NULL AS stopping,
           qjs_is_whole(request) AS whole, ARRAY(SELECT name FROM lock WHERE run_id = run.id) AS locks,
           EXISTS (SELECT FROM process WHERE id = executor_id AND ended_at IS NULL
                   AND lower(name) NOT IN (SELECT name FROM switch)) AS in_slot,
           (SELECT (definition - 'notes')::text FROM revision
            WHERE id = run.revision_id AND id <> job.revision_id) AS definition
    FROM ({_LIVE}) run JOIN job ON job.id = run.job_id
    WHERE status NOT IN ('WAITING', 'DUE') OR request -> 'here' IS NULL
) one
"""

_JOBS = f"""
SELECT coalesce(json_agg(one), '[]')::text AS jobs, coalesce(array_agg(id), '{{}}') AS ids FROM (
    SELECT job.id, job.name, run_order, active, next_run, unfired_at, hold_reason, released_at,
           (SELECT (definition - 'notes')::text FROM revision WHERE id = job.revision_id) AS definition
    FROM job WHERE id IN (
        SELECT id FROM job WHERE next_run <= :last UNION SELECT job_id FROM ({_LIVE}) run
        UNION SELECT child_id FROM dependency UNION SELECT parent_id FROM dependency)
) one
"""

_LINKS = "SELECT coalesce(json_agg(dependency), '[]')::text FROM dependency"

# Of what has ended since a job's last success, the first few and the last failure decide whether its children may go.
_PASTS = """
SELECT coalesce(json_agg(one), '[]')::text FROM (
    SELECT job.id AS job_id, done.due_at AS done, (
        SELECT claimed_at FROM run WHERE job_id = job.id AND status IN ('RAN', 'SUCCESS', 'ERROR') AND status <> 'ERROR'
        ORDER BY due_at DESC LIMIT 1) AS claimed_at, (
        SELECT coalesce(json_agg(ended), '[]') FROM (
            (SELECT id, due_at, status, origin FROM run
             WHERE job_id = job.id AND due_at > coalesce(done.due_at, '-infinity')
               AND status || '' IN ('RAN', 'SUCCESS', 'ERROR', 'SKIPPED') AND (origin <> 'request' OR status = 'ERROR')
             ORDER BY due_at LIMIT 20)
            UNION
            (SELECT id, due_at, status, origin FROM run
             WHERE job_id = job.id AND due_at > coalesce(done.due_at, '-infinity')
               AND status IN ('RAN', 'SUCCESS', 'ERROR') AND status || '' = 'ERROR' ORDER BY due_at DESC LIMIT 1)
        ) ended) AS since
    FROM (SELECT child_id FROM dependency UNION SELECT parent_id FROM dependency) job (id)
    LEFT JOIN LATERAL (
        SELECT due_at FROM run
        WHERE job_id = job.id AND status IN ('RAN', 'SUCCESS', 'ERROR') AND (status <> 'ERROR' OR cause = 'mail')
          AND qjs_is_whole(request)
        ORDER BY due_at DESC LIMIT 1
    ) done ON true
) one
"""


def end_of_night(state: State, hour: int) -> datetime:
    """The next time that the installation's clocks show this hour, unless that is about to happen."""
    zone = state.configuration.zone
    today = datetime.combine(state.now.astimezone(zone).date(), time(hour))
    ends = (first_pass(today + timedelta(days=days), zone) for days in range(3))
    return next(end for end in ends if end - state.now >= _SHORTEST_NIGHT)


async def read_present(db: AsyncConnection, hour: int) -> bytes:
    """JSON for `simulation.Night`. `db` has no transaction yet, so that it can see one instant throughout."""
    await execute(db, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
    state = await read_state(db)
    until = end_of_night(state, hour)
    jobs = await fetch_one(db, _JOBS, last=until + _OVERTIME)
    assert jobs
    usual: dict[int, float] = {}
    for start in range(0, len(jobs.ids), _JOBS_AT_ONCE):
        usual |= await usual_seconds(db, jobs.ids[start : start + _JOBS_AT_ONCE])
    facts = {
        "now": state.now,
        "until": until,
        "last": until + _OVERTIME,
        "configuration": state.configuration.stored(),
        "paused": SCHEDULER in state.switches,
        "disabled": "dispatcher" in state.switches,
        "dispatched": await is_served(db, "dispatcher"),
        "machines": [asdict(machine) for machine in (await read_machines(db)).values()],
        "woken": await fetch_value(db, "SELECT ARRAY(SELECT DISTINCT key FROM wake)"),
        "usual": usual,
    }
    parts = {name: as_json(fact) for name, fact in facts.items()} | {"jobs": jobs.jobs}
    for name, sql in (("runs", _RUNS), ("links", _LINKS), ("pasts", _PASTS)):
        parts[name] = await fetch_value(db, sql)
    return ("{" + ",".join(f'"{name}":{part}' for name, part in parts.items()) + "}").encode()
