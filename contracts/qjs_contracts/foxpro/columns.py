"""Between the firm's columns and FoxPro's types, in both directions."""

from typing import Any

from sqlalchemy import ColumnElement, cast, types
from sqlalchemy.dialects.postgresql import CITEXT, DOMAIN
from sqlalchemy.types import TypeEngine

from qjs_contracts.foxpro.fragments import of_row, sql
from qjs_contracts.foxpro.tree import FoxType
from qjs_contracts.foxpro.values import BLANKS, SQL_TYPES, C, D, L, N, Stored, T, Value, converted, fits
from qjs_contracts.refusal import Refused

RESULT_TYPES: dict[FoxType, TypeEngine[Any]] = {
    C: types.Text(),
    N: types.Numeric(),
    D: types.Date(),
    T: types.DateTime(),
    L: types.Boolean(),
    FoxType.NULL: types.Text(),
}

_FAMILIES: dict[FoxType, tuple[type, ...]] = {
    C: (types.String, types.Uuid),
    N: (types.Integer, types.Numeric, types.Float),
    D: (types.Date,),
    T: (types.DateTime,),
    L: (types.Boolean,),
}


def _underlying(sql_type: TypeEngine[Any]) -> TypeEngine[Any]:
    while isinstance(sql_type, DOMAIN):
        sql_type = sql_type.data_type
    return sql_type


def fox_type(sql_type: TypeEngine[Any]) -> FoxType | None:
    """The type that a column has in expressions; None if it cannot be used in them."""
    return next((kind for kind, family in _FAMILIES.items() if isinstance(_underlying(sql_type), family)), None)


def _usable(sql_type: TypeEngine[Any]) -> FoxType:
    kind = fox_type(sql_type)
    if kind is None:
        raise Refused("the column is not text, a number, a date, a datetime or a logical, so it cannot be used.")
    return kind


def read_column(column: ColumnElement[Any]) -> Value:
    kind, sql_type, raw = _usable(column.type), _underlying(column.type), of_row(column)
    is_char = isinstance(sql_type, types.CHAR)
    # "C" is FoxPro's machine collation, whichever the column has.
    typed = sql("{raw}::" + SQL_TYPES[kind] + (' COLLATE "C"' if kind is C else ""), raw=raw)
    read = sql("coalesce({typed}, {blank})", typed=typed, blank=BLANKS[kind])
    if isinstance(sql_type, types.CHAR) and sql_type.length:
        # The cast to text dropped the padding, on which FoxPro's positions and joins rely.
        read, typed = (sql(f"rpad({{text}}, {sql_type.length:d})", text=text) for text in (read, typed))
    # These compare in their own type otherwise than they do once they are read.
    compares_as_read = not isinstance(sql_type, types.Enum | types.Uuid | types.Float | CITEXT)
    stored = Stored(raw, is_char, isinstance(sql_type, types.Integer)) if compares_as_read else None
    return Value(kind, read, unblanked=typed, stored=stored, padded=is_char)


def for_column(value: Value, target: TypeEngine[Any]) -> ColumnElement[Any]:
    """The value to assign. Its length and size are left for the assignment to check, since a cast would cut."""
    kind, sql_type = _usable(target), _underlying(target)
    if not fits(value.type, kind):
        raise Refused(f"the column holds {kind.noun}, and this is {value.type.noun}.")
    held = converted(value, kind).sql
    if isinstance(sql_type, types.Enum | types.Uuid):
        return cast(sql("nullif(rtrim({text}), '')", text=held).element(types.Text()), sql_type)
    if kind in (D, T):
        held = sql("nullif({held}, {blank})", held=held, blank=BLANKS[kind])
    if isinstance(sql_type, types.DateTime) and sql_type.timezone:
        return sql("{held}::timestamptz", held=held).element(sql_type)
    return (sql("rtrim({held})", held=held) if value.padded else held).element(RESULT_TYPES[kind])
