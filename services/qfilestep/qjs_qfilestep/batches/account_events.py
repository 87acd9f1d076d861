"""One AccountTriggered event for each match that has been applied. They follow behind, and hold nothing up."""

from typing import Any
from uuid import UUID

from prometheus_client import Counter
from pydantic_core import to_json

from qjs_contracts.accounts import SYSTEM, Accounts
from qjs_contracts.events import ACCOUNTS_EXCHANGE, Event, cloud_event, routing_key
from qjs_contracts.statuses import BATCH_UNDER_WAY
from qjs_infra.broker import Broker
from qjs_infra.database import Record, execute, fetch, fetch_value
from qjs_qfilestep.desk import Desk
from qjs_qfilestep.firm import Connection

_PUBLISHED = Counter("qjs_account_events_total", "AccountTriggered events that the broker has confirmed.")
_IN_FLIGHT = 1250

_BATCHES = """
SELECT batch.id, uid, trigger, status, opened, run_id, installation FROM batch, scheduler
WHERE unpublished ORDER BY id
"""

_TAKE = """
UPDATE qjs.chunk SET unpublished = false
WHERE batch = $1 AND first_match IN (
    SELECT first_match FROM qjs.chunk WHERE batch = $1 AND unpublished AND first_match < $2 + (
        SELECT min(first_match) FROM qjs.chunk WHERE batch = $1 AND unpublished)
    FOR NO KEY UPDATE SKIP LOCKED)
RETURNING first_match, accounts, at
"""


def key_of(batch: Record) -> str:
    return routing_key(Event.ACCOUNT_TRIGGERED, batch.trigger.removeprefix(f"{SYSTEM}."))


def messages_of(batch: Record, chunk: Any) -> list[tuple[str, str, bytes]]:
    about = {"trigger": batch.trigger.removeprefix(f"{SYSTEM}."), "batch": batch.id, "run": batch.run_id}
    event = cloud_event(batch.installation, "", Event.ACCOUNT_TRIGGERED, chunk["at"], about)
    key, stem, messages = key_of(batch), str(batch.uid), []
    for match, account in enumerate(chunk["accounts"], chunk["first_match"]):
        event["id"], about["account"] = f"{stem}-{match}", account
        messages.append((key, event["id"], to_json(event)))
    return messages


async def _publish_some(firm: Connection, broker: Broker, batch: Record) -> bool:
    """The marks are cleared in a transaction that commits only after the broker's confirms."""
    async with firm.transaction():
        await firm.execute("SET LOCAL idle_in_transaction_session_timeout = '20s'")
        messages = []
        for chunk in sorted(await firm.fetch(_TAKE, batch.uid, _IN_FLIGHT), key=lambda chunk: chunk["first_match"]):
            messages += messages_of(batch, chunk)
        for start in range(0, len(messages), _IN_FLIGHT):
            await broker.publish(messages[start : start + _IN_FLIGHT], ACCOUNTS_EXCHANGE)
    _PUBLISHED.inc(len(messages))
    return bool(messages)


async def publish_account_events(desk: Desk, broker: Broker, known: dict[UUID, Accounts]) -> bool:
    """Some of each batch. Returns whether there were any.

    `known` lasts from call to call, since what a batch has frozen may be large: a load's lists all its accounts.
    """
    async with desk.engine.connect() as db:
        batches = await fetch(db, _BATCHES)
        for uid in known.keys() - {batch.uid for batch in batches}:
            del known[uid]
        for batch in batches:
            if batch.uid not in known:
                stored = await fetch_value(db, "SELECT frozen -> 'accounts' FROM batch WHERE id = :id", id=batch.id)
                known[batch.uid] = Accounts.model_validate(stored)
    published = False
    for batch in batches:
        async with (await desk.firm(known[batch.uid])).acquire() as firm:
            if await _publish_some(firm, broker, batch):
                published = True
            elif batch.status not in BATCH_UNDER_WAY and not await firm.fetchval(
                "SELECT EXISTS (SELECT FROM qjs.chunk WHERE batch = $1 AND unpublished)", batch.uid
            ):
                async with desk.engine.begin() as db:
                    done = "UPDATE batch SET unpublished = false WHERE id = :id AND opened = :opened"
                    await execute(db, done, id=batch.id, opened=batch.opened)
    return published
