"""Applying definitions: all of them or none."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_console.definitions.console_edits import note_edits, weigh_edits
from qjs_console.definitions.listing import list_anew
from qjs_console.definitions.plan import Plan, plan_for
from qjs_console.definitions.present import stored_callers
from qjs_console.definitions.referrers import check_renames
from qjs_console.definitions.revisions import describe_change, draft_jobs, enact_jobs
from qjs_console.definitions.table_checks import check_against_tables
from qjs_console.definitions.warnings import warnings_of
from qjs_console.secret_store import set_secret
from qjs_console.views import Applied, Change
from qjs_contracts.advisory_locks import Advisory
from qjs_contracts.configuration import Configuration
from qjs_contracts.definition_files import DefinitionFile
from qjs_contracts.events import Event
from qjs_infra.database import as_json, database_time, execute, fetch_column, take_turn
from qjs_infra.reschedule import draft_times, enact_times
from qjs_infra.transitions import EVERYTHING, log_event, recall, wake
from qjs_infra.vault import Vault


@asynccontextmanager
async def editing(engine: AsyncEngine) -> AsyncIterator[AsyncConnection]:
    """A transaction in which nobody else changes definitions. Ticks go on until it takes the turn as well."""
    async with engine.begin() as db:
        await execute(db, "SET LOCAL idle_in_transaction_session_timeout = '5min'")
        await execute(db, f"SELECT pg_advisory_xact_lock({Advisory.APPLY})")
        yield db


def _timing(configuration: Configuration) -> Any:
    calendars = {name: calendar.stored() for name, calendar in configuration.calendars.items()}
    return configuration.settings.zone, configuration.settings.calendar, calendars


async def write_configuration(db: AsyncConnection, configuration: Configuration) -> None:
    """The caller has the turn, and sees to the jobs' times."""
    await execute(db, "UPDATE scheduler SET configuration = :stored", stored=as_json(configuration.stored()))
    await recall(db, await fetch_column(db, "SELECT id FROM run WHERE status = 'DUE'"))
    await wake(db, EVERYTHING)


async def _write_rules(db: AsyncConnection, plan: Plan, author: str) -> None:
    await execute(
        db,
        """INSERT INTO rule (key, name, trigger, active, definition, author, made_at)
           SELECT key, name, definition ->> 'trigger', NOT definition ? 'active', definition, :author, qjs_now()
           FROM jsonb_to_recordset(:rules) AS given (key text, name text, definition jsonb)
           ON CONFLICT (key) DO UPDATE SET (name, trigger, active, definition, author, made_at) =
               (excluded.name, excluded.trigger, excluded.active, excluded.definition, :author, excluded.made_at)""",
        rules=as_json(
            [
                {"key": (key := name.casefold()), "name": name, "definition": plan.all_rules[key][1]}
                for name in plan.rules
            ]
        ),
        author=author,
    )


def _summary(plan: Plan, warnings: list[str]) -> Applied:
    changes = [Change(kind=kind, name=name, change=change) for kind, name, change in plan.configured]
    changes += (
        Change(
            kind="job",
            name=one.name,
            change=describe_change(one) + (f", on hold ({one.job.hold})" if one.job.hold and not one.known else ""),
            schedule=plan.configuration.runs_in_words(one.job),
        )
        for one in plan.jobs
    )
    return Applied(changes=changes, unchanged=plan.unchanged, warnings=warnings_of(plan) + warnings)


async def _write(db: AsyncConnection, vault: Vault, plan: Plan, author: str) -> None:
    """No job starts once it has the turn, so it takes that as late as it can."""
    for kind, name, change in plan.configured:
        await log_event(db, Event.CONFIGURATION_CHANGED, actor=author, detail=f'{kind} "{name}" was {change}')
    old, new = plan.present.configuration, plan.configuration
    # A new zone or calendar is worked into the jobs as they are stored, so it must come before their drafts.
    times = await draft_times(db, new, await database_time(db)) if _timing(new) != _timing(old) else None
    if new.settings.zone != old.settings.zone:
        await list_anew(db, new)
    ids = await draft_jobs(db, plan, author)
    await take_turn(db)
    if times:
        await enact_times(db, times, await database_time(db))
    if plan.configured:
        await write_configuration(db, new)
    for name, value in plan.secrets.items():
        await set_secret(db, vault, author, name, value)
    await enact_jobs(db, plan, author, ids)
    await _write_rules(db, plan, author)


async def apply(
    db: AsyncConnection,
    vault: Vault,
    author: str,
    files: list[DefinitionFile],
    *,
    dry_run: bool,
    overwrite: bool = False,
) -> Applied:
    """`db` comes from `editing`."""
    files = files + await stored_callers(db, files)
    plan = await plan_for(db, vault, files)
    await check_renames(db, plan)
    edits = await weigh_edits(db, plan, overwrite=overwrite)
    warnings = edits.undone + await check_against_tables(db.engine, vault, plan)
    if not dry_run:
        await note_edits(db, edits, author)
    if not dry_run and (plan.jobs or plan.configured):
        await _write(db, vault, plan, author)
    await db.commit()
    return await asyncio.to_thread(_summary, plan, warnings)
