"""The forms that a schedule takes."""

from datetime import date, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from qjs_contracts.cron import check_cron
from qjs_contracts.fields import (
    Day,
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
    parse_weekday,
    problem_at,
)

FORMS = ("daily", "weekly", "monthly", "yearly", "every", "cron", "at", "startup")
NAMED_DAYS = ("first", "last", "first-working-day", "last-working-day")
HOLIDAYS = "holidays"
_DAY_EXAMPLES = {"weekly": "tue", "monthly": "15", "yearly": '"01-31"'}


def _day_of_month(given: Any) -> int | str:
    word = "-".join(str(given).lower().replace("_", " ").split())
    if word in NAMED_DAYS:
        return word
    if word.isdecimal() and 1 <= int(word) <= 31:
        return int(word)
    raise ValueError(f'"{given}" is not a day of the month. Use 1 to 31, or {", ".join(NAMED_DAYS)}')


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
    WithJsonSchema({"anyOf": [{"type": "integer", "minimum": 1, "maximum": 31}, {"enum": list(NAMED_DAYS)}]}),
]


class Bounded(Strict):
    """What a job says for all of its schedules, and a schedule may say for itself."""

    zone: Zone | None = Field(None, description="The time zone, such as America/New_York.")
    calendar: Name | None = Field(None, description="Which of `calendars` gives holidays and working days.")
    not_before: Day | None = Field(None, description="The first day on which the schedule applies.")
    expires: Day | None = Field(None, description="The last day on which the schedule applies.")

    @model_validator(mode="after")
    def _begins_before_it_ends(self) -> Self:
        if self.not_before and self.expires and self.expires < self.not_before:
            raise problem_at("expires", f"{self.expires} is earlier than not_before, {self.not_before}")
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
    except_: Many[Annotated[str, AfterValidator(_excluded)]] = Field(
        [], alias="except", description="Weekdays, dates or `holidays` on which it does not run."
    )
    on_days_off: Literal["run", "skip", "before", "after"] = Field(
        "run", description="On a weekend or holiday: run, skip, or move to the working day before or after."
    )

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
        return self
