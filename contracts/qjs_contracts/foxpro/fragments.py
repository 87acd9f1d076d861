"""Putting SQL together from this package's own templates, bound values and the caller's columns.

A fragment is a flat run of text and SQLAlchemy elements. Its size is therefore always known, and SQLAlchemy does not
recurse through it however deep the expression is. Nothing that a user wrote may be part of a template.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from itertools import groupby
from typing import Any, TypeVar

from sqlalchemy import (
    BigInteger,
    Boolean,
    ColumnElement,
    Date,
    DateTime,
    Numeric,
    Text,
    literal,
    literal_column,
    type_coerce,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import TypeEngine

from qjs_contracts.refusal import Refused

LARGEST = 400_000
DEEPEST = 500

# Size is counted in characters, with a surcharge for what is slow to plan or to run.
_ELEMENT_SIZE = 10
_COSTLY, _COSTLY_SIZE = re.compile("SELECT|regexp_"), 500
_WORTH_SHARING = 500

_FIELD = re.compile(r"\{([a-z_]+)\}")
_BOUND_AS: dict[type, TypeEngine[Any]] = {
    str: Text(),
    bool: Boolean(),
    int: BigInteger(),
    Decimal: Numeric(),
    date: Date(),
    datetime: DateTime(),
}

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Sql:
    pieces: tuple[str | ColumnElement[Any], ...]
    size: int
    depth: int = 0
    per_row: bool = False
    may_fail: bool = False  # the database can raise an error for it, so it must not run ahead of its guard

    def element(self, sql_type: TypeEngine[T]) -> ColumnElement[T]:
        clauses: list[Any] = []
        for is_text, run in groupby(self.pieces, lambda piece: isinstance(piece, str)):
            if is_text:
                clauses.append(literal_column("".join(map(str, run))))
            else:
                clauses.extend(run)
        return type_coerce(_Spliced(*clauses), sql_type)


class _Spliced(FunctionElement[Any]):
    name = "value"
    inherit_cache = True


@compiles(_Spliced)
def _splice(element: _Spliced, compiler: SQLCompiler, **options: Any) -> str:
    return "".join(compiler.process(clause, **options) for clause in element.clauses)


def _text(text: str) -> Sql:
    return Sql((text,), len(text) + _COSTLY_SIZE * len(_COSTLY.findall(text)))


def joined(separator: str, parts: Iterable[Sql]) -> Sql:
    """The parts in a row, with no brackets of their own."""
    parts = list(parts)
    size = sum(part.size + len(separator) for part in parts)
    depth = 1 + max((part.depth for part in parts), default=0)
    if size > LARGEST or depth > DEEPEST:
        raise Refused("the expression is too large to run. Split it over several rules.")
    pieces = tuple(piece for part in parts for piece in (separator, *part.pieces))[1:]
    return Sql(
        tuple(piece for piece in pieces if not isinstance(piece, str) or piece),
        size,
        depth,
        per_row=any(part.per_row for part in parts),
        may_fail=any(part.may_fail for part in parts),
    )


def bound(value: str | bool | int | Decimal | date) -> Sql:
    """A parameter, which the driver's dialect casts to the type given here."""
    return Sql((literal(value, _BOUND_AS[type(value)]),), _ELEMENT_SIZE)


def of_row(element: ColumnElement[Any]) -> Sql:
    return Sql(("(", element, ")"), _ELEMENT_SIZE, per_row=True)


def filled(template: str, /, **parts: Sql) -> Sql:
    """The template, in brackets, with each {name} replaced by that part."""
    between = _FIELD.split(f"({template})")
    return joined("", (parts[each] if index % 2 else _text(each) for index, each in enumerate(between)))


def sql(template: str, /, **parts: Sql) -> Sql:
    """The filled template, in which a large part that is named several times is worked out once."""
    uses = Counter(_FIELD.findall(template))
    counted = [(parts[name], count) for name, count in uses.items()]
    return sharing("_shared", counted, lambda *shared: filled(template, **dict(zip(uses, shared, strict=True))))


def sharing(alias: str, uses: Sequence[tuple[Sql, int]], build: Callable[..., Sql]) -> Sql:
    """Build with parts that are each used so many times, standing a name in for those too large to repeat.

    This keeps nested calls from growing exponentially. A `build` that shares in its turn needs another alias.
    """
    stand_ins, columns = [], []
    for index, (part, count) in enumerate(uses):
        if part.size * (count - 1) < _WORTH_SHARING:
            stand_ins.append(part)
        else:
            stand_ins.append(replace(_text(f"{alias}._{index}"), per_row=part.per_row))
            columns.append(joined(" AS ", [part, _text(f"_{index}")]))
    body = build(*stand_ins)
    if not columns:
        return body
    # Without OFFSET 0 the planner would copy each part back to every place where it is used.
    around = _text("(SELECT "), body, _text(" FROM (SELECT "), joined(", ", columns), _text(f" OFFSET 0) AS {alias})")
    return joined("", around)


def failing(part: Sql) -> Sql:
    """Mark the operand for which an operation may raise an error.

    PostgreSQL works out constants while it plans, even in a branch that no row takes. It leaves a subquery alone.
    """
    return replace(part if part.per_row else sql("SELECT {part}", part=part), may_fail=True)
