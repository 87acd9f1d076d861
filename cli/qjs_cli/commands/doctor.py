"""Checks of the set-up."""

from typing import Any

import typer

from qjs_cli.console_client import Unavailable, get
from qjs_cli.printing import Columns, Json, print_listing
from qjs_contracts.refusal import Refused

commands = typer.Typer()


def _check(name: str, ok: bool, detail: str) -> dict[str, Any]:
    return {"name": name, "ok": ok, "detail": detail}


def _checks() -> list[dict[str, Any]]:
    """All the others are the console's, which sees the installation wherever this command runs."""
    console = _check("console", True, "It answers.")
    try:
        get("definitions", "schema")  # needs no database
    except (Unavailable, Refused) as error:
        return [_check("console", False, str(error))]
    try:
        return [console, *get("checks")]
    except Unavailable as error:
        return [console, _check("database", False, str(error))]
    except Refused as error:
        return [console, _check("token", False, str(error))]


@commands.command()
def doctor(as_json: Json = False) -> None:
    """Check the set-up, and say what to mend. Exits with 1 if a check fails."""
    checks = _checks()
    columns: Columns = {"CHECK": "name", "RESULT": lambda one: "ok" if one["ok"] else "FAILED", "DETAIL": "detail"}
    print_listing(checks, as_json, columns, "")
    if not all(one["ok"] for one in checks):
        raise typer.Exit(1)
