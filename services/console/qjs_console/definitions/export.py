"""The definitions as a file that `qjs apply` takes back."""

import asyncio
from typing import Any

import yaml
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.views import RevisionView
from qjs_contracts.fields import keys_of
from qjs_contracts.jobs import Job
from qjs_contracts.rules import Rule
from qjs_infra.database import fetch
from qjs_infra.state import read_state

_FIRST_KEYS = ("description", "group", "machine", "hold", "schedule", "name")
_KEY_ORDER = {key: place for place, key in enumerate(dict.fromkeys([*_FIRST_KEYS, *keys_of(Job)]))}


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)


def as_yaml(definitions: dict[str, Any]) -> str:
    return yaml.dump(definitions, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


def _in_reading_order(definition: dict[str, Any]) -> dict[str, Any]:
    return dict(sorted(definition.items(), key=lambda item: _KEY_ORDER.get(item[0], 0)))


async def export(db: AsyncConnection, only: list[int] | None) -> str:
    """Everything, or only some jobs. A held job is exported with its hold, so that it starts on hold elsewhere."""
    rows = await fetch(
        db,
        """SELECT job.name, job.hold_reason, revision.definition FROM job JOIN revision ON revision.id = job.revision_id
           WHERE job.deleted_at IS NULL AND (CAST(:only AS bigint[]) IS NULL OR job.id = ANY (:only))
           ORDER BY job.key""",
        only=only,
    )
    configuration = (await read_state(db)).configuration
    rest = {} if only else configuration.stored()
    if not only and (rules := await fetch(db, "SELECT name, definition FROM rule ORDER BY trigger, key")):
        rest["rules"] = {name: {key: rule[key] for key in keys_of(Rule) if key in rule} for name, rule in rules}
    jobs = {
        row.name: _in_reading_order(row.definition | ({"hold": row.hold_reason} if row.hold_reason else {}))
        for row in rows
    }
    await db.commit()  # or the database would end the transaction, as idle, while many jobs are written out
    return await asyncio.to_thread(as_yaml, rest | {"jobs": jobs})


async def list_revisions(
    db: AsyncConnection, job_id: int, upto: int | None = None, limit: int | None = None
) -> list[RevisionView]:
    rows = await fetch(
        db,
        "SELECT * FROM revision WHERE job_id = :job AND number <= coalesce(:upto, number) ORDER BY number DESC LIMIT :limit",
        job=job_id,
        upto=upto,
        limit=limit,
    )
    return [
        RevisionView.model_validate(row._asdict() | {"definition": _in_reading_order(row.definition)}) for row in rows
    ]
