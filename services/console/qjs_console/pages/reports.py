"""Saved reports, and the mail that has gone out."""

from typing import Literal

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from qjs_console import journal, reports
from qjs_console.api.access import Db, MaybeId, Viewer
from qjs_console.one_offs import online_machines
from qjs_console.pages.frame import Page

router = APIRouter()
_RUNS = 10
_DELIVERIES = 50


@router.get("/reports")
async def listing(caller: Viewer, page: Page, q: str = "") -> HTMLResponse:
    every = reports.list_reports(page.state.configuration)
    found = [one for one in every if q.strip().casefold() in f"{one.name} {one.title} {one.description}".casefold()]
    return page.show("accounts/reports.html", reports=found, q=q)


@router.get("/reports/run")
async def report(caller: Viewer, page: Page, db: Db, name: str) -> HTMLResponse:
    found = reports.find_report(page.state.configuration, name)
    runs = await reports.runs_of(db, caller, found, _RUNS + 1)
    return page.show(
        "accounts/report.html",
        report=found,
        runs=runs[:_RUNS],
        has_more=bool(runs[_RUNS:]),
        machines=await online_machines(db),
        range_key=reports.RANGE,
    )


@router.get("/reports/deliveries")
async def deliveries(
    caller: Viewer,
    page: Page,
    db: Db,
    status: Literal["pending", "failed", "cancelled"] | None = None,
    run: MaybeId = None,
    before: MaybeId = None,
) -> HTMLResponse:
    found = await journal.list_deliveries(db, run, _DELIVERIES + 1, status, before)
    older = found[_DELIVERIES - 1].id if found[_DELIVERIES:] else None
    return page.show(
        "accounts/deliveries.html", deliveries=found[:_DELIVERIES], status=status, run=run, before=before, older=older
    )
