import csv
import shutil
import subprocess

import openpyxl
import pytest

from qjs_infra import workbook
from qjs_infra.cells import Column


def test_rows_past_a_sheets_limit_go_on_to_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "SHEET_ROWS", 3)
    book = workbook.Workbook(tmp_path / "log.xlsx", "Log", {"account": 10})
    book.add((f"00{number}",) for number in range(5))
    book.close()
    sheets = {sheet.title: [row[0] for row in sheet.values] for sheet in openpyxl.load_workbook(tmp_path / "log.xlsx")}
    assert sheets == {"Log": ["account", "000", "001"], "Log 2": ["account", "002", "003"], "Log 3": ["account", "004"]}


def test_a_sheet_has_a_bold_frozen_header_filters_and_widths_that_fit_its_last_row_too(tmp_path):
    book = workbook.Workbook(tmp_path / "a.xlsx", "Q1/Q2: the client's [own] long, long title", [Column("n", "number")])
    book.add([["1.50"]] * 3000 + [["1234567890.25"]])
    book.next_sheet("History", {"a": 5})
    book.close()
    sheet, other = openpyxl.load_workbook(tmp_path / "a.xlsx")
    assert (sheet.title, other.title) == ("Q1 Q2 the client's own long, lo", "History 2")
    assert (sheet["A1"].font.b, sheet.freeze_panes, sheet.auto_filter.ref) == (True, "A2", "A1:A3002")
    assert sheet["A3002"].number_format == "#,##0.00"
    assert sheet.column_dimensions["A"].width > len("1,234,567,890.25")


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_libreoffice_shows_each_value_as_it_was_given(tmp_path):
    given = {
        "text": ["004", "=1+1", " <a&b> ", "_x0041_\x01", "two\nlines", "😀"],
        "number": ["-7", "999999999999999", "9007199254740993", "NaN", "007", "0"],
        "date": ["2027-01-31", "1900-03-01", "1899-01-01", "0000-00-00", "9999-12-31", ""],
        "timestamp": ["2027-01-31 23:59:59", "infinity", "2027-01-31 00:00:00", "", "", ""],
    }
    book = workbook.Workbook(tmp_path / "a.xlsx", "A", [Column(kind, kind) for kind in given])
    book.add(rows := list(map(list, zip(*given.values(), strict=True))))
    book.close()
    convert = ["--convert-to", "csv:Text - txt - csv (StarCalc):44,34,76", "--outdir", tmp_path, tmp_path / "a.xlsx"]
    subprocess.run(
        ["soffice", f"-env:UserInstallation={tmp_path.as_uri()}/profile", "--headless", *convert], check=True
    )
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [list(given), *rows]
