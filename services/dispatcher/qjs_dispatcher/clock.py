"""Noticing that time has not passed as it should: an outage, or a clock that was set."""

import time
from collections import deque
from collections.abc import Callable
from datetime import datetime, timedelta
from enum import Enum, auto

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.events import Event
from qjs_contracts.statuses import NOT_FOR_LATER, Cause
from qjs_contracts.wall_clock import spoken
from qjs_infra.database import execute, fetch_column, fetch_value
from qjs_infra.reschedule import draft_times, enact_times
from qjs_infra.state import State
from qjs_infra.transitions import EVERYTHING, log_event, skip, wake

_ABSENCE_SECONDS = 10
_DRIFT_SECONDS = 5
_JITTER_SECONDS = 0.1
_MARK_EVERY = timedelta(seconds=10)
_GAP = timedelta(seconds=60)
_SETBACK = timedelta(seconds=2)
_PUT_BACK = "the clock was put back to before its time"

_EARLY_BACKLOG = """
SELECT run.id FROM run JOIN revision ON revision.id = run.revision_id
WHERE run.id > :after AND due_at > :now AND scheduled AND attempt = 1 AND status || '' IN ('WAITING', 'DUE')
  AND definition @> '{"missed": "all"}'
"""


class Passage(Enum):
    STEADY = auto()
    ABSENT = auto()
    JUMPED = auto()


class Vigil:
    """Since when this dispatcher has watched the database's clock without a break.

    A time before that was missed, and a lease is only believed to have lapsed once a whole lease has been watched.
    """

    def __init__(self, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._monotonic = monotonic
        self._last: tuple[datetime, float] | None = None
        self._since: datetime | None = None
        self._gains: deque[tuple[datetime, float]] = deque(maxlen=100)

    def _gain(self, now: datetime) -> float:
        """How far the clock has been put ahead since it was last observed."""
        return (now - self._last[0]).total_seconds() - (self._monotonic() - self._last[1]) if self._last else 0

    def _passage(self, now: datetime) -> Passage:
        if self._last is None:
            return Passage.ABSENT
        if abs(self._gain(now)) > _DRIFT_SECONDS:
            return Passage.JUMPED
        return Passage.ABSENT if self._monotonic() - self._last[1] > _ABSENCE_SECONDS else Passage.STEADY

    def watched_since(self, now: datetime) -> datetime:
        return self._since if self._since and self._passage(now) is Passage.STEADY else now

    def watched_for(self, since: datetime, now: datetime) -> timedelta:
        """How much time has truly passed under its eyes since then. Steps too small to count as jumps are left out."""
        since = max(self.watched_since(now), since) if since <= now else self.watched_since(now)
        gains = [gain for at, gain in (*self._gains, (now, self._gain(now))) if at > since and gain > _JITTER_SECONDS]
        return now - since - timedelta(seconds=sum(gains))

    def observe(self, now: datetime) -> Passage:
        passage, self._since = self._passage(now), self.watched_since(now)
        if passage is not Passage.STEADY:
            self._gains.clear()
        elif (gain := self._gain(now)) > _JITTER_SECONDS:
            self._gains.append((now, gain))
        self._last = now, self._monotonic()
        return passage

    def interrupt(self) -> None:
        self._last = None


async def keep_time(db: AsyncConnection, state: State, passage: Passage) -> None:
    """Compare the clock with the last tick of any dispatcher."""
    now, last, zone = state.now, state.ticked_at or state.now, state.configuration.zone
    if state.ticked_at and -_SETBACK < now - last < _MARK_EVERY:
        return
    await execute(db, "UPDATE scheduler SET ticked_at = :now", now=now)
    span = f"from {spoken(last, zone)} to {spoken(now, zone)}"
    if now - last > _GAP:
        await execute(
            db,
            """UPDATE scheduler
               SET gap_from = :last, gap_to = :now, gap_after_run = (SELECT coalesce(max(id), 0) FROM run)""",
            last=last,
            now=now,
        )
        if passage is Passage.JUMPED:
            await log_event(db, Event.CLOCK_JUMPED, notice=True, detail=f"the clock jumped ahead, {span}")
        else:
            await log_event(db, Event.SCHEDULER_RETURNED, detail=f"no dispatcher ran {span}")
    elif now - last <= -_SETBACK:
        await _set_back(db, state)
        await log_event(db, Event.CLOCK_JUMPED, notice=last - now > _GAP, detail=f"the clock jumped back, {span}")


async def _set_back(db: AsyncConnection, state: State) -> None:
    """A time that has run does not run again, unless it only came because the clock had jumped ahead."""
    now = state.now
    after_run = await fetch_value(
        db,
        """UPDATE scheduler SET gap_to = NULL
           WHERE :now BETWEEN gap_from - interval '1 minute' AND gap_to RETURNING gap_after_run""",
        now=now,
    )
    if after_run is not None:
        await skip(db, await fetch_column(db, _EARLY_BACKLOG, after=after_run, now=now), Cause.MISSED, _PUT_BACK)
        # These times are still to come, and so is the record of what becomes of them.
        early = await fetch_column(
            db,
            """DELETE FROM run WHERE id > :after AND due_at > :now AND status || '' = 'SKIPPED' RETURNING id""",
            after=after_run,
            now=now,
        )
        await execute(db, "UPDATE event SET run_id = NULL, unnoticed = false WHERE run_id = ANY (:early)", early=early)
        await execute(
            db,
            f"""UPDATE run SET scheduled = NULL, due_at = :now, queued_at = :now
               WHERE id > :after AND due_at > :now AND {NOT_FOR_LATER}""",
            after=after_run,
            now=now,
        )
    await execute(db, "UPDATE job SET released_at = :now WHERE released_at > :now", now=now)
    await execute(
        db,
        """UPDATE run SET check_at = 'epoch', retry_at = NULL
           WHERE status = 'WAITING' AND check_at > :now""",
        now=now,
    )
    await execute(db, "UPDATE delivery SET next_at = :now WHERE status = 'pending' AND next_at > :now", now=now)
    await enact_times(db, await draft_times(db, state.configuration, now), now)
    await wake(db, EVERYTHING)
