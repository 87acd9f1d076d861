"""Values as the cells of a sheet. Each arrives as text, spelled as a database spells it, and its column has the type."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import lru_cache
from typing import Literal

Kind = Literal["text", "number", "boolean", "date", "timestamp", "time", "json"]
Values = Sequence[str | None]

MOST_CHARACTERS = 32_767
LEFT_HEADING, RIGHT_HEADING = 1, 2
MOST_DECIMALS = 8
NUMBER_FORMATS = [
    "@",
    "yyyy\\-mm\\-dd",
    "yyyy\\-mm\\-dd\\ hh:mm:ss",
    "hh:mm:ss",
    "0",
    *(f"#,##0.{'0' * places}" for places in range(1, MOST_DECIMALS + 1)),
]
"""Those of the styles that follow the headings'."""
_TEXT, _DATE, _TIMESTAMP, _TIME, _WHOLE = range(RIGHT_HEADING + 1, RIGHT_HEADING + 6)

# A sheet keeps 15 digits, so a longer identifier or amount has to be text.
_FITS = re.compile(
    r"-?(?:(?:0|[1-9][0-9]{0,12})\.[0-9]+|(?:0|[1-9][0-9]{0,14})(?:\.0+)?|[1-9](?:\.[0-9]+)?e[-+]?[0-9]+)"
)
_UNSAFE = re.compile("[&<>\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
_EPOCH = date(1899, 12, 30).toordinal()
_FIRST_DAY = 61  # spreadsheets disagree about the days before March 1900
_WIDTHS = {"date": 10, "timestamp": 19, "time": 8, "boolean": 5}


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind = "text"
    width: int | None = None
    """By default it is fitted to the values."""


def escaped(text: str) -> str:
    return _UNSAFE.sub(lambda found: _ENTITIES.get(found[0]) or f"_x{ord(found[0]):04X}_", text)


def text_cell(text: str, style: int = _TEXT) -> str:
    """As with every cell here, what follows its address."""
    return f' s="{style}" t="inlineStr"><is><t xml:space="preserve">{escaped(text[:MOST_CHARACTERS])}</t></is></c>'


def _days(day: date) -> int:
    if (days := day.toordinal() - _EPOCH) < _FIRST_DAY:
        raise ValueError
    return days


def _part_of_day(moment: time | datetime) -> float:
    return (moment.hour * 3600 + moment.minute * 60 + moment.second + moment.microsecond / 1e6) / 86400


def _or_text(style: int, serial: Callable[[str], float]) -> Callable[[str], str]:
    """What a sheet cannot count, such as `infinity` or `0000-00-00`, is shown as the database gave it."""

    @lru_cache(20_000)
    def cell(value: str) -> str:
        try:
            return f' s="{style}"><v>{serial(value)}</v></c>'
        except ValueError:
            return text_cell(value)

    return cell


_CELLS: dict[str, Callable[[str], str]] = {
    "date": _or_text(_DATE, lambda value: _days(date.fromisoformat(value))),
    "timestamp": _or_text(_TIMESTAMP, lambda value: _days(at := datetime.fromisoformat(value)) + _part_of_day(at)),
    "time": _or_text(_TIME, lambda value: _part_of_day(time.fromisoformat(value))),
    "boolean": lambda value: f' t="b"><v>{int(value == "true")}</v></c>',
}


class ColumnCells:
    """Makes one column's cells a page at a time, and measures them."""

    def __init__(self, column: Column) -> None:
        self.column, self.longest = column, 0
        self._digits = self._decimals = self._places = 0
        self.heading = text_cell(column.name, LEFT_HEADING if column.kind in ("text", "json") else RIGHT_HEADING)

    @property
    def width(self) -> float:
        needed = _WIDTHS.get(self.column.kind, self.longest)
        if self.column.kind == "number":
            needed = self._digits + self._digits // 3 + 1 + self._places
        # The heading is bold, and shares its cell with the filter's button.
        return self.column.width or round(min(max(needed * 1.15 + 2, len(self.column.name) * 1.15 + 5), 70), 1)

    def cells(self, values: Values) -> Sequence[str | None]:
        if not (present := list(filter(None, values))):
            return values
        self.longest = max(self.longest, longest := max(map(len, present)))
        if self.column.kind == "number":
            return self._numbers(values, present)
        cell = _CELLS.get(self.column.kind, text_cell)
        if cell is not text_cell or longest > MOST_CHARACTERS or _UNSAFE.search(" ".join(present)):
            return [value and cell(value) for value in values]
        start = f' s="{_TEXT}" t="inlineStr"><is><t xml:space="preserve">'
        return [value and f"{start}{value}</t></is></c>" for value in values]

    def _numbers(self, values: Values, present: list[str]) -> Sequence[str | None]:
        """Amounts show all their decimals, and quotients two. Whole numbers may be identifiers, so they get no commas."""
        together = " ".join(present)
        wholes, _, fractions = zip(*[value.partition(".") for value in present], strict=True)
        self._digits, self._decimals = max(self._digits, *map(len, wholes)), max(self._decimals, *map(len, fractions))
        if "e" in together or (self._decimals > MOST_DECIMALS and " 0.00" in f" {together}".replace("-", " ")):
            style, places = 0, MOST_DECIMALS
        else:
            style = _WHOLE + (places := self._decimals if self._decimals <= MOST_DECIMALS else 2)
        self._places = max(self._places, places)
        fits, start = _FITS.fullmatch, f' s="{style}"><v>'
        return [value and (f"{start}{value}</v></c>" if fits(value) else text_cell(value)) for value in values]
