"""Expressions that see no account, but only variables, such as a job's parameters."""

from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from qjs_contracts.foxpro.compiler import FoxType, Scope, compile_expression, compile_template
from qjs_contracts.foxpro.syntax import ExpressionError, parse, parse_template
from qjs_contracts.refusal import Refused, Unknown

_ANY_TIME = datetime.fromisoformat("2000-01-01")


def compile_with(
    text: str, now: datetime, variables: Mapping[str, str], *, exact: bool, is_template: bool
) -> tuple[FoxType, sa.ColumnElement[Any]]:
    """A variable is `m.NAME`, or just its name."""
    known = {name.lower(): value for name, value in variables.items()}

    def variable(table: str | None, name: str) -> sa.ColumnElement[Any]:
        if table not in (None, "m") or name not in known:
            raise Unknown("variable", f"{table}.{name}" if table else name, known)
        return sa.cast(sa.literal(known[name]), sa.Text)

    scope = Scope(now.replace(microsecond=0), exact, variable if known else None)
    try:
        if is_template:
            return FoxType.C, compile_template(parse_template(text), scope)
        compiled = compile_expression(parse(text), scope)
    except ExpressionError as error:
        raise Refused(str(error)) from None
    return compiled.type, compiled.sql


@lru_cache(maxsize=1024)
def _fault(text: str, variables: frozenset[str], is_template: bool, what: str, *kinds: FoxType) -> str | None:
    try:
        kind, _ = compile_with(text, _ANY_TIME, dict.fromkeys(variables, ""), exact=True, is_template=is_template)
    except Refused as refusal:
        return str(refusal)
    return None if kind in kinds else f"this must give {what}: {text}"


def fault_in(text: str, variables: frozenset[str], *, is_template: bool) -> str | None:
    """Why this would give no text, whatever the variables hold."""
    return _fault(text, variables, is_template, "text", FoxType.C)


def date_fault_in(text: str, variables: frozenset[str]) -> str | None:
    """Why this expression would give no date. Text may hold one."""
    return _fault(text, variables, False, "a date", FoxType.D, FoxType.T, FoxType.C)
