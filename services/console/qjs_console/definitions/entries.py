"""One definition at a time, as a form reads and saves it. A save names the version that it began from."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.definitions.apply import apply
from qjs_console.definitions.export import as_yaml
from qjs_console.people import Caller
from qjs_console.views import Applied, View
from qjs_contracts.configuration import NAMED_SECTIONS, Settings
from qjs_contracts.definition_files import FORM, DefinitionFile, read_definition_files
from qjs_contracts.refusal import Conflict, Forbidden, Refused, Unknown
from qjs_contracts.schedule_words import listed
from qjs_contracts.statuses import Role
from qjs_infra.database import fetch_one
from qjs_infra.state import read_state
from qjs_infra.vault import Vault

SINGLE = ("settings", "accounts")
"""Sections that are one definition each, so their name means nothing."""
SECTIONS = {name.removesuffix("s"): name for name in ("jobs", "rules", *NAMED_SECTIONS)} | {one: one for one in SINGLE}

OPERATORS_KEYS = frozenset({
    "description", "group", "notes", "machine", "active", "schedule", "zone", "calendar", "not_before", "expires",
    "quiet_hours", "missed", "one_time", "run_order", "max_minutes", "slow_after", "late_after",
})  # fmt: skip
"""When and where a job runs. What it does, and who sees its results, is for administrators to say."""

_STORED = {
    "job": """SELECT job.name, definition, number::text AS version, author FROM job
              JOIN revision ON revision.id = job.revision_id WHERE key = :key AND deleted_at IS NULL""",
    "rule": "SELECT name, definition, NULL AS version, author FROM rule WHERE key = :key",
}


class Entry(View):
    name: str
    definition: dict[str, Any]
    version: str
    author: str | None = None


def section_of(kind: str) -> str:
    if kind not in SECTIONS:
        raise Unknown("kind of definition", kind, SECTIONS)
    return SECTIONS[kind]


def _version(definition: Any) -> str:
    return hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()[:16]


async def look_up(db: AsyncConnection, kind: str, name: str) -> Entry | None:
    section = section_of(kind)
    if kind in _STORED:
        row = await fetch_one(db, _STORED[kind], key=name.casefold())
        return Entry(**row._asdict() | {"version": row.version or _version(row.definition)}) if row else None
    found = getattr((await read_state(db)).configuration, section)
    if kind not in SINGLE:
        name = next((key for key in found if key.casefold() == name.casefold()), name)
        found = found.get(name)
    if found is None:
        return None
    definition = found.stored() | ({"zone": found.zone} if kind == "settings" else {})
    return Entry(name=name, definition=definition, version=_version(definition))


async def find_entry(db: AsyncConnection, kind: str, name: str) -> Entry:
    if (entry := await look_up(db, kind, name)) is None:
        raise Unknown(kind, name)
    return entry


def check_version(kind: str, name: str, entry: Entry | None, version: str | None) -> None:
    if entry is None and version is not None:
        raise Conflict(f'the {kind} "{name}" has been deleted or renamed since you opened it. Nothing was saved.')
    if entry and version is None:
        raise Conflict(f'a {kind} is already called "{entry.name}". Choose another name.')
    if entry and entry.version != version:
        raise Conflict(
            f'{entry.author or "someone"} has changed the {kind} "{entry.name}" since you opened it. Nothing was saved. '
            "Open it again, and make your change on top of theirs."
        )


def files_of(kind: str, given: Mapping[str, dict[str, Any]]) -> list[DefinitionFile]:
    """Read as a file would be, so that the same rules and limits hold."""
    try:
        text = as_yaml({section_of(kind): next(iter(given.values())) if kind in SINGLE else dict(given)})
    except (UnicodeEncodeError, RecursionError):
        raise Refused("the definition is not valid text, or is nested too deeply.") from None
    return read_definition_files([(FORM, text)])


async def save(
    db: AsyncConnection, vault: Vault, caller: Caller, kind: str, given: Mapping[str, dict[str, Any]], *, dry_run: bool
) -> Applied:
    """`db` comes from `editing`, and the versions have been checked in it."""
    (file,) = files = files_of(kind, given)
    if kind == "settings":  # unlike a file, a form gives them all, so one that is left out returns to its default
        file.definitions.settings.model_fields_set.update(Settings.model_fields)
    if not caller.role.covers(Role.ADMIN):
        if kind != "job":
            raise Forbidden(f"only an administrator may define a {kind}.")
        for name, job in file.definitions.jobs.items():
            before, after = await look_up(db, kind, name), job.stored()
            if before is None or job.renamed_from or before.name != name:
                raise Forbidden("only an administrator may create or rename a job.")
            keys = {key for key in before.definition | after if before.definition.get(key) != after.get(key)}
            if beyond := sorted(keys - OPERATORS_KEYS):
                raise Forbidden(f"only an administrator may change the {listed(beyond)} of a job.")
    return await apply(db, vault, caller.name, files, dry_run=dry_run)
