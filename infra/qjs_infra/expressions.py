"""FoxPro expressions that need no account, worked out by the scheduler's own database."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.foxpro.compiler import FoxType, Scope, compile_expression, compile_template, json_value
from qjs_contracts.foxpro.syntax import ExpressionError, parse, parse_template
from qjs_contracts.refusal import Refused, Unknown
from qjs_infra.database import describe, is_outage


async def value_of(
    db: AsyncConnection,
    text: str,
    now: datetime,
    variables: Mapping[str, str],
    *,
    exact: bool = True,
    is_template: bool = False,
) -> tuple[FoxType, Any]:
    """A variable is `m.NAME`, or just its name."""
    known = {name.lower(): value for name, value in variables.items()}

    def variable(table: str | None, name: str) -> sa.ColumnElement[Any]:
        if table not in (None, "m") or name not in known:
            raise Unknown("variable", f"{table}.{name}" if table else name, known)
        return sa.cast(sa.literal(known[name]), sa.Text)

    scope = Scope(now.replace(microsecond=0), exact, variable if known else None)
    try:
        if is_template:
            return FoxType.C, await db.scalar(sa.select(compile_template(parse_template(text), scope)))
        compiled = compile_expression(parse(text), scope)
        return compiled.type, json_value(compiled.type, await db.scalar(sa.select(compiled.sql)))
    except ExpressionError as error:
        raise Refused(str(error)) from None
    except DBAPIError as error:
        raise error if is_outage(error) else Refused(describe(error)) from None


async def text_of(
    db: AsyncConnection, text: str, now: datetime, variables: Mapping[str, str], *, is_template: bool
) -> str:
    if is_template and "{" not in text:
        return text
    kind, value = await value_of(db, text, now, variables, is_template=is_template)
    if kind != FoxType.C or value is None:
        raise Refused(f"this must give text: {text}")
    return str(value)
