"""Checking an expression's types and turning it into SQL for PostgreSQL, which is its only evaluator."""

import math
from dataclasses import dataclass
from datetime import date, datetime
from functools import partial
from typing import Any

from sqlalchemy import Boolean, ColumnElement, Text
from sqlalchemy.types import TypeEngine

from qjs_contracts.foxpro import arithmetic, comparisons, functions, logic
from qjs_contracts.foxpro.columns import RESULT_TYPES, for_column, fox_type, read_column
from qjs_contracts.foxpro.fragments import Sql, joined, sql
from qjs_contracts.foxpro.pictures import transform
from qjs_contracts.foxpro.scope import Scope
from qjs_contracts.foxpro.signatures import SIGNATURES
from qjs_contracts.foxpro.tree import (
    Call,
    Chain,
    Column,
    Expression,
    FoxType,
    Literal,
    Node,
    Prefixed,
    Template,
    placed,
)
from qjs_contracts.foxpro.values import C, D, L, N, T, Value, constant, converted, passing_null
from qjs_contracts.refusal import Refused

__all__ = [
    "Compiled",
    "FoxType",
    "Scope",
    "compile_assignment",
    "compile_condition",
    "compile_expression",
    "compile_template",
    "fox_type",
    "json_value",
]


@dataclass(frozen=True)
class Compiled:
    """`sql` is fetched as None exactly when the value is .null., whichever type it would otherwise have had."""

    type: FoxType
    sql: ColumnElement[Any]


def compile_expression(expression: Expression, scope: Scope) -> Compiled:
    value = _Compiler(expression.text, scope).value(expression.root)
    held = value.sql
    if value.type in (D, T):
        # Neither FoxPro nor Python has a date outside these years.
        template = "CASE WHEN {x} < date '0001-01-01' OR {x} >= date '10000-01-01' THEN '-infinity' ELSE {x} END"
        with placed(expression.text, expression.root.at):
            held = sql(template, x=held)
    return Compiled(value.type, held.element(RESULT_TYPES[value.type]))


def json_value(compiled_type: FoxType, fetched_value: Any) -> str | int | float | bool | None:
    """A fetched value for JSON: numbers as int or float, dates as ISO text, and a blank date as empty text."""
    if fetched_value is None:
        return None
    if compiled_type is N:
        if not math.isfinite(fetched_value):
            return None
        return int(fetched_value) if fetched_value == int(fetched_value) else float(fetched_value)
    if isinstance(fetched_value, datetime):
        return "" if fetched_value.date() == date.min else fetched_value.isoformat(timespec="seconds")
    if isinstance(fetched_value, date):
        return "" if fetched_value == date.min else fetched_value.isoformat()
    return bool(fetched_value) if compiled_type is L else str(fetched_value)


def compile_condition(expression: Expression, scope: Scope) -> ColumnElement[bool]:
    """A test that is never NULL, so that it can be negated: .null. counts as false."""
    value = _Compiler(expression.text, scope).value(expression.root)
    with placed(expression.text, expression.root.at):
        logic.check_logical(value, "a condition")
        test = converted(value, L).sql
        return (sql("{test} IS true", test=test) if value.nullable else test).element(Boolean())


def compile_assignment(expression: Expression, scope: Scope, target: TypeEngine[Any]) -> ColumnElement[Any]:
    """The value to store in a column of the type `target`."""
    value = _Compiler(expression.text, scope).value(expression.root)
    with placed(expression.text, expression.root.at):
        return for_column(value, target)


def compile_template(template: Template, scope: Scope) -> ColumnElement[str]:
    """The text with each field shown as transform() shows it. Never NULL."""
    compiler = _Compiler(template.text, scope)
    with placed(template.text, 0):
        parts = [
            constant(C, part).sql if isinstance(part, str) else compiler.field(part) for part in template.parts or [""]
        ]
        return sql("{parts}", parts=joined(" || ", parts)).element(Text())


class _Compiler:
    def __init__(self, text: str, scope: Scope) -> None:
        self.text, self.scope, self.builders = text, scope, functions.builders(scope)

    def field(self, node: Node) -> Sql:
        value = self.value(node)
        if isinstance(node, Column) and value.type is N:
            return sql("({number})::text", number=value.sql)  # an amount keeps its cents
        text = transform(value).sql
        is_text_column = isinstance(node, Column) and value.type is C
        return sql("rtrim({text})", text=text) if value.padded or is_text_column else text

    def value(self, node: Node) -> Value:
        with placed(self.text, node.at):
            match node:
                case Literal():
                    return constant(node.type, node.value)
                case Column():
                    return self._column(node)
                case Call():
                    return self._call(node)
                case Prefixed(symbol="not"):
                    return logic.denied(self.value(node.operands[0]))
                case Prefixed():
                    return passing_null(partial(arithmetic.signed, node.symbol), [self.value(node.operands[0])])
                case Chain():
                    return self._chain(node)

    def _column(self, node: Column) -> Value:
        if self.scope.column is None:
            name = f"{node.table}.{node.name}" if node.table else node.name
            raise Refused(f'"{name}" would be a column, and there is no account here to read it from.')
        return read_column(self.scope.column(node.table, node.name))

    def _call(self, node: Call) -> Value:
        signature, arguments = SIGNATURES[node.name], [self.value(operand) for operand in node.operands]
        for index, (operand, argument) in enumerate(zip(node.operands, arguments, strict=True)):
            with placed(self.text, operand.at):
                functions.check_argument(signature, index, argument)
        return functions.call(signature, self.builders[node.name], arguments)

    def _chain(self, node: Chain) -> Value:
        values = [self.value(operand) for operand in node.operands]
        if (word := node.operators[0].symbol) in ("and", "or"):
            for operand, value in zip(node.operands, values, strict=True):
                with placed(self.text, operand.at):
                    logic.check_logical(value, f'"{word}"')
            return logic.connected(word, values)
        result = values[0]
        for operator, right in zip(node.operators, values[1:], strict=True):
            with placed(self.text, operator.at):
                result = passing_null(partial(self._apply, operator.symbol), [result, right])
        return result

    def _apply(self, symbol: str, left: Value, right: Value) -> Value:
        if symbol in comparisons.MIRRORED:
            return comparisons.compare(symbol, left, right, exact=self.scope.exact)
        if (symbol, left.type, right.type) == ("$", C, C):
            return comparisons.contains(left, right)
        return arithmetic.calculate(symbol, left, right)
