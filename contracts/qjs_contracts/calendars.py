"""Holidays and working days."""

from collections.abc import Container
from datetime import date
from functools import cache
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from qjs_contracts.fields import WEEKDAYS, Day, Many, Strict, Weekday


@cache
def _public_holidays(country: str) -> Container[date]:
    import holidays

    code, _, region = country.partition("-")
    regions = holidays.list_supported_countries().get(code)
    if regions is None or (region and region not in regions):
        raise ValueError(f'no public holidays are known for "{country}". Use a code such as US, US-NY or GB-ENG')
    return holidays.country_holidays(code, subdiv=region or None)


def _check_country(country: str) -> str:
    code = country.strip().upper()
    _public_holidays(code)
    return code


class Calendar(Strict):
    """The days on which the firm is closed."""

    country: Annotated[str, AfterValidator(_check_country)] | None = Field(
        None, description="Whose public holidays count: US, US-NY, GB-ENG and so on."
    )
    holidays: Many[Day] = Field([], description="The firm's own holidays.")
    working: Many[Day] = Field([], description="Days worked although they are a holiday or a weekend.")
    weekend: Many[Weekday] = Field(["sat", "sun"], description="The days off in every week.")

    @model_validator(mode="after")
    def _has_a_working_day(self) -> Self:
        if set(self.weekend) == set(WEEKDAYS):
            raise ValueError("the weekend cannot be the whole week")
        return self

    def is_holiday(self, day: date) -> bool:
        if day in self.working:
            return False
        return day in self.holidays or (self.country is not None and day in _public_holidays(self.country))

    def is_working_day(self, day: date) -> bool:
        return day in self.working or not (WEEKDAYS[day.weekday()] in self.weekend or self.is_holiday(day))
