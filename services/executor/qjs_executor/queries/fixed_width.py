"""Rows as fixed-width records."""

from collections.abc import Mapping
from decimal import Context, Decimal
from typing import Any

from qjs_contracts.refusal import Refused
from qjs_executor.queries.results import NUMBER, Page, Result
from qjs_infra.cells import Values

_EXACT = Context(prec=1000)


class _Field:
    def __init__(self, settings: Mapping[str, Any], result: Result, encoding: str) -> None:
        self._name, self._width, self._pad = settings.get("column"), settings["width"], settings["pad"]
        self._place = result.place_of(self._name) if self._name else None
        self._decimals, self._encoding = settings.get("implied_decimals"), encoding
        self._is_number = self._decimals is not None or (
            self._place is not None and result.columns[self._place].kind == "number"
        )
        self._goes_right = settings.get("align", "right" if self._is_number else "left") == "right"
        self._may_cut = settings["cut"] and not self._is_number

    def _without_point(self, value: str) -> str:
        if not NUMBER.fullmatch(value):
            raise Refused(f"{self._name} is {value[:80]!r}, which is not a number")
        if (scaled := Decimal(value).scaleb(self._decimals or 0, _EXACT)) != int(scaled):
            raise Refused(
                f"{self._name} is {value}, which has more than {self._decimals} decimals. Round it in the query"
            )
        return str(int(scaled))

    def text(self, row: Values) -> str:
        value = "" if self._place is None else row[self._place] or ""
        if value and self._decimals is not None:
            value = self._without_point(value)
        if "\n" in value or "\r" in value:
            raise Refused(f"{self._name} holds a line break: {value[:80]!r}")
        if (size := len(value) if value.isascii() else len(value.encode(self._encoding))) > self._width:
            if not self._may_cut:
                raise Refused(
                    f"{self._name} is {value[:80]!r}, which takes {size} bytes, and its field has {self._width}"
                )
            value = value.encode(self._encoding)[: self._width].decode(self._encoding, "ignore")
            size = len(value.encode(self._encoding))
        filling: str = self._pad * (self._width - size)
        if not self._goes_right:
            return value + filling
        return (
            f"-{filling}{value[1:]}" if self._is_number and self._pad == "0" and value[:1] == "-" else filling + value
        )


class FixedWidth:
    def __init__(self, settings: Mapping[str, Any], result: Result) -> None:
        self._fields = [_Field(one, result, settings["encoding"]) for one in settings["fixed"]]
        self._end = "\r\n" if settings["line_end"] == "crlf" else "\n"

    def text(self, page: Page) -> str:
        return "".join(["".join([field.text(row) for field in self._fields]) + self._end for row in page])
