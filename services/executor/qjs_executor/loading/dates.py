"""Dates and times as people write them."""

import calendar
import re
from contextlib import suppress
from datetime import date, datetime, time

ORDERS = {"dmy": "the day first", "mdy": "the month first", "ymd": "the year first"}
_YEARS_AHEAD = 20
_MONTHS = [name.lower() for name in calendar.month_name[1:]]
_CLOCK = r"(\d{1,2}):(\d\d)(?::(\d\d)([.,]\d{1,9})?)? ?(?:([ap])\.?m\.?)? ?(z|utc|gmt|[-+]\d\d(?::?\d\d)?)?"
_TIME = re.compile(_CLOCK, re.ASCII)
_WITH_TIME = re.compile(rf"(.+?)(?:t|,? | at )({_CLOCK})", re.ASCII)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_PART = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_DAY = re.compile(rf"{_PART}[-/., ]+{_PART}[-/., ]+{_PART}|(\d{{4}})(\d\d)(\d\d)|(\d\d?)([a-z]{{3}})(\d+)", re.ASCII)


def _tidy(text: str) -> str:
    return " ".join(text.lower().split())


def time_of(text: str) -> time | None:
    if found := _TIME.fullmatch(_tidy(text)):
        hour, minute, second, fraction, half, zone = found.groups()
        hours = int(hour)
        if half:
            hours = hours % 12 + 12 * (half == "p") if 1 <= hours <= 12 else 24
        offset = "Z" if zone and zone.isalpha() else zone or ""
        with suppress(ValueError):
            return time.fromisoformat(f"{hours:02}:{minute}:{second or '00'}{fraction or ''}{offset}")
    return None


def _day(year: str, month: str, day: str, this_year: int) -> date:
    if len(year) not in (2, 4) or len(day) > 2:
        raise ValueError(year)
    if month.isalpha():
        (number,) = (number for number, name in enumerate(_MONTHS, 1) if name.startswith(month))
    else:
        number = int(month)
    latest = this_year + _YEARS_AHEAD
    return date(int(year) if len(year) == 4 else latest - (latest - int(year)) % 100, number, int(day))


def readings(text: str, this_year: int, orders: tuple[str, ...] = ("dmy", "mdy")) -> dict[str, datetime]:
    """Its value under each of these orders in which it is a date."""
    text, clock = _WEEKDAY.sub("", _tidy(text)), time()
    if ":" in text:
        if not (both := _WITH_TIME.fullmatch(text)) or (given := time_of(both[2])) is None:
            return {}
        text, clock = both[1], given
    if not (shape := _DAY.fullmatch(text)):
        return {}
    parts = [part for part in shape.groups() if part]
    own = "ymd" if parts[0].isdecimal() and len(parts[0]) == 4 else "mdy" if parts[0].isalpha() else None
    if not own and parts[1].isalpha() and (orders != ("ymd",) or len(parts[2]) == 4):
        own = "dmy"
    found = {}
    for order in orders:
        with suppress(ValueError):
            year, month, day = (parts[(own or order).index(letter)] for letter in "ymd")
            found[order] = datetime.combine(_day(year, month, day, this_year), clock)
    return found
