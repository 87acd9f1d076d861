"""The forms that a schedule takes."""

import calendar
from datetime import date, datetime, time, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)

from qjs_contracts.cron import check_cron
from qjs_contracts.fields import (
    TEXT,
    WEEKDAYS,
    Duration,
    Many,
    Moment,
    Name,
    Strict,
    TimeOfDay,
    UsuallyOne,
    Weekday,
    Zone,
    parse_day,
    parse_moment,
    parse_weekday,
    problem_at,
)

FORMS = ("daily", "weekly", "monthly", "yearly", "every", "cron", "at", "startup")
NAMED_DAYS = ("first", "last", "first-working-day", "last-working-day")
ORDINALS = ("first", "second", "third", "fourth", "last")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
HOLIDAYS = "holidays"
_NTH_WEEKDAYS = [f"{ordinal}-{weekday}" for ordinal in ORDINALS for weekday in WEEKDAYS]
_DAY_EXAMPLES = {"weekly": "tue", "monthly": "15", "yearly": '"01-31"'}


def _day_of_month(given: Any) -> int | str:
    word = "-".join(str(given).lower().replace("_", " ").split())
    if word in NAMED_DAYS:
        return word
    if word.isdecimal() and 1 <= int(word) <= 31:
        return int(word)
    ordinal, _, weekday = word.partition("-")
    if ordinal in ORDINALS and weekday[:3] in WEEKDAYS:
        return f"{ordinal}-{parse_weekday(weekday)}"
    raise ValueError(
        f'"{given}" is not a day of the month. Use 1 to 31, or {", ".join(NAMED_DAYS)}, or the like of second-tue'
    )


def parse_month(given: Any) -> str:
    word = str(given).strip().lower()
    for number, short in enumerate(MONTHS, 1):
        if word.lstrip("0") == str(number) or (
            word[:3] == short and calendar.month_name[number].lower().startswith(word)
        ):
            return short
    raise ValueError(f'"{given}" is not a month. Use jan to dec, or 1 to 12')


def _boundary(given: Any) -> date:
    return parse_moment(given) if ":" in str(given) else parse_day(given)


def _as_moment(boundary: date, time_of_day: time) -> datetime:
    return boundary if isinstance(boundary, datetime) else datetime.combine(boundary, time_of_day)


def _day_of_year(given: str) -> str:
    try:
        month, day = map(int, given.split("-"))
        return f"{date(2000, month, day):%m-%d}"
    except (ValueError, OverflowError):
        raise ValueError(f'"{given}" is not a day of the year. Write month and day, as in "01-31"') from None


def _excluded(given: str) -> str:
    if given.lower() in (HOLIDAYS, "holiday"):
        return HOLIDAYS
    return parse_day(given).isoformat() if given[:1].isdigit() else parse_weekday(given)


DayOfMonth = Annotated[
    int | str,
    BeforeValidator(_day_of_month),
    WithJsonSchema(
        {"anyOf": [{"type": "integer", "minimum": 1, "maximum": 31}, {"enum": [*NAMED_DAYS, *_NTH_WEEKDAYS]}]}
    ),
]
Boundary = Annotated[date, PlainValidator(_boundary), PlainSerializer(lambda boundary: boundary.isoformat()), TEXT]
"""A whole day or, as a datetime, one instant."""


class Bounded(Strict):
    """What a job says for all of its schedules, and a schedule may say for itself."""

    zone: Zone | None = Field(None, description="The time zone, such as America/New_York.")
    calendar: Name | None = Field(None, description="Which of `calendars` gives holidays and working days.")
    not_before: Boundary | None = Field(None, description="The first day, or date and time, at which it applies.")
    expires: Boundary | None = Field(None, description="The last day, or date and time, at which it applies.")

    @model_validator(mode="after")
    def _begins_before_it_ends(self) -> Self:
        if self.not_before and self.expires:
            first, last = _as_moment(self.not_before, time.min), _as_moment(self.expires, time.max)
            if not (first.tzinfo and last.tzinfo):
                first, last = first.replace(tzinfo=None), last.replace(tzinfo=None)
            if last < first:
                raise problem_at("expires", f"{self.expires} is earlier than not_before, {self.not_before}")
        return self


class Repeat(Strict):
    """Further times after each time of a schedule. They begin anew at its next time."""

    every: Duration = Field(description="The time between them.")
    for_: Duration | None = Field(None, alias="for", description="For how long. A time at its very end counts.")

    @model_validator(mode="after")
    def _repeats(self) -> Self:
        if self.every < timedelta(seconds=1):
            raise problem_at("every", "the shortest interval is 1s")
        if self.for_ is not None and self.for_ < self.every:
            raise problem_at("for", "this is shorter than `every`, so nothing would be repeated")
        return self


class Schedule(Bounded):
    """When a job falls due."""

    daily: UsuallyOne[TimeOfDay] = Field([], description="Every day, at this time or these times.")
    weekly: UsuallyOne[Weekday] = Field([], description="On these days of the week, at `time`.")
    monthly: UsuallyOne[DayOfMonth] = Field([], description="On these days of the month, at `time`.")
    yearly: UsuallyOne[Annotated[str, AfterValidator(_day_of_year)]] = Field([], description="On MM-DD, at `time`.")
    time: UsuallyOne[TimeOfDay] = Field([], description="The time of day for weekly, monthly and yearly.")
    every: Duration | None = Field(None, description="At a fixed interval, such as 10s or 2h.")
    cron: Annotated[str, AfterValidator(check_cron)] | None = Field(None, description="A cron expression.")
    at: Moment | None = Field(None, description="Once, at this date and time.")
    startup: bool = Field(False, description="Whenever the job's machine comes online.")
    interval: int = Field(1, ge=1, le=365, description="With daily or weekly: every nth day or week from `not_before`.")
    months: Many[Annotated[str, BeforeValidator(parse_month)]] = Field(
        [], description="With monthly: only these months."
    )
    repeat: Repeat | None = Field(None, description="Runs again after each of its times, as in {every: 15m, for: 8h}.")
    except_: Many[Annotated[str, AfterValidator(_excluded)]] = Field(
        [], alias="except", description="Weekdays, dates or `holidays` on which it does not run."
    )
    on_days_off: Literal["run", "skip", "before", "after"] = Field(
        "run", description="On a weekend or holiday: run, skip, or move to the working day before or after."
    )

    @property
    def is_daily(self) -> bool:
        """It falls due every day, or more often, but for the days that it leaves out."""
        if self.cron:
            fields = self.cron.split()
            return fields[0] in ("@daily", "@midnight", "@hourly") or (
                fields[-3:-1] == ["*", "*"] and not fields[-1].isalnum()
            )
        return (bool(self.daily) and self.interval == 1) or (self.every is not None and self.every <= timedelta(days=1))

    @property
    def is_frequent(self) -> bool:
        """It falls due every hour, or more often."""
        if self.cron:
            return self.cron == "@hourly" or self.cron.split()[-4:-3] == ["*"]
        interval = self.repeat.every if self.repeat else self.every
        return interval is not None and interval <= timedelta(hours=1)

    @model_validator(mode="before")
    @classmethod
    def _names_its_day(cls, given: Any) -> Any:
        for form, example in _DAY_EXAMPLES.items():
            day = given.get(form, form) if isinstance(given, dict) else form
            if given == form or str(day).lower() in ("none", "", "[]", "true"):
                raise ValueError(f'a {form} schedule needs its day, as in {{{form}: {example}, time: "06:00"}}')
        return given

    @model_validator(mode="after")
    def _is_one_form(self) -> Self:
        forms = [form for form in FORMS if getattr(self, form) not in (None, [], False)]
        if len(forms) != 1:
            found = f"has {' and '.join(forms)}; make them a list of schedules" if forms else "has none"
            raise ValueError(f"a schedule needs exactly one of {', '.join(FORMS)}, and this {found}")
        form = forms[0]
        if form in _DAY_EXAMPLES and not self.time:
            raise problem_at(form, f'a {form} schedule needs its time of day, as in time: "06:00"')
        if self.time and form not in _DAY_EXAMPLES:
            raise problem_at("time", f"time goes with weekly, monthly or yearly, not with {form}")
        if self.every is not None and self.every < timedelta(seconds=1):
            raise problem_at("every", "the shortest interval is 1s")
        if self.on_days_off in ("before", "after") and form not in _DAY_EXAMPLES:
            raise problem_at("on_days_off", f"only a weekly, monthly or yearly day can move; use skip with {form}")
        if self.interval > 1 and form not in ("daily", "weekly"):
            raise problem_at("interval", f"interval goes with daily or weekly, not with {form}")
        if self.interval > 1 and not self.not_before:
            raise problem_at("interval", "interval is counted from not_before, so this schedule needs one")
        if self.months and form != "monthly":
            raise problem_at("months", f"months goes with monthly, not with {form}")
        if self.repeat and form in ("every", "at", "startup"):
            raise problem_at("repeat", f"repeat cannot go with {form}. Use every, with not_before and expires")
        return self
