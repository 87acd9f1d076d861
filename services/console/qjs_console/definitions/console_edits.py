"""Keeping an older file from undoing, unnoticed, what somebody has changed in the console, or has deleted."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from textwrap import shorten
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.definitions.plan import Plan
from qjs_contracts.configuration import NAMED_SECTIONS
from qjs_contracts.definition_files import FORM, DefinitionFile
from qjs_contracts.refusal import MOST_PROBLEMS, Conflict
from qjs_contracts.wall_clock import spoken
from qjs_contracts.yaml_tree import Path
from qjs_infra.database import Record, as_json, execute, fetch

_WAY_OUT = "Nothing was applied. Bring the file up to date (`qjs export` prints what is in force), or add --overwrite."
# An entry is a definition, with a row for each key that was set. "gone:jobs:night" is a name that was given up.
_NOTE = """
INSERT INTO edit (entry, key, author, made_at)
SELECT pair ->> 0, pair ->> 1, :author, qjs_now() FROM jsonb_array_elements(:pairs) pair
ON CONFLICT (entry, key) DO UPDATE SET author = :author, made_at = excluded.made_at
"""
# A renamed job's former name has the job's id as its key. The OFFSET keeps other entries' keys from the cast.
_GONE = """
SELECT edit.*, job.name AS new_name
FROM (SELECT * FROM edit WHERE entry LIKE 'gone:%' OFFSET 0) edit
LEFT JOIN job ON job.id = CAST(nullif(edit.key, '') AS bigint) AND job.deleted_at IS NULL
"""


@dataclass(frozen=True, slots=True)
class _Given:
    """A definition as it stands, and as a file or a form would have it."""

    entry: str
    """Empty for a new job, which has no id yet."""
    file: DefinitionFile
    path: Path
    before: dict[str, Any] | None
    after: dict[str, Any]
    former: str | None = None
    """A job's `renamed_from`."""

    @property
    def changed_keys(self) -> list[str]:
        before = self.before
        return [] if before is None else [key for key in before | self.after if before.get(key) != self.after.get(key)]


@dataclass
class Edits:
    """What an apply does to the changes that were made in the console."""

    undone: list[str] = field(default_factory=list)
    """In words."""
    forgotten: list[str] = field(default_factory=list)
    made: list[tuple[str, str]] = field(default_factory=list)


def _gone(section: str | int, name: str | int) -> str:
    return f"gone:{section}:{name}".casefold()


def _given(plan: Plan) -> Iterator[_Given]:
    old, new = plan.present.configuration, plan.configuration
    for file in (file for file in plan.files if file.name):
        given = file.definitions
        for name, job in given.jobs.items():
            known = (change := plan.changes.named[name.casefold()]).known
            entry, before = (f"jobs:{known.id}", known.definition) if known else ("", None)
            yield _Given(entry, file, ["jobs", name], before, change.definition, job.renamed_from)
        for name, rule in given.rules.items():
            stored = plan.present.rules.get(key := name.casefold())
            yield _Given(f"rules:{key}", file, ["rules", name], stored[1] if stored else None, rule.stored())
        for key in sorted(given.settings.model_fields_set):  # a file leaves alone those that it does not give
            was, now = ({key: one.stored()["settings"].get(key)} for one in (old, new))
            yield _Given(f"settings:{key}", file, ["settings"], was, now)
        if given.accounts:
            before = old.accounts.stored() if old.accounts else None
            yield _Given("accounts", file, ["accounts"], before, given.accounts.stored())
        for section in NAMED_SECTIONS:
            for name in getattr(given, section):
                # From the merged configuration, in which passwords have become secrets.
                first, last = (getattr(one, section).get(name) for one in (old, new))
                yield _Given(f"{section}:{name}", file, [section, name], first and first.stored(), last.stored())


def _reverting(one: _Given, edit: Record, zone: ZoneInfo) -> str:
    value = (one.before or {}).get(edit.key)
    shown = "its default" if value is None else shorten(json.dumps(value, ensure_ascii=False), 120)
    said = f"this undoes a change by {edit.author}, who set {edit.key} to {shown} on {spoken(edit.made_at, zone)}."
    return one.file.at(one.path, said)


def _reviving(one: _Given, edit: Record, zone: ZoneInfo) -> str:
    if edit.new_name:
        said = f"{edit.author} has renamed this job to {edit.new_name}, so it would now run under both names."
    else:
        said = f"{edit.author} deleted this on {spoken(edit.made_at, zone)}, and the file would bring it back."
    return one.file.at(one.path, said)


async def weigh_edits(db: AsyncConnection, plan: Plan, *, overwrite: bool) -> Edits:
    """Refuses files that change a key which was last set in the console, or that bring back a name which was given up.

    A form's change is remembered until a file gives the same definition, and a deleted name until it is taken again.
    """
    edits, gone = Edits(), {edit.entry: edit for edit in await fetch(db, _GONE)}
    # A file that knows a job by its new name has caught up with the rename.
    renamed = {entry: plan.changes.named.get((edit.new_name or "").casefold()) for entry, edit in gone.items()}
    for entry in (entry for entry, job in renamed.items() if job and job.file.name not in (FORM, None)):
        edits.forgotten.append(gone.pop(entry).entry)

    changed: dict[str, _Given] = {}
    revived: list[tuple[_Given, Record]] = []
    for one in _given(plan):
        is_form, is_new = one.file.name == FORM, one.before is None
        if gone and len(one.path) > 1:
            section, name = one.path
            entries = [_gone(section, name), *([_gone(section, one.former)] if is_new and one.former else [])]
            found = [gone[entry] for entry in entries if entry in gone]
            edits.forgotten += (edit.entry for edit in found)
            if found and is_new and not is_form:
                revived.append((one, found[0]))
        if is_form and not is_new:
            edits.made += ((one.entry, key) for key in one.changed_keys)
        elif one.entry:
            edits.forgotten.append(one.entry)
            if not is_new and one.before != one.after:
                changed[one.entry] = one
    for job in plan.jobs:
        if job.known and job.file.name in (FORM, None) and job.known.name.casefold() != job.name.casefold():
            edits.forgotten.append(_gone("jobs", job.name))
            edits.made.append((_gone("jobs", job.known.name), str(job.known.id)))

    zone = plan.present.configuration.zone
    noted = await fetch(db, "SELECT * FROM edit WHERE entry = ANY (:given) ORDER BY 1, 2", given=list(changed))
    undone = chain(
        (_reviving(one, edit, zone) for one, edit in revived),
        (_reverting(changed[edit.entry], edit, zone) for edit in noted if edit.key in changed[edit.entry].changed_keys),
    )
    edits.undone += islice(undone, MOST_PROBLEMS - 1)
    if edits.undone and not overwrite:
        raise Conflict(*edits.undone, _WAY_OUT)
    return edits


async def note_edits(db: AsyncConnection, edits: Edits, author: str) -> None:
    await execute(db, "DELETE FROM edit WHERE entry = ANY (:entries)", entries=edits.forgotten)
    await execute(db, _NOTE, pairs=as_json(edits.made), author=author)


async def note_deletion(db: AsyncConnection, section: str, name: str, author: str, job: int | None = None) -> None:
    """A job's former names now stand for a deleted job too."""
    if job:
        await execute(
            db,
            "UPDATE edit SET author = :author, made_at = qjs_now() WHERE entry LIKE 'gone:%' AND key = :job",
            author=author,
            job=str(job),
        )
    entry = _gone(section, name)
    await note_edits(db, Edits(forgotten=[entry], made=[(entry, "")]), author)
