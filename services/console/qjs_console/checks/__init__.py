"""The checks behind `qjs doctor`. To add one, write a function that yields `Check`s and list it here."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.checks import machines, mail, servers, work
from qjs_console.checks.installation import ActiveJob, Check, Installation, failed
from qjs_console.control import read_status
from qjs_infra.backups import is_freshly_restored
from qjs_infra.database import Record, describe, execute, fetch
from qjs_infra.state import job_of, read_state
from qjs_infra.vault import Vault

__all__ = ["Check", "run_checks"]

Checker = Callable[[Installation], AsyncIterator[Check]]

_CHECKS: list[Checker] = [
    servers.database,
    servers.broker,
    servers.outbox,
    servers.subscribers,
    servers.services,
    servers.clocks,
    machines.machines,
    machines.tools,
    machines.surroundings,
    mail.mail,
    mail.deliveries,
    work.secrets,
    work.firm,
    work.jobs,
]
_WAIT_FOR_OTHERS: list[Checker] = [servers.broker, machines.surroundings, mail.mail, work.firm]

_JOBS = """
SELECT job.name, definition::text, coalesce(work, definition -> 'steps', '[]') AS steps
FROM job JOIN revision ON revision.id = job.revision_id WHERE active AND deleted_at IS NULL ORDER BY job.key
"""


async def _beside(check: Checker, here: Installation) -> list[Check]:
    try:
        return [found async for found in check(here)]
    except Exception as error:  # such as a database that is read-only; the other checks still have much to say
        return [failed(check.__name__, f"It could not be checked: {describe(error)}")]


def _read(rows: Sequence[Record]) -> tuple[list[ActiveJob], list[Check]]:
    jobs, broken = [], []
    for row in rows:
        try:
            jobs.append(ActiveJob(row.name, job_of(row.definition), row.steps))
        except ValueError:
            broken.append(failed(f"job {row.name}", "Its definition cannot be read. Apply it again."))
    return jobs, broken


async def run_checks(db: AsyncConnection, broker_url: str | None, vault: Vault | None = None) -> list[Check]:
    await execute(db, "SET LOCAL idle_in_transaction_session_timeout = '60s'")
    jobs, broken = await asyncio.to_thread(_read, await fetch(db, _JOBS))
    configuration, secrets = (await read_state(db)).configuration, await vault.read_all(db) if vault else None
    here = Installation(
        db, broker_url, configuration, await read_status(db), jobs, secrets, await is_freshly_restored(db)
    )
    found = {check: [one async for one in check(here)] for check in _CHECKS if check not in _WAIT_FOR_OTHERS}
    found |= zip(
        _WAIT_FOR_OTHERS, await asyncio.gather(*(_beside(check, here) for check in _WAIT_FOR_OTHERS)), strict=True
    )
    return [one for check in _CHECKS for one in found[check]] + broken
