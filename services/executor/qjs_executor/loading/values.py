"""Turning a column's cells into values that its type can hold."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, time
from decimal import Decimal
from functools import cache, lru_cache, partial
from typing import Any, TypeVar

from qjs_executor.loading import dates, numbers
from qjs_executor.loading.columns import NUMBERS, Column
from qjs_executor.loading.conventions import Conventions
from qjs_executor.loading.problems import Problems, Wrong
from qjs_executor.loading.readers.rows import Broken, Exact

T = TypeVar("T")
DATES = ("date", "datetime", "instant")
_LOGICAL = {
    **dict.fromkeys(("true", "t", ".t.", "yes", "y", "on", "1"), "1"),
    **dict.fromkeys(("false", "f", ".f.", "no", "n", "off", "0"), "0"),
}
_IN_WORDS = dates.ORDERS | {".": "a decimal point", ",": "a decimal comma"}


@cache
def _date_reader(year: int, orders: tuple[str, ...]) -> Callable[[str], dict[str, datetime]]:
    """Columns share it, since they have the same days in them."""
    return lru_cache(30_000)(partial(dates.readings, this_year=year, orders=orders))


class Values:
    """Each value is text that all three databases read alike, and an empty one is NULL."""

    def __init__(
        self,
        column: Column,
        position: int,
        conventions: Conventions,
        reading: Mapping[str, Any],
        now: datetime,
        remembered: int,
    ) -> None:
        self.column, self._position, self._conventions, self._now = column, position, conventions, now
        self._is_number = column.kind in NUMBERS
        self._setting = "decimal_mark" if self._is_number else "date_order"
        self._given: str | None = reading.get(self._setting)
        orders = (self._given,) if self._given else ("dmy", "mdy")
        self._dates = _date_reader(now.year, orders)
        if not self._given and column.kind in (*NUMBERS, *DATES):
            conventions.watch(position, numbers.readings if self._is_number else self._dates)
        self._whole, self._pointed = (numbers.ready_shape(column, with_fraction=one) for one in (False, True))
        self.value = lru_cache(remembered, typed=True)(self._value)

    def _convention(self) -> str | None:
        return self._given or (found.convention if (found := self._conventions.of(self._position)) else None)

    def _chosen(self, found: Mapping[str, T], what: str) -> T:
        if not found:
            raise Wrong(f"is not {what}" + (f" with {_IN_WORDS[self._given]}" if self._given else ""))
        first, *others = found.values()
        if others == [first] or (self._given in found and not others):
            return first
        if self._given:
            convention, source = self._given, f"{self._setting} asks for"
        elif evidence := self._conventions.of(self._position) or (
            self._conventions.of_the_others(numbers.MARKS) if self._is_number else None
        ):
            convention, source = evidence.convention, f'"{evidence.value.strip()}" in row {evidence.row} has'
        else:
            ways = " or ".join(_IN_WORDS[one] for one in found)
            choices = " or ".join(f'"{one}"' for one in found)
            raise Wrong(f"may have {ways}, and nothing in the column settles it. Set {self._setting} to {choices}")
        if convention not in found:
            raise Wrong(f"is not {what} with {_IN_WORDS[convention]}, which {source}")
        return found[convention]

    def _number(self, cell: str) -> str:
        if isinstance(cell, Exact):
            return numbers.fitted(Decimal(cell), self.column)
        number = self._chosen(numbers.readings(cell), "a number")
        if self.column.kind == "integer" and number.as_tuple().exponent > 0:  # type: ignore[operator]
            raise Wrong("has lost its last digits, as happens to long numbers in a spreadsheet")
        return numbers.fitted(number, self.column)

    def _moment(self, cell: str) -> str:
        moment = self._chosen(self._dates(cell), "a date")
        if self.column.kind == "date":
            if moment.time() != time():
                raise Wrong("has a time of day, and the column holds only dates")
            return moment.date().isoformat()
        if moment.tzinfo and self.column.kind == "datetime":
            moment = moment.astimezone(self._now.tzinfo).replace(tzinfo=None)
        return moment.isoformat(" ")

    def _value(self, cell: str) -> str:
        if isinstance(cell, Broken):
            raise Wrong(cell.cause)
        if "\0" in cell:
            raise Wrong("holds a NUL character")
        kind = self.column.kind
        if kind not in ("text", "other") and not isinstance(cell, Exact):
            cell = cell.strip()
        if not cell:
            return ""
        if self._is_number:
            cell = self._number(cell)
        elif kind in DATES:
            cell = self._moment(cell)
        elif kind == "boolean" and not (cell := _LOGICAL.get(cell.lower(), "")):
            raise Wrong("is not yes or no, true or false, or 1 or 0")
        elif kind == "time":
            if (clock := dates.time_of(cell)) is None or clock.tzinfo:
                raise Wrong("is not a time of day")
            cell = clock.isoformat()
        if self.column.length and len(cell) > self.column.length:
            raise Wrong(f"is longer than {self.column.length} characters")
        return str(cell)

    def _are_ready(self, cells: Sequence[str]) -> bool:
        """Most columns of most files are, and this finds it out without a step in Python for each cell."""
        if self.column.kind not in ("text", "other", *NUMBERS):
            return False
        joined = "\0".join(cells)
        if joined.count("\0") >= len(cells) or (self.column.length and max(map(len, cells)) > self.column.length):
            return False
        if not self._is_number:
            return True
        shape = self._pointed if "." in joined and self._convention() == "." else self._whole
        return bool(shape and shape.fullmatch(joined))

    def of(self, rows: Sequence[int], cells: Sequence[str], problems: Problems, *, typed: bool) -> Sequence[str]:
        """A cell that is wrong is noted, and comes back empty."""
        if not typed and self._are_ready(cells):
            return cells
        try:
            return list(map(self.value, cells))
        except Wrong:
            values = []
        for row, cell in zip(rows, cells, strict=True):
            try:
                values.append(self.value(cell))
            except Wrong as wrong:
                problems.add(row, self.column.name, cell, str(wrong))
                values.append("")
        return values
