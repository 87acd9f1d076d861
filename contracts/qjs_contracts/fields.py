"""The kinds of value that definitions are made of."""

import calendar
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from functools import cache
from typing import Annotated, Any, TypeVar
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    WithJsonSchema,
    WrapSerializer,
    model_validator,
)
from pydantic_core import PydanticCustomError

from qjs_contracts.durations import format_duration, parse_duration
from qjs_contracts.machines import MACHINE_NAME, MACHINE_NAME_RULE
from qjs_contracts.refusal import did_you_mean, no_such

T = TypeVar("T")
TEXT = WithJsonSchema({"type": "string"})


def problem_at(key: str, message: str) -> PydanticCustomError:
    """An error about one key of a mapping, so that it is reported on that key's line."""
    return PydanticCustomError("at_key", "{message}", {"key": key, "message": message})


class Strict(BaseModel):
    """A part of a definition. An unknown key is refused, and an empty one is left out."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = keys_of(cls)
        for key in given:
            if key not in known:
                hint = did_you_mean(str(key), known) or f" The keys here are: {', '.join(known)}."
                raise problem_at(key, f'unknown key "{key}".{hint}')
        return {key: value for key, value in given.items() if value is not None}

    def stored(self) -> dict[str, Any]:
        """The one spelling in which a definition is kept, compared and exported."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)

    def in_full(self) -> dict[str, Any]:
        """As a step gets it: with its defaults, other than None and an empty list or mapping."""
        full = self.model_dump(mode="json", by_alias=True, exclude_none=True)
        for name, field in type(self).model_fields.items():
            if isinstance(value := getattr(self, name), Strict):
                full[field.alias or name] = value.in_full()
            elif value in ([], {}) and value == field.default:
                del full[field.alias or name]
        return full


@cache
def keys_of(model: type[BaseModel]) -> dict[str, None]:
    return dict.fromkeys(field.alias or name for name, field in model.model_fields.items())


def checked_by(read: Callable[[str], object]) -> AfterValidator:
    """The text is kept as it was written, if `read` raises nothing."""

    def check(text: str) -> str:
        read(text)
        return text

    return AfterValidator(check)


def short_for(key: str, model: type[Strict], kind: type = str) -> BeforeValidator:
    """A part that may be written as the value of this one key."""
    return BeforeValidator(lambda given: given if isinstance(given, dict | model) else {key: given}, kind | model)


def _as_list(given: Any) -> Any:
    return given if isinstance(given, list) else [given]


def _one_or_list(items: list[Any], dump: Any) -> Any:
    dumped = dump(items)
    return dumped[0] if len(dumped) == 1 else dumped


class _OneOrMany:
    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        many = handler(schema)
        return {"anyOf": [many["items"], many]}


Many = Annotated[list[T], BeforeValidator(_as_list), _OneOrMany()]
"""A list that may be written as its only item."""

UsuallyOne = Annotated[Many[T], WrapSerializer(_one_or_list)]
"""The same, and exported as its only item too."""


def _named(pattern: str, rule: str) -> AfterValidator:
    shape = re.compile(pattern)

    def check(name: str) -> str:
        if not shape.fullmatch(name):
            raise ValueError(f'"{name[:120]}" cannot be a name here. Use {rule}')
        return name

    return AfterValidator(check)


Name = Annotated[
    str,
    _named(r"\w([\w .@+-]{0,98}\w)?", "up to 100 letters, digits, spaces and . _ @ + -, with no sign at either end"),
]
MachineName = Annotated[str, _named(MACHINE_NAME, MACHINE_NAME_RULE)]
VariableName = Annotated[str, _named(r"[A-Za-z_][A-Za-z0-9_]{0,99}", "letters, digits and _, with no digit first")]


def _in_order(given: Any) -> Any:
    """One entry a parameter, since a stored mapping would not keep their order."""
    entries = given if isinstance(given, list) else [given]
    pairs = (pair for entry in entries for pair in (entry.items() if isinstance(entry, dict) else [(entry, None)]))
    return [name if default is None else {name: default} for name, default in pairs]


Parameters = Annotated[
    list[VariableName | dict[VariableName, str]],
    BeforeValidator(_in_order, json_schema_input_type=list[str | dict[str, Any]] | dict[str, Any]),
]


def _duration(given: Any) -> timedelta:
    return given if isinstance(given, timedelta) else parse_duration(str(given))


Duration = Annotated[timedelta, BeforeValidator(_duration), PlainSerializer(format_duration), TEXT]

_CLOCK = re.compile(r"(\d{1,2})(?::(\d\d)(?::(\d\d))?)?\s*(?:([ap])\.?m\.?)?")


def parse_time(given: Any) -> time:
    """Read `05:30`, `5:30:15` or `5:30 pm`."""
    found = _CLOCK.fullmatch(str(given).strip().lower())
    if found and (found[2] or found[4]):
        hour, minute, second = (int(part or 0) for part in found.groups()[:3])
        if found[4]:
            hour = hour % 12 + (12 if found[4] == "p" else 0) if 1 <= hour <= 12 else 24
        if hour < 24 and minute < 60 and second < 60:
            return time(hour, minute, second)
    raise ValueError(f'"{given}" is not a time of day. Write it as 05:30 or 5:30 pm')


def format_time(value: time) -> str:
    return value.isoformat("seconds" if value.second else "minutes")


TimeOfDay = Annotated[time, BeforeValidator(parse_time), PlainSerializer(format_time), TEXT]


def parse_moment(given: Any) -> datetime:
    try:
        moment = datetime.fromisoformat(str(given).strip().upper())
    except ValueError:
        raise ValueError(f'"{given}" is not a date and time. Write it as 2027-03-01T02:00') from None
    if not 1970 <= moment.year <= 2999:
        raise ValueError(f'"{given}" is outside the years 1970 to 2999')
    return moment


def parse_day(given: Any) -> date:
    try:
        return parse_moment(date.fromisoformat(str(given).strip())).date()
    except ValueError:
        raise ValueError(f'"{given}" is not a date. Write it as 2027-03-01') from None


Moment = Annotated[datetime, BeforeValidator(parse_moment), TEXT]
Day = Annotated[date, BeforeValidator(parse_day)]

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


def parse_weekday(given: Any) -> str:
    word = str(given).strip().lower().removesuffix("s")
    for short, full in zip(WEEKDAYS, calendar.day_name, strict=True):
        if word.startswith(short) and full.lower().startswith(word):
            return short
    raise ValueError(f'"{given}" is not a day of the week. Use {", ".join(WEEKDAYS)}')


Weekday = Annotated[str, BeforeValidator(parse_weekday)]


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def parse_zone(name: str) -> str:
    try:
        return _zones()[name.strip().lower().replace(" ", "_")]
    except KeyError:
        raise ValueError(no_such("time zone", name, _zones().values())) from None


Zone = Annotated[str, AfterValidator(parse_zone)]


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f'"{name}" is not an encoding. Write it as utf-8, cp1252 or cp850') from None
    return name


def _delimiter(given: str) -> str:
    if len(mark := "\t" if given.lower() in ("tab", "\\t") else given) != 1 or mark in '"\r\n':
        raise ValueError("a delimiter is one character other than a quote, or the word tab")
    return mark


Encoding = Annotated[str, AfterValidator(_encoding)]
Delimiter = Annotated[str, AfterValidator(_delimiter)]
