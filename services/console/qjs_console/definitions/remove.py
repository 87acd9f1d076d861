"""Deleting definitions. `db` comes from `editing`."""

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.definitions.apply import write_configuration
from qjs_console.definitions.console_edits import note_deletion
from qjs_console.definitions.needs import Needs, need_of_job
from qjs_console.jobs import FoundJob
from qjs_contracts.admission import job_lock
from qjs_contracts.configuration import NAMED_SECTIONS
from qjs_contracts.events import Event
from qjs_contracts.refusal import Refused, Unknown
from qjs_contracts.schedule_words import listed
from qjs_contracts.statuses import Cause
from qjs_infra.database import execute, fetch_column, fetch_value, take_turn
from qjs_infra.state import read_state
from qjs_infra.transitions import log_event, skip

KINDS = ["rule", *(section.removesuffix("s") for section in NAMED_SECTIONS)]


async def drop_job(db: AsyncConnection, actor: str, job_id: int) -> int | None:
    """Without asking what needs it. If it returns a run, that is still going, and the caller must roll back."""
    await take_turn(db)
    unstarted = await fetch_column(db, "SELECT id FROM qjs_unstarted(:job)", job=job_id)
    await skip(db, unstarted, Cause.DELETED, "the job was deleted")
    await log_event(db, Event.JOB_DELETED, job_id=job_id, actor=actor)
    for table in ("dependency", "fallback"):
        await execute(db, f"DELETE FROM {table} WHERE child_id = :job", job=job_id)
    await execute(db, "DELETE FROM listing WHERE job_id = :job", job=job_id)
    await execute(
        db, "UPDATE job SET deleted_at = qjs_now(), active = false, next_run = NULL WHERE id = :job", job=job_id
    )
    running: int | None = await fetch_value(db, "SELECT run_id FROM lock WHERE name = :name", name=job_lock(job_id))
    return running


async def delete_job(db: AsyncConnection, actor: str, job: FoundJob) -> None:
    """Its runs stay in the history."""
    if need := await need_of_job(db, job.id, job.name):
        raise Refused(f"{job.name} is {need}.")
    if running := await drop_job(db, actor, job.id):
        raise Refused(f"{job.name} is running. Wait for it, or terminate run {running}.")
    await note_deletion(db, "jobs", job.name, actor, job.id)


async def drop_rule(db: AsyncConnection, name: str) -> None:
    if not await execute(db, "DELETE FROM rule WHERE key = :key", key=name.casefold()):
        raise Unknown("rule", name, await fetch_column(db, "SELECT name FROM rule"))


async def log_deletion(db: AsyncConnection, actor: str, kind: str, name: str) -> None:
    await log_event(db, Event.CONFIGURATION_CHANGED, actor=actor, detail=f'{kind} "{name}" was deleted')


async def delete_entry(db: AsyncConnection, actor: str, kind: str, name: str) -> None:
    if kind not in KINDS:
        raise Refused(f'"{kind}" is not one of {listed(["job", *KINDS], "or")}.')
    if kind == "rule":
        await drop_rule(db, name)
    else:
        configuration = (before := (await read_state(db)).configuration).model_copy(deep=True)
        entries, key = getattr(configuration, f"{kind}s"), name.lower() if kind in ("machine", "program") else name
        if entries.pop(key, None) is None:
            raise Unknown(kind, name, entries)
        if need := (await Needs.read(db, configuration)).of_entry(f"{kind}s", key, before):
            raise Refused(f'the {kind} "{name}" is {need}.')
        await take_turn(db)
        await write_configuration(db, configuration)
    await note_deletion(db, f"{kind}s", name, actor)
    await log_deletion(db, actor, kind, name)
