"""A file as a table: its type, its header, and its rows in batches."""

import importlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress, islice
from pathlib import Path
from typing import Any, NamedTuple

from qjs_executor.loading.columns import Column, plain
from qjs_executor.loading.numbers import readings
from qjs_executor.loading.problems import Problems, Rejected
from qjs_executor.loading.readers.rows import Batch, Broken, Grid

_HEADER_WITHIN = 50
_BATCH_CELLS = 6000  # few enough to stay in the processor's cache
_LEAST_BATCH_ROWS = 128  # each column of a batch costs as much as some dozens of its cells
_TOTALS = {
    spelled(f"{word}{end}")
    for word in ("total", "totals", "subtotal", "sub-total", "grand total", "sum")
    for end in ("", ":")
    for spelled in (str.lower, str.upper, str.title, str.capitalize)
}
_LABELS_WITHIN = 3
_READERS = {
    "csv": "text.delimited",
    "fixed": "text.fixed",
    "xlsx": "sheets.xlsx",
    "xls": "sheets.xls",
    "jsonl": "records.jsonl",
    "xml": "records.xml",
    "dbf": "dbf.dbf",
}
_SIGNATURES = {b"PK\3\4": "xlsx", b"\xd0\xcf\x11\xe0": "xls", b"<?xm": "xml"}
_ENDINGS = {".dbf": "dbf", ".xml": "xml", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}


def _type_of(path: Path, reading: Mapping[str, Any]) -> str:
    with path.open("rb") as file:
        own = _SIGNATURES.get(file.read(4)) or _ENDINGS.get(path.suffix.lower())
    return reading.get("type") or own or ("fixed" if "width" in reading.get("columns", [{}])[0] else "csv")


class _Header(NamedTuple):
    fit: int
    row: int
    headings: list[str]
    grid: Grid


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _may_be_a_sum(cell: str) -> bool:
    return isinstance(cell, Broken) or bool(readings(cell))


def _header(grid: Grid, known: list[Column], has_header: bool) -> _Header:
    """The row that names the most known columns or, where none is known, the first of full width."""
    if grid.headings:
        return _Header(1, 0, grid.headings, grid)
    top: list[list[str]] = []
    with suppress(Rejected):  # under a wrong delimiter, quotes seem out of place
        for row in islice(grid.rows(), _HEADER_WITHIN):
            top.append(row)  # noqa: PERF402
    if not has_header:
        return _Header(sum(len(row) >= len(known) for row in top), 0, [column.name for column in known], grid)
    if known:
        names = {plain(heading) for column in known for heading in column.headings}
        fits = [len(names.intersection(map(plain, row))) for row in top]
    else:
        # A header may lack a name or two, but a title is one cell, or far narrower than the rows below it.
        widest = max(map(_filled, top), default=0)
        fits = [widest * (_filled(row) > widest / 2) for row in top]
        first = next((row for row, fit in zip(top, fits, strict=True) if fit), [])
        if not grid.typed and widest > 1:
            fits = [fit and fit + 1000 * sum(len(row) == len(first) for row in top) for fit in fits]
    best = max(fits, default=0)
    return _Header(best, fits.index(best) + 1, top[fits.index(best)], grid) if best else _Header(0, 0, [], grid)


class Source:
    def __init__(self, path: Path, reading: Mapping[str, Any], known: list[Column]) -> None:
        self.type = _type_of(path, reading)
        module, _, reader = _READERS[self.type].partition(".")
        grids = getattr(importlib.import_module(f"qjs_executor.loading.readers.{module}"), reader)(path, reading)
        headers = [_header(grid, known, reading.get("header", True)) for grid in grids]
        best = max(headers, key=lambda header: header.fit, default=None)
        if not best or not best.fit:
            raise Rejected(self._why_no_header(grids, known))
        rivals = [one.grid.sheet or "" for one in headers if one.fit == best.fit or (one.fit and not known)]
        if best.grid.sheet and len(rivals) > 1:
            raise Rejected(f"the sheets {' and '.join(rivals)} could each be meant. Set sheet")
        self.grid, self.header_row, self._header = best.grid, best.row, best.headings
        self.headings = [heading.strip() for heading in best.headings]
        self._totals = reading.get("totals", "load" if self.grid.headings else None)
        self._trims = reading.get("trim", self.type != "dbf")

    @staticmethod
    def _why_no_header(grids: list[Grid], known: list[Column]) -> str:
        first = next((row for grid in grids[:1] for row in grid.rows() if _filled(row)), None)
        if first is None:
            return "the file is empty"
        if "\0" in "".join(first):
            return "the file is not text, or it is UTF-16 with no byte order mark. Set type or encoding"
        names = ", ".join(column.name for column in known[:12])
        return f"none of the first {_HEADER_WITHIN} rows is a header with the columns {names}. See header and delimiter"

    def _regular(self, row: list[str], number: int, problems: Problems | None) -> list[str] | None:
        width = len(self.headings)
        if not _filled(row) or row == ["\x1a"] or self._is_header(row):
            return None
        if _filled(row[width:]) or (len(row) < width and not self.grid.typed and _filled(self.headings[len(row) :])):
            if problems:
                cause = f"has {len(row)} values, and there are {width} columns"
                problems.add(number, "", ", ".join(row), cause)
            return None
        return row[:width] + [""] * (width - len(row))

    def _is_header(self, row: list[str]) -> bool:
        """Files that were joined, or printed by pages, repeat it."""
        return bool(self.header_row) and len(row) > 1 and row == self._header

    def _tidied(self, cells: Sequence[str]) -> Sequence[str]:
        if not self._trims:
            return cells
        if self.grid.typed:
            return [cell.strip() if type(cell) is str else cell for cell in cells]
        return list(map(str.strip, cells))

    def _is_data(self, number: int, row: Sequence[str], problems: Problems | None) -> bool:
        label, *others = list(filter(None, row)) or [""]
        if self._totals == "load" or label not in _TOTALS or not others or not all(map(_may_be_a_sum, others)):
            return bool(label)
        if problems and not self._totals:
            problems.add(number, "", label, "seems to begin a row of totals. Remove it, or set totals to skip or load")
        return False

    def batches(self, problems: Problems | None = None) -> Iterator[Batch]:
        """Empty rows are left out, and so are those of a wrong length, which are problems."""
        width, rest, start = len(self.headings), islice(self.grid.rows(), self.header_row, None), self.header_row + 1
        while rows := list(islice(rest, max(_BATCH_CELLS // width, _LEAST_BATCH_ROWS))):
            numbers: Sequence[int] = range(start, start := start + len(rows))
            if set(map(len, rows)) != {width} or self._header in rows:
                regular = [self._regular(row, number, problems) for number, row in zip(numbers, rows, strict=True)]
                numbers, rows = list(compress(numbers, regular)), list(filter(None, regular))
            columns = [self._tidied(cells) for cells in zip(*rows, strict=True)]
            has_totals = not all(map(_TOTALS.isdisjoint, columns[:_LABELS_WITHIN]))
            if has_totals or not any(map(all, columns)):
                kept = list(map(partial(self._is_data, problems=problems), numbers, zip(*columns, strict=True)))
                numbers, columns = list(compress(numbers, kept)), [list(compress(one, kept)) for one in columns]
            if numbers:
                yield Batch(numbers, columns)
