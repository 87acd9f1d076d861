"""Sending a subscriber past events again, a page at a time and no faster than it reads, so that its queue drops none."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_contracts.events import Event
from qjs_contracts.subscriptions import events_matching
from qjs_infra.broker import Broker
from qjs_infra.database import Record, execute, fetch_column, fetch_one, fetch_value
from qjs_infra.subscribers import CHANNEL, allow_slow_broker, queue_of, replay_exchange_of

Source = Literal["event", "batch"]

_PAGE = 256
_BETWEEN_PAGES, _WHILE_FULL = 0.02, 0.5

# A replay that is under way starts again, from the earlier of the two times.
_ASK = """
WITH asked AS (
    INSERT INTO replay (subscriber, source, since) SELECT :name, unnest(CAST(:sources AS text[])), :since
    ON CONFLICT (subscriber, source)
    DO UPDATE SET since = least(replay.since, excluded.since), after_id = 0, after_match = 0, last_id = NULL
)
UPDATE subscriber
SET read_up_to = least(read_up_to, :since), dropped_since = CASE WHEN dropped_since < :since THEN dropped_since END
WHERE name = :name
"""

_TAKE = """
SELECT replay.*, patterns, max_messages, installation FROM replay JOIN subscriber ON name = subscriber, scheduler
WHERE subscriber = :name AND source = :source AND on_broker FOR UPDATE OF replay SKIP LOCKED
"""

_THIS = "subscriber = :name AND source = :source"


@dataclass(frozen=True, slots=True)
class Page:
    """Messages, and how far the replay has got with them."""

    messages: list[tuple[str, str, bytes]]
    after_id: int
    after_match: int = 0


Reader = Callable[[AsyncConnection, Record, int], Awaitable[Page]]
"""Gives at most so many of a replay's next messages."""


async def ask_for_replay(db: AsyncConnection, subscriber: Record, since: datetime) -> None:
    sources = {"batch" if one == Event.ACCOUNT_TRIGGERED else "event" for one in events_matching(subscriber.patterns)}
    await execute(db, _ASK, name=subscriber.name, sources=sorted(sources), since=since)
    await execute(db, f"NOTIFY {CHANNEL}")


async def _send_page(db: AsyncConnection, broker: Broker, name: str, source: Source, read: Reader) -> bool:
    """False when it has to wait. The place moves on only once the broker has confirmed the page."""
    this = {"name": name, "source": source}
    await allow_slow_broker(db)
    if (replay := await fetch_one(db, _TAKE, **this)) is None:
        return False
    if replay.last_id is not None and replay.after_id >= replay.last_id:
        await execute(db, f"DELETE FROM replay WHERE {_THIS}", **this)
        return True
    # The other half of the queue is for the events that go on happening, and for the other source.
    depth = await broker.depth(queue_of(name))
    if depth is None or (room := replay.max_messages // 2 - depth.waiting) <= 0:
        return False
    if replay.last_id is None:
        # Only now, so that it also covers what a full queue has dropped since the replay was asked for.
        last = await fetch_value(db, f"SELECT coalesce(max(id), 0) FROM {source}")
        await execute(db, f"UPDATE replay SET last_id = :last WHERE {_THIS}", last=last, **this)
        return True
    page = await read(db, replay, min(room, _PAGE, replay.max_messages // 4))
    await broker.publish(page.messages, replay_exchange_of(name))
    moved = f"UPDATE replay SET after_id = :id, after_match = :match WHERE {_THIS}"
    await execute(db, moved, id=page.after_id, match=page.after_match, **this)
    return True


async def replay_some(engine: AsyncEngine, broker: Broker, source: Source, read: Reader) -> float | None:
    """A page for each subscriber that has a replay from this source, and room for it."""
    async with engine.connect() as db:
        names = await fetch_column(db, "SELECT subscriber FROM replay WHERE source = :source", source=source)
        went_on = False
        for name in names if broker.connected else []:
            went_on |= await _send_page(db, broker, name, source, read)
            await db.commit()
    return _BETWEEN_PAGES if went_on else _WHILE_FULL if names else None
