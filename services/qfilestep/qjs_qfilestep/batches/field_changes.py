"""Changes of watched fields, which database triggers queue, become batches."""

from collections.abc import AsyncIterator
from uuid import UUID

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY

from qjs_contracts.advisory_locks import Advisory
from qjs_infra.backups import is_freshly_restored
from qjs_infra.database import execute, fetch_column
from qjs_infra.state import read_state
from qjs_qfilestep.catalog import Locator
from qjs_qfilestep.desk import Desk
from qjs_qfilestep.firm import Connection, has_ledger
from qjs_qfilestep.rules.matches import Matches, Query
from qjs_qfilestep.rules.rulebook import Rulebook
from qjs_qfilestep.rules.selection import in_chunks

_MOST_IN_A_BATCH = 200_000
_QUEUE = sa.table(
    "field_change",
    sa.column("id", sa.BigInteger),
    sa.column("trigger"),
    sa.column("image"),
    sa.column("chain", ARRAY(sa.Text)),
    schema="qjs",
)

_ADOPT_CHAIN = """
UPDATE qjs.batch
SET chain = coalesce((SELECT chain FROM qjs.field_change WHERE trigger = batch.trigger ORDER BY id LIMIT 1), '{}')
WHERE uid = $1 RETURNING chain
"""

_QUEUED_TRIGGERS = """
WITH RECURSIVE queued (trigger) AS (
    SELECT min(trigger) FROM qjs.field_change
    UNION ALL
    SELECT (SELECT min(trigger) FROM qjs.field_change WHERE trigger > queued.trigger) FROM queued WHERE trigger IS NOT NULL
)
SELECT trigger FROM queued WHERE trigger IS NOT NULL
"""

# One batch of a field at a time, so that an account's changes keep their order. While its rules are refused, the
# changes stay in the queue, and are tried again each minute.
_BEGIN = """
INSERT INTO batch (trigger, frozen, made_at)
SELECT :trigger, qjs_freeze(:trigger, '{}'), qjs_now()
WHERE NOT EXISTS (SELECT FROM batch WHERE trigger = :trigger AND status IN ('opening', 'applying', 'closing'))
  AND NOT EXISTS (
    SELECT FROM (SELECT * FROM batch ORDER BY id DESC LIMIT 1000) latest
    WHERE trigger = :trigger AND status = 'refused' AND ended_at > qjs_now() - interval '1 minute'
      AND ended_at > (SELECT max(made_at) FROM rule))
"""


async def begin_field_batches(desk: Desk) -> int | None:
    """Returns how many were begun, or None if there is no point in looking again soon."""
    async with desk.engine.connect() as db:
        state = await read_state(db)
        if state.why_resting("qfilestep"):
            return None
        if state.switches and await is_freshly_restored(db):
            return None  # the restored rules may be out of date
        accounts = state.configuration.accounts
        wanted = await fetch_column(
            db, "SELECT DISTINCT trigger FROM rule WHERE active AND trigger NOT LIKE 'SYSTEM.%'"
        )
    if accounts is None:
        return None
    async with (await desk.firm(accounts)).acquire() as firm:
        if not await has_ledger(firm):
            return None
        queued = {row[0] for row in await firm.fetch(_QUEUED_TRIGGERS)}
        if unwanted := list(queued - set(wanted)):
            await firm.execute("DELETE FROM qjs.field_change WHERE trigger = ANY ($1)", unwanted)
    begun = 0
    for trigger in queued.intersection(wanted):
        async with desk.engine.begin() as db:
            await execute(db, f"SELECT pg_advisory_xact_lock({Advisory.FIELD_CHANGES})")
            begun += await execute(db, _BEGIN, trigger=trigger)
    return begun if wanted else None


async def take_field_changes(firm: Connection, book: Rulebook, uid: UUID) -> AsyncIterator[Matches]:
    """They leave the queue in the caller's transaction, which writes them to the ledger.

    A batch takes those that came about in the same way as the oldest, so that one chain of rules holds for them all.
    """
    chain = await firm.fetchval(_ADOPT_CHAIN, uid)
    table, queue = book.catalog.table(book.scanned), _QUEUE.c
    alike = sa.select(queue.id).where(queue.trigger == book.trigger, queue.chain == chain)
    oldest = alike.order_by(queue.id).limit(_MOST_IN_A_BATCH)
    delete = sa.delete(_QUEUE).where(queue.trigger == book.trigger, queue.id.in_(oldest.correlate(None)))
    taken = delete.returning(queue.id, queue.image).cte()
    row = table.from_image(taken.c.image, "qjs_changed")
    query = (
        sa.select(table.account_of(row), *([] if table.locator == Locator.ACCOUNT else [table.locator_of(row)]))
        .select_from(taken.join(row, sa.true()))
        .where(table.field(row, table.key).is_not(None))
        .order_by(table.field(row, table.key), taken.c.id)
    )
    async for matches in in_chunks(firm, Query(query).bound()):
        yield matches
