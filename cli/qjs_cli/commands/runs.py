"""Asking for runs, and following them."""

import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import typer

from qjs_cli.console_client import Unavailable, get, post, send
from qjs_cli.files import save_files
from qjs_cli.polling import WORK_IS_OVER, polls
from qjs_cli.printing import (
    Columns,
    Json,
    Limit,
    local_time,
    plain,
    print_done,
    print_json,
    print_listing,
    print_table,
    tell,
    time_of,
)
from qjs_contracts.refusal import Refused
from qjs_contracts.statuses import FINAL, Status, WaitReason

commands = typer.Typer()
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's number, or a job's name for its latest run.")]
Params = Annotated[list[str] | None, typer.Option("--param", "-p", metavar="NAME=VALUE", help="Set a parameter.")]
_TERMINATE_SECONDS = 15


def _run_number(given: str, *, waiting: bool = False) -> int:
    return int(given if given.isdecimal() else get("jobs", given, "current-run", waiting=waiting)["id"])


def parameters(pairs: list[str] | None) -> dict[str, str]:
    for given in pairs or []:
        if "=" not in given:
            raise Refused(f'--param takes NAME=VALUE, not "{given}".')
    return dict(given.split("=", 1) for given in pairs or [])


def _seconds(row: dict[str, Any]) -> str | None:
    return None if row["seconds"] is None else f"{row['seconds']:.2f}"


_STEP_COLUMNS: Columns = {
    "ATTEMPT": "attempt",
    "STEP": "step",
    "NAME": "name",
    "STATUS": "status",
    "STARTED": time_of("started_at"),
    "SECONDS": _seconds,
    "EXIT": "exit_code",
}


def _outcome(run: dict[str, Any]) -> str:
    why = run["cause"] or run["wait_reason"] or (run["quiet"] and "nothing to do")
    return str(run["status"]) + (f" ({why})" if why else "")


def _in_a_line(run: dict[str, Any]) -> str:
    took = f" in {_seconds(run)} s" if run["seconds"] is not None else ""
    return plain(
        f"Run {run['id']} of {run['job']}: {_outcome(run)}{took}" + (f": {run['detail']}" if run["detail"] else "")
    )


def _wait_while(number: int, goes_on: Callable[[str], bool]) -> dict[str, Any]:
    """Returns the run. Meanwhile, it says what the run waits for."""
    said, answers = None, polls(lambda: get("runs", number))
    while goes_on((found := next(answers))["status"]):
        if found["wait_reason"] and found["detail"] != said:
            said = found["detail"]
            tell(_in_a_line(found))
    return dict(found)


def _output(number: int, tail: int | None, to: BinaryIO) -> Iterator[str]:
    """Prints a run's output. Each time that there is no more for now, it gives the run's status."""
    place = {"tail": tail}
    for page in polls(
        lambda: send("GET", "runs", number, "output", headers=None, **place), pause=lambda page: not page.content
    ):
        to.write(page.content)
        to.flush()
        place.update(tail=None, attempt=int(page.headers["QJS-Attempt"]), offset=int(page.headers["QJS-Offset"]))
        if not page.content:
            yield page.headers["QJS-Status"]


def _run_here(job: str, request: dict[str, Any], to: BinaryIO) -> int:
    from qjs_cli.own_computer import run_on_this_computer

    def follow(number: int) -> None:
        for status in _output(number, None, to):
            if status in WORK_IS_OVER:
                return
            if status == Status.WAITING:
                _wait_while(number, lambda status: status == Status.WAITING)

    return run_on_this_computer(job, request, follow)


@commands.command()
def run(
    job: str,
    wait: Annotated[bool, typer.Option("--wait", "-w", help="Wait for its end; exit with 0 only on SUCCESS.")] = False,
    param: Params = None,
    step: Annotated[list[str] | None, typer.Option("--step", help="Only this step, by name or number.")] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Start then, such as '2027-03-01 19:00' in the job's zone.")
    ] = None,
    ignore_parents: Annotated[bool, typer.Option("--ignore-parents", help="Do not wait for run_if_done.")] = False,
    ignore_quiet_hours: Annotated[bool, typer.Option("--ignore-quiet-hours", help="Start in quiet hours too.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Go on where the last run failed.")] = False,
    key: Annotated[
        str | None, typer.Option(help="An idempotency key: asking again with it makes no second run.")
    ] = None,
    anew: Annotated[bool, typer.Option("--anew", help="Begin a new batch in place of an unfinished one.")] = False,
    release: Annotated[bool, typer.Option("--release", help="Lift its hold too.")] = False,
    here: Annotated[
        bool, typer.Option("--here", help="Run it on this computer, and show its output. It needs run_local_ok.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Ask for a run, now or --at a time. The job's schedule stays as it is, and so does its hold without --release."""
    request = {
        "params": parameters(param),
        "at": at,
        "resume": resume,
        "anew": anew,
        "steps": step or [],
        "ignore_parents": ignore_parents,
        "ignore_quiet_hours": ignore_quiet_hours,
    }
    if here and (key or release):
        raise Refused(f"{'--key' if key else '--release'} cannot be used with --here.")
    if here:
        wait, number = True, _run_here(job, request, (sys.stderr if as_json else sys.stdout).buffer)
    else:
        headers = {"Idempotency-Key": key} if key else None
        asked = send("POST", "jobs", job, "runs", body=request, headers=headers, release=release or None).json()
        tell(*asked.pop("messages"))
        number = asked["id"]
    if wait:
        asked = _wait_while(number, lambda status: status not in FINAL)
    if as_json:
        print_json(asked)
    elif here:
        tell(_in_a_line(asked))
    elif asked["wait_reason"] == WaitReason.LATER:
        print(
            f"Run {number} of {asked['job']} waits until {local_time(asked['due_at'])}. Cancel it: qjs terminate {number}"
        )
    else:
        print(
            _in_a_line(asked)
            if wait
            else f"Run {number} of {asked['job']} is asked for. Follow it: qjs logs -f {number}"
        )
    if wait and asked["status"] != Status.SUCCESS:
        raise typer.Exit(1)


@commands.command()
def runs(
    job: Annotated[str | None, typer.Argument()] = None,
    status: Annotated[Status | None, typer.Option(case_sensitive=False, help="Only runs with this status.")] = None,
    machine: Annotated[str | None, typer.Option(help="Only runs on this machine.")] = None,
    step: Annotated[str | None, typer.Option(help="The history of this step of the job, by name or number.")] = None,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """List runs, newest first."""
    found = get("runs", job=job, status=status and status.value, machine=machine, step=step, limit=limit)
    if step and not as_json:
        steps = [one | {"run": run["id"]} for run in found for one in reversed(run["steps"])]
        print_listing(steps, False, {"RUN": "run", **_STEP_COLUMNS}, "That step has not run.")
        return
    columns: Columns = {
        "RUN": "id",
        "JOB": "job",
        "MACHINE": "machine",
        "STATUS": _outcome,
        "DUE": time_of("due_at"),
        "SECONDS": _seconds,
        "": lambda run: run["detail"] or "",
    }
    print_listing(found, as_json, columns, "No runs.")


@commands.command()
def show(run: RunId, as_json: Json = False) -> None:
    """Show one run, step by step."""
    found = get("runs", _run_number(run))
    if as_json:
        print_json(found)
        return
    error = found["error"] or {}
    facts = {
        "Due": local_time(found["due_at"]),
        "Started": local_time(found["started_at"]),
        "Finished": local_time(found["finished_at"]),
        "Started by": found["asked_by"] or f"its {found['origin']}",
        "Parameters": ", ".join(f"{name}={value}" for name, value in found["params"].items()) or None,
        "Revision": found["revision"],
        "Where": found["executor"] and f"{found['executor']}, slot {found['slot']}, process {found['pid'] or '-'}",
        "Program": error.get("program"),
        "Line": error.get("line"),
    }
    print(_in_a_line(found))
    print("".join(plain(f"  {name + ':':<12}{value}\n") for name, value in facts.items() if value is not None))
    if found["steps"]:
        print_table(found["steps"], _STEP_COLUMNS)


@commands.command()
def logs(
    run: RunId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the run has ended.")] = False,
    tail: Annotated[int | None, typer.Option(min=0, metavar="BYTES", help="Begin this far before the end.")] = None,
) -> None:
    """Print a run's output."""
    for status in _output(_run_number(run, waiting=follow), tail, sys.stdout.buffer):
        if not follow or status in WORK_IS_OVER:
            return


@commands.command()
def files(
    run: RunId,
    to: Annotated[Path | None, typer.Option(metavar="DIR", help="Save them in this folder.")] = None,
    as_json: Json = False,
) -> None:
    """List, or save, the files that a run produced."""
    number = _run_number(run)
    found = get("runs", number, "files")
    if to:
        save_files(found, to, "runs", number, "files")
    print_listing(found, as_json, {"FILE": "path" if to else "name", "BYTES": "size"}, f"Run {number} has no files.")


@commands.command()
def terminate(run: RunId) -> None:
    """Stop a run and every process that it started, or cancel one that has not started."""
    number = _run_number(run, waiting=True)
    answer, deadline = post("runs", number, "terminate"), time.monotonic() + _TERMINATE_SECONDS
    for found in polls(lambda: get("runs", number)):
        if found["status"] in WORK_IS_OVER:
            print(_in_a_line(found))
            return
        if time.monotonic() > deadline:
            print_done(answer)
            raise Unavailable("its executor has not confirmed that. Unless it does, the run ends with its lease.")
