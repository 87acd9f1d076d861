"""Rows as JSON objects. Numbers keep every digit."""

import json
from collections.abc import Callable, Iterator

from qjs_executor.queries.results import NUMBER, Page, Result, changed

_quoted: Callable[[str], str] = json.JSONEncoder(ensure_ascii=False).encode


def _timestamp(text: str) -> str:
    has_bare_hours = len(text) > 19 and text[-3] in "+-"
    return _quoted(text.replace(" ", "T", 1) + (":00" if has_bare_hours else ""))


_SPELLINGS: dict[str, Callable[[str], str]] = {
    "number": lambda text: text if NUMBER.fullmatch(text) else _quoted(text),
    "boolean": str,
    "json": str,
    "timestamp": _timestamp,
}


def json_objects(result: Result, page: Page) -> list[str]:
    for column in result.columns:
        result.place_of(column.name)  # one of two with the same name would be lost
    keys = [f"{_quoted(column.name)}: " for column in result.columns]
    spelled = changed(page, {at: _SPELLINGS.get(column.kind, _quoted) for at, column in enumerate(result.columns)})
    return [
        f"{{{', '.join([key + (value or 'null') for key, value in zip(keys, row, strict=True)])}}}" for row in spelled
    ]


def json_pieces(result: Result) -> Iterator[tuple[int, bytes]]:
    yield 0, b"["
    for number, page in enumerate(result.pages):
        yield len(page), (("," if number else "") + "\n" + ",\n".join(json_objects(result, page))).encode()
    yield 0, b"\n]\n"
