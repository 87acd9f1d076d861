"""The times at which a job's schedules fall due."""

from calendar import monthrange
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import count, takewhile
from zoneinfo import ZoneInfo

from qjs_contracts.calendars import Calendar
from qjs_contracts.cron import next_cron_time
from qjs_contracts.fields import WEEKDAYS
from qjs_contracts.schedules import HOLIDAYS, Schedule
from qjs_contracts.wall_clock import first_pass, instant_of, start_of

DAY = timedelta(days=1)
INSTANT = timedelta(microseconds=1)
_HORIZON_DAYS = 366 * 9  # the longest wait for a 29 February
_INTERVALS_START = date(2001, 1, 1)  # a Monday


@dataclass(frozen=True, slots=True)
class Series:
    """One schedule, with what it inherits from its job and the installation."""

    schedule: Schedule
    zone: ZoneInfo
    calendar: Calendar
    not_before: date | None = None
    expires: date | None = None

    def next_after(self, after: datetime) -> datetime | None:
        if self.not_before:
            after = max(after, start_of(self.not_before, self.zone) - INSTANT)
        for _ in range(_HORIZON_DAYS):
            due = self._next_unbounded(after)
            if due is None:
                return None
            day = due.astimezone(self.zone).date()
            if self.expires and day > self.expires:
                return None
            if self.applies_on(day):
                return due
            after = max(due, start_of(day + DAY, self.zone) - INSTANT)
        return None

    def applies_on(self, day: date) -> bool:
        excluded = self.schedule.except_
        return (
            (self.not_before or day) <= day <= (self.expires or day)
            and WEEKDAYS[day.weekday()] not in excluded
            and day.isoformat() not in excluded
            and not (HOLIDAYS in excluded and self.calendar.is_holiday(day))
            and (self.schedule.on_days_off == "run" or self.calendar.is_working_day(day))
        )

    def _next_unbounded(self, after: datetime) -> datetime | None:
        schedule = self.schedule
        if schedule.at:
            due = instant_of(schedule.at, self.zone)
            return due if due > after else None
        if schedule.cron:
            return next_cron_time(schedule.cron, after, self.zone)
        if schedule.every and schedule.every % DAY:
            start = start_of(self.not_before or _INTERVALS_START, self.zone)
            return start + ((after - start) // schedule.every + 1) * schedule.every
        if schedule.startup:
            return None
        # From yesterday: a time that the clocks skipped may have moved past midnight.
        yesterday = after.astimezone(self.zone).date() - DAY
        times = sorted(schedule.daily or schedule.time) or [datetime.min.time()]
        for day in filter(self._falls_on, (yesterday + DAY * step for step in range(_HORIZON_DAYS))):
            for time in times:
                if (due := first_pass(datetime.combine(day, time), self.zone)) > after:
                    return due
        return None

    def _falls_on(self, day: date) -> bool:
        if self.schedule.on_days_off in ("run", "skip"):
            return self._names(day)
        step = DAY if self.schedule.on_days_off == "before" else -DAY
        days_off = takewhile(lambda other: not self.calendar.is_working_day(other), (day + step * n for n in count(1)))
        return self._names(day) or any(map(self._names, days_off))

    def _names(self, day: date) -> bool:
        schedule = self.schedule
        if schedule.every:
            return not (day - (self.not_before or _INTERVALS_START)) % schedule.every
        return (
            bool(schedule.daily)
            or WEEKDAYS[day.weekday()] in schedule.weekly
            or any(self._day_in_month(day, wanted) == day.day for wanted in schedule.monthly)
            or any(
                int(wanted[:2]) == day.month and self._day_in_month(day, int(wanted[3:])) == day.day
                for wanted in schedule.yearly
            )
        )

    def _day_in_month(self, month: date, wanted: int | str) -> int | None:
        days = range(1, monthrange(month.year, month.month)[1] + 1)
        if isinstance(wanted, int):
            return min(wanted, days[-1])
        ordered = days if wanted.startswith("first") else days[::-1]
        if not wanted.endswith("working-day"):
            return ordered[0]
        return next((day for day in ordered if self.calendar.is_working_day(month.replace(day=day))), None)


@dataclass(frozen=True, slots=True)
class Timetable:
    series: list[Series]

    def next_after(self, after: datetime) -> datetime | None:
        after = after.astimezone(UTC)
        return min((due for series in self.series if (due := series.next_after(after))), default=None)

    def times_after(self, after: datetime) -> Iterator[datetime]:
        while due := self.next_after(after):
            yield due
            after = due

    def latest(self, known: datetime, now: datetime) -> datetime:
        """The last time up to `now`, given an earlier one. Found by halving, so years of downtime cost nothing."""
        high = now
        while (due := self.next_after(known)) and due <= high:
            middle = due + (high - due) / 2
            later = self.next_after(middle)
            known, high = (later, high) if later and later <= high else (due, middle)
        return known

    def runs_at_startup(self, now: datetime) -> bool:
        return any(
            series.schedule.startup and series.applies_on(now.astimezone(series.zone).date()) for series in self.series
        )
