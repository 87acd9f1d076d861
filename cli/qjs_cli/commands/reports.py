"""Saved reports."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from qjs_cli.commands.runs import Params, files, parameters
from qjs_cli.console_client import get, post
from qjs_cli.polling import polls
from qjs_cli.printing import Columns, Json, print_listing, tell
from qjs_contracts.statuses import FINAL, Status

commands = typer.Typer()


@commands.command()
def reports(as_json: Json = False) -> None:
    """List the saved reports."""
    columns: Columns = {"REPORT": "name", "TITLE": "title", "CONNECTION": "connection", "RANGE": "range"}
    columns["PARAMETERS"] = lambda one: ", ".join(one["params"]) or None
    print_listing(get("reports"), as_json, columns, "No saved reports. Add some with: qjs apply FILE")


@commands.command()
def report(
    name: str,
    param: Params = None,
    range: Annotated[str | None, typer.Option(help="Such as LASTMONTH, or 2027-01-01..2027-01-31.")] = None,
    format: Annotated[Literal["xlsx", "csv", "json", "html"] | None, typer.Option(help="In place of its own.")] = None,
    machine: Annotated[str | None, typer.Option(help="Run it there. By default, on any.")] = None,
    to: Annotated[Path, typer.Option(metavar="DIR", help="Save its file in this folder.")] = Path(),
    as_json: Json = False,
) -> None:
    """Run a saved report now, wait, and save its file."""
    order = {"params": parameters(param), "range": range, "format": format, "machine": machine}
    number, said = post("reports", name, "runs", body=order)["id"], None
    for run in polls(lambda: get("runs", number)):
        if run["detail"] not in (None, said):
            tell(f"Run {number}: {run['status']}: {(said := run['detail'])}")
        if run["status"] in FINAL:
            break
    if run["status"] != Status.SUCCESS:
        raise typer.Exit(1)
    files(str(number), to, as_json)
