"""Rows as a table in a mail's body."""

import re
from html import escape

from qjs_executor.queries.results import Page, changed
from qjs_infra.cells import Column

# Mail readers drop style sheets, so each cell has its own.
_CELL = "padding:4px 10px;border-bottom:1px solid #d5dae1;text-align:"
_SIDES = {"number": "right", "date": "left;white-space:nowrap", "timestamp": "left;white-space:nowrap"}
_WIDEST = 60
_AFTER_SECONDS = re.compile(r"(?<=\d\d:\d\d:\d\d)[-+.][-+:0-9]+")


def _for_people(columns: list[Column], rows: Page) -> Page:
    """Times to the second and with no offset, as a workbook shows them."""
    times = [place for place, column in enumerate(columns) if column.kind == "timestamp"]
    return rows and changed(rows, dict.fromkeys(times, lambda text: _AFTER_SECONDS.sub("", text)))


def html_table(heading: str | None, columns: list[Column], rows: Page, remark: str | None) -> str:
    sides = [_SIDES.get(column.kind, "left") for column in columns]
    head = "".join(
        f'<th style="background:#e4e9f0;{_CELL}{side}">{escape(column.name)}</th>'
        for column, side in zip(columns, sides, strict=True)
    )
    lines = [f"<h3>{escape(heading)}</h3>"] if heading else []
    lines.append(f'<table style="border-collapse:collapse;font:14px sans-serif"><tr>{head}</tr>')
    for row in _for_people(columns, rows):
        texts = (escape(value or "").replace("\n", "<br>") for value in row)
        cells = (f'<td style="{_CELL}{side}">{text}</td>' for text, side in zip(texts, sides, strict=True))
        lines.append(f"<tr>{''.join(cells)}</tr>")
    return "\n".join([*lines, "</table>", f"<p>{escape(remark)}</p>\n" if remark else ""])


def text_table(heading: str | None, columns: list[Column], rows: Page, remark: str | None) -> str:
    rows = _for_people(columns, rows)
    table = [[column.name for column in columns], *([" ".join((value or "").split()) for value in row] for row in rows)]
    widths = [min(max(map(len, cells)), _WIDEST) for cells in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    lines = (
        "  ".join(
            cell.rjust(width) if column.kind == "number" else cell.ljust(width)
            for cell, width, column in zip(row, widths, columns, strict=True)
        ).rstrip()
        for row in table
    )
    return "\n".join([*([heading] if heading else []), *lines, *([remark] if remark else []), ""])
