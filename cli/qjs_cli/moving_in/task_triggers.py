"""The triggers of a Windows task, as schedules."""

from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

from qjs_cli.moving_in.drafts import UNSCHEDULED, Draft, Move, Stored
from qjs_cli.moving_in.task_elements import Element
from qjs_contracts.durations import LONGEST, duration_in_words, format_duration
from qjs_contracts.fields import format_time, parse_weekday
from qjs_contracts.refusal import Refused
from qjs_contracts.schedules import MONTHS, ORDINALS, parse_month
from qjs_contracts.timetable import DAY
from qjs_contracts.wall_clock import instant_of, wall_time

_HOUR = timedelta(hours=1)
_EARLIEST, _LAST_YEAR = datetime.fromisoformat("1971-01-01"), 2998
_PATTERNS = ("ScheduleByDay", "ScheduleByWeek", "ScheduleByMonth", "ScheduleByMonthDayOfWeek")
_KNOWN = {"Enabled", "StartBoundary", "EndBoundary", "Repetition", "ExecutionTimeLimit", "RandomDelay", "Delay"}


class _NoSchedule(Exception):
    """Why a trigger cannot be carried over."""


def _named(parent: Element, parse: Callable[[str], str]) -> list[str]:
    try:
        return list(dict.fromkeys(parse(child.tag) for child in parent.children))
    except ValueError as error:
        raise Refused(f"{parent.place}: {error}.") from None


def _some(items: list[str], what: str) -> list[str]:
    if not items:
        raise _NoSchedule(f"the trigger names no {what}")
    return items


def _fixed_zone(start: datetime, offset: timedelta) -> tuple[datetime, str]:
    """A time with an offset keeps it all year. Zones of fixed offset come in whole hours: one that keeps the date."""
    for hours in (offset // _HOUR, -(-offset // _HOUR)):
        moved = start + (hours * _HOUR - offset)
        if moved.date() == start.date() and -12 <= hours <= 14:
            return moved.replace(tzinfo=None), f"Etc/GMT{-hours:+}" if hours else "UTC"
    raise _NoSchedule(f"no time zone has the offset of {timezone(offset)}")


def _since_1971(start: datetime, period: timedelta) -> datetime:
    """Scripts write such dates as 1899-12-30 for "always"."""
    return start if start >= _EARLIEST else _EARLIEST + (start - _EARLIEST) % period


def _by_month(pattern: Element, start: datetime) -> Stored:
    months = _some(_named(pattern["Months"], parse_month), "month") if pattern.has("Months") else list(MONTHS)
    chosen = {"months": months} if len(months) < 12 else {}
    if pattern.tag == "ScheduleByMonthDayOfWeek":
        weeks = [
            "last" if week.text.lower() == "last" else ORDINALS[week.number(4) - 1]
            for week in pattern["Weeks"].children
        ]
        weekdays = _some(_named(pattern["DaysOfWeek"], parse_weekday), "day")
        days = [f"{week}-{day}" for week in _some(weeks, "week") for day in weekdays]
    else:
        days = [
            "last" if day.text.lower() == "last" else str(day.number(31)) for day in pattern["DaysOfMonth"].children
        ]
    if not {"29", "30", "31"}.isdisjoint(days):
        # Windows passes over a month that lacks the day, as cron does, where `monthly` would take its last.
        fields = [
            start.minute,
            start.hour,
            ",".join(days).replace("last", "L"),
            ",".join(chosen.get("months", "*")),
            "*",
        ]
        return {"cron": " ".join(map(str, [start.second, *fields] if start.second else fields))}
    written = [int(day) if day.isdecimal() else day for day in _some(days, "day")]
    return {"monthly": written, **chosen, "time": format_time(start.time())}


def _by_calendar(trigger: Element, start: datetime, draft: Draft) -> Stored:
    pattern = next((child for child in trigger.children if child.tag in _PATTERNS), None)
    if pattern is None:
        raise _NoSchedule("the CalendarTrigger says nothing of its days")
    interval, time = 1, format_time(start.time())
    schedule: Stored
    if pattern.tag == "ScheduleByDay":
        schedule, interval = {"daily": time}, pattern["DaysInterval"].number(365, default=1)
    elif pattern.tag == "ScheduleByWeek":
        days = _some(_named(pattern["DaysOfWeek"], parse_weekday), "day")
        schedule, interval = {"weekly": days, "time": time}, pattern["WeeksInterval"].number(52, default=1)
        if interval > 1 and any((day == "sun") != (start.isoweekday() == 7) for day in days):
            draft.note("its weeks are taken to begin on Sunday. Compare `qjs next` with Windows", pattern.place)
    else:
        schedule = _by_month(pattern, start)
    if interval > 1:
        schedule["interval"] = interval
    every, length = _repetition(trigger)
    if every:
        schedule["repeat"] = {"every": format_duration(every)} | ({"for": format_duration(length)} if length else {})
    return schedule | {"not_before": _since_1971(start, 7 * interval * DAY).date().isoformat()}


def _repetition(trigger: Element) -> tuple[timedelta | None, timedelta | None]:
    every, length = (trigger["Repetition"][tag].duration() for tag in ("Interval", "Duration"))
    if every > LONGEST:
        raise trigger["Repetition"]["Interval"].refusal("an interval that Windows takes")
    # PowerShell says "indefinitely" with the longest time that it has.
    return None if length and length < every else every or None, length if length and length < LONGEST else None


def _schedule(trigger: Element, move: Move, draft: Draft) -> Stored:
    start, end = trigger["StartBoundary"].moment(), trigger["EndBoundary"].moment()
    if start and start.year > _LAST_YEAR:
        raise _NoSchedule(f"the trigger begins in the year {start.year}")
    if end and end.year < _EARLIEST.year:
        raise _NoSchedule(f"the trigger ended in the year {end.year}")
    end = end if end and end.year <= _LAST_YEAR else None
    zone, own_zone = move.clock, {}
    if start and (offset := start.utcoffset()) is not None:
        start, own_zone["zone"] = _fixed_zone(start, offset)
        zone = ZoneInfo(own_zone["zone"])
        end = end and wall_time(instant_of(end, move.clock), zone)
    every, length = _repetition(trigger)
    schedule: Stored | None
    if trigger.tag == "BootTrigger":
        schedule = {"startup": True} | ({"not_before": start.isoformat()} if start and start >= _EARLIEST else {})
        if every:
            draft.note(
                f"the repetition every {duration_in_words(every)} after a boot is left out", trigger["Repetition"].place
            )
    elif start is None:
        raise _NoSchedule(f"the {trigger.tag} has no StartBoundary")
    elif trigger.tag == "CalendarTrigger":
        schedule = _by_calendar(trigger, start, draft)
    elif every:
        schedule = {"every": format_duration(every), "not_before": _since_1971(start, every).isoformat()}
        if length:
            last = start + length // every * every
            if every % DAY and start >= _EARLIEST:
                # With its offset, since the last time may lie in an hour that the clocks repeat.
                last = (instant_of(start, zone) + (last - start)).astimezone(zone)
            end = min(end or last, last, key=lambda moment: instant_of(moment, zone))
    elif start < _EARLIEST or not (schedule := move.once(start, zone)):
        raise _NoSchedule(f"its single time, {start}, has passed")
    elif end and instant_of(end, zone) < instant_of(start, zone):
        raise _NoSchedule("the trigger ends before it begins")
    elif own_zone and "at" in schedule:
        return {"at": trigger["StartBoundary"].text}
    else:
        return schedule | own_zone
    if end and instant_of(end, zone) < move.now:
        draft.note(f"the trigger ended on {end.date()}, and has no time left", trigger.place)
    return schedule | ({"expires": end.isoformat()} if end else {}) | own_zone


def add_trigger(trigger: Element, move: Move, draft: Draft) -> bool:
    """Returns whether it has become a schedule."""
    try:
        if trigger.tag not in ("TimeTrigger", "CalendarTrigger", "BootTrigger"):
            raise _NoSchedule(f"qjs has nothing like the {trigger.tag}")
        if not trigger["Enabled"].flag(default=True):
            raise _NoSchedule(f"the {trigger.tag} is disabled")
        schedule = _schedule(trigger, move, draft)
    except (_NoSchedule, OverflowError) as cause:
        draft.note(f"{cause}, {UNSCHEDULED}", trigger.place)
        return False
    for delay in (trigger["RandomDelay"], trigger["Delay"]):
        if delay.duration():
            draft.note(f"the {delay.tag} of {duration_in_words(delay.duration())} is left out", delay.place)
    if (stop := trigger["Repetition"]["StopAtDurationEnd"]).flag() and _repetition(trigger)[1]:
        draft.note("StopAtDurationEnd is left out: a run goes on past the end of the repetition", stop.place)
    for child in trigger.children:
        if child.tag not in _KNOWN and child.tag not in _PATTERNS:
            draft.note(f"the trigger's {child.tag} is left out", child.place)
    return draft.add_schedule(schedule, trigger.place)
