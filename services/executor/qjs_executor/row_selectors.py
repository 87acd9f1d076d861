"""A table's selector, compiled for a step's own connection. Apart, because the compiler is slow to import."""

from datetime import datetime
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.base import ischema_names
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from qjs_contracts.foxpro.compiler import Scope, compile_condition
from qjs_contracts.foxpro.syntax import ExpressionError, parse
from qjs_contracts.refusal import Refused

if TYPE_CHECKING:
    from qjs_executor.account_records import AccountRecords


def compile_selector(records: "AccountRecords", table: str, now: datetime) -> tuple[str, dict[str, Any]]:
    def column(of: str | None, name: str) -> sa.ColumnElement[Any]:
        if of not in (None, table):
            raise Refused(f"the selector of {table} can only use that table")
        db, quoted = records.database.connection, records.column(table, name)[0]
        # A result describes a domain by its base type.
        about = db.execute(f"SELECT {quoted} FROM {records.table(table)} LIMIT 0").description[0]
        kind = db.execute("SELECT format_type(%s::oid, NULL)", [about.type_code]).fetchone()[0]
        known = sa.CHAR(about.display_size) if kind == "character" else ischema_names.get(kind, sa.Enum)()
        return sa.literal_column(f"t.{quoted}", known)

    scope = Scope(now, records.accounts["exact"], column)
    try:
        condition = compile_condition(parse(records.accounts["selectors"][table]), scope)
    except (ExpressionError, Refused) as error:
        raise Refused(f"accounts.selectors.{table}: {error}") from None
    compiled = condition.compile(dialect=PGDialect_psycopg(paramstyle="pyformat"))  # type: ignore[no-untyped-call]
    return f"({compiled})", dict(compiled.params)
