"""Deleting definitions. `db` comes from `editing`."""

from typing import Literal

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.definitions.apply import write_configuration
from qjs_console.jobs import FoundJob
from qjs_contracts.events import Event
from qjs_contracts.refusal import Refused, Unknown
from qjs_contracts.schedule_words import listed
from qjs_contracts.statuses import Cause
from qjs_infra.database import execute, fetch_column, fetch_value
from qjs_infra.state import read_state
from qjs_infra.transitions import log_event, skip

Kind = Literal["calendar", "connection", "machine", "service"]


async def delete_job(db: AsyncConnection, actor: str, job: FoundJob) -> None:
    """Its runs stay in the history."""
    children = await fetch_column(
        db, "SELECT name FROM dependency JOIN job ON job.id = child_id WHERE parent_id = :job LIMIT 10", job=job.id
    )
    if children:
        raise Refused(f"{job.name} is a parent of {listed(children)}. Take it out of their run_if_done first.")
    await execute(db, "SELECT qjs_take_turn()")
    unstarted = await fetch_column(db, "SELECT id FROM qjs_unstarted(:job)", job=job.id)
    await skip(db, unstarted, Cause.DELETED, "the job was deleted")
    if running := await fetch_value(db, "SELECT run_id FROM lock WHERE name = :name", name=f"job:{job.id}"):
        raise Refused(f"{job.name} is running. Wait for it, or stop it with: qjs terminate {running}")
    await log_event(db, Event.JOB_DELETED, job_id=job.id, actor=actor)
    await execute(db, "DELETE FROM dependency WHERE child_id = :job", job=job.id)
    await execute(
        db, "UPDATE job SET deleted_at = qjs_now(), active = false, next_run = NULL WHERE id = :job", job=job.id
    )


async def delete_entry(db: AsyncConnection, actor: str, kind: Kind, name: str) -> None:
    configuration = (await read_state(db)).configuration.model_copy(deep=True)
    entries = getattr(configuration, f"{kind}s")
    if entries.pop(name.lower() if kind == "machine" else name, None) is None:
        raise Unknown(kind, name, entries)
    if kind == "calendar":
        users = await fetch_column(
            db,
            """SELECT job.name FROM job JOIN revision ON revision.id = job.revision_id
               WHERE job.deleted_at IS NULL AND jsonb_path_exists(
                   definition, '$ ? (@.calendar == $name || @.schedule.calendar == $name)',
                   jsonb_build_object('name', CAST(:name AS text)))
               LIMIT 10""",
            name=name,
        )
        if users or configuration.settings.calendar == name:
            raise Refused(f'the calendar "{name}" is used by {listed(users or ["settings"])}.')
    await execute(db, "SELECT qjs_take_turn()")
    await write_configuration(db, configuration)
    await log_event(db, Event.CONFIGURATION_CHANGED, actor=actor, detail=f'{kind} "{name}" was deleted')
