"""Past AccountTriggered events, made again from the ledger, with the ids that they had."""

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.accounts import Accounts
from qjs_contracts.subscriptions import is_wanted
from qjs_infra.database import Record, fetch_one
from qjs_infra.replays import Page
from qjs_qfilestep.batches.account_events import key_of, messages_of
from qjs_qfilestep.desk import Desk
from qjs_qfilestep.firm import has_ledger

_NEXT_BATCH = """
SELECT batch.id, uid, trigger, run_id, frozen -> 'accounts' AS accounts, installation FROM batch, scheduler
WHERE batch.id > :after AND batch.id <= :last AND matches > 0 AND coalesce(ended_at, 'infinity') >= :since
ORDER BY batch.id LIMIT 1
"""

# The next chunk that was applied, from the first of its matches that has not been sent.
_NEXT_MATCHES = """
SELECT first_match + sent AS first_match, accounts[sent + 1 : sent + $4] AS accounts, at
FROM qjs.chunk, CAST(greatest($2 + 1 - first_match, 0) AS int) sent
WHERE batch = $1 AND state IN ('done', 'undone') AND at >= $3 AND first_match + size > $2 + 1
  AND first_match >= (SELECT coalesce(max(first_match), 0) FROM qjs.chunk WHERE batch = $1 AND first_match <= $2)
ORDER BY chunk.first_match LIMIT 1
"""


async def past_account_events(desk: Desk, db: AsyncConnection, replay: Record, most: int) -> Page:
    batch = await fetch_one(db, _NEXT_BATCH, after=replay.after_id, last=replay.last_id, since=replay.since)
    if batch is None:
        return Page([], replay.last_id)
    if not is_wanted(tuple(replay.patterns), key_of(batch)):
        return Page([], batch.id)
    # A place within a batch means nothing for another one.
    sent = replay.after_match if batch.id == replay.after_id + 1 else 0
    async with (await desk.firm(Accounts.model_validate(batch.accounts))).acquire() as firm:
        chunk = await has_ledger(firm) and await firm.fetchrow(_NEXT_MATCHES, batch.uid, sent, replay.since, most)
    if not chunk:
        return Page([], batch.id)
    return Page(messages_of(batch, chunk), batch.id - 1, chunk["first_match"] + len(chunk["accounts"]) - 1)
