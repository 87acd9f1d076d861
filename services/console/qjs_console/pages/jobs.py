"""The list of jobs, and the same as a grid to edit."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse

from qjs_console.api.access import Db, Viewer
from qjs_console.job_lists import JobQuery, count_jobs, groups, list_jobs, machine_lists
from qjs_console.pages.entries import suggestions
from qjs_console.pages.frame import Page
from qjs_contracts.statuses import Role
from qjs_infra.database import fetch

router = APIRouter()
_MOST_ROWS = 1000

_DEFINITIONS = """
SELECT job_id, definition FROM revision
JOIN unnest(CAST(:jobs AS bigint[]), CAST(:revisions AS int[])) shown (job_id, number) USING (job_id, number)
"""


class _Query(JobQuery):
    edit: bool = False


def _time_key(definition: dict[str, Any]) -> str | None:
    """Where a job has one schedule with a time of day, the key that holds the time."""
    schedule = definition.get("schedule")
    return next((key for key in ("daily", "time") if key in schedule), None) if isinstance(schedule, dict) else None


@router.get("/jobs")
async def jobs(caller: Viewer, page: Page, db: Db, query: Annotated[_Query, Query()]) -> HTMLResponse:
    query.limit = min(query.limit, _MOST_ROWS)
    found, editing = await list_jobs(db, caller, query), query.edit and caller.role.covers(Role.OPERATOR)
    shown = {"jobs": [job.id for job in found], "revisions": [job.revision for job in found]}
    definitions = await fetch(db, _DEFINITIONS, **shown) if editing else []
    # A search is made with every key that is pressed, and need not count further than the next page.
    most = query.offset + 2 * query.limit if query.find else None
    return page.show(
        "jobs/grid.html" if editing else "jobs/list.html",
        jobs=found,
        query=query,
        total=await count_jobs(db, caller, query, most),
        most=most,
        groups=await groups(db),
        machines=sorted({name for names in await machine_lists(db) for name in names.split(", ")}),
        offered=(await suggestions(db, page.state.configuration))["machine"],
        definitions={job: (definition, _time_key(definition)) for job, definition in definitions},
    )
