"""What a parsed expression is made of. Every `at` is an offset into the text as its author wrote it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import StrEnum

from qjs_contracts.refusal import Refused

SHOWN_EITHER_SIDE = 70


class FoxType(StrEnum):
    C = "C"
    N = "N"
    D = "D"
    T = "T"
    L = "L"
    NULL = "NULL"

    @property
    def noun(self) -> str:
        return {"C": "text", "N": "a number", "D": "a date", "T": "a datetime", "L": "a logical"}.get(self, ".null.")


class ExpressionError(ValueError):
    """An expression that cannot be used. Shown as the cause, then its line with a caret under the place."""

    def __init__(self, cause: str, text: str, at: int) -> None:
        super().__init__(cause, text, at)
        self.cause, self.text, self.at = cause, text, at

    def __str__(self) -> str:
        before, after = self.text[: self.at].rpartition("\n")[2], self.text[self.at :].partition("\n")[0]
        if len(before) > SHOWN_EITHER_SIDE:
            before = "..." + before[-SHOWN_EITHER_SIDE:]
        if len(after) > SHOWN_EITHER_SIDE:
            after = after[:SHOWN_EITHER_SIDE] + "..."
        line = "".join(character if character.isprintable() else " " for character in before + after)
        return f"{self.cause}\n  {line}\n  {' ' * len(before)}^"


@contextmanager
def placed(text: str, at: int) -> Iterator[None]:
    """Give a refusal its place in the expression."""
    try:
        yield
    except Refused as refusal:
        raise ExpressionError(str(refusal), text, at) from None


Constant = str | Decimal | date | bool | None


@dataclass(frozen=True)
class Literal:
    at: int
    type: FoxType
    value: Constant  # None for .null. and for a blank date


@dataclass(frozen=True)
class Column:
    at: int
    table: str | None
    name: str


@dataclass(frozen=True)
class Call:
    at: int
    name: str
    operands: tuple["Node", ...]


@dataclass(frozen=True)
class Operator:
    at: int
    symbol: str


@dataclass(frozen=True)
class Prefixed:
    at: int
    symbol: str
    operands: tuple["Node"]


@dataclass(frozen=True)
class Chain:
    """Operands joined by operators of one precedence. Flat, so that a long list of alternatives is not deep."""

    at: int
    operators: tuple[Operator, ...]
    operands: tuple["Node", ...]


Node = Literal | Column | Call | Prefixed | Chain


@dataclass(frozen=True)
class Expression:
    text: str
    root: Node


@dataclass(frozen=True)
class Template:
    text: str
    parts: tuple[str | Node, ...]
