"""FoxPro expressions that need no account, worked out by the scheduler's own database."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.foxpro.compiler import FoxType, json_value
from qjs_contracts.foxpro.variables import compile_with
from qjs_contracts.refusal import Refused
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
    kind, sql = compile_with(text, now, variables, exact=exact, is_template=is_template)
    try:
        return kind, json_value(kind, await db.scalar(sa.select(sql)))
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
