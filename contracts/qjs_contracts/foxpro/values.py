"""A compiled value with its FoxPro type, and the rules of types, blanks and NULL that all operations share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from qjs_contracts.foxpro.fragments import Sql, bound, joined, sharing, sql
from qjs_contracts.foxpro.tree import Constant, FoxType
from qjs_contracts.refusal import Refused

C, N, D, T, L = FoxType.C, FoxType.N, FoxType.D, FoxType.T, FoxType.L

SQL_TYPES = {C: "text", N: "numeric", D: "date", T: "timestamp", L: "boolean"}

# A blank date is -infinity: earlier than every date, and still blank after days are added to it.
BLANKS = {
    C: sql("text ''"),
    N: sql("0::numeric"),
    D: sql("date '-infinity'"),
    T: sql("timestamp '-infinity'"),
    L: sql("false"),
}

_LARGEST_WHOLE = 10**9  # two of these still add up within an integer


@dataclass(frozen=True)
class Stored:
    """A column as its index knows it."""

    sql: Sql
    is_char: bool
    is_integer: bool


@dataclass(frozen=True)
class Value:
    type: FoxType
    sql: Sql
    nullable: bool = False  # it can be .null., which a column, being read as a blank, cannot
    is_literal: bool = False
    literal: Constant = None
    unblanked: Sql | None = None  # with a column's NULL left in
    stored: Stored | None = None
    padded: bool = False  # it ends in the padding of a char(n) column
    unrounded: Sql | None = None  # a quotient with all its digits, for further arithmetic

    @property
    def with_null(self) -> Sql:
        return self.unblanked or self.sql

    @property
    def number(self) -> Decimal | None:
        """The value, if it is a number that was written out."""
        return self.literal if isinstance(self.literal, Decimal) else None


NULL = Value(FoxType.NULL, sql("NULL::text"), nullable=True, is_literal=True)


def constant(kind: FoxType, value: Constant) -> Value:
    if kind is FoxType.NULL:
        return NULL
    held = BLANKS[kind] if value is None else sql("{value}::" + SQL_TYPES[kind], value=bound(value))
    return Value(kind, held, is_literal=True, literal=value)


def whole(number: Value | int) -> Value:
    """A count or a position, as an SQL integer."""
    written = number if isinstance(number, int) else number.number
    if written is not None:
        held = max(-_LARGEST_WHOLE, min(int(written), _LARGEST_WHOLE))
        return Value(N, sql("{n}::integer", n=bound(held)), is_literal=True, literal=Decimal(held))
    assert isinstance(number, Value)
    return Value(N, sql(f"least(greatest(trunc({{n}}), -{_LARGEST_WHOLE}), {_LARGEST_WHOLE})::integer", n=number.sql))


def within(number: Value, low: int, high: int, what: str) -> Sql:
    """The whole number, which is an error outside its range."""
    complaint = f"{what} must be from {low} to {high}."
    if number.number is not None:
        if not low <= number.number <= high:
            raise Refused(complaint)
        return number.sql
    # SQL has no way to raise an error but to cause one; this one's message carries the complaint.
    template = f"CASE WHEN {{n}} BETWEEN {low} AND {high} THEN {{n}} WHEN (SELECT {{why}})::boolean THEN NULL END"
    return replace(sql(template, n=number.sql, why=bound(complaint)), may_fail=True)


def fits(given: FoxType, wanted: FoxType) -> bool:
    return given in (wanted, FoxType.NULL) or {given, wanted} == {D, T}


def converted(value: Value, kind: FoxType) -> Value:
    """The value as a type that it fits."""
    if value.type is kind:
        return value
    cast = "{value}::" + SQL_TYPES[kind]
    stored = value.stored if kind is T else None
    return Value(
        kind, sql(cast, value=value.sql), value.nullable, unblanked=sql(cast, value=value.with_null), stored=stored
    )


def alike(values: Sequence[Value], complaint: str) -> list[Value]:
    """The values in the one type that they share; a date among datetimes is its midnight."""
    kinds: list[FoxType] = list(dict.fromkeys(value.type for value in values if value.type is not FoxType.NULL))
    if set(kinds) == {D, T}:
        kinds = [T]
    if len(kinds) > 1:
        raise Refused(complaint.format(*(kind.noun for kind in kinds)))
    return [converted(value, kinds[0]) for value in values] if kinds else list(values)


def passing_null(operation: Callable[..., Value], operands: Sequence[Value]) -> Value:
    """Apply an operation that knows nothing of .null., so that it gives .null. when any operand is."""
    if any(operand.type is FoxType.NULL for operand in operands):
        return NULL
    if not any(operand.nullable for operand in operands):
        return operation(*operands)
    result = NULL

    def guarded(*held: Sql) -> Sql:
        nonlocal result
        known = [
            Value(operand.type, part, padded=operand.padded) if operand.nullable else operand
            for operand, part in zip(operands, held, strict=True)
        ]
        result = operation(*known)
        tests = [sql("{x} IS NOT NULL", x=x) for operand, x in zip(operands, held, strict=True) if operand.nullable]
        return sql("CASE WHEN {known} THEN {result} END", known=joined(" AND ", tests), result=result.sql)

    guard = sharing("_nullable", [(operand.sql, 2 if operand.nullable else 1) for operand in operands], guarded)
    return Value(result.type, guard, nullable=True, padded=result.padded)
