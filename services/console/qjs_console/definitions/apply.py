"""Applying definitions: all of them or none."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_console.definitions.plan import KnownJob, Plan, Present
from qjs_console.definitions.revisions import describe_change, write_jobs
from qjs_console.secret_store import set_secret
from qjs_console.views import Applied, Change
from qjs_contracts.configuration import Configuration
from qjs_contracts.documents import Document
from qjs_contracts.events import Event
from qjs_contracts.schedule_words import in_words
from qjs_infra.database import as_json, execute, fetch, fetch_column
from qjs_infra.reschedule import reschedule_all
from qjs_infra.state import read_state
from qjs_infra.transitions import EVERYTHING, log_event, recall, wake
from qjs_infra.vault import Vault


@asynccontextmanager
async def editing(engine: AsyncEngine) -> AsyncIterator[AsyncConnection]:
    """A transaction in which nobody else changes definitions. Ticks go on until it takes the turn as well."""
    async with engine.begin() as db:
        await execute(db, "SET LOCAL idle_in_transaction_session_timeout = '5min'")
        await execute(db, "SELECT pg_advisory_xact_lock(7171006)")
        yield db


async def _read_present(db: AsyncConnection, vault: Vault, documents: list[Document]) -> Present:
    jobs = [(name, job) for document in documents for name, job in document.definitions.jobs.items()]
    named = [name.casefold() for name, _ in jobs] + [job.renamed_from.casefold() for _, job in jobs if job.renamed_from]
    # Other jobs matter only as parents, and as the nearest name to a parent that does not exist.
    with_others = any(job.run_if_done for _, job in jobs)
    known = await fetch(
        db,
        f"""SELECT key, job.id, job.name, revision.definition
            FROM job {"LEFT" if with_others else ""} JOIN unnest(CAST(:named AS text[])) named (key) USING (key)
            LEFT JOIN revision ON revision.id = job.revision_id AND named.key IS NOT NULL
            WHERE job.deleted_at IS NULL""",
        named=named,
    )
    links = await fetch(db, "SELECT child_id, parent_id FROM dependency") if with_others else []
    state = await read_state(db)
    return Present(
        state.now,
        state.configuration,
        {row.key: KnownJob(row.id, row.name, row.definition) for row in known},
        [(link.child_id, link.parent_id) for link in links],
        await vault.read_all(db),
        {row.key: row.name for row in await fetch(db, "SELECT key, name FROM machine")},
        set(await fetch_column(db, "SELECT key FROM person")),
    )


def _timing(configuration: Configuration) -> Any:
    calendars = {name: calendar.stored() for name, calendar in configuration.calendars.items()}
    return configuration.settings.zone, configuration.settings.calendar, calendars


async def write_configuration(db: AsyncConnection, configuration: Configuration) -> None:
    """The caller has the turn."""
    state = await read_state(db)
    await execute(db, "UPDATE scheduler SET configuration = :stored", stored=as_json(configuration.stored()))
    if _timing(configuration) != _timing(state.configuration):
        await reschedule_all(db, configuration, state.now)
    await recall(db, await fetch_column(db, "SELECT id FROM run WHERE status = 'DUE'"))
    await wake(db, EVERYTHING)


def _summary(plan: Plan) -> Applied:
    changes = [Change(kind=kind, name=name, change=change) for kind, name, change in plan.configured]
    changes += (
        Change(
            kind="job",
            name=one.name,
            change=describe_change(one) + (f", on hold ({one.job.hold})" if one.job.hold and not one.known else ""),
            schedule=in_words(plan.configuration.timetable(one.job), one.job.run_if_done),
        )
        for one in plan.jobs
    )
    return Applied(changes=changes, unchanged=plan.unchanged, warnings=plan.warnings())


async def apply(db: AsyncConnection, vault: Vault, author: str, documents: list[Document], *, dry_run: bool) -> Applied:
    """`db` comes from `editing`."""
    plan = await asyncio.to_thread(Plan, documents, await _read_present(db, vault, documents))
    if not dry_run and (plan.jobs or plan.configured):
        await execute(db, "SELECT qjs_take_turn()")
        if plan.configured:
            await write_configuration(db, plan.configuration)
        for kind, name, change in plan.configured:
            await log_event(db, Event.CONFIGURATION_CHANGED, actor=author, detail=f'{kind} "{name}" was {change}')
        for name, value in plan.secrets.items():
            await set_secret(db, vault, author, name, value)
        await write_jobs(db, plan, author)
    await db.commit()
    return await asyncio.to_thread(_summary, plan)
