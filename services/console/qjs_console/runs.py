"""The history of runs."""

from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.jobs import VISIBLE, find_job, only_for, unknown_job
from qjs_console.people import Caller
from qjs_console.views import FileView, RunView
from qjs_contracts.refusal import Refused, Unknown
from qjs_contracts.statuses import ACTIVE, NOT_FOR_LATER, Status
from qjs_infra.database import Record, as_json, fetch, fetch_column, fetch_one, fetch_value

_COLUMNS = """
SELECT run.*, job.name AS job, coalesce(run.request -> 'params', '{}') AS params,
       extract(epoch FROM run.finished_at - run.started_at)::float8 AS seconds,
       (SELECT number FROM revision WHERE id = run.revision_id) AS revision,
       (SELECT name FROM process WHERE id = run.executor_id) AS executor
"""
_UNDER_WAY = ("status = 'WAITING'", "status = 'DUE'", "status IN ('SPAWNED', 'STARTED', 'RUNNING')")

# A resumed run lists what it has inherited as attempt 0.
_HAS_STEP = """
jsonb_path_exists(steps, '$[*] ? (@.attempt > 0 && @.name == $name && ($step == null || @.step == $step))', :step)
"""


def _view(row: Record) -> RunView:
    fields = row._asdict()
    # A step that was under way when its attempt was lost has no ending of its own.
    fields["steps"] = [
        step | {"status": Status.ERROR}
        if step["status"] == Status.RUNNING and not (row.status in ACTIVE and step["attempt"] == row.attempt)
        else step
        for step in row.steps or []
    ]
    return RunView.model_validate(fields)


async def find_run(db: AsyncConnection, caller: Caller, run_id: int) -> RunView:
    row = await fetch_one(
        db,
        f"{_COLUMNS} FROM run JOIN job ON job.id = run.job_id WHERE run.id = :run AND {VISIBLE}",
        run=run_id,
        user=only_for(caller),
    )
    if row is None:
        raise Unknown("run", str(run_id))
    return _view(row)


async def jobs_ever_called(db: AsyncConnection, caller: Caller, name: str) -> list[int]:
    """Deleted jobs too, since their history stays."""
    ids = await fetch_column(
        db, f"SELECT id FROM job WHERE key = :key AND {VISIBLE}", key=name.casefold(), user=only_for(caller)
    )
    if not ids:
        raise await unknown_job(db, caller, name)
    return ids


async def current_run(db: AsyncConnection, caller: Caller, job: str, waiting: bool) -> RunView:
    number = await fetch_value(
        db,
        f"""SELECT coalesce(
               (SELECT id FROM run WHERE job_id = ANY (:jobs) AND status IN ('SPAWNED', 'STARTED', 'RUNNING') LIMIT 1),
               (SELECT min(run.id) FROM unnest(CAST(:jobs AS bigint[])) job, qjs_unstarted(job) run
                WHERE :waiting AND {NOT_FOR_LATER}),
               (SELECT id FROM run WHERE job_id = ANY (:jobs) AND status IN ('RAN', 'SUCCESS', 'ERROR')
                ORDER BY due_at DESC LIMIT 1),
               (SELECT id FROM run WHERE job_id = ANY (:jobs) ORDER BY due_at DESC LIMIT 1))""",
        jobs=await jobs_ever_called(db, caller, job),
        waiting=waiting,
    )
    if number is None:
        raise Refused(f"{job} has no runs yet.")
    return await find_run(db, caller, number)


async def runs_for_later(db: AsyncConnection, limit: int, job_id: int | None = None) -> list[RunView]:
    """Those that wait for the time that they were asked for, soonest first."""
    rows = await fetch(
        db,
        f"""{_COLUMNS} FROM run JOIN job ON job.id = run.job_id
            WHERE status = 'WAITING' AND wait_reason = 'later' {"AND job_id = :job" if job_id else ""}
            ORDER BY due_at, run.id LIMIT :limit""",
        job=job_id,
        limit=limit,
    )
    return [_view(row) for row in rows]


async def _step_sought(db: AsyncConnection, caller: Caller, job: str | None, step: str) -> dict[str, Any]:
    """By its name where that is its own, so that its history survives a change of the steps' order."""
    if job is None:
        raise Refused("a step's history needs its job.")
    found = await find_job(db, caller, job)
    numbers, names = found.step_numbers([step]), found.step_names
    name = names[numbers[0] - 1]
    by_name = len(numbers) == names.count(name) and "name" in found.steps[numbers[0] - 1]
    return {"name": name, "step": None if by_name else numbers[0]}


async def list_runs(
    db: AsyncConnection,
    caller: Caller,
    job: str | None,
    status: Status | None,
    limit: int,
    *,
    machine: str | None = None,
    before: int | None = None,
    step: str | None = None,
) -> list[RunView]:
    """Newest first. `before` is the last run of the page before. With `step`, those that began it, and only that step."""
    # The status is written out, so that the planner can choose that status's own index.
    wanted = " AND ".join(["true"] + [f"status = '{status}'"] * bool(status) + ["machine = :machine"] * bool(machine))
    if sought := await _step_sought(db, caller, job, step) if step else None:
        wanted += f" AND {_HAS_STEP}"
    known = machine and await fetch_value(db, "SELECT name FROM machine WHERE key = lower(:name)", name=machine)
    jobs = await jobs_ever_called(db, caller, job) if job is not None else None
    if jobs is None and (user := only_for(caller)):
        jobs = await fetch_column(db, "SELECT job_id FROM listing WHERE users @> ARRAY[CAST(:user AS text)]", user=user)
    if jobs is not None:
        order = "due_at DESC, id DESC"
        if before:
            wanted += " AND (due_at, id) < ((SELECT due_at FROM run WHERE id = :before), :before)"
        chosen = f"""SELECT run.* FROM unnest(CAST(:jobs AS bigint[])) job (id), LATERAL (
                         SELECT * FROM run WHERE job_id = job.id AND {wanted} ORDER BY {order} LIMIT :limit) run"""
    else:
        order, parts = "id DESC", ("finished_at IS NOT NULL", *_UNDER_WAY) if machine else ("true",)
        wanted += " AND id < :before" * bool(before)
        chosen = " UNION ALL ".join(
            f"(SELECT * FROM run WHERE {part} AND {wanted} ORDER BY id DESC LIMIT :limit)" for part in parts
        )
    rows = await fetch(
        db,
        f"""SELECT * FROM ({_COLUMNS} FROM (SELECT * FROM ({chosen}) run ORDER BY {order} LIMIT :limit) run
                           JOIN job ON job.id = run.job_id) run ORDER BY {order}""",
        jobs=jobs,
        machine=known or machine,
        before=before,
        limit=limit,
        step=as_json(sought),
    )
    runs = [_view(row) for row in rows]
    if sought:
        for run in runs:
            named = (one for one in run.steps if one.attempt and one.name == sought["name"])
            run.steps = [one for one in named if sought["step"] in (None, one.step)]
    return runs


async def list_files(db: AsyncConnection, run_id: int, limit: int | None = None) -> list[FileView]:
    rows = await fetch(db, "SELECT * FROM file WHERE run_id = :run ORDER BY id LIMIT :limit", run=run_id, limit=limit)
    return [FileView.model_validate(row) for row in rows]
