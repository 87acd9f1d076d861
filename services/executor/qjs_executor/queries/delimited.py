"""Rows as delimited text."""

import csv
import select
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from qjs_contracts.refusal import Refused
from qjs_executor.databases import Database
from qjs_executor.queries.results import NUMBER, Page, Result, changed
from qjs_infra.cells import Column

Piece = tuple[int, bytes]
"""A number of rows, and their bytes."""

PLAIN_CSV = {"delimiter": ",", "quote": "needed", "line_end": "lf", "header": True, "encoding": "utf-8"}
"""What `csv_pieces` writes, in the keys of an export."""
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_PIECE_BYTES = 1 << 18


def _guarded(text: str) -> str:
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


_FOR_PEOPLE: dict[str, Callable[[str], str]] = {
    "text": _guarded,
    "json": _guarded,
    "time": _guarded,
    "number": lambda text: text if NUMBER.fullmatch(text) else _guarded(text),
}


class Delimited:
    def __init__(self, settings: Mapping[str, Any], columns: list[Column]) -> None:
        self._delimiter, self._quote = settings["delimiter"], settings["quote"]
        self._end, self._columns = "\r\n" if settings["line_end"] == "crlf" else "\n", columns

    def text(self, page: Page) -> str:
        if self._quote == "never":
            return "".join(self._delimiter.join(map(self._bare, self._columns, row)) + self._end for row in page)
        lines: list[str] = []
        sink = SimpleNamespace(write=lines.append)
        # The writer quotes only the line breaks that its own terminator holds, so it is given both.
        quoting: Any = csv.QUOTE_ALL if self._quote == "all" else csv.QUOTE_MINIMAL
        csv.writer(sink, delimiter=self._delimiter, quoting=quoting, lineterminator="\r\n").writerows(page)
        return "".join(line[:-2] + self._end for line in lines)

    def _bare(self, column: Column, value: str | None) -> str:
        if value and (self._delimiter in value or "\n" in value or "\r" in value):
            raise Refused(f"{column.name} holds the delimiter or a line break, and quote is never: {value[:80]!r}")
        return value or ""


def _copied_column(name: str, column: Column, for_people: bool) -> str:
    """The same values as the other way gives."""
    if column.kind in ("text", "json"):
        text, starts = f"{name}::text", ",".join(str(ord(start)) for start in _FORMULA_STARTS)
        return f"CASE WHEN ascii({text}) IN ({starts}) THEN '''' || {text} ELSE {text} END" if for_people else text
    if column.kind == "timestamp" and for_people:
        return f"{name}::timestamp"
    return f"{name}::text" if column.kind == "boolean" else name


def _copied(database: Database, result: Result, for_people: bool) -> Iterator[Piece]:
    """PostgreSQL makes the text. Its rows are taken straight from libpq, which costs less than the driver's loop."""
    from psycopg import errors, pq

    names = [f"c{place}" for place in range(len(result.columns))]
    columns = ", ".join(
        _copied_column(name, column, for_people) for name, column in zip(names, result.columns, strict=True)
    )
    link = database.connection.pgconn
    rows = f"SELECT {columns} FROM ({result.select}\n) q ({', '.join(names)})"
    link.send_query_params(f"COPY ({rows}) TO STDOUT (FORMAT csv)".encode(), None)
    while link.flush():
        select.select([], [link.socket], [])

    def wait() -> None:
        select.select([link.socket], [], [])
        link.consume_input()

    def answer() -> Any:
        while link.is_busy():
            wait()
        if (found := link.get_result()) and found.status == pq.ExecStatus.FATAL_ERROR:
            raise errors.error_from_result(found)
        return found

    answer()
    take, count, piece, size = link.get_copy_data, 0, bytearray(), 0
    while size >= 0:
        size, row = take(1)
        while size > 0:
            piece += row
            count += 1
            size, row = take(1)
        if size < 0 or len(piece) > _PIECE_BYTES:
            yield count, bytes(piece)
            count, piece = 0, bytearray()
        if size == 0:
            wait()
    while answer():
        pass


def csv_pieces(database: Database, result: Result, *, for_people: bool) -> Iterable[Piece]:
    """In UTF-8. For people, a spreadsheet that opens it finds its encoding, and takes no text for a formula."""
    writer = Delimited(PLAIN_CSV, result.columns)
    header = writer.text([[_guarded(column.name) if for_people else column.name for column in result.columns]])
    yield 0, header.encode("utf-8-sig" if for_people else "utf-8")
    # COPY writes a lone NULL as an empty line, which readers skip.
    if result.select and len(result.columns) > 1:
        yield from _copied(database, result, for_people)
        return
    changes = {at: _FOR_PEOPLE[one.kind] for at, one in enumerate(result.columns) if one.kind in _FOR_PEOPLE}
    for page in result.pages:
        yield len(page), writer.text(changed(page, changes if for_people else {})).encode()
