"""Asking for a run, and for its end. The caller has the turn."""

import shlex
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.jobs import FoundJob
from qjs_console.people import Caller
from qjs_console.runs import find_run
from qjs_console.views import Requested
from qjs_contracts.events import Event
from qjs_contracts.jobs import Job
from qjs_contracts.refusal import Forbidden, Refused, Unknown
from qjs_contracts.statuses import Cause, HoldReason, Role
from qjs_infra.database import as_json, execute, fetch_column, fetch_value
from qjs_infra.transitions import record, skip

PlainText = Annotated[str, StringConstraints(max_length=100_000, pattern=r"^[^\x00]*$")]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    params: dict[str, PlainText] = Field({}, description="In place of the job's defaults.")
    steps: list[str] = Field([], description="Only these steps, by name or number. They keep the job's order.")
    ignore_parents: bool = False
    ignore_quiet_hours: bool = False


def _step_numbers(job: Job, chosen: list[str]) -> list[int]:
    numbers = {str(number): number for number in range(1, len(job.steps) + 1)}
    numbers |= {step.name.casefold(): number for number, step in enumerate(job.steps, 1) if step.name}
    for name in chosen:
        if name.casefold() not in numbers:
            raise Unknown("step", name, (step.name for step in job.steps if step.name))
    return sorted({numbers[name.casefold()] for name in chosen})


def _check_ordinary_user(caller: Caller, job: FoundJob, request: Request) -> None:
    if not caller.is_named_in(job.definition.users):
        raise Forbidden(f"{caller.name} is not among the users of {job.name}.")
    if request.steps or request.ignore_parents or request.ignore_quiet_hours:
        raise Forbidden("only an operator may choose steps, or pass over parents or quiet hours.")
    if not job.active:
        raise Forbidden(f"{job.name} is inactive. Ask an operator.")
    if job.hold and job.hold.reason != HoldReason.ONE_TIME:
        raise Forbidden(f"{job.name} is on hold ({job.hold.reason}). Ask an operator.")


async def request_run(db: AsyncConnection, caller: Caller, job: FoundJob, request: Request) -> Requested:
    definition, operator = job.definition, caller.role.covers(Role.OPERATOR)
    if not operator:
        _check_ordinary_user(caller, job, request)
    for name in request.params.keys() - definition.params.keys():
        raise Unknown("parameter", name, definition.params)
    stored = request.model_dump(exclude_defaults=True) | {"operator": operator}
    if request.steps:
        stored["steps"] = _step_numbers(definition, request.steps)
    run_id = await fetch_value(
        db,
        """INSERT INTO run (job_id, revision_id, origin, due_at, queued_at, run_order, status, machine, asked_by,
                            request, check_at, alert_at)
           SELECT job.id, revision.id, 'request', now, now, job.run_order, 'WAITING', revision.machine, :caller,
                  :request, 'epoch', now + revision.late_after
           FROM job JOIN revision ON revision.id = job.revision_id, qjs_now() now WHERE job.id = :job
           RETURNING id""",
        job=job.id,
        caller=caller.name,
        request=as_json(stored),
    )
    await record(db, [run_id], Event.JOB_REQUESTED, actor=caller.name)
    await execute(db, "NOTIFY qjs_tick")
    messages = []
    if job.hold:
        messages.append(
            f"{job.name} stays on hold ({job.hold.reason}). To lift the hold: qjs release {shlex.quote(job.name)}"
        )
    if definition.schedule:
        messages.append("Its schedule stays as it is." if job.active else f"{job.name} stays inactive.")
    return Requested(**dict(await find_run(db, caller, run_id)), messages=messages)


async def stop_runs(db: AsyncConnection, actor: str, runs: list[int]) -> list[int]:
    """Have their executors stop these runs. Returns the ones that were running."""
    stopping = await fetch_column(
        db,
        """UPDATE run SET stop_by = coalesce(stop_by, :actor)
           WHERE id = ANY (:runs) AND status IN ('SPAWNED', 'STARTED', 'RUNNING') RETURNING id""",
        actor=actor,
        runs=runs,
    )
    await record(db, stopping, Event.JOB_TERMINATING, actor=actor, urgent=stopping)
    return stopping


async def terminate(db: AsyncConnection, caller: Caller, run_id: int) -> str:
    run = await find_run(db, caller, run_id)
    if await skip(db, [run_id], Cause.TERMINATED, f"it was cancelled by {caller.name}", caller.name):
        return f"Run {run_id} of {run.job} was cancelled before it started."
    if await stop_runs(db, caller.name, [run_id]):
        return f"Run {run_id} of {run.job} is being terminated."
    raise Refused(f"run {run_id} of {run.job} has already finished ({(await find_run(db, caller, run_id)).status}).")
