"""Weekly quiet hours: `mon-fri 22:00-06:00`, `sun`, `01:00-03:00`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cache, lru_cache
from typing import Annotated
from zoneinfo import ZoneInfo

from qjs_contracts.fields import WEEKDAYS, Many, checked_by, parse_time, parse_weekday
from qjs_contracts.wall_clock import first_pass

_WINDOW = re.compile(r"([a-z, -]*)(?:(\d[\d: apm.]*)-([\d: apm.]+))?")


@dataclass(frozen=True)
class _Window:
    days: frozenset[int]
    start: time
    end: time


def _days(text: str) -> Iterator[int]:
    for part in text.split(","):
        first, _, last = part.partition("-")
        start, end = (WEEKDAYS.index(parse_weekday(word)) for word in (first, last or first))
        yield from ((start + step) % 7 for step in range((end - start) % 7 + 1))


@cache
def _window(text: str) -> _Window:
    found = _WINDOW.fullmatch(text.lower().replace("\N{EN DASH}", "-").replace("24:00", "00:00"))
    if not found or not text.strip():
        raise ValueError(f'"{text}" is not a quiet period. Write it as "mon-fri 22:00-06:00", "sun" or "01:00-03:00"')
    days = frozenset(_days(found[1].strip() or "mon-sun"))
    return _Window(days, parse_time(found[2] or "00:00"), parse_time(found[3] or "00:00"))


QuietHours = Many[Annotated[str, checked_by(_window)]]


def seconds_of_week(period: str) -> list[tuple[int, int]]:
    """Each start and end of a period, from Monday at midnight. Sunday's may end after the week does."""
    window, day = _window(period), 24 * 3600
    start, end = (one.hour * 3600 + one.minute * 60 + one.second for one in (window.start, window.end))
    return [(number * day + start, (number + (end <= start)) * day + end) for number in sorted(window.days)]


def _periods(hours: list[str], around: datetime, zone: ZoneInfo) -> list[tuple[datetime, datetime]]:
    return _week_from(tuple(hours), around.astimezone(zone).date(), zone)


@lru_cache(maxsize=1024)
def _week_from(hours: tuple[str, ...], today: date, zone: ZoneInfo) -> list[tuple[datetime, datetime]]:
    return sorted(
        (
            first_pass(datetime.combine(day, window.start), zone),
            first_pass(datetime.combine(day + timedelta(days=window.end <= window.start), window.end), zone),
        )
        for window in map(_window, hours)
        for day in (today + timedelta(days=step) for step in range(-1, 8))
        if day.weekday() in window.days
    )


def quiet_until(hours: list[str], now: datetime, zone: ZoneInfo) -> datetime | None:
    """When the quiet period that `now` lies in ends. Periods that touch count as one."""
    if not hours:
        return None
    until = now
    for start, end in _periods(hours, now, zone):
        if start <= until < end:
            until = end
    return until if until > now else None


def next_quiet(hours: list[str], now: datetime, zone: ZoneInfo) -> datetime | None:
    return next((start for start, _ in _periods(hours, now, zone) if start > now), None) if hours else None
