"""Saved reports, and running one by hand."""

from datetime import date
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.fields import PlainText
from qjs_console.one_offs import job_of_one_offs, request_one_off
from qjs_console.people import Caller
from qjs_console.runs import list_runs
from qjs_console.views import FileView, RunView, View
from qjs_contracts.configuration import Configuration
from qjs_contracts.date_ranges import date_range
from qjs_contracts.refusal import Refused, Unknown
from qjs_contracts.schedule_words import listed
from qjs_infra.database import fetch
from qjs_infra.state import read_state

RANGE = "qjs_range"
"""The parameter of a run that holds its period."""


class ReportView(View):
    name: str
    title: str
    description: str
    connection: str
    range: str | None
    takes_range: bool
    params: dict[str, str | None] = Field(description="With their defaults. One that has none must be given.")
    types: dict[str, str]


class ReportOrder(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    params: dict[PlainText, PlainText] = {}
    range: PlainText | None = Field(None, description="Such as LASTMONTH, or 2027-01-01..2027-01-31.")
    format: Literal["xlsx", "csv", "json", "html"] | None = Field(None, description="By default, as it is saved.")
    machine: PlainText | None = Field(None, description="By default, any.")


def list_reports(configuration: Configuration) -> list[ReportView]:
    found = []
    for name, report in sorted(configuration.reports.items(), key=lambda item: item[0].casefold()):
        entries = ({one: None} if isinstance(one, str) else one for one in report.params)
        sql = " ".join([report.query or "", *(sheet.query for sheet in report.sheets)]).lower()
        own = {
            "name": name,
            "takes_range": bool(report.range) or any(f":{end}_date" in sql for end in ("from", "to", "until")),
            "params": {key.lower(): default for entry in entries for key, default in entry.items()},
            "types": {key.lower(): kind for key, kind in report.types.items()},
        }
        found.append(ReportView.model_validate(dict(report) | own))
    return found


def find_report(configuration: Configuration, name: str) -> ReportView:
    found = next((one for one in list_reports(configuration) if one.name.casefold() == name.casefold()), None)
    if found is None:
        raise Unknown("report", name, configuration.reports)
    return found


def _job_name(report: ReportView) -> str:
    return f"report: {report.name}"


async def request_report(db: AsyncConnection, caller: Caller, name: str, order: ReportOrder) -> int:
    """The caller has the turn. Values travel as the run's parameters, in which a ${secret:NAME} stays text."""
    report = find_report((await read_state(db)).configuration, name)
    params = {key.lower(): value for key, value in order.params.items()}
    for key in params.keys() - report.params.keys():
        raise Unknown("parameter of that report", key, report.params)
    if missing := [key for key, default in report.params.items() if default is None and key not in params]:
        raise Refused(f"the report {report.name} needs a value for {listed(missing)}.")
    step: dict[str, Any] = {"saved": report.name, "format": order.format}
    if order.range:
        try:
            date_range(order.range, date(2000, 1, 1))
        except ValueError as error:
            raise Refused(f"{error}.") from None
        step["range"], params[RANGE] = f"${{param:{RANGE}}}", order.range
    elif report.takes_range and not report.range:
        raise Refused(f"the report {report.name} needs a range of dates, such as LASTMONTH.")
    settings = {key: value for key, value in step.items() if value}
    return await request_one_off(db, caller.name, _job_name(report), {"report": settings}, order.machine, params=params)


async def runs_of(
    db: AsyncConnection, caller: Caller, report: ReportView, limit: int
) -> list[tuple[RunView, list[FileView]]]:
    """The latest that people have asked for, each with its files."""
    if await job_of_one_offs(db, _job_name(report)) is None:
        return []
    runs = await list_runs(db, caller, _job_name(report), None, limit)
    sql = "SELECT * FROM file WHERE run_id = ANY (:runs) AND role <> 'text' ORDER BY id"
    files = await fetch(db, sql, runs=[run.id for run in runs])
    return [(run, [FileView.model_validate(one) for one in files if one.run_id == run.id]) for run in runs]
