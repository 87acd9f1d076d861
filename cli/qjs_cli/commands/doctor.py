"""Checks of the set-up."""

import shutil
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import typer

from qjs_cli.console_client import Unavailable, send
from qjs_cli.local.database import local_settings
from qjs_cli.local.home import Home
from qjs_cli.printing import Columns, Json, print_listing
from qjs_contracts.refusal import Refused
from qjs_contracts.skew import skew_in_words

commands = typer.Typer()
Check = dict[str, Any]

_CONSOLE_SECONDS, _CHECKS_SECONDS = 15, 60
_LITTLE_ROOM, _NO_ROOM = 1 << 30, 64 << 20


def _check(name: str, ok: bool, detail: str, *, warning: bool = False) -> Check:
    return {"name": name, "ok": ok, "detail": detail, "warning": warning}


def _own_clock() -> Check:
    """The database read its clock at some instant between the question and the answer."""
    asked = time.time()
    theirs = datetime.fromisoformat(send("GET", "status", patience=_CONSOLE_SECONDS).json()["now"]).timestamp()
    return _check("clock of this computer", *skew_in_words(min(max(theirs, asked), time.time()) - theirs))


def _disk(home: Home) -> Check:
    free = shutil.disk_usage(home.path).free
    detail = f"{free >> 20:,} MB are free for {home.path}."
    advice = " Make room, or shorten settings.keep_history." * (free < _LITTLE_ROOM)
    return _check("disk", free >= _NO_ROOM, detail + advice, warning=_NO_ROOM <= free < _LITTLE_ROOM)


def _checks() -> Iterator[Check]:
    """The console sees the installation wherever this command runs. Failing that, this looks for itself."""
    home, settings, asking = Home(), local_settings(), "console"
    is_local = bool(settings) and settings == home.read("installation").get("environment")
    try:
        send("GET", "definitions", "schema", patience=_CONSOLE_SECONDS)  # needs no database
        yield _check("console", True, "It answers.")
        asking = "database"
        clock = _own_clock()
        yield from [*send("GET", "checks", patience=_CHECKS_SECONDS).json(), clock]
    except (Unavailable, Refused) as error:
        asking = "token" if asking == "database" and isinstance(error, Refused) else asking
        found = []
        if settings:
            from qjs_cli.local import examination

            examined = [*(examination.processes(home) if is_local else []), *examination.servers(settings)]
            found = [one.model_dump() for one in examined]
        if asking != "database" or all(one["ok"] for one in found if one["name"] == "database"):
            yield _check("console's database" if found and asking == "database" else asking, False, str(error))
        yield from found
    if is_local:
        yield _disk(home)


@commands.command()
def doctor(as_json: Json = False) -> None:
    """Check the set-up, and say what to mend. Exits with 1 if a check fails; a warning does not count."""
    checks = list(_checks())
    columns: Columns = {
        "CHECK": "name",
        "RESULT": lambda one: "warning" if one["warning"] else "ok" if one["ok"] else "FAILED",
        "DETAIL": "detail",
    }
    print_listing(checks, as_json, columns, "")
    if not all(one["ok"] for one in checks):
        raise typer.Exit(1)
