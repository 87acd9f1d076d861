"""Sending the deliveries that are due. A delivery is marked sent only after the server has taken it."""

from datetime import timedelta

from prometheus_client import Counter
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_contracts.connections import MAIL, parse_rate
from qjs_contracts.events import Event
from qjs_contracts.masking import Masker
from qjs_infra.database import Record, execute, fetch, fetch_one, fetch_value, turn
from qjs_infra.logs import log
from qjs_infra.state import State, read_state
from qjs_infra.transitions import log_event
from qjs_infra.vault import Vault
from qjs_notifier.channels.smtp import PATIENCE_SECONDS, Declined, MailServer, Unreachable
from qjs_notifier.notice import is_resting
from qjs_notifier.reports import settle_report

_TRIES = Counter("qjs_delivery_tries_total", "Tries at sending a mail.", ["outcome"])
_MOST_IN_A_PASS = 200
_IN_HAND = timedelta(seconds=PATIENCE_SECONDS + 15)  # after which another notifier may take it

# `sent_at` is set when a delivery is taken, so that the rate holds over any number of notifiers.
_TAKE = """
UPDATE delivery SET next_at = qjs_now() + :in_hand, sent_at = qjs_now()
WHERE id = (
    SELECT id FROM delivery WHERE status = 'pending' AND next_at <= (SELECT qjs_now())
    ORDER BY next_at, id LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING id, uid, kind, run_id, recipient, subject, body, made_at
"""

_SECONDS_TO_ROOM = """
SELECT extract(epoch FROM sent_at + :period - qjs_now())::float8 FROM delivery
WHERE sent_at <= (SELECT qjs_now()) ORDER BY sent_at DESC OFFSET :amount - 1 LIMIT 1
"""

# Waits double from 2 s to a minute, or for a mail that the server put off, to a quarter of an hour. A delivery is
# given up after a day of trying; time spent disabled is not trying, hence the count.
_PUT_OFF = """
UPDATE delivery
SET tries = tries + 1, answer = :answer, sent_at = NULL,
    next_at = qjs_now() + least(interval '2 seconds' * 2 ^ least(tries, 10), CAST(:longest AS interval)),
    status = CASE WHEN :for_good OR tries >= 10 AND made_at < qjs_now() - interval '1 day' THEN 'failed' ELSE status END
WHERE status = 'pending' AND (id = :id OR :all_due AND next_at <= qjs_now())
RETURNING kind, run_id, recipient, status
"""


async def _take(db: AsyncConnection, state: State) -> Record | float | None:
    """The next delivery, or the seconds until the rate allows one."""
    connection = state.configuration.connections.get(MAIL)
    if connection and connection.rate:
        amount, period = parse_rate(connection.rate)
        await execute(db, "SELECT pg_advisory_xact_lock(7171005)")
        wait: float | None = await fetch_value(db, _SECONDS_TO_ROOM, amount=amount, period=period)
        if wait and wait > 0:
            return wait
    return await fetch_one(db, _TAKE, in_hand=_IN_HAND)


async def _sent(engine: AsyncEngine, delivery: Record, answer: str) -> None:
    async with turn(engine) if delivery.kind == "report" else engine.begin() as db:
        await execute(
            db,
            """UPDATE delivery SET status = 'sent', tries = tries + 1, answer = :answer, sent_at = qjs_now()
               WHERE id = :id""",
            id=delivery.id,
            answer=answer,
        )
        if delivery.kind == "report":
            await settle_report(db, delivery.run_id)


async def _not_sent(engine: AsyncEngine, delivery: Record, answer: str, error: Declined | Unreachable) -> None:
    log.warning("a mail was not sent", delivery=delivery.id, run=delivery.run_id, answer=answer)
    outage = isinstance(error, Unreachable)
    async with turn(engine) as db:
        put_off = await fetch(
            db,
            _PUT_OFF,
            id=delivery.id,
            answer=answer,
            all_due=outage,
            for_good=isinstance(error, Declined) and error.for_good,
            longest=timedelta(minutes=1 if outage else 15),
        )
        for row in put_off:
            if row.status == "failed":
                detail = f"mail to {row.recipient} was given up: {answer}"
                await log_event(db, Event.DELIVERY_FAILED, notice=True, detail=detail)
            if row.kind == "report" and (row.status == "failed" or not outage):
                await settle_report(db, row.run_id)


def _storable(answer: str, masker: Masker) -> str:
    return masker.text(answer)[:1000].encode(errors="replace").decode().replace("\0", "")


async def deliver(engine: AsyncEngine, vault: Vault) -> float | None:
    """Send what is due. Returns the seconds until there is more, where that is known."""
    async with engine.connect() as db:
        if not await fetch_value(db, "SELECT min(next_at) <= qjs_now() FROM delivery WHERE status = 'pending'"):
            return None
        state = await read_state(db)
        if is_resting(state, "notifier") or is_resting(state, "mail"):
            return None
        secrets = await vault.read_all(db)
    server, masker = MailServer(state.configuration.connections.get(MAIL), secrets), Masker(secrets.values())
    try:
        for _ in range(_MOST_IN_A_PASS):
            async with engine.begin() as db:
                delivery = await _take(db, state)
            if delivery is None or isinstance(delivery, float):
                return delivery
            try:
                answer = await server.send(delivery)
            except (Declined, Unreachable) as error:
                _TRIES.labels(type(error).__name__.lower()).inc()
                await _not_sent(engine, delivery, _storable(str(error), masker), error)
            else:
                _TRIES.labels("sent").inc()
                await _sent(engine, delivery, _storable(answer, masker))
        return 0
    finally:
        await server.close()
