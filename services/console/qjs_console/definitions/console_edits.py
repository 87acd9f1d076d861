"""Keeping an older file from undoing, unnoticed, what somebody has changed in the console."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import shorten
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.definitions.plan import Plan
from qjs_contracts.configuration import NAMED_SECTIONS
from qjs_contracts.definition_files import FORM, DefinitionFile
from qjs_contracts.refusal import MOST_PROBLEMS, Conflict
from qjs_contracts.wall_clock import spoken
from qjs_contracts.yaml_tree import Path
from qjs_infra.database import Record, as_json, execute, fetch

_WAY_OUT = "Nothing was applied. Bring the file up to date (`qjs export` prints what is in force), or add --overwrite."
_NOTE = """
INSERT INTO edit (entry, key, author, made_at)
SELECT pair ->> 0, pair ->> 1, :author, qjs_now() FROM jsonb_array_elements(:pairs) pair
ON CONFLICT (entry, key) DO UPDATE SET author = :author, made_at = excluded.made_at
"""
# A rename is noted under the old name, with the job's id as its key.
_RENAMED = """
SELECT edit.*, job.name FROM edit JOIN job ON CAST(job.id AS text) = edit.key
WHERE entry LIKE 'renamed:%' AND job.deleted_at IS NULL ORDER BY entry
"""


@dataclass(frozen=True, slots=True)
class _Given:
    """A definition as it stands, and as a file or a form would have it."""

    entry: str
    file: DefinitionFile
    path: Path
    before: dict[str, Any] | None
    after: dict[str, Any]

    @property
    def changed_keys(self) -> list[str]:
        before = self.before
        return [] if before is None else [key for key in before | self.after if before.get(key) != self.after.get(key)]


def _given(plan: Plan) -> Iterator[_Given]:
    old, new = plan.present.configuration, plan.configuration
    for file in (file for file in plan.files if file.name):
        given = file.definitions
        for name in given.jobs:
            if known := (change := plan.changes.named[name.casefold()]).known:
                yield _Given(f"jobs:{known.id}", file, ["jobs", name], known.definition, change.definition)
        for name, rule in given.rules.items():
            before = plan.present.rules.get(key := name.casefold())
            yield _Given(f"rules:{key}", file, ["rules", name], before[1] if before else None, rule.stored())
        for key in sorted(given.settings.model_fields_set):  # a file leaves alone those that it does not give
            was, now = ({key: one.stored()["settings"].get(key)} for one in (old, new))
            yield _Given(f"settings:{key}", file, ["settings"], was, now)
        if given.accounts:
            stored = old.accounts.stored() if old.accounts else None
            yield _Given("accounts", file, ["accounts"], stored, given.accounts.stored())
        for section in NAMED_SECTIONS:
            for name in getattr(given, section):
                # From the merged configuration, in which passwords have become secrets.
                first, last = (getattr(one, section).get(name) for one in (old, new))
                yield _Given(f"{section}:{name}", file, [section, name], first and first.stored(), last.stored())


async def note_rename(db: AsyncConnection, job: int, former: str, author: str) -> None:
    await execute(db, _NOTE, pairs=as_json([[f"renamed:{former.casefold()}", job]]), author=author)


async def _renames(db: AsyncConnection, plan: Plan) -> list[tuple[Record, str | None]]:
    """Those that these files bear on. Each has a complaint, unless the files know the job by its new name."""
    if not (renames := await fetch(db, _RENAMED)):
        return []
    found: list[tuple[Record, str | None]] = []
    files = [one for one in plan.files if one.name not in (FORM, None)]
    places = {name.casefold(): (one, name) for one in files for name in one.definitions.jobs}
    for edit in renames:
        old, new = edit.entry.removeprefix("renamed:"), edit.name.casefold()
        if new in places:
            found.append((edit, None))
        elif old in places and not plan.changes.named[old].known:
            said = f"{edit.author} has renamed this job to {edit.name}, so it would now run under both names."
            found.append((edit, places[old][0].at(["jobs", places[old][1]], said)))
    return found


async def check_edits(db: AsyncConnection, plan: Plan, *, overwrite: bool) -> list[str]:
    """Refuses files that change a key which was last set in the console. With `overwrite`, lists those keys."""
    files = {one.entry: one for one in _given(plan) if one.file.name != FORM and one.changed_keys}
    found = [complaint for _, complaint in await _renames(db, plan) if complaint][: MOST_PROBLEMS - 1]
    for edit in await fetch(db, "SELECT * FROM edit WHERE entry = ANY (:given) ORDER BY 1, 2", given=list(files)):
        if edit.key in (one := files[edit.entry]).changed_keys and len(found) < MOST_PROBLEMS - 1:
            value = (one.before or {}).get(edit.key)
            shown = "its default" if value is None else shorten(json.dumps(value, ensure_ascii=False), 120)
            when = spoken(edit.made_at, plan.present.configuration.zone)
            said = f"this undoes a change by {edit.author}, who set {edit.key} to {shown} on {when}."
            found.append(one.file.at(one.path, said))
    if found and not overwrite:
        raise Conflict(*found, _WAY_OUT)
    return found


async def note_edits(db: AsyncConnection, plan: Plan, author: str) -> None:
    """A form's changes are remembered until a file gives the same definition."""
    given = list(_given(plan))
    caught_up = [one.entry for one in given if one.file.name != FORM or one.before is None]
    caught_up += [edit.entry for edit, _ in await _renames(db, plan)]
    await execute(db, "DELETE FROM edit WHERE entry = ANY (:entries)", entries=caught_up)
    if pairs := [[one.entry, key] for one in given if one.file.name == FORM for key in one.changed_keys]:
        await execute(db, _NOTE, pairs=as_json(pairs), author=author)
