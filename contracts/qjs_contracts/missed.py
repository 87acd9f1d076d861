"""What becomes of the times that a job has passed since it was last looked at."""

from dataclasses import dataclass
from datetime import datetime
from itertools import islice, takewhile

from qjs_contracts.statuses import Cause
from qjs_contracts.timetable import Timetable

MOST_LISTED = 100
MOST_MADE_UP = 1000


@dataclass(frozen=True, slots=True)
class Occurrence:
    due_at: datetime
    skipped: Cause | None = None
    through: datetime | None = None
    """Set where one record stands for every time from `due_at` until just before this."""
    because: str | None = None
    """Why it is skipped, where its cause does not say."""


def occurrences(
    timetable: Timetable,
    first: datetime,
    now: datetime,
    *,
    policy: str,
    held_until: datetime | None,
    watched_since: datetime,
) -> list[Occurrence]:
    """Every time from `first` to `now`, each either to run or skipped. A long stretch is folded into one record."""
    most = MOST_MADE_UP if policy == "all" else MOST_LISTED
    times = [first, *islice(takewhile(lambda due: due <= now, timetable.times_after(first)), most + 1)]
    folded = times.pop(most) if len(times) > most + 1 else None
    if folded:
        times[-1] = timetable.latest(times[-1], now)

    def cause(due: datetime) -> Cause | None:
        if held_until and due <= held_until:
            return Cause.HELD
        if policy == "all" or (due == times[-1] and (policy == "once" or due >= watched_since)):
            return None
        return Cause.MISSED

    found = [Occurrence(due, cause(due)) for due in times]
    if folded:
        found.insert(-1, Occurrence(folded, cause(folded) or Cause.MISSED, through=times[-1]))
    return found
