"""Asking for a run, and for its end. The caller has the turn."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.fields import PlainText
from qjs_console.fixes import Fixes, Stuck, cancel_mail
from qjs_console.floods import check_backlog
from qjs_console.jobs import FoundJob
from qjs_console.people import Caller
from qjs_console.runs import find_run
from qjs_console.views import Requested
from qjs_contracts.events import Event
from qjs_contracts.fields import Moment
from qjs_contracts.refusal import Forbidden, Refused, Unknown
from qjs_contracts.statuses import NOT_FOR_LATER, Cause, HoldReason, Role, Status
from qjs_contracts.wall_clock import instant_of, spoken
from qjs_infra.database import fetch_column, fetch_one, fetch_value
from qjs_infra.logs import log_run
from qjs_infra.run_requests import add_requests
from qjs_infra.state import read_state
from qjs_infra.transitions import record, skip

# Any run of a load goes on with that load's batch, so there is nothing to choose.
_UNFINISHED = "SELECT * FROM qjs_unfinished_batch(:job) WHERE load IS NULL"


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    params: dict[str, PlainText] = Field({}, description="In place of the job's defaults.")
    steps: list[str] = Field([], description="Only these steps, by name or number. They keep the job's order.")
    at: Moment | None = Field(None, description="Start at this time, and not now. With no offset, in the job's zone.")
    ignore_parents: bool = False
    ignore_quiet_hours: bool = False
    resume: bool = Field(False, description="Go on where the last run failed: at its step, and with its batch.")
    anew: bool = Field(False, description="Begin a new batch, although the last run left one unfinished.")


def _check_ordinary_user(caller: Caller, job: FoundJob, request: Request) -> None:
    if not caller.is_named_in(job.definition.users):
        raise Forbidden(f"{caller.name} is not among the users of {job.name}.")
    if request.steps or request.ignore_parents or request.ignore_quiet_hours or request.anew or request.at:
        raise Forbidden("only an operator may choose steps or a time, begin anew, or pass over parents or quiet hours.")
    if not job.active:
        raise Forbidden(f"{job.name} is inactive. Ask an operator.")
    if job.hold and job.hold.reason != HoldReason.ONE_TIME:
        raise Forbidden(f"{job.name} is on hold ({job.hold.reason}). Ask an operator.")


async def _run_to_resume(db: AsyncConnection, job: FoundJob, request: Request, of_run: int | None) -> int:
    if request.anew or request.params or request.steps or request.at:
        raise Refused("a resumed run goes on as it was, so it takes no --anew, parameters, steps or time.")
    last = await fetch_one(
        db,
        f"""SELECT id, status, cause FROM run
           WHERE job_id = :job AND status <> 'SKIPPED' AND (status <> 'SUCCESS' OR qjs_is_whole(request))
             AND (status <> 'WAITING' OR origin = 'request' AND {NOT_FOR_LATER})
           ORDER BY due_at DESC LIMIT 1""",
        job=job.id,
    )
    unfinished = await fetch_value(db, "SELECT run_id FROM qjs_unfinished_batch(:job)", job=job.id)
    if last is None or last.status != Status.ERROR or last.cause == Cause.MAIL or of_run not in (None, unfinished):
        raise Refused(
            f"there is nothing to resume: {job.name} has run since, or its last run has not failed in a step."
        )
    run = int(unfinished or last.id)
    undone = "SELECT id FROM batch WHERE run_id = :run AND status IN ('undoing', 'undone') LIMIT 1"
    if batch := await fetch_value(db, undone, run=run):
        cause = f"run {run} cannot be resumed after the undo of its batch {batch}."
        raise Stuck(cause, {"To begin again": Fixes(db, job).run_now()})
    return run


async def _time_ahead(db: AsyncConnection, job: FoundJob, given: datetime) -> datetime:
    state = await read_state(db)
    zone = state.configuration.zone_of(job.definition)
    if (at := instant_of(given, zone)) <= state.now:
        raise Refused(f"{spoken(at, zone)} has passed: it is {spoken(state.now, zone)}.")
    return at


def _remarks(job: FoundJob, stored: dict[str, Any]) -> Iterator[str]:
    if "steps" in stored:
        yield "A run of only some steps lets no dependant go."
    if job.hold and "at" in stored and job.hold.reason != HoldReason.ONE_TIME:
        yield f"{job.name} is on hold ({job.hold.reason}). Unless it is released by then, this run is skipped."
    elif job.hold:
        yield f"{job.name} stays on hold ({job.hold.reason}) until it is released."
    if job.definition.schedule:
        yield "Its schedule stays as it is." if job.active else f"{job.name} stays inactive."


async def request_run(
    db: AsyncConnection,
    caller: Caller,
    job: FoundJob,
    request: Request,
    of_run: int | None = None,
    key: str | None = None,
    here: str | None = None,
) -> Requested:
    """With `of_run`, a request to resume is refused unless that is the run which it would resume.

    A request with a `key` that the job has had before makes no run, and gives the earlier one. With `here`, only that
    computer of the caller's may run it.
    """
    definition, operator = job.definition, caller.role.covers(Role.OPERATOR)
    if not operator:
        _check_ordinary_user(caller, job, request)
    once = key and f"key:{key}"
    if once and (
        earlier := await fetch_value(
            db, "SELECT id FROM run WHERE job_id = :job AND once = :once", job=job.id, once=once
        )
    ):
        run = await find_run(db, caller, earlier)
        if run.params != request.params and not request.resume:
            raise Refused(f"that key belongs to run {earlier}, which has other parameters.")
        return Requested(**dict(run), messages=[f"That key was used before, so this is run {earlier} and no new one."])
    for name in request.params.keys() - definition.params.keys():
        raise Unknown("parameter", name, definition.params)
    stored = request.model_dump(exclude_defaults=True, exclude={"steps", "at"}) | {"operator": operator}
    if here and request.at:
        raise Refused("a run on your own computer starts at once, so it takes no time.")
    if here:
        stored["here"] = here
    if request.at:
        stored["at"] = (await _time_ahead(db, job, request.at)).isoformat()
    if 0 < len(chosen := job.step_numbers(request.steps)) < len(job.steps):
        stored["steps"] = chosen
    if request.resume:
        stored["resume"] = await _run_to_resume(db, job, request, of_run)
    elif not request.anew and (batch := await fetch_one(db, _UNFINISHED, job=job.id)):
        ways = {"To go on with the rest": Fixes(db, job).resume()}
        if operator:
            as_asked = request.model_dump(mode="json", exclude_defaults=True)
            ways["To take every account through again"] = Fixes(db, job).run_anew(as_asked)
        raise Stuck(
            f"run {batch.run_id} of {job.name} failed with {batch.done:,} of the {batch.matches:,} accounts of batch {batch.id} done.",
            ways,
        )
    await check_backlog(db, caller, job)
    (run_id,) = await add_requests(db, job.id, caller.name, [stored], once)
    return Requested(**dict(await find_run(db, caller, run_id)), messages=list(_remarks(job, stored)))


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
    log_run("a run's termination was asked for", run_id, by=caller.name)
    if await skip(db, [run_id], Cause.TERMINATED, f"it was cancelled by {caller.name}", caller.name):
        return f"Run {run_id} of {run.job} was cancelled before it started."
    if await stop_runs(db, caller.name, [run_id]):
        return f"Run {run_id} of {run.job} is being terminated."
    status = (await find_run(db, caller, run_id)).status
    ways = {"To keep its waiting mail from going": cancel_mail(run_id)} if status == Status.RAN else {}
    raise Stuck(f"run {run_id} of {run.job} has already finished ({status}).", ways)
