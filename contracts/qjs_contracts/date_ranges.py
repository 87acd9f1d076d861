"""Periods that a report covers, such as LAST7DAYS."""

import re
from contextlib import suppress
from datetime import date, timedelta

_DAY = timedelta(days=1)
_MONTHS = {"MONTH": 1, "QUARTER": 3, "YEAR": 12}
_SHORT = {f"{unit[0]}TD": f"{unit}TODATE" for unit in ("WEEK", *_MONTHS)}


def _period(unit: str, day: date) -> tuple[date, date]:
    if unit == "WEEK":
        return (monday := day - day.weekday() * _DAY), monday + 6 * _DAY
    first = (day.month - 1) // _MONTHS[unit] * _MONTHS[unit]
    years, following = divmod(first + _MONTHS[unit], 12)
    return date(day.year, first + 1, 1), date(day.year + years, following + 1, 1) - _DAY


def date_range(given: str, today: date) -> tuple[date, date]:
    """Its first and its last day."""
    word = re.sub(r"[\s_]", "", given).upper()
    word = _SHORT.get(word, word)
    if word in ("TODAY", "YESTERDAY", "TOMORROW"):
        return (day := today + {"TODAY": 0, "YESTERDAY": -1, "TOMORROW": 1}[word] * _DAY), day
    if found := re.fullmatch(r"(LAST|NEXT)([1-9]\d{0,4})DAYS?", word):
        days = int(found[2]) * _DAY
        return (today - days, today - _DAY) if found[1] == "LAST" else (today + _DAY, today + days)
    if found := re.fullmatch(r"(THIS|LAST|NEXT)(WEEK|MONTH|QUARTER|YEAR)", word):
        first, last = _period(found[2], today)
        return _period(found[2], {"THIS": today, "LAST": first - _DAY, "NEXT": last + _DAY}[found[1]])
    if found := re.fullmatch(r"(WEEK|MONTH|QUARTER|YEAR)TODATE", word):
        return _period(found[1], today)[0], today
    with suppress(ValueError):
        start, _, end = word.partition("..")
        first, last = date.fromisoformat(start), date.fromisoformat(end or start)
        if first <= last < date.max:
            return first, last
    raise ValueError(
        f'"{given[:80]}" is not a date range. Write TODAY, YESTERDAY, LAST7DAYS, NEXT30DAYS, THISWEEK, LASTMONTH, '
        "LASTQUARTER, YTD or the like, or 2027-01-01..2027-01-31 with the earlier day first"
    )
