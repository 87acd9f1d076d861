"""The first screen: what needs a person, what is running, and the next 24 hours."""

from datetime import datetime, timedelta
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.api.access import Anyone, Db, Secrets
from qjs_console.attention import attention
from qjs_console.pages.frame import Page
from qjs_console.runs import runs_for_later
from qjs_console.usual_times import usual_seconds
from qjs_contracts.masking import Masker
from qjs_contracts.statuses import Role
from qjs_contracts.timetable import INSTANT
from qjs_infra.database import fetch, fetch_value
from qjs_infra.output import last_lines
from qjs_infra.state import State, job_of
from qjs_infra.vault import Vault

router = APIRouter()
_HOUR = timedelta(hours=1)
_MOST_RUNNING, _MOST_COMING, _MOST_FREQUENT = 30, 25, 10

_RUNNING = """
SELECT run.id, job_id, (SELECT name FROM job WHERE id = job_id) AS job, status, machine, slot, stop_by,
       coalesce(started_at, claimed_at) AS since, steps -> -1 ->> 'name' AS step, count(*) OVER () AS total
FROM run WHERE status IN ('SPAWNED', 'STARTED', 'RUNNING') ORDER BY claimed_at, id LIMIT :most
"""

_DUE = """
SELECT job.name, next_run, machine, schedule, (SELECT definition::text FROM revision WHERE id = job.revision_id)
FROM job JOIN listing ON listing.job_id = job.id WHERE next_run <= :until AND hold_reason IS NULL
"""
_COMING = f"{_DUE} AND NOT frequent ORDER BY next_run, run_order, job.id LIMIT :most"
# These come last, and keep their places, so that they neither bury the others nor dance about.
_FREQUENT = f"{_DUE} AND frequent ORDER BY listing.job_id LIMIT :most"


async def _running(db: AsyncConnection, vault: Vault) -> list[dict[str, Any]]:
    if not (runs := await fetch(db, _RUNNING, most=_MOST_RUNNING)):
        return []
    usual = await usual_seconds(db, [run.job_id for run in runs])
    output = await last_lines(db, [run.id for run in runs], 3, Masker((await vault.read_all(db)).values()))
    return [run._asdict() | {"usual": usual.get(run.job_id), "output": output.get(run.id)} for run in runs]


def _hours_ahead(state: State, definition: str, due: datetime | None, first_hour: datetime) -> list[int]:
    """Which of the hours have a time of the job in them. A job that runs every second costs no more than an hourly one."""
    hours: list[int] = []
    try:
        timetable = state.configuration.timetable(job_of(definition))
    except (ValueError, KeyError):
        return hours
    while due and (hour := max((due - first_hour) // _HOUR, 0)) <= 24:
        hours.append(hour)
        due = timetable.next_after(first_hour + (hour + 1) * _HOUR - INSTANT)
    return hours


@router.get("/")
async def tonight(caller: Anyone, page: Page, db: Db, vault: Secrets) -> Response:
    if not caller.role.covers(Role.VIEWER):
        return RedirectResponse("/my-jobs", 303)
    state = page.state
    local = state.now.astimezone(state.configuration.zone)
    first_hour = state.now - timedelta(minutes=local.minute, seconds=local.second, microseconds=local.microsecond)
    coming = await fetch(db, _COMING, until=state.now + 24 * _HOUR, most=_MOST_COMING + 1)
    frequent = await fetch(db, _FREQUENT, until=state.now + 24 * _HOUR, most=_MOST_FREQUENT + 1)
    shown = [*coming[:_MOST_COMING], *frequent[:_MOST_FREQUENT]]
    return page.show(
        "tonight.html",
        attention=await attention(db, caller, state),
        running=await _running(db, vault),
        later=await runs_for_later(db, _MOST_COMING),
        coming=[(job, _hours_ahead(state, job.definition, job.next_run, first_hour)) for job in shown],
        more_coming=len(coming) + len(frequent) > len(shown),
        hours=[(first_hour + hour * _HOUR).astimezone(local.tzinfo) for hour in range(25)],
        has_jobs=await fetch_value(db, "SELECT EXISTS (SELECT FROM listing)"),
    )
