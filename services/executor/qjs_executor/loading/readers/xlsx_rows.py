"""An XLSX sheet's rows. The library's own reader does not tell an empty cell from a formula that was never worked out."""

import re
import zipfile
from collections.abc import Iterator
from typing import Any

from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser

UNSAVED = "f"
"""The type of such a cell, whose value is then its formula."""


def has_placeholders(archive: zipfile.ZipFile) -> bool:
    """Programs that cannot calculate give each formula the value 0, and ask Excel to do it when it opens the file."""
    parts = (archive.read(name) for name in archive.namelist() if name.endswith("workbook.xml"))
    return any(re.search(rb"""fullCalcOnLoad=["'](1|true)""", part) for part in parts)


class _Parser(WorkSheetParser):
    placeholder: str | None = None

    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        if (formula := element.find(FORMULA_TAG)) is not None and element.get("t") != "inlineStr":
            saved = element.findtext(VALUE_TAG)
            is_empty_text = saved == "" and element.get("t") == "str"
            if not is_empty_text and saved in (None, "", self.placeholder):
                cell |= {"data_type": UNSAVED, "value": f"={formula.text or '...'}"}
        return cell


def rows_of(sheet: Any, *, placeholders: bool) -> Iterator[Any]:
    """All of them, whatever size the sheet states, since some programs state a wrong one."""
    book, last = sheet.parent, 0
    with sheet._get_source() as source:
        parser = _Parser(source, sheet._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats)
        parser.placeholder = "0" if placeholders else None
        for number, cells in parser.parse():
            if number <= last or number > 1 << 20:
                raise ValueError(f"row {number} follows row {last}")
            yield from [()] * (number - last - 1)
            yield sheet._get_row(cells, max_col=max((cell["column"] for cell in cells), default=None))
            last = number
