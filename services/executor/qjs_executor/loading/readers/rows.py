"""What every reader gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from typing import NamedTuple, Self

from qjs_executor.loading.columns import Column


class Exact(str):
    """A number that the file holds as a number, so that its decimal mark is not in doubt."""


class Broken(str):
    """A cell that has no value to give."""

    cause: str

    def __new__(cls, shown: str, cause: str) -> Self:
        cell = super().__new__(cls, shown)
        cell.cause = cause
        return cell


@dataclass
class Grid:
    """One way to see a file as rows: with one delimiter, say, or one of its sheets."""

    rows: Callable[[], Iterator[list[str]]]
    """From the start at each call. An empty row is there too, so that the rows can be numbered."""
    typed: bool = False
    """Its cells may be `Exact` or `Broken`, and a row may leave out its last ones."""
    sheet: str | None = None
    headings: list[str] | None = None
    """Where the file gives them apart from its rows."""
    columns: list[Column] = field(default_factory=list)
    """Where the file declares types."""


class Batch(NamedTuple):
    numbers: Sequence[int]
    columns: list[Sequence[str]]


def cell_of(value: object) -> str:
    match value:
        case None:
            return ""
        case str():
            return value
        case bool():
            return "true" if value else "false"
        case int() | Decimal():
            return Exact(f"{Decimal(value):f}")
        case float():
            # A spreadsheet shows 15 digits, and what lies beyond them is noise, as in 0.1 + 0.2.
            return Exact(f"{Decimal(f'{value:.15g}'):f}")
        case datetime():
            return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
        case date() | time():
            return value.isoformat()
    return str(value)
