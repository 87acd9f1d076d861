"""One alert for a trouble that goes on, reminders at growing intervals, and one word when it is over."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_infra.database import execute, fetch_one

_FIRST_REMINDER = timedelta(hours=1)
_LAST_INTERVAL = timedelta(hours=20)  # under a day, so that a daily job which keeps failing is reported daily


@dataclass(frozen=True, slots=True)
class Trouble:
    since: datetime
    seen: int


async def worth_telling(
    db: AsyncConnection, topic: str, at: datetime, *, forget_after: timedelta | None = None, anyway: bool = False
) -> Trouble | None:
    """Count one more sighting. A trouble that has no end of its own is forgotten after `forget_after` of quiet."""
    if forget_after:
        await execute(
            db, "DELETE FROM alert WHERE topic = :topic AND seen_at < :old", topic=topic, old=at - forget_after
        )
    row = await fetch_one(
        db,
        """INSERT INTO alert (topic, since, seen, seen_at, told, told_at) VALUES (:topic, :at, 1, :at, 0, :at)
           ON CONFLICT (topic) DO UPDATE SET seen = alert.seen + 1, seen_at = :at
           RETURNING since, seen, told, told_at""",
        topic=topic,
        at=at,
    )
    assert row is not None
    if (
        row.told
        and not anyway
        and abs(at - row.told_at) < min(_FIRST_REMINDER * 2 ** min(row.told - 1, 8), _LAST_INTERVAL)
    ):
        return None
    await execute(db, "UPDATE alert SET told = told + 1, told_at = :at WHERE topic = :topic", topic=topic, at=at)
    return Trouble(row.since, row.seen)


async def is_over(db: AsyncConnection, topic: str) -> Trouble | None:
    """The trouble that has just ended, if there was one."""
    row = await fetch_one(db, "DELETE FROM alert WHERE topic = :topic RETURNING since, seen", topic=topic)
    return Trouble(row.since, row.seen) if row else None
