"""Rows as an XLSX workbook, streamed."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import xlsxwriter

SHEET_ROWS = 1_048_576


class Workbook:
    """Every value is written as text, so that leading zeros stay and nothing is read as a formula."""

    def __init__(self, path: Path, title: str, columns: dict[str, int]) -> None:
        """`columns` gives each heading its width."""
        self._book = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True})
        self._bold = self._book.add_format({"bold": True})
        self._title, self._columns = title, columns
        self._add_sheet()

    def _add_sheet(self) -> None:
        number = len(self._book.worksheets()) + 1
        self._sheet = self._book.add_worksheet(self._title if number == 1 else f"{self._title} {number}")
        for column, (heading, width) in enumerate(self._columns.items()):
            self._sheet.set_column(column, column, width)
            self._sheet.write_string(0, column, heading, self._bold)
        self._sheet.freeze_panes(1, 0)
        self._row = 1

    def _end_sheet(self) -> None:
        self._sheet.autofilter(0, 0, self._row - 1, len(self._columns) - 1)

    def add(self, rows: Iterable[Sequence[str]]) -> None:
        for row in rows:
            if self._row == SHEET_ROWS:
                self._end_sheet()
                self._add_sheet()
            for column, value in enumerate(row):
                if value:
                    self._sheet.write_string(self._row, column, value)
            self._row += 1

    def close(self) -> None:
        self._end_sheet()
        self._book.close()
