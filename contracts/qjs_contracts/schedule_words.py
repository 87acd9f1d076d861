"""A schedule, said in words."""

import calendar
from collections.abc import Iterable
from datetime import date, datetime, timedelta

from qjs_contracts.cron import cron_in_words
from qjs_contracts.durations import duration_in_words
from qjs_contracts.fields import WEEKDAYS, format_time
from qjs_contracts.schedules import MONTHS, Repeat
from qjs_contracts.timetable import Series, Timetable
from qjs_contracts.wall_clock import instant_of, spoken

_DAYS_OFF = {
    "skip": "on working days only",
    "before": "or the working day before if that is a day off",
    "after": "or the working day after if that is a day off",
}


def listed(words: Iterable[str], joint: str = "and") -> str:
    *most, last = words
    return f"{', '.join(most)} {joint} {last}" if most else last


def _weekday(short: str) -> str:
    return calendar.day_name[WEEKDAYS.index(short)]


def _day_of_month(day: int | str) -> str:
    if isinstance(day, str):
        ordinal, _, weekday = day.partition("-")
        if weekday in WEEKDAYS:
            return f"the {ordinal} {_weekday(weekday)}"
        return f"the {day.replace('-', ' ')}" if "-" in day else f"the {day} day"
    return f"day {day}" + (" (the last day in a shorter month)" if day > 28 else "")


def _day_of_year(text: str) -> str:
    day = date.fromisoformat(f"2000-{text}")
    return f"{day.day} {day:%B}" + (" (the 28th outside leap years)" if text == "02-29" else "")


def _every(interval: timedelta) -> str:
    length = duration_in_words(interval)
    return f"every {length.removeprefix('1 ') if length.count(' ') == 1 else length}"


def _again(repeat: Repeat) -> str:
    return f"then {_every(repeat.every)}" + (f" for {duration_in_words(repeat.for_)}" if repeat.for_ else "")


def _boundary(boundary: date, series: Series) -> str:
    return spoken(instant_of(boundary, series.zone), series.zone) if isinstance(boundary, datetime) else str(boundary)


def _when(series: Series) -> str:
    schedule = series.schedule
    if schedule.startup:
        return "whenever its machine comes online"
    if schedule.at:
        return f"once, at {spoken(instant_of(schedule.at, series.zone), series.zone)}"
    if schedule.every:
        return _every(schedule.every)
    if schedule.cron:
        return f"{cron_in_words(schedule.cron)} ({series.zone.key})"
    if schedule.weekly:
        weeks = f"{schedule.interval} weeks on " if schedule.interval > 1 else ""
        days = f"every {weeks}{listed(map(_weekday, schedule.weekly))}"
    elif schedule.monthly:
        months = [calendar.month_name[MONTHS.index(month) + 1] for month in schedule.months] or ["month"]
        days = f"every {listed(months)} on {listed(map(_day_of_month, schedule.monthly))}"
    elif schedule.yearly:
        days = f"every year on {listed(map(_day_of_year, schedule.yearly))}"
    else:
        days = _every(timedelta(days=schedule.interval))
    return f"{days} at {listed(map(format_time, sorted(schedule.daily or schedule.time)))} ({series.zone.key})"


def _series_in_words(series: Series) -> str:
    excluded = [f"{_weekday(day)}s" if day in WEEKDAYS else day for day in series.schedule.except_]
    parts = [
        _when(series),
        _again(series.schedule.repeat) if series.schedule.repeat else None,
        _DAYS_OFF.get(series.schedule.on_days_off),
        f"except {listed(excluded)}" if excluded else None,
        f"from {_boundary(series.not_before, series)}" if series.not_before else None,
        f"until {_boundary(series.expires, series)}" if series.expires else None,
    ]
    return ", ".join(filter(None, parts))


def in_words(timetable: Timetable, parents: list[str]) -> str:
    scheduled = "; and ".join(map(_series_in_words, timetable.series))
    if not parents:
        return scheduled or "on request"
    done = f"{listed(parents)} {'has' if len(parents) == 1 else 'have'} succeeded"
    return f"{scheduled}, once {done}" if scheduled else f"whenever {done}"
