"""Looking accounts up in the key's own type, since an index on the key serves no comparison of its text."""

import asyncpg
import sqlalchemy as sa

from qjs_qfilestep.catalog import FirmTable, Sql, from_text
from qjs_qfilestep.firm import Connection, Firm
from qjs_qfilestep.rules.matches import Query


async def is_possible(firm: Connection, cast: str, *values: object) -> bool:
    """Whether a statement that casts someone's word for an account goes through. "abc" is no account among integers."""
    try:
        async with firm.transaction():
            await firm.execute(cast, *values)
    except asyncpg.DataError:
        return False
    return True


async def is_of_account(firm: Connection, table: FirmTable, source: sa.FromClause, account: str) -> Sql:
    """Whether a row's key is spelled just so."""
    given = sa.literal(account, sa.Text)
    if not await is_possible(firm, *Query(sa.select(from_text(given, table.column(table.key).type))).bound()):
        return sa.false()
    return table.belongs_to(source, given) & (table.account_of(source) == given)


async def has_one_row_an_account(firm: Firm, table: FirmTable, only: str | None) -> bool:
    rows = table.clause().alias()
    key = table.field(rows, table.key)
    async with firm.acquire() as db:
        among = await is_of_account(db, table, rows, only) if only else key.is_not(None)
        twice = sa.select(key).where(among).group_by(key).having(sa.func.count() > 1)
        return not await db.fetchval(*Query(sa.select(twice.exists())).bound())
