"""Carrying events from the outbox to the broker, at least once each."""

from prometheus_client import Counter
from pydantic_core import to_json
from sqlalchemy.ext.asyncio import AsyncEngine

from qjs_contracts.advisory_locks import Advisory
from qjs_contracts.events import Event, logged_event, routing_key
from qjs_dispatcher.tally import tally
from qjs_infra.broker import Broker
from qjs_infra.database import Record, fetch, fetch_value

_PUBLISHED = Counter("qjs_events_published_total", "Events that the broker has confirmed.")

OLDEST_UNPUBLISHED = """least(
    (SELECT at FROM event WHERE unpublished AND urgent ORDER BY urgent, id LIMIT 1),
    (SELECT at FROM event WHERE unpublished AND NOT urgent ORDER BY urgent, id LIMIT 1))"""

_BATCH = 256
_LOOK_AGAIN_SECONDS = 0.05

# Publishing a short run's events costs as much as running it. So while such runs queue for slots, the events that no
# service waits for give way to them, for three seconds at most.
_IN_A_BURST = """
WITH outbox AS NOT MATERIALIZED (SELECT urgent, id, at FROM event WHERE unpublished AND NOT urgent)
SELECT (SELECT at FROM outbox ORDER BY urgent DESC, id DESC OFFSET 20 LIMIT 1) > qjs_now() - interval '0.1 seconds'
   AND (SELECT at FROM outbox ORDER BY urgent, id LIMIT 1) > qjs_now() - interval '3 seconds'
   AND EXISTS (SELECT FROM run WHERE status = 'DUE')
"""

# The mark is cleared in a transaction that commits only after the broker's confirms.
# Only the outbox's index has this order. By id alone, PostgreSQL may walk through the whole history.
_TAKE = """
WITH taken AS (
    (SELECT id FROM event WHERE unpublished AND urgent ORDER BY urgent, id LIMIT :most)
    UNION ALL
    (SELECT id FROM event WHERE unpublished AND NOT urgent ORDER BY urgent, id LIMIT :most_plain)
    LIMIT :most
)
UPDATE event SET unpublished = false WHERE id = ANY (ARRAY(SELECT id FROM taken))
RETURNING event.id, uid, type, at, job_id, run_id, machine, actor, data, (SELECT installation FROM scheduler)
"""


def message_of(event: Record) -> tuple[str, str, bytes]:
    key = routing_key(event.type, event.data["name"] if event.type == Event.ROW_FOUND else event.machine)
    return key, str(event.uid), to_json(logged_event(event.installation, event._mapping))


async def relay(engine: AsyncEngine, broker: Broker) -> float | None:
    """Publish the next events. One dispatcher relays at a time, so that they keep their order."""
    async with engine.begin() as db:
        if not await fetch_value(db, f"SELECT pg_try_advisory_xact_lock({Advisory.RELAY})"):
            return _LOOK_AGAIN_SECONDS
        in_a_burst = await fetch_value(db, _IN_A_BURST)
        events = sorted(await fetch(db, _TAKE, most=_BATCH, most_plain=0 if in_a_burst else _BATCH))
        if events:
            await broker.publish([message_of(event) for event in events])
    _PUBLISHED.inc(len(events))
    tally(events)
    return 0 if len(events) == _BATCH else _LOOK_AGAIN_SECONDS if in_a_burst else None
