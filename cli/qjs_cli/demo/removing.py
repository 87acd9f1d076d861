"""Taking the demo away again: first its definitions, and then the data that none of the others leads to."""

import asyncio
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qjs_cli.console_client import Unavailable, get, post, send
from qjs_cli.demo import firm, folder
from qjs_cli.demo.adding import CONNECTION, RECORD, has_other_accounts, in_force, kind_of, users_data
from qjs_cli.local.home import Home
from qjs_cli.polling import polls
from qjs_cli.printing import tell
from qjs_contracts.schedule_words import listed

_PATIENCE_SECONDS = 120
Fate = dict[str, Any]


def _fate(kind: str, name: object, kept_because: str | None = None) -> Fate:
    return {"kind": kind, "name": str(name), "kept_because": kept_because}


def _withdraw(entries: list[dict[str, Any]], dry_run: bool) -> list[Fate]:
    deadline, told = time.monotonic() + _PATIENCE_SECONDS, False
    answers = polls(lambda: post("withdrawals", body={"entries": entries, "dry_run": dry_run}))
    while (answer := next(answers))["running"] and not dry_run:
        if time.monotonic() > deadline:
            raise Unavailable(f"nothing was removed. Still running: {listed(answer['running'])}.")
        if not told:
            tell(f"Waiting for {listed(answer['running'])} to end ...")
        told = True
    return list(answer["entries"])


def _needed_by(texts: dict[str, str], sought: str) -> str | None:
    users = [who for who, text in texts.items() if json.dumps(sought)[1:-1] in text]
    return f"it is used by {listed(users[:10])}" if users else None


def _remove_secret(staying: dict[str, str], dry_run: bool) -> Iterator[Fate]:
    """It was made from the password in the connection's URL."""
    name = f"connection.{CONNECTION}"
    if any(secret["name"] == name for secret in get("secrets")):
        because = _needed_by(staying, f"${{secret:{name}}}")
        if not (because or dry_run):
            send("DELETE", "secrets", name)
        yield _fate("secret", name, because)


async def _remove_database(server_url: str, staying: dict[str, str], dry_run: bool) -> list[Fate]:
    if not await firm.exists(server_url):
        return []
    because = await firm.users_part(server_url) or _needed_by(staying, firm.DATABASE)
    if not (because or dry_run):
        await firm.drop(server_url)
    return [_fate("database", firm.DATABASE, because)]


def _remove_files(path: Path, templates: dict[str, str], because: str | None, dry_run: bool) -> Iterator[Fate]:
    own, others = folder.sort_out(path, templates)
    if because and path.exists():
        yield _fate("files", path, because)
        return
    if not dry_run:
        folder.clear(path, own)
    if own:
        yield _fate("files", f"{len(own):,} in {path}")
    for other in others:
        is_template = str(other.relative_to(path)) in templates
        yield _fate("file", other, "it has been changed" if is_template else "the demo did not make it")


def remove_demo(home: Home, *, dry_run: bool) -> list[Fate]:
    """It may be done again, after a break or once the user has let go of what was kept."""
    record, present = home.read(RECORD), in_force()
    theirs = users_data(home, present)
    # With `accounts` goes what the jobs have filed, which may then be about real ones.
    spared = [one for one in record.get("entries", []) if theirs and one["kind"] == "accounts"]
    fates = _withdraw([one for one in record.get("entries", []) if one not in spared], dry_run)
    fates += (_fate("accounts", one["name"], theirs) for one in spared if ("accounts", "accounts") in present)
    gone = {(one["kind"], one["name"].lower()) for one in fates if not one["kept_because"]}
    staying = {
        f"the {kind_of(section)} {name}": json.dumps(entry)
        for (section, name), entry in in_force().items()
        if (kind_of(section), name) not in gone
    }
    if not dry_run and not any(one["kind"] == "accounts" and one["kept_because"] for one in fates):
        # Until `accounts` has gone, the names of the jobs are needed to find what they filed.
        record["entries"] = [one for one in record.get("entries", []) if (one["kind"], one["name"].lower()) not in gone]
        home.write(RECORD, record)
    fates += _remove_secret(staying, dry_run)
    fates += asyncio.run(_remove_database(home.environment()["QJS_DATABASE_URL"], staying, dry_run))
    if has_other_accounts(present):
        theirs = "its jobs may have written about your own accounts"
    path = home.path / "demo"
    fates += _remove_files(path, record["templates"], theirs or _needed_by(staying, str(path)), dry_run)
    return fates
