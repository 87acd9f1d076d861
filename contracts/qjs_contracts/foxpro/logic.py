"""AND, OR and NOT, and the functions that choose a value or ask whether there is one."""

from collections.abc import Sequence

from qjs_contracts.foxpro.fragments import Sql, bound, filled, joined, sql
from qjs_contracts.foxpro.tree import FoxType
from qjs_contracts.foxpro.values import BLANKS, NULL, C, L, N, Value, alike, constant, converted, fits
from qjs_contracts.refusal import Refused

_WHITE_SPACE = " \t\r\n"


def check_logical(value: Value, needed_by: str) -> None:
    if not fits(value.type, L):
        raise Refused(f"{needed_by} needs a logical, such as a comparison, and this is {value.type.noun}.")


def denied(operand: Value) -> Value:
    check_logical(operand, '"not"')
    if operand.type is FoxType.NULL:
        return NULL
    return Value(L, sql("NOT {operand}", operand=operand.sql), operand.nullable)


def connected(word: str, operands: Sequence[Value]) -> Value:
    """AND or OR. An operand that may fail is reached only if those before it leave the answer open."""
    deciding = word == "or"
    operands = [operand for operand in operands if operand.literal is not (not deciding)]
    if not operands:
        return constant(L, not deciding)
    if all(operand.type is FoxType.NULL for operand in operands):
        return NULL
    operands = [converted(operand, L) for operand in operands]
    guarded = max((index for index, operand in enumerate(operands) if operand.sql.may_fail), default=0)
    # PostgreSQL reorders AND and OR, but not CASE. What cannot fail also stands outside it, for the indexes.
    terms = [operand.sql for operand in operands if not (guarded and operand.sql.may_fail)]
    if guarded:
        terms.append(_in_order(word, operands[: guarded + 1]))
    nullable = any(operand.nullable for operand in operands)
    return Value(L, sql("{terms}", terms=joined(f" {word.upper()} ", terms)), nullable)


def _in_order(word: str, operands: Sequence[Value]) -> Sql:
    answer = "true" if word == "or" else "false"
    rest = operands[-1].sql
    for first in reversed(operands[:-1]):
        undecided = f"{{first}} {word.upper()} {{rest}}" if first.nullable else "{rest}"
        template = f"CASE WHEN {{first}} IS {answer} THEN {answer} ELSE {undecided} END"
        rest = sql(template, first=first.sql, rest=rest)
    return rest


def icase(*arguments: Value) -> Value:
    """Conditions and results in pairs, then the result if none holds. Also iif()."""
    otherwise = arguments[-1] if len(arguments) % 2 else NULL
    for condition in arguments[:-1:2]:
        check_logical(condition, "each condition")
    conditions, results = [], []
    for condition, result in zip(arguments[::2], arguments[1::2], strict=False):
        if condition.literal is True:
            otherwise = result
            break
        if not condition.is_literal:
            conditions.append(converted(condition, L).sql)
            results.append(result)
    if not conditions:
        return otherwise
    results = _one_type([*results, otherwise])

    def case(parts: list[Sql]) -> Sql:
        arms = [joined(" THEN ", arm) for arm in zip(conditions, parts, strict=False)]
        return filled("CASE WHEN {arms} ELSE {otherwise} END", arms=joined(" WHEN ", arms), otherwise=parts[-1])

    return Value(
        results[0].type,
        case([result.sql for result in results]),
        nullable=any(result.nullable for result in results),
        unblanked=case([result.with_null for result in results]),
        padded=any(result.padded for result in results),
    )


def nvl(value: Value, otherwise: Value) -> Value:
    if value.is_literal:
        return otherwise if value.type is FoxType.NULL else value
    value, otherwise = _one_type([value, otherwise])
    read, unblanked = (
        sql("coalesce({a}, {b})", a=value.with_null, b=part) for part in (otherwise.sql, otherwise.with_null)
    )
    return Value(value.type, read, otherwise.nullable, unblanked=unblanked, padded=value.padded or otherwise.padded)


def evl(value: Value, otherwise: Value) -> Value:
    if value.is_literal:
        written = value.literal.strip(_WHITE_SPACE) if isinstance(value.literal, str) else value.literal
        return value if written or value.type is FoxType.NULL else otherwise
    value, otherwise = _one_type([value, otherwise])
    template = f"CASE WHEN {_emptiness(value.type)} THEN {{otherwise}} ELSE {{value}} END"
    chosen = sql(template, value=value.sql, otherwise=otherwise.sql, **_blanks(value.type))
    return Value(value.type, chosen, value.nullable or otherwise.nullable, padded=value.padded or otherwise.padded)


def _one_type(results: Sequence[Value]) -> list[Value]:
    return alike(results, "the result could be {} or {}. Give it one type, for example with transform().")


def _emptiness(kind: FoxType) -> str:
    return "ltrim({value}, {space}) = ''" if kind is C else "{value} = {blank}"


def _blanks(kind: FoxType) -> dict[str, Sql]:
    return {"space": bound(_WHITE_SPACE), "blank": BLANKS[kind]}


def empty(value: Value) -> Sql:
    if value.type is FoxType.NULL:
        return sql("false")
    if value.stored and value.type is not C:
        blank = sql("0") if value.type is N else BLANKS[value.type]
        return sql("{raw} IS NULL OR {raw} = {blank}", raw=value.stored.sql, blank=blank)
    return sql(f"({_emptiness(value.type)}) IS true", value=value.sql, **_blanks(value.type))


def isblank(value: Value) -> Sql:
    """Unlike empty(), false for a tab, for 0 and for .f."""
    if value.type is C:
        return sql("(ltrim({value}) = '') IS true", value=value.sql)
    if value.type in (N, L):
        return sql("{unblanked} IS NULL AND {value} IS NOT NULL", unblanked=value.with_null, value=value.sql)
    return empty(value)


def isnull(value: Value) -> Sql:
    return sql("{value} IS NULL", value=value.stored.sql if value.stored else value.with_null)


def vartype(value: Value) -> Sql:
    return sql(f"CASE WHEN {{value}} IS NULL THEN 'X' ELSE '{value.type}' END", value=value.sql)
