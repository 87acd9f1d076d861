"""Routes for jobs."""

from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Body, Header, Query

from qjs_console.api.access import Anyone, Db, Operator, Turn
from qjs_console.jobs import find_group, find_job, hold_jobs, list_jobs, release_jobs
from qjs_console.requests import PlainText, Request, request_run
from qjs_console.runs import current_run
from qjs_console.views import Done, Instant, JobView, Requested, RunView, Why
from qjs_console.why import why
from qjs_contracts.fields import Moment
from qjs_contracts.wall_clock import instant_of
from qjs_infra.state import read_state

router = APIRouter(tags=["jobs"])
Because = Annotated[PlainText | None, Body(embed=True)]


@router.get("/jobs")
async def jobs(caller: Anyone, db: Db, group: str | None = None) -> list[JobView]:
    return await list_jobs(db, caller, group)


@router.get("/jobs/{name}/why")
async def explain(caller: Anyone, db: Db, name: str) -> Why:
    return await why(db, await find_job(db, caller, name))


@router.get("/jobs/{name}/next")
async def next_times(
    caller: Anyone, db: Db, name: str, after: Moment | None = None, n: Annotated[int, Query(ge=1, le=10_000)] = 5
) -> list[Instant]:
    """The times of its schedule, in its own zone, whether or not it is held or active."""
    job, state = (await find_job(db, caller, name)).definition, await read_state(db)
    zone = state.configuration.zone_of(job)
    times = state.configuration.timetable(job).times_after(instant_of(after, zone) if after else state.now)
    return [due.astimezone(zone) for due in islice(times, n)]


@router.get("/jobs/{name}/current-run")
async def current(caller: Anyone, db: Db, name: str, waiting: bool = False) -> RunView:
    """The run that is going. Failing that, the last that ran or, with `waiting`, the next in line."""
    return await current_run(db, caller, name, waiting)


@router.post("/jobs/{name}/runs", status_code=201)
async def request(
    caller: Anyone,
    db: Turn,
    name: str,
    asked: Request | None = None,
    idempotency_key: Annotated[str | None, Header(max_length=200)] = None,
) -> Requested:
    """Ask for a run now. It leaves the job's schedule and hold as they are. The same key again gives the same run."""
    return await request_run(db, caller, await find_job(db, caller, name), asked or Request(), key=idempotency_key)


@router.post("/jobs/{name}/hold")
async def hold(caller: Operator, db: Turn, name: str, because: Because = None) -> Done:
    return Done(messages=await hold_jobs(db, caller, [await find_job(db, caller, name)], because))


@router.post("/jobs/{name}/release")
async def release(caller: Operator, db: Turn, name: str) -> Done:
    return Done(messages=await release_jobs(db, caller, [await find_job(db, caller, name)]))


@router.post("/groups/{name}/hold")
async def hold_group(caller: Operator, db: Turn, name: str, because: Because = None) -> Done:
    return Done(messages=await hold_jobs(db, caller, await find_group(db, name), because))


@router.post("/groups/{name}/release")
async def release_group(caller: Operator, db: Turn, name: str) -> Done:
    return Done(messages=await release_jobs(db, caller, await find_group(db, name)))
