"""Results go to standard output, and everything else to standard error."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Any

import typer

from qjs_contracts.refusal import Refused

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[int, typer.Option("--limit", "-n", min=1, max=1_000_000, help="The most to list.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Columns = dict[str, str | Callable[[Any], Any]]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    """Others' text must not steer the terminal."""
    return _CONTROL.sub(" ", text)


def tell(*messages: str) -> None:
    """That nobody reads on, as after `| head -1`, is no reason to leave the work half done."""
    try:
        for message in messages:
            print(plain(message), file=sys.stderr)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def print_done(answer: dict[str, Any]) -> None:
    for message in answer["messages"]:
        print(plain(message))


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2 if sys.stdout.isatty() else None))


@lru_cache(maxsize=4096)
def local_time(instant: str | None) -> str | None:
    return instant and f"{datetime.fromisoformat(instant).astimezone():%Y-%m-%d %H:%M:%S %Z}"


def time_of(key: str) -> Callable[[Any], str | None]:
    return lambda row: local_time(row[key])


def print_table(rows: Iterable[Any], columns: Columns) -> None:
    def cell(row: Any, column: str | Callable[[Any], Any]) -> str:
        value = row.get(column) if isinstance(column, str) else column(row)
        text = "-" if value is None else str(value)
        return text if text.isprintable() else " ".join(plain(text).split())

    lines = [list(columns), *([cell(row, column) for column in columns.values()] for row in rows)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    print("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def print_listing(rows: list[Any], as_json: bool, columns: Columns, when_empty: str) -> None:
    if as_json:
        print_json(rows)
    elif rows:
        print_table(rows, columns)
    else:
        tell(when_empty)


def print_stages(found: dict[str, Any], as_json: bool, when_passed: str) -> None:
    """How far a test of a server got. Exits with 1 if it failed."""
    if as_json:
        print_json(found)
    else:
        print("".join(f"ok      {stage}\n" for stage in found["passed"]), end="")
        verdict = f"FAILED  {found['failed']}:" if found["failed"] else when_passed
        print(plain(f"{verdict} {found['answer']}"))
    if found["failed"]:
        raise typer.Exit(1)


def confirm(question: str, yes: bool) -> None:
    if not yes and not (sys.stdin.isatty() and typer.confirm(question, err=True)):
        raise Refused("nothing was done." if sys.stdin.isatty() else f"{question} Add --yes to say so.")
