"""FoxPro and dBASE tables, with their memo files."""

import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from dbfread import DBF, FieldParser
from dbfread.memo import DB4MemoFile, open_memofile

from qjs_executor.loading.columns import Column, name_for
from qjs_executor.loading.inbox import memo_of
from qjs_executor.loading.problems import Rejected
from qjs_executor.loading.readers.rows import Broken, Exact, Grid, cell_of

_NULL_FLAGS, _MAY_BE_NULL = "0", 2
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?")
_KINDS = {"D": "date", "T": "datetime", "@": "datetime", "L": "boolean", "I": "integer", "+": "integer", "O": "float"}


class _Dbase4Memos(DB4MemoFile):  # type: ignore[misc]
    """A memo's length counts its own eight bytes, which the library reads as text."""

    def __getitem__(self, index: int) -> bytes | None:
        if index <= 0:
            return None
        self._seek(20)
        self._seek(index * (int.from_bytes(self._read(2), "little") or 512) + 4)
        return bytes(self._read(struct.unpack("<I", self._read(4))[0] - 8))


def _column(field: Any) -> Column:
    name = name_for(field.name)
    match field.type:
        case "C" | "V":
            return Column(name, length=field.length)
        case "N":  # FoxPro gives up decimal places to fit a large number in
            return Column(name, "decimal", digits=field.length, scale=field.decimal_count)
        case "Y":
            return Column(name, "decimal", digits=15, scale=4)
        case "F" | "B" if field.type == "F" or field.length == 8:
            return Column(name, "float")
    return Column(name, _KINDS.get(field.type, "text"))


def _cell(parser: Any, field: Any, data: bytes) -> str:
    try:
        if field.type in "NF":  # read as text, since a float would round it
            text = data.strip(b" \0").decode("ascii").replace(",", ".")
            if text in ("", "."):
                return ""
            return Exact(text) if _NUMBER.fullmatch(text) else Broken(text, "is a number that overflowed its field")
        value = parser.parse(field, data) if field.type not in "DL" or data.strip(b"\0") else None
    except UnicodeError:
        return Broken(data.decode("latin-1").strip(), f"is not {parser.encoding}. Set encoding")
    except (ValueError, OverflowError, OSError, struct.error):
        return Broken(data.decode("latin-1").strip(), "is damaged, or its memo is")
    if isinstance(value, bytes):
        return Broken("(binary)", "cannot be loaded. List the column under ignore") if value else ""
    return Exact(repr(value)) if isinstance(value, float) else cell_of(value)


def _cells(table: Any, parser: Any, record: bytes) -> Iterator[str]:
    """Visual FoxPro's last field has a bit for each varchar that is not full, and for each field that is NULL."""
    last, start = table.fields[-1], 1
    flags = int.from_bytes(record[-last.length :], "little") if last.type == _NULL_FLAGS else 0
    for field in table.fields:
        data, start = record[start : start + field.length], start + field.length
        if field.type == "V":
            data, flags = data[: data[-1]] if flags & 1 else data, flags >> 1
        is_null = False
        if field.reserved1 & _MAY_BE_NULL:
            is_null, flags = bool(flags & 1), flags >> 1
        if field.type != _NULL_FLAGS:
            yield "" if is_null else _cell(parser, field, data)


def dbf(path: Path, reading: Mapping[str, Any]) -> list[Grid]:
    try:
        table = DBF(str(path), encoding=reading.get("encoding"), ignorecase=False, ignore_missing_memofile=True)
    except (ValueError, struct.error) as error:
        raise Rejected(f"this is not a FoxPro or dBASE table that can be read ({error})") from None
    header, fields = table.header, [field for field in table.fields if field.type != _NULL_FLAGS]
    if not fields or path.stat().st_size < header.headerlen + header.numrecords * header.recordlen:
        raise Rejected(f"the table is cut short: its header promises {header.numrecords:,} records")
    memo = memo_of(path)
    if not memo and any(field.type in "MGP" for field in fields):
        raise Rejected(f"its memo file, {path.stem}.fpt or {path.stem}.dbt, is missing")

    def memos() -> Any:
        if not memo:
            return nullcontext()
        is_dbase4 = memo.suffix.lower() == ".dbt" and header.dbversion != 0x83
        try:
            return _Dbase4Memos(str(memo)) if is_dbase4 else open_memofile(str(memo), header.dbversion)
        except struct.error:
            raise Rejected(f"its memo file, {memo.name}, is damaged") from None

    def rows() -> Iterator[list[str]]:
        with path.open("rb") as file, memos() as memo_file:
            parser = FieldParser(table, memo_file)
            file.seek(header.headerlen)
            for _ in range(header.numrecords):
                record = file.read(header.recordlen)
                yield [] if record[:1] == b"*" else list(_cells(table, parser, record))

    return [Grid(rows, True, headings=[field.name for field in fields], columns=list(map(_column, fields)))]
