"""Taking back definitions that came together, such as the demo's, but none that has been changed or is still needed."""

from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.definitions.apply import write_configuration
from qjs_console.definitions.entries import look_up, section_of
from qjs_console.definitions.needs import Needs, need_of_job
from qjs_console.definitions.remove import drop_job, drop_rule, log_deletion
from qjs_console.fields import PlainText
from qjs_console.views import View
from qjs_contracts.fields import Name
from qjs_contracts.refusal import Refused
from qjs_infra.database import execute, fetch, take_turn
from qjs_infra.state import read_state

# These are never pruned, and would pass for the documents of the next accounts that have the same keys.
_UNFILE = """
WITH theirs AS (SELECT run.id FROM job JOIN run ON job_id = job.id WHERE job.name = ANY (:jobs) AND deleted_at IS NOT NULL),
     batches AS (DELETE FROM document_batch WHERE run_id IN (SELECT id FROM theirs) RETURNING id),
     documents AS (DELETE FROM document WHERE batch_id IN (SELECT id FROM batches))
DELETE FROM file WHERE run_id IN (SELECT id FROM theirs) AND record_type IS NOT NULL
"""


class Added(BaseModel):
    kind: PlainText
    name: Name
    definition: dict[str, Any] = Field(description="As it was read after it had been applied.")


class Fate(View):
    kind: str
    name: str
    kept_because: str | None = None


class Withdrawal(View):
    entries: list[Fate] = Field(description="Those that were there.")
    running: list[str] = Field(description="If any job that would go is running, nothing was done.")


_Key = tuple[str, str]
"""A kind and a name."""


def _apart_from_its_switch(definition: dict[str, Any]) -> dict[str, Any]:
    """Whoever only switched it off has made nothing that could be lost."""
    return {key: value for key, value in definition.items() if key != "active"}


async def _drop(
    db: AsyncConnection, actor: str, going: list[_Key], filers: list[str]
) -> tuple[dict[_Key, str], list[str]]:
    """Returns those that the rest turn out to need, and the jobs that are running. `filers` may have gone earlier."""
    names = [name for kind, name in going if kind == "job"]
    jobs = await fetch(db, "SELECT id, name FROM job WHERE name = ANY (:names) AND deleted_at IS NULL", names=names)
    running = [job.name for job in jobs if await drop_job(db, actor, job.id)]
    after = (before := (await read_state(db)).configuration).model_copy(deep=True)
    for kind, name in (key for key in going if key[0] != "job"):
        if kind == "rule":
            await drop_rule(db, name)
        elif kind == "accounts":
            after.accounts = None
            await execute(db, _UNFILE, jobs=filers)
        else:
            del getattr(after, section_of(kind))[name]
        await log_deletion(db, actor, kind, name)
    await write_configuration(db, after)
    needs = await Needs.read(db, after)
    found = {key: needs.of_entry(section_of(key[0]), key[1], before) for key in going if key[0] not in ("job", "rule")}
    found |= {("job", job.name): await need_of_job(db, job.id, job.name) for job in jobs}
    return {key: f"it is {need}" for key, need in found.items() if need}, running


async def withdraw(db: AsyncConnection, actor: str, added: list[Added], *, dry_run: bool) -> Withdrawal:
    """`db` comes from `editing`. Some name each other, so all are deleted at once, and again without any that is missed.

    The deletions are not remembered, so that a file may take the names for its own.
    """
    kept: dict[_Key, str | None] = {}
    for one in added:
        if one.kind == "settings":
            raise Refused("the settings cannot be deleted.")
        if entry := await look_up(db, one.kind, one.name):
            is_same = _apart_from_its_switch(entry.definition) == _apart_from_its_switch(one.definition)
            changed = f"{entry.author} has changed it" if entry.author else "it has been changed"
            kept[one.kind, entry.name] = None if is_same else changed
    filers = [one.name for one in added if one.kind == "job"]
    await take_turn(db)
    while True:
        trial = await db.begin_nested()
        needed, running = await _drop(db, actor, [key for key, because in kept.items() if not because], filers)
        await (trial.rollback() if needed or running or dry_run else trial.commit())
        if not needed:
            fates = [Fate(kind=kind, name=name, kept_because=because) for (kind, name), because in kept.items()]
            return Withdrawal(entries=fates, running=running)
        kept |= needed
