"""Rows as an XLSX workbook, streamed.

The XML is written here, a column of a page at a time, since the libraries spend several calls on every cell.
"""

import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import chain, islice, zip_longest
from pathlib import Path
from zipfile import ZIP64_LIMIT, ZIP_DEFLATED, ZipFile

from qjs_infra.cells import MOST_CHARACTERS, NUMBER_FORMATS, Column, ColumnCells, Values

SHEET_ROWS = 1_048_576
_PAGE_ROWS = 1000
_TITLE_LENGTH = 31
_XML = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_RELATIONS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_TYPES = "application/vnd.openxmlformats-officedocument.spreadsheetml"


def _letters(index: int) -> str:
    return (_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def _styles() -> str:
    own = list(enumerate(NUMBER_FORMATS, 164))
    formats = "".join(f'<numFmt numFmtId="{number}" formatCode="{code}"/>' for number, code in own)
    plain = 'fontId="0" fillId="0" borderId="0"'
    styles = "".join(f'<xf numFmtId="{number}" {plain} xfId="0" applyNumberFormat="1"/>' for number, _ in own)
    heading = '<xf numFmtId="0" fontId="1" fillId="2" borderId="0" xfId="0" applyFont="1" applyFill="1"'
    font = '<sz val="11"/><name val="Calibri"/><family val="2"/>'
    return (
        f'<styleSheet {_MAIN}><numFmts count="{len(own)}">{formats}</numFmts>'
        f'<fonts count="2"><font>{font}</font><font><b/>{font}</font></fonts>'
        '<fills count="3"><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill>'
        '<fill><patternFill patternType="solid"><fgColor rgb="FFE4E9F0"/></patternFill></fill></fills>'
        '<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>'
        f'<cellStyleXfs count="1"><xf numFmtId="0" {plain}/></cellStyleXfs>'
        f'<cellXfs count="{len(own) + 3}"><xf numFmtId="0" {plain} xfId="0"/>'
        f'{heading}/>{heading} applyAlignment="1"><alignment horizontal="right" indent="2"/></xf>{styles}</cellXfs>'
        '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
    )


def _relations(targets: Iterable[tuple[str, str]]) -> str:
    links = "".join(
        f'<Relationship Id="rId{number}" Type="{_RELATIONS}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(targets, 1)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{links}</Relationships>'


class Workbook:
    """Text stays text, so leading zeros are kept and nothing is read as a formula."""

    def __init__(self, path: Path, title: str, columns: Mapping[str, int] | Sequence[Column]) -> None:
        """Begins the first sheet. A mapping gives the headings of text columns, each with its width."""
        self._zip = ZipFile(path, "w", ZIP_DEFLATED, compresslevel=2)
        # Rows wait here, since the widths go before them.
        self._rows = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115
        self._sheets: dict[str, str] = {}
        """Each finished sheet's title, and its last cell."""
        self.cut: str | None = None
        """The first column in which text was longer than a cell holds."""
        self._begin(title, columns)

    def _begin(self, title: str, columns: Mapping[str, int] | Sequence[Column]) -> None:
        if isinstance(columns, Mapping):
            columns = [Column(name, width=width) for name, width in columns.items()]
        self._title, self._columns, self._row = title, list(map(ColumnCells, columns)), 1
        self._letters = list(map(_letters, range(len(columns))))

    def next_sheet(self, title: str, columns: Mapping[str, int] | Sequence[Column]) -> None:
        self._end_sheet()
        self._begin(title, columns)

    def add(self, rows: Iterable[Values]) -> None:
        """Those that a sheet has no room for go on to another."""
        rows = iter(rows)
        for first in rows:
            if self._row == SHEET_ROWS:
                self._end_sheet()
            self._write([first, *islice(rows, min(_PAGE_ROWS, SHEET_ROWS - self._row) - 1)])

    def _write(self, page: list[Values]) -> None:
        numbers = list(map(str, range(self._row + 1, self._row + 1 + len(page))))
        parts = [[f'<row r="{number}">' for number in numbers]]
        for letter, column, values in zip(self._letters, self._columns, zip_longest(*page), strict=False):
            cells = zip(numbers, column.cells(values), strict=True)
            parts.append([f'<c r="{letter}{number}"{cell}' if cell else "" for number, cell in cells])
            if column.longest > MOST_CHARACTERS:
                self.cut = self.cut or column.column.name
        parts.append(["</row>"] * len(page))
        self._rows.write("".join(chain.from_iterable(zip(*parts, strict=True))).encode())
        self._row += len(page)

    def _free_title(self) -> str:
        stem = " ".join(re.sub(r"[\[\]:*?/\\\x00-\x1f]", " ", self._title).split()).strip("'") or "Sheet"
        taken, title, copy = {"history", *map(str.lower, self._sheets)}, stem[:_TITLE_LENGTH].rstrip("' "), 1
        while title.lower() in taken:  # Excel keeps History for itself
            ending = f" {(copy := copy + 1)}"
            title = stem[: _TITLE_LENGTH - len(ending)] + ending
        return title

    def _end_sheet(self) -> None:
        widths = "".join(
            f'<col min="{number}" max="{number}" width="{column.width}" customWidth="1"/>'
            for number, column in enumerate(self._columns, 1)
        )
        header = "".join(
            f'<c r="{letter}1"{column.heading}' for letter, column in zip(self._letters, self._columns, strict=True)
        )
        area = f"A1:{self._letters[-1]}{self._row}"
        start = (
            f'{_XML}<worksheet {_MAIN}><sheetPr><pageSetUpPr fitToPage="1"/></sheetPr><dimension ref="{area}"/>'
            '<sheetViews><sheetView workbookViewId="0">'
            '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>'
            f'<cols>{widths}</cols><sheetData><row r="1">{header}</row>'
        )
        lie = "landscape" if sum(column.width for column in self._columns) > 90 else "portrait"
        end = (
            f'</sheetData><autoFilter ref="{area}"/><pageSetup orientation="{lie}" fitToHeight="0"/>'
            f'<ignoredErrors><ignoredError sqref="{area}" numberStoredAsText="1"/></ignoredErrors></worksheet>'
        )
        self._sheets[self._free_title()] = f"${self._letters[-1]}${self._row}"
        is_huge = self._rows.tell() > ZIP64_LIMIT * 0.9
        with self._zip.open(f"xl/worksheets/sheet{len(self._sheets)}.xml", "w", force_zip64=is_huge) as part:
            part.write(start.encode())
            self._rows.seek(0)
            shutil.copyfileobj(self._rows, part, 1 << 20)
            part.write(end.encode())
        self._rows.seek(0)
        self._rows.truncate()
        self._row = 1

    def _book(self) -> str:
        sheets = names = ""
        for index, (title, last) in enumerate(self._sheets.items()):
            sheets += f'<sheet name="{escape(title)}" sheetId="{index + 1}" r:id="rId{index + 1}"/>'
            own = escape("'" + title.replace("'", "''") + "'")
            names += (
                f'<definedName name="_xlnm._FilterDatabase" localSheetId="{index}" hidden="1">{own}!$A$1:{last}</definedName>'
                f'<definedName name="_xlnm.Print_Titles" localSheetId="{index}">{own}!$1:$1</definedName>'
            )
        return (
            f'<workbook {_MAIN} xmlns:r="{_RELATIONS}"><bookViews><workbookView/></bookViews>'
            f"<sheets>{sheets}</sheets><definedNames>{names}</definedNames></workbook>"
        )

    def close(self) -> None:
        self._end_sheet()
        own = [("worksheet", f"worksheets/sheet{number + 1}.xml") for number in range(len(self._sheets))]
        own.append(("styles", "styles.xml"))
        types = "".join(
            f'<Override PartName="/xl/{part}" ContentType="{_TYPES}.{kind}+xml"/>'
            for kind, part in [("sheet.main", "workbook.xml"), *own]
        )
        parts = {
            "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
            '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
            f'<Default Extension="xml" ContentType="application/xml"/>{types}</Types>',
            "_rels/.rels": _relations([("officeDocument", "xl/workbook.xml")]),
            "xl/workbook.xml": self._book(),
            "xl/_rels/workbook.xml.rels": _relations(own),
            "xl/styles.xml": _styles(),
        }
        with self._zip, self._rows:
            for name, xml in parts.items():
                self._zip.writestr(name, _XML + xml)
