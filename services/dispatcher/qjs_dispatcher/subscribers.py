"""Looking after subscribers' queues: how full they are, putting back what the broker has lost, and replays."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from datetime import datetime

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_contracts.refusal import Refused
from qjs_contracts.subscriptions import events_matching, is_wanted
from qjs_dispatcher.relay import OLDEST_UNPUBLISHED, message_of
from qjs_infra.broker import Broker
from qjs_infra.broker_admin import BrokerAdmin, BrokerAdminError
from qjs_infra.database import Record, execute, fetch, fetch_column, fetch_one, fetch_value
from qjs_infra.logs import log
from qjs_infra.replays import Page, ask_for_replay
from qjs_infra.subscribers import allow_slow_broker, put_on_broker, queue_of
from qjs_infra.transitions import events_unsettled_since

OpenAdmin = Callable[[], AbstractAsyncContextManager[BrokerAdmin]]

_LOOK_SECONDS = 2
_IDS_A_PAGE = 50_000

# Every event from before this time is on the broker. The margin is for those that the broker has yet to put on its disk.
_PUBLISHED_UP_TO = f"""
SELECT least(
    qjs_now(),
    CAST(:unsettled AS timestamptz),
    {OLDEST_UNPUBLISHED},
    (SELECT min(made_at) FROM batch WHERE unpublished)
) - interval '1 minute'
"""

_TAKE = """
SELECT *, EXISTS (SELECT FROM replay WHERE subscriber = name) AS replaying FROM subscriber
WHERE name = :name FOR NO KEY UPDATE SKIP LOCKED
"""

# What a full queue drops is not missed if a replay that has yet to begin will bring it.
_SEEN = """
UPDATE subscriber
SET waiting = :waiting, consumers = :consumers, seen_at = qjs_now(),
    read_up_to = greatest(read_up_to, CAST(:read_up_to AS timestamptz)),
    dropped_since = coalesce(dropped_since, CASE WHEN :waiting >= max_messages AND (
        SELECT bool_and(last_id IS NULL AND since <= read_up_to) FROM replay WHERE subscriber = name
    ) IS NOT TRUE THEN read_up_to END)
WHERE name = :name
"""

_PAST = """
SELECT id, uid, type, at, job_id, run_id, machine, actor, data, CAST(:installation AS uuid) AS installation FROM event
WHERE id > :after AND id <= :through AND at >= :since AND type = ANY (:types) ORDER BY id LIMIT :most
"""


async def _look(db: AsyncConnection, broker: Broker, subscriber: Record, published_up_to: datetime) -> None:
    name = subscriber.name
    if depth := await broker.depth(queue_of(name)):
        read_up_to = None if depth.waiting or subscriber.replaying else published_up_to
        await execute(db, _SEEN, name=name, waiting=depth.waiting, consumers=depth.consumers, read_up_to=read_up_to)
        return
    log.warning("the broker has lost a subscriber's queue; it is made again and refilled", subscriber=name)
    await execute(
        db, "UPDATE subscriber SET on_broker = false, waiting = 0, consumers = 0 WHERE name = :name", name=name
    )
    await ask_for_replay(db, subscriber, subscriber.read_up_to)


async def _put_back(db: AsyncConnection, open_admin: OpenAdmin, subscriber: Record) -> None:
    trouble = None
    try:
        async with open_admin() as admin:
            await put_on_broker(admin, subscriber)
    except (BrokerAdminError, Refused) as error:
        if (trouble := str(error)) != subscriber.trouble:
            log.error("a subscriber's queue cannot be made again", subscriber=subscriber.name, error=trouble)
    put_back = "UPDATE subscriber SET on_broker = :done, trouble = :trouble WHERE name = :name"
    await execute(db, put_back, name=subscriber.name, done=trouble is None, trouble=trouble)


async def keep_subscribers(engine: AsyncEngine, broker: Broker, open_admin: OpenAdmin) -> float | None:
    """A loss is committed before it is mended, so that a kill in between cannot leave a queue half made or unfilled."""
    async with engine.connect() as db:
        if not (names := await fetch_column(db, "SELECT name FROM subscriber")):
            return None
        if not broker.connected:
            return _LOOK_SECONDS
        published_up_to = await fetch_value(db, _PUBLISHED_UP_TO, unsettled=await events_unsettled_since(db))
        for name in names:
            await allow_slow_broker(db)
            if subscriber := await fetch_one(db, _TAKE, name=name):
                if subscriber.on_broker:
                    await _look(db, broker, subscriber, published_up_to)
                else:
                    await _put_back(db, open_admin, subscriber)
            await db.commit()
    return _LOOK_SECONDS


async def past_events(db: AsyncConnection, replay: Record, most: int) -> Page:
    """Events have no index on their time, so a page looks at a bounded range of ids."""
    first = await fetch_value(db, "SELECT min(id) FROM event WHERE id > :after", after=replay.after_id)
    through, patterns = min((first or replay.last_id) + _IDS_A_PAGE, replay.last_id), tuple(replay.patterns)
    events = await fetch(
        db,
        _PAST,
        installation=replay.installation,
        after=replay.after_id,
        through=through,
        since=replay.since,
        types=events_matching(patterns),
        most=most,
    )
    messages = [message for message in map(message_of, events) if is_wanted(patterns, message[0])]
    return Page(messages, events[-1].id if len(events) == most else through)
