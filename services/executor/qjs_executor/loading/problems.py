"""What is wrong with a file."""

from pathlib import Path
from typing import NamedTuple

MOST_LISTED = 10_000
_LONGEST_VALUE = 200


class Wrong(ValueError):
    """A value cannot be taken. The text says why, and follows the value in a sentence."""


class Rejected(Exception):
    """The file is not loaded. With a cause, it could not be read any further."""

    def __init__(self, cause: str = "", row: int = 0, column: str = "") -> None:
        super().__init__(cause)
        self.row, self.column = row, column


class Problem(NamedTuple):
    row: int
    """As a spreadsheet numbers it; 0 for the file as a whole."""
    column: str
    value: str
    cause: str
    is_warning: bool

    def __str__(self) -> str:
        place = ", ".join(filter(None, [f"row {self.row}" if self.row else "", self.column]))
        value = f'"{self.value}" ' if self.value else ""
        return f"{'warning: ' * self.is_warning}{place}{': ' * bool(place)}{value}{self.cause}"


def _printable(text: str) -> str:
    shown = "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text[:_LONGEST_VALUE])
    return shown + "..." * (len(text) > _LONGEST_VALUE)


class Problems:
    def __init__(self, accept_warnings: bool) -> None:
        self._accept_warnings = accept_warnings
        self._listed: dict[tuple[int, str, str], Problem] = {}
        self.errors = self.warnings = 0

    def add(self, row: int, column: str, value: str, cause: str, *, is_warning: bool = False) -> None:
        """A cell has one error at most, since the later ones follow from the first."""
        is_warning = is_warning and self._accept_warnings
        if (row, column, "") in self._listed and column:
            return
        self.warnings += is_warning
        self.errors += not is_warning
        if not is_warning or self.warnings <= MOST_LISTED:
            problem = Problem(row, _printable(column), _printable(value), cause, is_warning)
            self._listed[row, column, cause if is_warning or not column else ""] = problem
        if self.errors == MOST_LISTED:
            raise Rejected(f"checking stopped after {MOST_LISTED:,} errors")

    def end_with(self, rejection: Rejected) -> None:
        if cause := str(rejection):
            self._listed[-1, "", ""] = Problem(rejection.row, _printable(rejection.column), "", cause, False)
            self.errors += 1

    def listed(self) -> list[Problem]:
        return sorted(self._listed.values(), key=lambda problem: (problem.is_warning, problem.row))

    def write_sheet(self, path: Path) -> None:
        from qjs_infra.workbook import Workbook

        book = Workbook(path, "Problems", {"Row": 8, "Column": 22, "Value": 28, "Cause": 100, "Kind": 10})
        book.add(
            [str(one.row or ""), one.column, one.value, one.cause, "warning" if one.is_warning else "error"]
            for one in self.listed()
        )
        book.close()
