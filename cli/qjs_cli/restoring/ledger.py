"""The firm's database is no part of a backup, so its accounts keep what was done to them since."""

import asyncio

from sqlalchemy.ext.asyncio import AsyncEngine

from qjs_cli.restoring.loose_ends import section, tell_administrators
from qjs_contracts.refusal import Refused
from qjs_contracts.statuses import HoldReason
from qjs_infra.database import DATABASE_ERRORS, Database, describe, fetch_value, turn
from qjs_infra.transitions import hold
from qjs_infra.vault import SHORTEST_KEY, Vault
from qjs_qfilestep.desk import Desk
from qjs_qfilestep.errands.later_batches import later_batches

_PATIENCE_SECONDS = 60


async def account_for_later_batches(database: Database, engine: AsyncEngine, vault: Vault | None) -> list[str]:
    """A job whose last batch is half done is held, since a new run would take those accounts through again."""
    desk = Desk(database, engine, vault or Vault("-" * SHORTEST_KEY))  # without a key, no secret was restored
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            batches = await later_batches(desk)
    except (*DATABASE_ERRORS, Refused) as error:
        return [f"The firm's ledger could not be read ({describe(error)}). Before you resume, run: qjs doctor"]
    finally:
        await desk.firms.close()
    last_of_job, lines = {batch["job"]: batch for batch in batches}, []
    async with turn(engine) as db:
        for batch in batches:
            line = f"batch {batch['number']} of {batch['job'] or batch['trigger']}: {batch['done']:,} of {batch['matches']:,} accounts done"
            if batch["job"] and batch["done"] < batch["matches"] and last_of_job[batch["job"]] is batch:
                sql = "SELECT id FROM job WHERE key = :key AND deleted_at IS NULL"
                if job := await fetch_value(db, sql, key=batch["job"].casefold()):
                    await hold(db, job, HoldReason.ERROR_ONRE, None, f"after the backup, {line}")
                    line += "; the job is on hold"
            lines.append(line)
        heading = "Batches that ran after the backup. Their changes stand, and a new run would make them again:"
        if news := section(heading, lines):
            await tell_administrators(db, news, "The firm's ledger is ahead of the restored scheduler")
    return news
