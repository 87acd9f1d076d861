"""What tonight will bring, and how the machines and services stand."""

from datetime import timedelta
from typing import Annotated, Any, Literal

import typer

from qjs_cli.console_client import Unavailable, get
from qjs_cli.printing import Columns, Json, Limit, local_time, plain, print_json, print_listing, tell, time_of
from qjs_contracts.durations import format_duration
from qjs_contracts.refusal import Refused

commands = typer.Typer()


def _remarks(job: dict[str, Any]) -> str | None:
    remarks = []
    if job["waits_for"]:
        length = format_duration(timedelta(seconds=round(job["waits"])))
        remarks.append(f"waits {length}: {'; then '.join(job['waits_for'])}")
    if job["not_run"]:
        what = f"misses {job['not_run']:,} of its times" if job["runs"] else "will not run"
        remarks.append(f"{what}: {job['why_not']}")
    flags = {"frequent": "frequent", "guessed": "no usual time yet", "overrunning": "running for longer than usual"}
    return "; ".join([*remarks, *(words for flag, words in flags.items() if job[flag])]) or None


@commands.command()
def forecast(
    until: Annotated[int, typer.Option(min=0, max=23, help="The hour at which the night ends.")] = 8,
    machine: Annotated[str | None, typer.Option(help="Only this machine's jobs.")] = None,
    only: Annotated[Literal["waiting", "not-run"] | None, typer.Option(help="Only such jobs.")] = None,
    limit: Limit = 100,
    as_json: Json = False,
) -> None:
    """Show when each job will run tonight, what will wait and for what, and when it will all be done."""
    found = get("forecast", until=until, machine=machine, only=only, limit=limit, wait=True)
    if found["trouble"]:
        raise Unavailable(f"the forecast could not be worked out: {found['trouble']}")
    if as_json:
        print_json(found)
        return
    outlook, jobs = found["outlook"], found["jobs"]
    columns: Columns = {
        "MACHINE": "machine",
        "JOB": "job",
        "RUNS": "runs",
        "STARTS": time_of("starts_at"),
        "ENDS": time_of("ends_at"),
        "REMARKS": _remarks,
    }
    print_listing(
        jobs, False, columns, f"No {'such ' if machine or only else ''}job is due by {local_time(outlook['until'])}."
    )
    tell(*outlook["warnings"])
    if found["matching"] > len(jobs):
        tell(f"These are the first {len(jobs):,} of {found['matching']:,}. For more, use --limit.")
    if outlook["cut_short_at"]:
        print(f"There are too many runs to see past {local_time(outlook['cut_short_at'])}.")
    elif outlook["done_at"]:
        what = "All that can run is done" if outlook["jobs_not_run"] else "All done"
        print(plain(f"{what} at {local_time(outlook['done_at'])}, when {outlook['last_job']} ends."))


@commands.command()
def health(
    name: Annotated[str | None, typer.Argument(help="A machine, an executor or a service, to see its log.")] = None,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """List each machine, executor and service as Active, Sleeping, Disabled, Error or Overdue, or show one's log."""
    conditions = get("conditions")
    if name is None:
        columns: Columns = {"KIND": "kind", "NAME": "name", "STATE": lambda one: one["state"].title(), "WHY": "detail"}
        print_listing(conditions, as_json, columns, "")
        return
    named = [one for one in conditions if one["name"].lower() == name.lower()]
    if runs := [one["run"] for one in named if one["run"]]:
        raise Refused(f"{name} is a person's own computer, which keeps no log here. See: qjs logs {runs[-1]}")
    kinds = [one["kind"] for one in named]
    lines = get("conditions", kinds[-1] if kinds else "machine", "log", name=name, limit=limit)
    columns = {"TIME": time_of("at"), "LEVEL": "level", "BY": "by", "MESSAGE": "message"}
    print_listing(lines, as_json, columns, "Its log is empty.")
