"""Loading files."""

from pathlib import Path
from typing import Annotated, Any

import typer

from qjs_cli.console_client import download, get, post, send
from qjs_cli.polling import WORK_IS_OVER, polls
from qjs_cli.printing import Columns, Json, Limit, plain, print_json, print_listing, tell, time_of
from qjs_contracts.refusal import Refused
from qjs_contracts.statuses import Status

commands = typer.Typer()
Again = Annotated[bool, typer.Option("--again", help="Load it although it has been loaded before.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Check and count, and change nothing.")]
_MOST_UPLOADED = 128 << 20


@commands.command()
def load(
    job: str,
    only: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Only files of this name, with * and ?.")] = None,
    again: Again = False,
    dry_run: DryRun = False,
) -> None:
    """Run a job that loads files, wait, and show its output."""
    asked = post("jobs", job, "loads", body={"only": only, "again": again, "dry_run": dry_run})
    run = next(run for run in polls(lambda: get("runs", asked["id"])) if run["status"] in WORK_IS_OVER)
    for line in (lines := send("GET", "runs", run["id"], "output").text.splitlines()):
        print(plain(line))
    if run["status"] not in (Status.SUCCESS, Status.RAN):
        tell(plain(f"Run {run['id']} of {run['job']}: {run['status']}: {run['detail']}"))
        raise typer.Exit(1)
    if not lines:
        print("There is no new file.")


@commands.command()
def incoming(limit: Limit = 50, as_json: Json = False) -> None:
    """List the latest files that were checked or loaded, and what became of each."""
    columns: Columns = {"WHEN": time_of("at"), "RUN": "run", "JOB": "job", "FILE": "name", "OUTCOME": "outcome"}
    columns |= {"ROWS": lambda one: one["counts"].get("read"), "DETAIL": "detail"}
    print_listing(get("incoming", limit=limit), as_json, columns, "No file has come in.")


@commands.command()
def upload(
    format: str,
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    again: Again = False,
    dry_run: DryRun = False,
    problems: Annotated[Path | None, typer.Option(dir_okay=False, help="Where its sheet of problems goes.")] = None,
    as_json: Json = False,
) -> None:
    """Send a file to be checked and loaded, and wait. A sheet of its problems is saved beside it."""
    if file.stat().st_size > _MOST_UPLOADED:
        raise Refused(f"{file} is larger than 128 MB. Put it in the folder that its job reads.")
    options: dict[str, Any] = {"name": file.name, "again": again, "dry_run": dry_run}
    number = send("POST", "formats", format, "uploads", content=file.read_bytes(), **options).json()["run"]
    tell(f"Sent {file.name}, as run {number}.")
    found = next(one for one in polls(lambda: get("uploads", number)) if one["status"] in WORK_IS_OVER)
    has_failed = found["status"] not in (Status.SUCCESS, Status.RAN)
    if as_json:
        print_json(found)
    elif found["counts"]:
        figures = ", ".join(f"{count:,} {what}" for what, count in found["counts"].items())
        print(f"{figures}.{' This was a dry run, and nothing is changed.' * dry_run}")
    elif not has_failed:
        print("This file has been loaded before. To load it again, add --again.")
    if has_failed:
        tell(plain(found["detail"] or found["status"]))
    if found["problems"]:
        sheet = problems or file.with_name(f"{file.name}.problems.xlsx")
        try:
            download(sheet, "uploads", number, "problems")
            tell(f"Its problems are listed in {sheet}.")
        except OSError as error:
            tell(f"{sheet} could not be written ({error.strerror}). Choose a place with --problems.")
    if has_failed:
        raise typer.Exit(1)
