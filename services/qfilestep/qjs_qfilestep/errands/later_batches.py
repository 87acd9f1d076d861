"""The batches in the firm's ledger that the scheduler knows nothing of, because it was restored from before them."""

from typing import Any

from qjs_infra.database import fetch_column, fetch_value
from qjs_infra.state import read_state
from qjs_qfilestep.desk import Desk
from qjs_qfilestep.firm import has_ledger

_LATER = """
SELECT number, trigger, job, sum(size) AS matches,
       coalesce(sum(size) FILTER (WHERE state IN ('done', 'undone')), 0) AS done
FROM qjs.batch JOIN qjs.chunk ON chunk.batch = batch.uid
WHERE number > $1 OR uid = ANY ($2) GROUP BY batch.uid ORDER BY number
"""


async def later_batches(desk: Desk, _: dict[str, Any] | None = None) -> list[dict[str, Any]]:
    """Those with a higher number than any that the scheduler has, and those that it has as not yet opened."""
    async with desk.engine.connect() as db:
        accounts = (await read_state(db)).configuration.accounts
        last = await fetch_value(db, "SELECT coalesce(max(id), 0) FROM batch")
        unopened = await fetch_column(db, "SELECT uid FROM batch WHERE matches IS NULL AND status = 'stopped'")
    if accounts is None:
        return []
    async with (await desk.firm(accounts)).acquire() as firm:
        return [dict(row) for row in await firm.fetch(_LATER, last, unopened)] if await has_ledger(firm) else []
