"""One job: how it stands, its form, and its revisions."""

import difflib
from itertools import zip_longest
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.api.access import Admin, Db, Operator, Viewer
from qjs_console.definitions.entries import OPERATORS_KEYS, Entry, find_entry
from qjs_console.definitions.export import as_yaml, list_revisions
from qjs_console.jobs import FoundJob, find_job
from qjs_console.pages import family
from qjs_console.pages.entries import suggestions
from qjs_console.pages.forms import form_of
from qjs_console.pages.frame import Page, Visit
from qjs_console.runs import list_runs
from qjs_console.usual_times import usual_seconds
from qjs_console.views import RevisionView
from qjs_console.why import why
from qjs_contracts.refusal import Unknown
from qjs_infra.database import fetch, fetch_one

router = APIRouter()
_REVISIONS_SHOWN = 20

# A key that is named nowhere stands under the last heading.
_HEADINGS = {
    "About": ["description", "machine", "group", "active", "notes"],
    "What it does": ["steps", "run"],
    "When": ["schedule", "run_if_done", "run_if_failed", "run_order", "not_before", "expires", "one_time"],
    "Who hears of it, and who may run it": ["notify", "report", "users", "run_local_ok"],
    "Limits and failures": ["max_minutes", "on_failure", "exclusive", "queue", "slow_after", "late_after", "retries"],
    "More": [],
}

_ABOUT = """
SELECT listing.*, active_since,
       (SELECT name FROM job other WHERE deleted_at IS NULL AND key < job.key ORDER BY key DESC LIMIT 1) AS previous,
       (SELECT name FROM job other WHERE deleted_at IS NULL AND key > job.key ORDER BY key LIMIT 1) AS following
FROM job JOIN listing ON job_id = job.id WHERE job.id = :job
"""
_TIMES = """
SELECT id, status, started_at, extract(epoch FROM finished_at - started_at)::float8 AS seconds FROM run
WHERE job_id = :job AND status IN ('RAN', 'SUCCESS', 'ERROR') ORDER BY due_at DESC LIMIT 40
"""
_ONCE_CALLED = """
SELECT name, deleted_at IS NULL AS exists FROM job WHERE id = coalesce(
    (SELECT max(id) FROM job WHERE key = :key), (SELECT job_id FROM revision WHERE name = :name ORDER BY id DESC LIMIT 1))
"""


async def _show(page: Visit, db: AsyncConnection, tab: str, job: FoundJob, **context: Any) -> HTMLResponse:
    return page.show(f"jobs/{tab}.html", tab=tab, job=job, about=await fetch_one(db, _ABOUT, job=job.id), **context)


async def _form(page: Visit, db: AsyncConnection, definition: dict[str, Any], stored: Entry | None) -> dict[str, Any]:
    form = form_of("jobs", definition)
    parts = {part.key: part for part in form.parts + form.more}
    headings = {heading: [parts.pop(key) for key in keys if key in parts] for heading, keys in _HEADINGS.items()}
    headings["More"] += parts.values()
    return {
        "form": form,
        "headings": headings,
        "stored": stored,
        "open_to_operators": OPERATORS_KEYS,
        "suggestions": await suggestions(db, page.state.configuration),
    }


@router.get("/jobs/+new")
async def new_job(caller: Admin, page: Page, db: Db, copy: str | None = None) -> HTMLResponse:
    """No job's name begins with a sign."""
    original = await find_entry(db, "job", copy) if copy else None
    machines = (await suggestions(db, page.state.configuration))["machine"]
    definition = original.definition if original else {"machine": machines[-1] if len(machines) == 2 else None}
    return page.show("jobs/new.html", original=original, **await _form(page, db, definition, None))


@router.get("/jobs/{name}")
async def overview(caller: Viewer, page: Page, db: Db, name: str) -> Response:
    try:
        job = await find_job(db, caller, name)
    except Unknown:
        # The history links to jobs that have since been renamed or deleted, and to reports, which have only runs.
        if (once := await fetch_one(db, _ONCE_CALLED, key=name.casefold(), name=name)) is None:
            raise
        return RedirectResponse(("/jobs/" if once.exists else "/runs?job=") + quote(once.name, safe=""), 303)
    return await _show(
        page,
        db,
        "overview",
        job,
        definition=job.definition,
        why=await why(db, job),
        job_zone=page.state.configuration.zone_of(job.definition),
        usual=(await usual_seconds(db, [job.id])).get(job.id),
        times=[run for run in await fetch(db, _TIMES, job=job.id) if run.seconds is not None][::-1],
        runs=await list_runs(db, caller, job.name, None, 10),
        family=await family.family_of(db, job.id),
        box=(family.WIDTH, family.HEIGHT),
    )


@router.get("/jobs/{name}/edit")
async def edit(caller: Operator, page: Page, db: Db, name: str) -> HTMLResponse:
    job, stored = await find_job(db, caller, name), await find_entry(db, "job", name)
    return await _show(page, db, "edit", job, **await _form(page, db, stored.definition, stored))


def _differences(revision: RevisionView, before: RevisionView | None) -> list[str]:
    old, new = (as_yaml({one.name: one.definition}).splitlines() if one else [] for one in (before, revision))
    return list(difflib.unified_diff(old, new, lineterm="", n=2))[3:]


@router.get("/jobs/{name}/revisions")
async def revisions(
    caller: Operator, page: Page, db: Db, name: str, upto: Annotated[int | None, Query(ge=1, lt=2**31)] = None
) -> HTMLResponse:
    job = await find_job(db, caller, name)
    found = await list_revisions(db, job.id, upto, _REVISIONS_SHOWN + 1)
    changes = [(one, _differences(one, before)) for one, before in zip_longest(found[:_REVISIONS_SHOWN], found[1:])]
    return await _show(page, db, "revisions", job, changes=changes)
