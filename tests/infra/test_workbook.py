import openpyxl

from qjs_infra import workbook


def test_rows_past_a_sheets_limit_go_on_to_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "SHEET_ROWS", 3)
    book = workbook.Workbook(tmp_path / "log.xlsx", "Log", {"account": 10})
    book.add((f"00{number}",) for number in range(5))
    book.close()
    sheets = {sheet.title: [row[0] for row in sheet.values] for sheet in openpyxl.load_workbook(tmp_path / "log.xlsx")}
    assert sheets == {"Log": ["account", "000", "001"], "Log 2": ["account", "002", "003"], "Log 3": ["account", "004"]}
