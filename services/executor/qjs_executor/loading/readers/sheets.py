"""Excel workbooks. A cell's number format is read too, since that is where the zeros of 00123 may be."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from qjs_contracts.refusal import no_such
from qjs_executor.loading.problems import Rejected
from qjs_executor.loading.readers.rows import Broken, Grid, cell_of

_MOST_UNPACKED = 2 << 30
_PADDED = re.compile(r"0[-0 \\]*0")
_ERROR = "is a formula's error"
_UNSAVED = "is a formula with no saved value. Open the workbook in a spreadsheet program, recalculate, and save it"


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (Rejected, MemoryError):
        raise
    except Exception as error:  # the libraries have no class of their own for a damaged file
        raise Rejected(f"the workbook is damaged, or has a password ({error})") from None


def _cell(value: object, number_format: str | None) -> str:
    cell = cell_of(value)
    if number_format and _PADDED.fullmatch(number_format) and not isinstance(value, str) and cell.isdecimal():
        shape = number_format.replace("\\", "")
        if len(cell) <= (places := shape.count("0")):
            return shape.replace("0", "{}").format(*cell.zfill(places))
    return cell


def _chosen(visible: Mapping[str, bool], wanted: str | None) -> list[str]:
    if wanted is None:
        return [name for name in visible if visible[name]]
    if found := [name for name in visible if name.strip().casefold() == wanted.strip().casefold()]:
        return found
    raise Rejected(no_such("sheet", wanted, visible))


def xlsx(path: Path, reading: Mapping[str, Any]) -> list[Grid]:
    import openpyxl

    from qjs_executor.loading.readers.xlsx_rows import UNSAVED, has_placeholders, rows_of

    warnings.filterwarnings("ignore", module="openpyxl")
    with _reading():
        content = io.BytesIO(path.read_bytes())  # given a path, the library goes by its ending
        archive = zipfile.ZipFile(content)
        if sum(part.file_size for part in archive.infolist()) > _MOST_UNPACKED:
            raise Rejected("the workbook unpacks to more than 2 GB")
        book = openpyxl.load_workbook(content, read_only=True, data_only=True, keep_links=False)
        placeholders, causes = has_placeholders(archive), {"e": _ERROR, UNSAVED: _UNSAVED}

    def rows(sheet: Any) -> Iterator[list[str]]:
        with _reading():
            for row in rows_of(sheet, placeholders=placeholders):
                yield [
                    Broken(one.value or "#N/A", causes[one.data_type])
                    if one.data_type in causes
                    else _cell(one.value, one.number_format)
                    for one in row
                ]

    names = _chosen({one.title: one.sheet_state == "visible" for one in book.worksheets}, reading.get("sheet"))
    return [Grid(partial(rows, book[name]), typed=True, sheet=name) for name in names]


def xls(path: Path, reading: Mapping[str, Any]) -> list[Grid]:
    import xlrd

    with _reading():
        book = xlrd.open_workbook(
            str(path), logfile=io.StringIO(), formatting_info=True, encoding_override=reading.get("encoding")
        )

    def cell(one: Any) -> str:
        match one.ctype:
            case xlrd.XL_CELL_ERROR:
                return Broken(xlrd.error_text_from_code.get(one.value, "#N/A"), _ERROR)
            case xlrd.XL_CELL_BOOLEAN:
                return cell_of(bool(one.value))
            case xlrd.XL_CELL_DATE:
                moment = xlrd.xldate_as_datetime(one.value, book.datemode)
                return cell_of(moment.time() if one.value < 1 else moment)
        shape = book.format_map.get(book.xf_list[one.xf_index].format_key)
        return _cell(one.value, shape and shape.format_str)

    def rows(sheet: Any) -> Iterator[list[str]]:
        with _reading():
            yield from (list(map(cell, row)) for row in sheet.get_rows())

    names = _chosen({one.name: not one.visibility for one in book.sheets()}, reading.get("sheet"))
    return [Grid(partial(rows, book.sheet_by_name(name)), typed=True, sheet=name) for name in names]
