"""Recording what became of a delivery. It is marked sent only after the server has taken it."""

from datetime import timedelta

from prometheus_client import Counter
from sqlalchemy.ext.asyncio import AsyncEngine

from qjs_contracts.events import Event
from qjs_contracts.masking import Masker
from qjs_infra.database import Holder, Record, fetch
from qjs_infra.logs import log, log_run
from qjs_infra.transitions import log_event
from qjs_notifier.channels.answers import NotSent, Unreachable

_TRIES = Counter("qjs_delivery_tries_total", "Tries at sending a mail or a webhook.", ["outcome"])
_TRIES.labels("sent"), _TRIES.labels("declined")  # from 0, so that the first shows as an increase

# Waits double from 2 s to a minute or, for one that the server put off, to a quarter of an hour. A delivery is given up
# after a day of trying; time spent disabled is not trying, hence the count. In an outage, all that is due for that
# server waits together.
_PUT_OFF = """
UPDATE delivery
SET tries = tries + 1, answer = :answer,
    next_at = qjs_now() + least(interval '2 seconds' * 2 ^ least(tries, 10), CAST(:longest AS interval)),
    status = CASE WHEN :for_good OR tries >= 10 AND made_at < qjs_now() - interval '1 day' THEN 'failed' ELSE status END
WHERE status = 'pending' AND (id = :id OR :outage AND next_at <= (SELECT qjs_now())
    AND CASE :kind WHEN 'webhook' THEN kind = 'webhook' AND recipient = :recipient ELSE kind <> 'webhook' END)
RETURNING recipient, subject, status
"""

_STILL_WANTED = """
SELECT status = 'pending' AND NOT EXISTS (
    SELECT FROM switch WHERE name IN ('notifier', CASE kind WHEN 'webhook' THEN 'webhooks' ELSE 'mail' END))
FROM delivery WHERE id = $1
"""

_MARK_SENT = f"""
WITH marked AS (UPDATE delivery SET status = 'sent', tries = tries + 1, answer = $3, sent_at = qjs_now() WHERE id = $2)
{_STILL_WANTED}
"""


async def is_still_wanted(holder: Holder, delivery: Record) -> bool:
    """Deliveries are read by the hundred, and whoever stops a wrong mailing wants not one more of it to go."""
    return bool(await holder(_STILL_WANTED, delivery.id))


def _storable(answer: str, masker: Masker) -> str:
    return masker.text(answer)[:1000].encode(errors="replace").decode().replace("\0", "")


async def mark_sent(
    holder: Holder, delivery: Record, answer: str, masker: Masker, following: Record | None = None
) -> bool:
    """Through the connection that holds the right to send, so that a notifier which has lost that right stops.

    Returns whether the following delivery is still wanted, which saves that one a trip to the database.
    """
    is_wanted = await holder(_MARK_SENT, following.id if following else None, delivery.id, _storable(answer, masker))
    _TRIES.labels("sent").inc()
    log_run("a delivery was sent", delivery.run_id, delivery=delivery.id, kind=delivery.kind)
    return bool(is_wanted)


async def put_off(engine: AsyncEngine, delivery: Record, error: NotSent, masker: Masker) -> None:
    answer, outage = _storable(str(error), masker), isinstance(error, Unreachable)
    _TRIES.labels(type(error).__name__.lower()).inc()
    log.warning("a delivery did not go", delivery=delivery.id, run=delivery.run_id, kind=delivery.kind, answer=answer)
    async with engine.begin() as db:
        which = {"id": delivery.id, "kind": delivery.kind, "recipient": delivery.recipient, "outage": outage}
        longest = timedelta(minutes=1 if outage else 15)
        rows = await fetch(db, _PUT_OFF, answer=answer, for_good=error.for_good, longest=longest, **which)
        # A webhook for DeliveryFailed that fails must not make another.
        if failed := [row for row in rows if row.status == "failed" and row.subject != Event.DELIVERY_FAILED]:
            others = f" and {len(failed) - 1:,} more" if len(failed) > 1 else ""
            detail = f"the delivery to {failed[0].recipient}{others} was given up: {answer}"
            await log_event(db, Event.DELIVERY_FAILED, notice=True, detail=detail)
