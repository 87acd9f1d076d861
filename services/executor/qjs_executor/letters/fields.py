"""What a template can see, and how it is written out. No field ever comes out as a blank by accident."""

import re
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from functools import cache
from typing import Any
from uuid import UUID

from jinja2 import StrictUndefined, Undefined
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup, escape

from qjs_contracts.refusal import Refused, did_you_mean

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")


class Empty(StrictUndefined):
    """A field with nothing in it. It may be tested, or given a default, but not written."""

    __slots__ = ()

    def __bool__(self) -> bool:  # type: ignore[override]
        return False

    def __eq__(self, other: object) -> bool:  # type: ignore[override]
        return isinstance(other, Empty) or other == ""

    def __ne__(self, other: object) -> bool:  # type: ignore[override]
        return not self == other

    __hash__ = None  # type: ignore[assignment]


def unknown_field(table: str, name: str, columns: Mapping[str, Any]) -> Refused:
    return Refused(f'the table {table} has no column "{name}".{did_you_mean(name, columns)}')


class Row:
    """An account's row of a table. Where it has none, every field is empty."""

    def __init__(self, table: str, values: Mapping[str, Any], *, exists: bool = True) -> None:
        self._table, self._values, self._exists = table, values, exists

    def __bool__(self) -> bool:
        return self._exists

    def __str__(self) -> str:
        raise Refused(f"{self._table} is a table. Name one of its fields")

    def field(self, name: str) -> Any:
        if name.lower() not in self._values:
            raise unknown_field(self._table, name, self._values)
        value = self._values[name.lower()]
        if isinstance(value, str):
            value = _CONTROL.sub(" ", re.sub("\r\n?", "\n", value)).rstrip()
        if value is None or value == "":
            return Empty(f"{self._table}.{name} is empty" if self._exists else f"it has no row in {self._table}")
        return value


def _written(value: Any) -> str:
    match value:
        case bool():
            return "Yes" if value else "No"
        case datetime():
            return f"{value:%m/%d/%Y %I:%M %p}"
        case date():
            return f"{value:%m/%d/%Y}"
        case Decimal():
            return f"{value:f}"
        case str() | int() | float() | UUID() | Undefined() | Row():
            return str(value)
    raise Refused(f"a field gives {type(value).__name__}, which is not text, a number or a date")


def _finalize(value: Any) -> Markup:
    # docxtpl turns {_{ into {{ after rendering, so an underscore is hidden from it.
    return value if isinstance(value, Markup) else Markup(str(escape(_written(value))).replace("_", "&#95;"))


def _money(amount: Any, sign: str = "$") -> str:
    if not isinstance(amount, int | float | Decimal) or not Decimal(amount).is_finite():
        raise Refused(f'"{amount}" is not an amount')
    cents = Decimal(str(amount)).quantize(Decimal("0.01"), ROUND_HALF_UP)
    return f"{'-' if cents < 0 else ''}{sign}{abs(cents):,}"


def _date(day: Any, shape: str = "%B %-d, %Y") -> str:
    if not isinstance(day, date):
        raise Refused(f'"{day}" is not a date')
    return day.strftime(shape)


class Sandbox(ImmutableSandboxedEnvironment):
    def __init__(self) -> None:
        super().__init__(undefined=StrictUndefined, autoescape=True, finalize=_finalize)
        self.globals = {"range": self.globals["range"], "namespace": self.globals["namespace"], "days": timedelta}
        self.filters |= {"money": _money, "date": _date}
        for name in ("safe", "xmlattr", "urlize", "tojson", "pprint"):  # each would pass text on as markup
            del self.filters[name]
        self.from_string = cache(self.from_string)  # type: ignore[assignment]

    def getattr(self, obj: Any, attribute: str) -> Any:
        return obj.field(attribute) if isinstance(obj, Row) else super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        return obj.field(str(argument)) if isinstance(obj, Row) else super().getitem(obj, argument)
