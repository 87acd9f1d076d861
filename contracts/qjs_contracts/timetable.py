"""The times at which a job's schedules fall due."""

from calendar import monthrange
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import count, takewhile
from zoneinfo import ZoneInfo

from qjs_contracts.calendars import Calendar
from qjs_contracts.cron import next_cron_time
from qjs_contracts.fields import WEEKDAYS
from qjs_contracts.schedules import HOLIDAYS, MONTHS, ORDINALS, Bounded, Repeat, Schedule
from qjs_contracts.wall_clock import first_pass, instant_of, start_of, wall_time

DAY = timedelta(days=1)
INSTANT = timedelta(microseconds=1)
_HORIZON_DAYS = 366 * 9  # the longest wait for a 29 February
_INTERVALS_START = date(2001, 1, 1)  # a Monday


def _first_instant(boundary: date, zone: ZoneInfo) -> datetime:
    return instant_of(boundary, zone) if isinstance(boundary, datetime) else start_of(boundary, zone)


def _last_instant(boundary: date, zone: ZoneInfo) -> datetime:
    return instant_of(boundary, zone) if isinstance(boundary, datetime) else start_of(boundary + DAY, zone) - INSTANT


def _wall_start(boundary: date, zone: ZoneInfo) -> datetime:
    if not isinstance(boundary, datetime):
        return datetime.combine(boundary, datetime.min.time())
    return wall_time(boundary, zone) if boundary.tzinfo else boundary


def _latest(next_after: Callable[[datetime], datetime | None], known: datetime, now: datetime) -> datetime:
    high = now
    while (due := next_after(known)) and due <= high:
        middle = due + (high - due) / 2
        later = next_after(middle)
        known, high = (later, high) if later and later <= high else (due, middle)
    return known


@dataclass(frozen=True, slots=True)
class Series:
    """One schedule, with what it inherits from its job and the installation."""

    schedule: Schedule
    zone: ZoneInfo
    calendar: Calendar
    not_before: date | None = None
    expires: date | None = None

    @classmethod
    def of(cls, schedule: Schedule, job: Bounded, zone: ZoneInfo, calendar: Calendar) -> "Series":
        """Where both the schedule and its job have a boundary, the narrower counts."""
        not_before, expires = schedule.not_before or job.not_before, schedule.expires or job.expires
        if schedule.not_before and job.not_before:
            not_before = max(schedule.not_before, job.not_before, key=lambda one: _first_instant(one, zone))
        if schedule.expires and job.expires:
            expires = min(schedule.expires, job.expires, key=lambda one: _last_instant(one, zone))
        return cls(schedule, zone, calendar, not_before, expires)

    def next_after(self, after: datetime) -> datetime | None:
        due = self._next_start(after)
        if self.schedule.repeat and (again := self._next_repetition(self.schedule.repeat, after)):
            return min(again, due or again)
        return due

    def applies_at(self, instant: datetime) -> bool:
        begun = not self.not_before or instant >= _first_instant(self.not_before, self.zone)
        return begun and not self._has_expired(instant) and self._applies_on(instant.astimezone(self.zone).date())

    def _has_expired(self, instant: datetime) -> bool:
        if isinstance(self.expires, datetime):
            return instant > instant_of(self.expires, self.zone)
        return self.expires is not None and instant.astimezone(self.zone).date() > self.expires

    def _next_repetition(self, repeat: Repeat, after: datetime) -> datetime | None:
        # Most schedules have had a time within the last day, which saves searching through years.
        reach = repeat.for_ or DAY * _HORIZON_DAYS
        for back in (min(DAY, reach), reach):
            if (start := self._next_start(after - back)) and start <= after:
                start = _latest(self._next_start, start, after)
                due = start + ((after - start) // repeat.every + 1) * repeat.every
                return None if (repeat.for_ and due > start + repeat.for_) or self._has_expired(due) else due
        return None

    def _next_start(self, after: datetime) -> datetime | None:
        if self.not_before:
            after = max(after, _first_instant(self.not_before, self.zone) - INSTANT)
        for _ in range(_HORIZON_DAYS):
            due = self._next_unbounded(after)
            if due is None or (self.expires and self._has_expired(due)):
                return None
            day = due.astimezone(self.zone).date()
            if self._applies_on(day):
                return due
            after = max(due, start_of(day + DAY, self.zone) - INSTANT)
        return None

    def _applies_on(self, day: date) -> bool:
        excluded = self.schedule.except_
        return (
            WEEKDAYS[day.weekday()] not in excluded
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
            start = _first_instant(self.not_before or _INTERVALS_START, self.zone)
            return start + ((after - start) // schedule.every + 1) * schedule.every
        if schedule.startup:
            return None
        # From yesterday: a time that the clocks skipped may have moved past midnight.
        yesterday = after.astimezone(self.zone).date() - DAY
        times = sorted(schedule.daily or schedule.time) or [self._counted_from.time()]
        for day in filter(self._falls_on, (yesterday + DAY * step for step in range(_HORIZON_DAYS))):
            for time in times:
                if (due := first_pass(datetime.combine(day, time), self.zone)) > after:
                    return due
        return None

    @property
    def _counted_from(self) -> datetime:
        own = self.schedule.not_before if self.schedule.interval > 1 else None
        return _wall_start(own or self.not_before or _INTERVALS_START, self.zone)

    def _falls_on(self, day: date) -> bool:
        if self.schedule.on_days_off in ("run", "skip"):
            return self._names(day)
        step = DAY if self.schedule.on_days_off == "before" else -DAY
        days_off = takewhile(lambda other: not self.calendar.is_working_day(other), (day + step * n for n in count(1)))
        return self._names(day) or any(map(self._names, days_off))

    def _names(self, day: date) -> bool:
        schedule = self.schedule
        if schedule.every:
            return not (day - self._counted_from.date()) % schedule.every
        if schedule.interval > 1:
            # Day 7 of the ordinals is a Sunday, so dividing by seven counts weeks that begin on one.
            length = 7 if schedule.weekly else 1
            if (day.toordinal() // length - self._counted_from.toordinal() // length) % schedule.interval:
                return False
        if schedule.months and MONTHS[day.month - 1] not in schedule.months:
            return False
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
        ordinal, _, weekday = wanted.partition("-")
        if weekday in WEEKDAYS:
            such_days = days[(WEEKDAYS.index(weekday) - month.replace(day=1).weekday()) % 7 :: 7]
            return such_days[-1 if ordinal == "last" else ORDINALS.index(ordinal)]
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
        return _latest(self.next_after, known, now)

    def runs_at_startup(self, now: datetime) -> bool:
        return any(series.schedule.startup and series.applies_at(now) for series in self.series)
