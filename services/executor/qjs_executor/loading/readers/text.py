"""Delimited and fixed-width text."""

import csv
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import count
from operator import itemgetter
from pathlib import Path
from typing import Any, TextIO

from qjs_executor.loading.problems import Rejected
from qjs_executor.loading.readers.rows import Grid

_BLOCK = 1 << 20
_LONGEST_CELL = 16 << 20
_CODECS = {"utf-8": "utf-8", "utf-16le": "utf-16-le", "utf-16be": "utf-16-be"}


def encoding_of(path: Path) -> str:
    """Judged by the first part of the file that is not plain ASCII, so that a large one is never held whole."""
    with path.open("rb") as file:
        sample = next((block for block in iter(partial(file.read, _BLOCK), b"") if not block.isascii()), b"")
        sample += file.readline(_BLOCK)
    if not sample:
        return "utf-8"
    from bs4.dammit import UnicodeDammit

    # A line of UTF-16 is cut in the middle of its line feed.
    found = UnicodeDammit(sample + b"\0" * (len(sample) % 2), user_encodings=["utf-8", "windows-1252"])
    return _CODECS.get(found.original_encoding or "", "windows-1252")


@contextmanager
def opened(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        with path.open(encoding=encoding, newline="") as file:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
    except UnicodeError:
        raise Rejected(f"the file is not all {encoding}. Set encoding, or save it as UTF-8") from None


def delimited(path: Path, reading: Mapping[str, Any]) -> list[Grid]:
    encoding = reading.get("encoding") or encoding_of(path)
    csv.field_size_limit(_LONGEST_CELL)

    def rows(delimiter: str) -> Iterator[list[str]]:
        with opened(path, encoding) as file:
            skips = reading.get("trim", True) and delimiter != " "
            numbers = count(1)
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=skips, strict=True)
            try:
                yield from map(itemgetter(0), zip(reader, numbers, strict=False))
            except csv.Error as error:
                raise Rejected(f"a quotation mark is not closed, or not doubled ({error})", next(numbers)) from None

    return [Grid(partial(rows, delimiter)) for delimiter in reading.get("delimiter") or ",;\t|"]


def fixed(path: Path, reading: Mapping[str, Any]) -> list[Grid]:
    encoding, spans, end = reading.get("encoding") or encoding_of(path), [], 0
    if not (columns := reading.get("columns")) or "width" not in columns[0]:
        raise Rejected("a file of fixed width needs a format that gives each column's width")
    for column in columns:
        start = column.get("start", end + 1) - 1
        spans.append(slice(start, end := start + column["width"]))
    last = max(span.stop for span in spans)

    def rows() -> Iterator[list[str]]:
        with opened(path, encoding) as file:
            if reading.get("header"):
                file.readline()
                yield []
            for line in file:
                text = line.rstrip("\r\n\x1a")
                beyond = "" if "*" in reading.get("ignore", []) else text[last:].strip()
                yield [text[span].strip() for span in spans] + [beyond] * bool(beyond)

    return [Grid(rows, headings=[column["name"] for column in columns])]
