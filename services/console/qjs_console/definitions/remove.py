"""Deleting definitions. `db` comes from `editing`."""

from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.definitions.apply import write_configuration
from qjs_console.definitions.console_edits import note_deletion
from qjs_console.definitions.referrers import likely_callers, referrers
from qjs_console.jobs import FoundJob
from qjs_contracts.configuration import NAMED_SECTIONS, Configuration
from qjs_contracts.events import Event
from qjs_contracts.refusal import Refused, Unknown
from qjs_contracts.run_statements import parse_statement
from qjs_contracts.schedule_words import listed
from qjs_contracts.statuses import Cause
from qjs_contracts.steps.kinds import step_of
from qjs_contracts.steps.processes import RunStep
from qjs_infra.database import execute, fetch, fetch_column, fetch_value, take_turn
from qjs_infra.state import job_of, read_state
from qjs_infra.transitions import log_event, skip

KINDS = ["rule", *(section.removesuffix("s") for section in NAMED_SECTIONS)]

_USERS = """
SELECT job.name, revision.definition::text, coalesce(work, definition -> 'steps') AS steps
FROM job JOIN revision ON revision.id = job.revision_id WHERE job.deleted_at IS NULL
"""


async def delete_job(db: AsyncConnection, actor: str, job: FoundJob) -> None:
    """Its runs stay in the history."""
    children = await fetch_column(
        db,
        """SELECT name FROM job WHERE id IN (
               SELECT child_id FROM dependency WHERE parent_id = :job UNION SELECT child_id FROM fallback WHERE parent_id = :job
           ) LIMIT 10""",
        job=job.id,
    )
    if children:
        raise Refused(
            f"{job.name} is a parent of {listed(children)}. Take it out of their run_if_done or run_if_failed first."
        )
    rules = [(row.name, row.definition) for row in await fetch(db, "SELECT name, definition FROM rule")]
    if found := referrers(job.name, (await read_state(db)).configuration, rules, await likely_callers(db, job.name)):
        raise Refused(f"{job.name} is named by {found}. Change that first.")
    await take_turn(db)
    unstarted = await fetch_column(db, "SELECT id FROM qjs_unstarted(:job)", job=job.id)
    await skip(db, unstarted, Cause.DELETED, "the job was deleted")
    if running := await fetch_value(db, "SELECT run_id FROM lock WHERE name = :name", name=f"job:{job.id}"):
        raise Refused(f"{job.name} is running. Wait for it, or terminate run {running}.")
    await log_event(db, Event.JOB_DELETED, job_id=job.id, actor=actor)
    await note_deletion(db, "jobs", job.name, actor, job.id)
    for table in ("dependency", "fallback"):
        await execute(db, f"DELETE FROM {table} WHERE child_id = :job", job=job.id)
    await execute(db, "DELETE FROM listing WHERE job_id = :job", job=job.id)
    await execute(
        db, "UPDATE job SET deleted_at = qjs_now(), active = false, next_run = NULL WHERE id = :job", job=job.id
    )


async def _users_of(db: AsyncConnection, configuration: Configuration, kind: str, name: str) -> list[str]:
    """`configuration` is already without it."""
    if kind == "connection" and configuration.accounts and configuration.accounts.connection == name:
        return ["accounts"]
    users = ["settings"] if kind == "calendar" and configuration.settings.calendar == name else []
    for entries in (configuration.transfers, configuration.docimports, configuration.task_groups):
        users += (code for code, entry in entries.items() if any(configuration.lacks(*use) for use in entry.uses()))
    if kind == "connection":
        users += [
            f"the report {key}"
            for key, one in configuration.reports.items()
            if one.connection.casefold() == name.casefold()
        ]
    for row in await fetch(db, _USERS):
        job = job_of(row.definition)
        programs = [parse_statement(step.run).program for step in job.all_steps if isinstance(step, RunStep)]
        named: dict[str, list[Any]] = {"program": programs, "calendar": [one.calendar for one in (job, *job.schedule)]}
        uses = (use for step in row.steps for use in step_of(step).uses() if use[0] == f"{kind}s")
        unwatched = job.watch and any(
            configuration.lacks("folders", one) for one in (job.watch.files, job.watch.set_aside)
        )
        if unwatched or name in named.get(kind, []) or any(configuration.lacks(*use) for use in uses):
            users.append(row.name)
    return users


async def delete_entry(db: AsyncConnection, actor: str, kind: str, name: str) -> None:
    if kind not in KINDS:
        raise Refused(f'"{kind}" is not one of {listed(["job", *KINDS], "or")}.')
    if kind == "rule":
        if not await execute(db, "DELETE FROM rule WHERE key = :key", key=(key := name.casefold())):
            raise Unknown(kind, name, await fetch_column(db, "SELECT name FROM rule"))
    else:
        configuration = (await read_state(db)).configuration.model_copy(deep=True)
        entries, key = getattr(configuration, f"{kind}s"), name.lower() if kind in ("machine", "program") else name
        if entries.pop(key, None) is None:
            raise Unknown(kind, name, entries)
        if users := await _users_of(db, configuration, kind, key):
            raise Refused(f'the {kind} "{name}" is used by {listed(users[:10])}.')
        await take_turn(db)
        await write_configuration(db, configuration)
    await note_deletion(db, f"{kind}s", key, actor)
    await log_event(db, Event.CONFIGURATION_CHANGED, actor=actor, detail=f'{kind} "{name}" was deleted')
