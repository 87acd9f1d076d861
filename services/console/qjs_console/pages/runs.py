"""The history of runs, and one run."""

from typing import Literal

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from qjs_console import journal
from qjs_console.api.access import Anyone, Db, Id, MaybeId
from qjs_console.fixes import Fixes
from qjs_console.jobs import find_job
from qjs_console.pages.frame import Page
from qjs_console.runs import find_run, list_files, list_runs
from qjs_console.usual_times import usual_seconds
from qjs_contracts.statuses import FINAL, Role, Status
from qjs_infra.database import fetch_column, fetch_one

router = APIRouter()
_SHOWN = 50

_AROUND = """
SELECT job.id, deleted_at IS NULL AS exists,
       (SELECT id FROM run WHERE job_id = job.id AND status IN ('RAN', 'SUCCESS', 'ERROR') ORDER BY due_at DESC LIMIT 1) AS last,
       (SELECT id FROM run WHERE job_id = job.id AND due_at < this.due_at ORDER BY due_at DESC LIMIT 1) AS earlier,
       (SELECT id FROM run WHERE job_id = job.id AND due_at > this.due_at ORDER BY due_at LIMIT 1) AS later,
       ARRAY(SELECT id FROM batch WHERE run_id BETWEEN this.id AND this.id ORDER BY run_id, id LIMIT 21) AS batches
FROM run this JOIN job ON job.id = this.job_id WHERE this.id = :run
"""


@router.get("/runs")
async def runs(
    caller: Anyone,
    page: Page,
    db: Db,
    job: str = "",
    machine: str = "",
    step: str = "",
    status: Status | Literal[""] = "",
    before: MaybeId = None,
) -> HTMLResponse:
    found = await list_runs(
        db, caller, job or None, status or None, _SHOWN + 1, machine=machine or None, before=before, step=step
    )
    return page.show(
        "runs/list.html",
        runs=found[:_SHOWN],
        more=len(found) > _SHOWN,
        asked={"job": job, "machine": machine, "step": step, "status": status, "before": before},
        statuses=list(Status),
        machines=await fetch_column(db, "SELECT name FROM machine ORDER BY key")
        if caller.role.covers(Role.VIEWER)
        else [],
    )


@router.get("/runs/{run_id}")
async def run(caller: Anyone, page: Page, db: Db, run_id: Id) -> HTMLResponse:
    found, around = await find_run(db, caller, run_id), await fetch_one(db, _AROUND, run=run_id)
    assert around
    is_to_mend = found.status == Status.ERROR and around.exists and around.last == run_id
    return page.show(
        "runs/run.html",
        run=found,
        around=around,
        has_ended=found.status in FINAL,
        usual=(await usual_seconds(db, [around.id])).get(around.id),
        action=(await Fixes(db, await find_job(db, caller, found.job)).after_failure()).action if is_to_mend else None,
        events=await journal.list_events(db, jobs=None, run=run_id, audit=False, after=None, limit=200),
        files=await list_files(db, run_id, 201),
        deliveries=await journal.list_deliveries(db, run_id, 101) if caller.role.covers(Role.VIEWER) else [],
    )
