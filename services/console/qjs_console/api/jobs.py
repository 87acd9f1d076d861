"""Routes for jobs."""

from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Body, Header, Query, Response
from fastapi import Request as WebRequest
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.api.access import Anyone, Db, Editing, Operator, Secrets, Turn, TurnInLine, Viewer
from qjs_console.attention import Attention, attention
from qjs_console.definitions.job_edits import JobEdit, ScheduleOutlook, edit_jobs, outlook
from qjs_console.fields import MOST_ID, PlainText
from qjs_console.fixes import Fixes
from qjs_console.job_lists import JobQuery, count_jobs, jobs_as_json
from qjs_console.jobs import find_group, find_job, hold_jobs, release_jobs
from qjs_console.people import Caller
from qjs_console.requests import Request, request_run
from qjs_console.runs import current_run
from qjs_console.views import Applied, Done, Instant, JobView, Requested, RunView, Why
from qjs_console.why import why
from qjs_contracts.fields import MachineName, Moment, Name
from qjs_contracts.refusal import Forbidden
from qjs_contracts.statuses import Role
from qjs_contracts.wall_clock import instant_of
from qjs_infra.state import read_state
from qjs_infra.vault import Vault

router = APIRouter(tags=["jobs"])
Because = Annotated[PlainText | None, Body(embed=True)]
_MOST_AT_ONCE = 1000
Selected = Annotated[list[Name], Body(embed=True, min_length=1, max_length=_MOST_AT_ONCE)]


@router.get("/jobs", response_model=list[JobView])
async def jobs(caller: Anyone, db: Db, request: WebRequest, query: Annotated[JobQuery, Query()]) -> Response:
    """A page of them. If there are more, the header `Link` has the address of the next page."""
    response = Response(await jobs_as_json(db, caller, query), media_type="application/json")
    if await count_jobs(db, caller, query, (following := query.offset + query.limit) + 1) > following:
        response.headers["Link"] = f'<?{request.url.include_query_params(offset=following).query}>; rel="next"'
    return response


@router.patch("/jobs")
async def edit(
    caller: Operator,
    db: Editing,
    vault: Secrets,
    jobs: Annotated[dict[Name, JobEdit], Body(embed=True, min_length=1, max_length=_MOST_AT_ONCE)],
) -> Applied:
    """Change some keys of some jobs, all or none. An operator may change only when and where they run."""
    return await edit_jobs(db, vault, caller, jobs)


@router.get("/attention")
async def needs_a_person(caller: Viewer, db: Db) -> Attention:
    """What has failed, is held, is late or has gone silent."""
    return await attention(db, caller, await read_state(db))


@router.post("/outlooks")
async def try_schedule(
    caller: Operator,
    db: Db,
    vault: Secrets,
    name: Annotated[Name, Body()],
    definition: Annotated[dict[str, Any], Body()],
) -> ScheduleOutlook:
    """A job's schedule in words, and its next five times. Nothing is saved."""
    return await outlook(db, vault, name, definition)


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
    db: TurnInLine,
    name: str,
    asked: Request | None = None,
    idempotency_key: Annotated[str | None, Header(max_length=200)] = None,
    release: Annotated[bool, Query(description="Lift its hold too.")] = False,
    after: Annotated[
        int | None, Query(ge=0, le=MOST_ID, description="Refused with 409 unless this is still the job's latest run.")
    ] = None,
) -> Requested:
    """Ask for a run, now or `at` a time. It leaves the job's schedule and hold as they are. The same key again gives the same run."""
    if after is not None:
        await Fixes(db, await find_job(db, caller, name)).check_is_last(after)
    if release:
        if not caller.role.covers(Role.OPERATOR):
            raise Forbidden("only an operator may release a job.")
        await release_jobs(db, caller, [await find_job(db, caller, name)])
    return await request_run(db, caller, await find_job(db, caller, name), asked or Request(), key=idempotency_key)


@router.post("/jobs/{name}/hold")
async def hold(caller: Operator, db: Turn, name: str, because: Because = None) -> Done:
    return await hold_selected(caller, db, [name], because)


@router.post("/jobs/{name}/release")
async def release(caller: Operator, db: Turn, name: str) -> Done:
    return await release_selected(caller, db, [name])


@router.post("/groups/{name}/hold")
async def hold_group(caller: Operator, db: Turn, name: str, because: Because = None) -> Done:
    return Done(messages=await hold_jobs(db, caller, await find_group(db, name), because))


@router.post("/groups/{name}/release")
async def release_group(caller: Operator, db: Turn, name: str) -> Done:
    return Done(messages=await release_jobs(db, caller, await find_group(db, name)))


@router.post("/selection/hold")
async def hold_selected(caller: Operator, db: Turn, jobs: Selected, because: Because = None) -> Done:
    return Done(messages=await hold_jobs(db, caller, [await find_job(db, caller, name) for name in jobs], because))


@router.post("/selection/release")
async def release_selected(caller: Operator, db: Turn, jobs: Selected) -> Done:
    return Done(messages=await release_jobs(db, caller, [await find_job(db, caller, name) for name in jobs]))


@router.post("/selection/move")
async def move_selected(
    caller: Operator, db: Editing, vault: Secrets, jobs: Selected, machine: Annotated[MachineName, Body()]
) -> Done:
    """Their runs that have not started move too."""
    applied = await edit_jobs(db, vault, caller, dict.fromkeys(jobs, JobEdit(set={"machine": machine})))
    return Done(messages=[*applied.warnings, *(f"{name} now runs on {machine}." for name in jobs)])


async def _set_active(db: AsyncConnection, vault: Vault, caller: Caller, jobs: list[str], active: bool) -> Done:
    applied = await edit_jobs(db, vault, caller, dict.fromkeys(jobs, JobEdit(set={"active": active})))
    return Done(messages=[*applied.warnings, *(f"{name} is {'active' if active else 'inactive'}." for name in jobs)])


@router.post("/selection/activate")
async def activate_selected(caller: Operator, db: Editing, vault: Secrets, jobs: Selected) -> Done:
    """They resume at their next time. A hold stays."""
    return await _set_active(db, vault, caller, jobs, True)


@router.post("/selection/deactivate")
async def deactivate_selected(caller: Operator, db: Editing, vault: Secrets, jobs: Selected) -> Done:
    """They no longer fall due, and their scheduled runs that have not started are skipped."""
    return await _set_active(db, vault, caller, jobs, False)


@router.post("/selection/expire")
async def expire_selected(caller: Operator, db: Editing, vault: Secrets, jobs: Selected) -> Done:
    """They have no more times from now on. One that has expired already stays as it is."""
    state, edits = await read_state(db), {}
    for name in jobs:
        job = (await find_job(db, caller, name)).definition
        if state.configuration.timetable(job).next_after(state.now):
            now = state.now.astimezone(state.configuration.zone_of(job)).isoformat(timespec="seconds")
            has_begun = str(job.not_before or "")[:10] < now[:10]
            edits[name] = JobEdit(set={"expires": now} | ({} if has_begun else {"not_before": None}))
    if edits:
        await edit_jobs(db, vault, caller, edits)
    return Done(
        messages=[f"{name} has expired." if name in edits else f"{name} has no times ahead to expire." for name in jobs]
    )
