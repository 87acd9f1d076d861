"""Adding the demo, and noting what was added. What someone has made or changed under one of its names stays."""

import asyncio
import json
from importlib.resources import files
from typing import Any

import yaml

from qjs_cli.console_client import post, send
from qjs_cli.demo import firm
from qjs_cli.demo.folder import lay_out
from qjs_cli.local.home import Home
from qjs_cli.printing import tell
from qjs_contracts.refusal import Refused

RECORD = "demo"
"""A file in the installation's folder: the definitions as they were added, and the digests of the templates."""
CONNECTION = "demo-firm"

Entries = dict[tuple[str, str], Any]
"""Definitions by section and name. `accounts` is the one entry of its section."""


def _entries(text: str) -> Entries:
    tree = yaml.load(text, yaml.CSafeLoader)
    tree |= {"accounts": {"accounts": tree["accounts"]}} if "accounts" in tree else {}
    return {(section, str(name)): one for section, named in tree.items() for name, one in named.items()}


def in_force() -> Entries:
    """By names in lower case. A hold is no part of a definition."""
    entries = _entries(send("GET", "definitions").text)
    for (section, _), entry in entries.items():
        if section == "jobs":
            entry.pop("hold", None)
    return {(section, name.lower()): entry for (section, name), entry in entries.items()}


def _shipped(values: dict[str, str]) -> Entries:
    entries: Entries = {}
    for file in sorted(files("qjs_cli.demo").iterdir(), key=lambda file: file.name):
        if file.name.endswith(".yaml"):
            text = file.read_text()
            for name, value in values.items():
                text = text.replace(f'"{name}"', json.dumps(value))
            entries |= _entries(text)
    return entries


def _apply(entries: Entries) -> None:
    tree: dict[str, Any] = {}
    for (section, name), entry in entries.items():
        tree.setdefault(section, {}).update(entry if section == "accounts" else {name: entry})
    text = json.dumps(tree, indent=1, ensure_ascii=False)
    post("definitions", body={"files": [{"name": "demo", "text": text}], "overwrite": True})


def kind_of(section: str) -> str:
    return section if section == "accounts" else section.removesuffix("s")


def _place(entry: Any) -> Any:
    return entry if isinstance(entry, str) else entry.get("url") or entry.get("path")


def users_data(home: Home, present: Entries) -> str | None:
    """Why the demo's jobs may reach more than generated data, in words."""
    for one in home.read(RECORD).get("entries", []):
        now = present.get((f"{one['kind']}s", one["name"]))
        if one["kind"] in ("connection", "folder") and now and _place(now) != _place(one["definition"]):
            return f"the {one['kind']} {one['name']} now leads elsewhere"
    return asyncio.run(firm.users_part(home.environment()["QJS_DATABASE_URL"]))


def has_other_accounts(present: Entries) -> bool:
    return bool((accounts := present.get(("accounts", "accounts"))) and accounts["connection"] != CONNECTION)


def add_demo(size: int) -> None:
    home, before = Home(), in_force()
    if has_other_accounts(before):
        raise Refused("this installation has accounts of its own, which the demo's would replace.")
    record = home.read(RECORD)
    added = {(one["kind"], one["name"]): one["definition"] for one in record.get("entries", [])}
    record["templates"] = record.get("templates", {}) | lay_out(folder := home.path / "demo")
    home.write(RECORD, record)
    url = asyncio.run(firm.generate(home.environment()["QJS_DATABASE_URL"], size))
    shipped = _shipped({"MACHINE": home.read("installation")["machine"], "FOLDER": str(folder), "URL": url})
    for section, name in list(shipped):
        if before.get((section, name.lower())) not in (None, added.get((kind_of(section), name))):
            if (kind_of(section), name) not in added and section in ("connections", "folders"):
                raise Refused(f'the {kind_of(section)} "{name}" is your own, and the demo would write to it.')
            tell(f'The {kind_of(section)} "{name}" is not as the demo made it, and stays as it is.')
            del shipped[section, name]
    if any((section, name.lower()) not in before for section, name in shipped) and (
        because := users_data(home, before)
    ):
        raise Refused(f"the demo's jobs would work on data of your own: {because}.")
    _apply(shipped)
    after = in_force()
    added |= {(kind_of(section), name): after[section, name.lower()] for section, name in shipped}
    entries = [{"kind": kind, "name": name, "definition": one} for (kind, name), one in added.items()]
    home.write(RECORD, record | {"entries": entries})
    post("triggers", "install")
