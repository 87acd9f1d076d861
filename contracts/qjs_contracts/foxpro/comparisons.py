"""Comparing values. A column against a value that is the same for every row is written so that an index can serve."""

from qjs_contracts.foxpro.fragments import Sql, bound, filled, joined, sharing, sql
from qjs_contracts.foxpro.tree import FoxType
from qjs_contracts.foxpro.values import BLANKS, NULL, C, L, Stored, Value, alike

MIRRORED = {"=": "=", "==": "==", "<>": "<>", "<": ">", ">": "<", "<=": ">=", ">=": "<="}

_MISMATCH = "{} cannot be compared with {}."


def compare(symbol: str, left: Value, right: Value, *, exact: bool) -> Value:
    left, right = alike([left, right], _MISMATCH)
    if symbol == "==" and (left.type is not C or left.padded or right.padded):
        # The padding of a char(n) column is not part of its value.
        symbol, exact = "=", True
    if right.stored and not left.sql.per_row and (exact or left.type is not C):
        symbol, left, right = MIRRORED[symbol], right, left
    if symbol == "=":
        return inlist(left, right, exact=exact)
    if symbol == "<>":
        return Value(L, sql("NOT {equal}", equal=inlist(left, right, exact=exact).sql))
    if left.type is C:
        return Value(L, _compare_texts(symbol, left, right, exact))
    if left.stored and not right.sql.per_row:
        return Value(L, _on_column(left, left.stored, f"{symbol} {{other}}", _for_index(right, left.stored)))
    return Value(L, sql(f"{{left}} {symbol} {{right}}", left=left.sql, right=right.sql))


def inlist(sought: Value, *candidates: Value, exact: bool) -> Value:
    values = alike([sought, *candidates], _MISMATCH)
    sought, *others = values
    if sought.type is FoxType.NULL:
        return NULL
    nullable = any(value.nullable for value in values)
    stored = None if nullable or any(other.sql.per_row for other in others) else sought.stored
    if sought.type is C:
        return Value(L, _text_among(sought, others, stored, exact), nullable)
    if stored:
        listed = [_for_index(other, stored) for other in others]
        return Value(L, _on_column(sought, stored, *_among(listed)))
    test, other = _among([other.sql for other in others])
    return Value(L, sql("{sought} " + test, sought=sought.sql, other=other), nullable)


def between(value: Value, low: Value, high: Value, *, exact: bool) -> Sql:
    def both(held: Sql) -> Sql:
        tested = value if held is value.sql else Value(value.type, held)
        above, below = compare(">=", tested, low, exact=exact), compare("<=", tested, high, exact=exact)
        return sql("{above} AND {below}", above=above.sql, below=below.sql)

    return sharing("_between", [(value.sql, 2)], both)


def extreme(function: str, *values: Value) -> Value:
    same = alike(values, _MISMATCH)
    ordered = [sql('{text} COLLATE "C"', text=value.sql) if value.type is C else value.sql for value in same]
    padded = any(value.padded for value in same)
    return Value(same[0].type, sql(function + "({values})", values=joined(", ", ordered)), padded=padded)


def contains(sought: Value, text: Value) -> Value:
    return Value(L, sql("{sought} <> '' AND strpos({text}, {sought}) > 0", sought=sought.sql, text=text.sql))


def _among(candidates: list[Sql]) -> tuple[str, Sql]:
    """A test for equality with any candidate, and what fills its {other}."""
    if len(candidates) == 1:
        return "= {other}", candidates[0]
    return "= ANY ({other})", sql("ARRAY[{all}]", all=joined(", ", candidates))


def _for_index(value: Value, stored: Stored) -> Sql:
    """Against a numeric, an integer column would be converted, and its index passed over."""
    number = value.number
    if stored.is_integer and number is not None and number == int(number) and abs(number) < 2**63:
        return bound(int(number))
    return value.sql


def _on_column(column: Value, stored: Stored, test: str, other: Sql, narrowed: str = "", read: str = "{raw}") -> Sql:
    """The test of a column in which NULL is a blank. The planner drops the half that cannot hold."""
    template = f"{read} {test}{narrowed} AND {{raw}} IS NOT NULL OR {{raw}} IS NULL AND {{blank}} {test}"
    blank = sql("''::bpchar") if stored.is_char else BLANKS[column.type]
    # A shared part would hide the column from its index. Repeats cannot compound, since the result is per row.
    return filled(template, raw=stored.sql, blank=blank, other=other)


def _trimmed(text: Value) -> Sql:
    return sql("rtrim({text})", text=text.sql)


def _text_among(sought: Value, others: list[Value], stored: Stored | None, exact: bool) -> Sql:
    if not exact:
        starts = joined(", ", [other.sql for other in others])
        return sql("{sought} ^@ ANY (ARRAY[{starts}])", sought=sought.sql, starts=starts)
    if stored and stored.is_char:
        test, other = _among([sql("{text}::bpchar", text=other.sql) for other in others])
        return _on_column(sought, stored, test, other)
    test, other = _among([_trimmed(other) for other in others])
    if stored and len(others) == 1:
        # In any collation, the value with blanks after it lies in this range.
        narrowed = " AND {raw} >= {other} AND {raw} < {other} || 'A'"
        return _on_column(sought, stored, test, other, narrowed, read='rtrim({raw} COLLATE "C")')
    return sql("{sought} " + test, sought=_trimmed(sought), other=other)


def _compare_texts(symbol: str, left: Value, right: Value, exact: bool) -> Sql:
    if symbol == "==":
        template = "{left} = {right}"
    elif exact:
        template = f'rtrim({{left}}) COLLATE "C" {symbol} rtrim({{right}})'
    else:
        template = f'left({{left}}, length({{right}})) COLLATE "C" {symbol} {{right}}'
    return sql(template, left=left.sql, right=right.sql)
