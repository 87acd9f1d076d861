"""From the time on a wall clock to instants, on the days when the clocks change.

Every instant in qjs is in UTC: Python compares and subtracts two times of one zone by their wall clocks.
"""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo


def wall_time(instant: datetime, zone: ZoneInfo) -> datetime:
    return instant.astimezone(zone).replace(tzinfo=None, fold=0)


def passes(wall: datetime, zone: ZoneInfo) -> list[datetime]:
    """The instants at which clocks show `wall`: none in a skipped hour, two in a repeated one."""
    first, second = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    return [first] if first == second else [first, second] if first < second else []


def first_pass(wall: datetime, zone: ZoneInfo) -> datetime:
    """Debian cron's rule for a fixed time: once in a repeated hour, and at the end of a skipped one."""
    while not (instants := passes(wall, zone)):
        wall = wall.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return instants[0]


def start_of(day: date, zone: ZoneInfo) -> datetime:
    return first_pass(datetime.combine(day, time()), zone)


def instant_of(moment: datetime, zone: ZoneInfo) -> datetime:
    """A time as someone wrote it: with its own offset, or else in `zone`."""
    return moment.astimezone(UTC) if moment.tzinfo else first_pass(moment, zone)


def spoken(instant: datetime, zone: ZoneInfo) -> str:
    """An instant as it stands in a sentence."""
    return f"{instant.astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"
