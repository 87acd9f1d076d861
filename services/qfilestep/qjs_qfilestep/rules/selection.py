"""Finding the matches of a scan, in a transaction that cannot write."""

import re
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

import asyncpg
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import distinct_on

from qjs_contracts.foxpro.syntax import ExpressionError, straighten_quotes
from qjs_contracts.refusal import Refused
from qjs_infra.database import describe, is_outage
from qjs_qfilestep.catalog import FirmTable, Locator, Sql
from qjs_qfilestep.firm import Connection, quoted
from qjs_qfilestep.rules.frame import Frame, Uses
from qjs_qfilestep.rules.keys import is_of_account, is_possible
from qjs_qfilestep.rules.matches import Matches, Query
from qjs_qfilestep.rules.rulebook import Rulebook

CHUNK = 2500
_FETCH = 20_000
_QUOTED_OR_PARAMETER = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|::|:(\w+)""")


class Filter:
    """A scan's expression, over the rows of its table."""

    def __init__(self, book: Rulebook) -> None:
        self.table: FirmTable = book.catalog.table(book.scanned)
        self.root, self.uses = self.table.clause().alias(self.table.label), Uses()
        self.frame = Frame(book.catalog, book.scanned, book.frozen.wall_clock, book.frozen.params, self.root)
        self._text = book.frozen.scan.filter or f"empty({book.catalog.accounts.table}.cdate)"

    def condition(self, *, other_reading: bool = False) -> Sql:
        try:
            return self.frame.condition(self._text, self.uses, other_reading=other_reading)
        except ExpressionError as error:
            raise Refused(f"filter: {error}") from None

    def statement(self, *among: Sql) -> tuple[Any, ...]:
        table, root, condition = self.table, self.root, self.condition()
        order = [table.field(root, table.key)]
        if not table.unique:
            order += [table.field(root, name) for name in table.primary_key] or [root.c.tableoid, root.c.ctid]
        query = (
            sa.select(table.account_of(root), *([] if table.locator == Locator.ACCOUNT else [table.locator_of(root)]))
            .select_from(self.frame.joined(self.uses))
            .where(order[0].is_not(None), condition, *among)
            .order_by(*order)
        )
        # Two rows of another table must not make two matches of one.
        return Query(query.ext(distinct_on(*order)) if self.frame.unchecked(self.uses) else query).bound()


async def _select_statement(firm: Connection, book: Rulebook, only: str | None) -> tuple[Any, ...]:
    params = {name.lower(): value for name, value in book.frozen.params.items()}
    values: list[str] = []

    def bind(found: re.Match[str]) -> str:
        if (found[1] or "").lower() not in params:
            return found[0]
        values.append(params[found[1].lower()])
        return f"(${len(values)}::text)"

    select = _QUOTED_OR_PARAMETER.sub(bind, straighten_quotes(book.frozen.scan.filter or "").strip().rstrip(";"))
    columns = (await firm.prepare(select)).get_attributes()
    names = [column.name.lower() for column in columns]
    key = book.catalog.accounts.key_of(book.scanned)
    if key not in names and len(names) != 1:
        raise Refused(f"filter: the SELECT must give one column, or one that is called {key}")
    place = names.index(key) if key in names else 0
    account, kind = f"c{place}", f"{quoted(columns[place].type.schema)}.{quoted(columns[place].type.name)}"
    source = f"({select}\n) chosen ({', '.join(f'c{n}' for n in range(len(names)))})"
    wanted = f"{account} IS NOT NULL"
    if only and await is_possible(firm, f"SELECT $1::text::{kind}", only):
        values.append(only)
        wanted = f"{account} = ${len(values)}::text::{kind} AND {account}::text = ${len(values)}"
    elif only:
        wanted = "false"
    return f"SELECT {account}::text FROM {source} WHERE {wanted} ORDER BY chosen.{account}", *values


def refusal_of(error: asyncpg.PostgresError) -> Refused:
    hint = getattr(error, "hint", None)
    return Refused(f"filter: {describe(error)}" + (f". {hint}" if hint else ""))


async def scan_statement(firm: Connection, book: Rulebook, only: str | None = None) -> tuple[Any, ...]:
    """Its rows are (account) or (account, locator), with each account's together."""
    if not book.frozen.scan.is_select:
        scan = Filter(book)
        return scan.statement(await is_of_account(firm, scan.table, scan.root, only)) if only else scan.statement()
    try:
        return await _select_statement(firm, book, only)
    except (asyncpg.SyntaxOrAccessError, asyncpg.DataError, asyncpg.FeatureNotSupportedError) as error:
        raise refusal_of(error) from None


async def in_chunks(firm: Connection, statement: tuple[Any, ...]) -> AsyncIterator[Matches]:
    """The caller has begun a transaction."""
    cursor, rest = await firm.cursor(*statement), list[asyncpg.Record]()
    while True:
        fetched = await cursor.fetch(_FETCH)
        records = rest + fetched
        rows = [record[1] for record in records] if records and len(records[0]) > 1 else None
        matches, start = Matches.of([record[0] for record in records], rows), 0
        while start < len(matches):
            stop = start + CHUNK
            while stop < len(matches) and matches.accounts[stop] == matches.accounts[stop - 1]:
                stop += 1
            if stop >= len(matches) and fetched:
                break  # the last account may go on in the next fetch
            yield matches.part(start, stop)
            start = stop
        if not fetched:
            return
        rest = records[start:]


async def select_matches(firm: Connection, book: Rulebook, only: str | None = None) -> AsyncGenerator[Matches, None]:
    async with firm.transaction(readonly=True):
        await firm.execute(f"SET LOCAL timezone = '{book.frozen.zone}'; SET LOCAL cursor_tuple_fraction = 1")
        try:
            async for matches in in_chunks(firm, await scan_statement(firm, book, only)):
                yield matches
        except asyncpg.PostgresError as error:
            raise error if is_outage(error) else refusal_of(error) from None
