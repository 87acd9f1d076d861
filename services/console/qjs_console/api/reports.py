"""Routes for saved reports."""

from fastapi import APIRouter

from qjs_console import reports
from qjs_console.api.access import Db, Operator, Turn, Viewer
from qjs_console.runs import find_run
from qjs_console.views import RunView
from qjs_infra.state import read_state

router = APIRouter(tags=["reports"])


@router.get("/reports")
async def saved_reports(caller: Viewer, db: Db) -> list[reports.ReportView]:
    return reports.list_reports((await read_state(db)).configuration)


@router.post("/reports/{name}/runs", status_code=201)
async def run_report(caller: Operator, db: Turn, name: str, order: reports.ReportOrder) -> RunView:
    """Ask for a run of a saved report. Its result is among that run's files."""
    return await find_run(db, caller, await reports.request_report(db, caller, name, order))
