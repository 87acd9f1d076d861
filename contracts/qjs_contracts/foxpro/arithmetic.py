"""The operators + - * / % ^ over numbers, texts and dates, and the numeric functions."""

from collections.abc import Callable
from dataclasses import replace

from qjs_contracts.foxpro.fragments import Sql, bound, failing, sql
from qjs_contracts.foxpro.values import C, D, N, T, Value, whole
from qjs_contracts.refusal import Refused

# No date of the years 1 to 9999 leaves PostgreSQL's range when it is moved this far.
_SAFE_SHIFT = {D: 10**6, T: 10**10}
_NUMBER = r"^[ \t]*([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?)"


def calculate(symbol: str, left: Value, right: Value) -> Value:
    kinds = left.type, right.type
    if kinds == (N, N):
        return _numbers(symbol, left, right)
    if symbol == "+" and kinds == (C, C):
        return Value(C, sql("{a} || {b}", a=left.sql, b=right.sql), padded=right.padded)
    if symbol == "-" and kinds == (C, C):
        moved = sql("rpad(rtrim({a}) || {b}, length({a}) + length({b}))", a=left.sql, b=right.sql)
        return Value(C, moved, padded=left.padded or right.padded)
    if symbol in "+-" and kinds in ((D, N), (T, N)):
        return _shifted(symbol, left, right)
    if symbol == "+" and kinds in ((N, D), (N, T)):
        return _shifted(symbol, right, left)
    if symbol == "-" and kinds in ((D, D), (T, T)):
        span = "{a} - {b}" if left.type is D else "round(extract(epoch FROM {a} - {b}))"
        a, b = (sql("nullif({moment}, '-infinity')", moment=side.sql) for side in (left, right))
        return Value(N, sql(f"coalesce({span}, 0)::numeric", a=a, b=b))
    raise Refused(f'"{symbol}" cannot be used between {left.type.noun} and {right.type.noun}.')


def signed(symbol: str, operand: Value) -> Value:
    if operand.type is not N:
        raise Refused(f'"{symbol}" needs a number after it, and this is {operand.type.noun}.')
    return operand if symbol == "+" else Value(N, sql("- {n}", n=operand.sql))


def _numbers(symbol: str, left: Value, right: Value) -> Value:
    if symbol == "%":
        return Value(N, mod(left, right))
    if symbol == "^":
        return Value(N, sql("power({a}::float8, {b}::float8)::numeric", a=left.sql, b=failing(right.sql)))
    a, b = left.unrounded or left.sql, right.unrounded or right.sql
    result = sql(f"{{a}} {symbol} {{b}}", a=a, b=failing(b) if symbol == "/" and not right.number else b)
    if symbol == "/" or left.unrounded or right.unrounded:
        # Rounded to FoxPro's 15 significant digits only where it is used, so that 1/3*3 is 1.
        return Value(N, sql("{result}::float8::numeric", result=result), unrounded=result)
    return Value(N, result)


def _shifted(symbol: str, moment: Value, amount: Value) -> Value:
    step = whole(amount).sql if moment.type is D else sql("round({n})::float8 * interval '1 second'", n=amount.sql)
    if amount.number is None or abs(amount.number) > _SAFE_SHIFT[moment.type]:
        step = replace(step, may_fail=True)
    return Value(moment.type, sql(f"{{moment}} {symbol} {{step}}", moment=moment.sql, step=step))


def mod(dividend: Value, divisor: Value) -> Sql:
    """The remainder, with the sign of the divisor."""
    by = divisor.sql if divisor.number else failing(divisor.sql)
    return sql("mod(mod({a}, {b}) + {b}, {b})", a=dividend.sql, b=by)


def exactly(function: str) -> Callable[[Value], Sql]:
    return lambda number: sql(function + "({n})", n=number.sql)


def approximately(function: str) -> Callable[[Value], Sql]:
    return lambda number: sql(function + "({n}::float8)::numeric", n=failing(number.sql))


def rounded(number: Value, places: Value) -> Sql:
    return sql("round({n}, least(greatest({places}, -308), 18))", n=number.sql, places=places.sql)


def val(text: Value) -> Sql:
    # Cut short, since a run of digits can be too long even for a numeric.
    found = sql("substring(left(ltrim({text}), 255), {number})", text=text.sql, number=bound(_NUMBER))
    return sql("coalesce({found}::numeric, 0)", found=found)
