"""Machines, executors and services: all at a glance, and a page for each."""

from typing import Annotated, get_args

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse

from qjs_console import control
from qjs_console.api.access import Db, Viewer
from qjs_console.definitions.entries import look_up
from qjs_console.log_books import latest_runs, read_log
from qjs_console.pages.frame import Page
from qjs_console.pages.quiet_grid import quiet_grid
from qjs_contracts.configuration import Machine, ServiceName
from qjs_contracts.statuses import Role
from qjs_infra.complaints import MOST_KEPT
from qjs_infra.conditions import Kind
from qjs_infra.database import fetch_column

router = APIRouter()
_RUNS = 10
_MOST_PEOPLE = 200


@router.get("/machines")
async def machines(caller: Viewer, page: Page, db: Db) -> HTMLResponse:
    return page.show(
        "machines/all.html",
        conditions=await control.list_conditions(db),
        configuration=page.state.configuration,
        switchable=get_args(ServiceName),
    )


@router.get("/machines/{kind}/{name:path}")
async def one_of_them(
    caller: Viewer, page: Page, db: Db, kind: Kind, name: str, lines: Annotated[int, Query(ge=1, le=MOST_KEPT)] = 20
) -> HTMLResponse:
    conditions, configuration = await control.list_conditions(db), page.state.configuration
    one = control.find_condition(conditions, kind, name)
    entry = await look_up(db, "machine" if one.machine else "service", one.machine or one.name)
    limits = Machine.model_validate(entry.definition if entry else {})
    people = await fetch_column(db, "SELECT name FROM person ORDER BY key LIMIT :most", most=_MOST_PEOPLE)
    named = {name.casefold() for name in limits.alerts.lan}
    log = await read_log(db, one, lines + 1)
    return page.show(
        "machines/one.html",
        one=one,
        executors=[other for other in conditions if other.kind == "executor" and other.machine == one.machine],
        switchable=get_args(ServiceName),
        log=log[:lines],
        more_lines=MOST_KEPT if len(log) > lines and lines < MOST_KEPT else None,
        runs=await latest_runs(db, one, _RUNS),
        limits=limits,
        version=entry and entry.version,
        grid=quiet_grid(limits.quiet_hours),
        told=configuration.alerts_of(machine=one.machine, service=one.name),
        others=[name for name in people if name.casefold() not in named] if caller.role.covers(Role.ADMIN) else [],
    )
