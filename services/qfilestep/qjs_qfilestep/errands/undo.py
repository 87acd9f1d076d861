"""Undoing a batch: what nobody has changed since is put back, latest change first, and the rest is listed."""

import asyncio
from collections.abc import Sequence
from typing import Any
from uuid import UUID

import asyncpg
import sqlalchemy as sa
from pydantic_core import from_json, to_json
from sqlalchemy.dialects.postgresql import JSONB, distinct_on

from qjs_contracts.events import Event
from qjs_infra.database import describe, fetch_value, is_contention, is_outage
from qjs_infra.errands import TryLater
from qjs_infra.transitions import log_event
from qjs_qfilestep.batches.records import read_frozen
from qjs_qfilestep.catalog import Catalog, FirmTable, Locator, Sql, from_text, image_of, read_catalog
from qjs_qfilestep.desk import Desk
from qjs_qfilestep.firm import Connection, quoted
from qjs_qfilestep.rules.matches import Kind, Matches, Query, texts
from qjs_qfilestep.rules.stepper import is_account_fault

_MOST_LISTED = 1000

_ITEM = (
    sa.func.unnest(*map(texts, ("accounts", "rows", "before", "after")))
    .table_valued(
        *(sa.column(name, sa.Text) for name in ("account", "located", "before", "after")), with_ordinality="number"
    )
    .render_derived("qjs_item")
)

_COUNTS = """
SELECT coalesce(sum(cardinality(places) - cardinality(kept)) FILTER (WHERE table_name IS NOT NULL), 0) AS restored,
       coalesce(sum(cardinality(kept)) FILTER (WHERE table_name IS NOT NULL), 0) AS kept,
       coalesce(sum(cardinality(kept)) FILTER (WHERE table_name IS NULL), 0) AS sent
FROM qjs.change WHERE batch = $1
"""

_KEPT = """
SELECT chunk.accounts[change.places[item]] AS account, rule, kind, table_name AS "table", column_name AS "column",
       before[item], after[item]
FROM qjs.change JOIN qjs.chunk USING (batch, first_match), unnest(kept) item
WHERE batch = $1 AND table_name IS NOT NULL ORDER BY first_match, id LIMIT $2
"""


def _contains(row: sa.FromClause, image: Sql) -> Sql:
    return sa.cast(image_of(row), JSONB).contains(sa.cast(image, JSONB))


def _statement(table: FirmTable, change: asyncpg.Record) -> Query:
    """It returns the numbers of the items that it has put back."""
    row, target, item = table.clause().alias("qjs_row"), table.target(), _ITEM.c
    mine = table.belongs_to(row, item.account)
    if change["kind"] == Kind.SET:
        field = table.field(row, change["column_name"])
        mine &= sa.cast(field, sa.Text).is_not_distinct_from(item.after)
        if change["located_by"] != Locator.ACCOUNT:
            mine &= (
                table.is_row(row, item.located) if change["located_by"] == Locator.KEY else _contains(row, item.located)
            )
    else:
        for name in table.primary_key:
            value = sa.cast(item.after, JSONB)[table.column(name).name].astext
            mine &= table.field(row, name) == from_text(value, table.column(name).type)
        mine &= _contains(row, item.after)
    chosen = sa.select(item.number, item.before, item.after, row.c.ctid, row.c.tableoid).select_from(
        _ITEM.join(row, mine)
    )
    found = chosen.ext(distinct_on(item.number)).cte().prefix_with("MATERIALIZED")
    there = (target.c.ctid == found.c.ctid) & (target.c.tableoid == found.c.tableoid)
    if change["kind"] != Kind.SET:
        return Query(sa.delete(target).where(there).returning(found.c.number))
    column = table.field(target, change["column_name"])
    return Query(
        sa.update(target)
        .values({column: from_text(found.c.before, column.type)})
        .where(there)
        .returning(found.c.number)
    )


class _Undoing:
    def __init__(self, firm: Connection, catalog: Catalog, uid: UUID) -> None:
        self._firm, self._catalog, self._uid = firm, catalog, uid
        self._statements: dict[tuple[Any, ...], Query] = {}

    async def _run(self, change: asyncpg.Record, accounts: Sequence[str], **lists: Any) -> Sequence[int]:
        table = self._catalog.table(change["table_name"])
        if change["kind"] == Kind.DELETE_TASK:
            names = ", ".join(quoted(column.name) for column in table.columns.values() if not column.computed)
            await self._firm.execute(
                f"""INSERT INTO {table.full_name} ({names}) OVERRIDING SYSTEM VALUE SELECT {names}
                    FROM unnest($1::text[]) qjs_image, json_populate_record(NULL::{table.full_name}, qjs_image::json)""",
                lists["before"],
            )
            return range(1, len(accounts) + 1)
        shape = tuple(change[name] for name in ("kind", "table_name", "column_name", "located_by"))
        if shape not in self._statements:
            self._statements[shape] = _statement(table, change)
        return [row[0] for row in await self._firm.fetch(*self._statements[shape].bound(accounts=accounts, **lists))]

    async def _put_back(self, change: asyncpg.Record, items: Matches) -> list[int]:
        """`items.places` are the items' numbers in the change. One that the database objects to is left."""
        lists = {name: change[name] and [change[name][n - 1] for n in items.places] for name in ("before", "after")}
        try:
            async with self._firm.transaction():
                return list(items.pick(await self._run(change, items.accounts, rows=items.rows, **lists)).places)
        except Exception as error:
            if not is_account_fault(error):
                raise
        half = len(items) // 2
        halves = (range(1, half + 1), range(half + 1, len(items) + 1)) if half else ()
        return [number for part in halves for number in await self._put_back(change, items.pick(part))]

    def _located(self, change: asyncpg.Record, changes: Sequence[asyncpg.Record]) -> list[str | None] | None:
        """An image is matched without the columns that the batch has set, which the undo changes one by one."""
        if change["located_by"] != Locator.IMAGE:
            return change["rows"]  # type: ignore[no-any-return]
        table = self._catalog.table(change["table_name"])
        ours = {
            table.column(one["column_name"]).name
            for one in changes
            if one["kind"] == Kind.SET and one["table_name"] == table.label
        }
        return [
            to_json({key: value for key, value in from_json(row).items() if key not in ours}).decode()
            for row in change["rows"]
        ]

    async def chunk(self, first_match: int, accounts: Sequence[str]) -> None:
        where = "batch = $1 AND first_match = $2"
        changes = await self._firm.fetch(
            f"SELECT * FROM qjs.change WHERE {where} ORDER BY id DESC", self._uid, first_match
        )
        # A field that someone has changed since stays theirs, even if it happens to equal an earlier value of ours.
        theirs: set[tuple[Any, ...]] = set()
        for change in changes:
            items = Matches.of([accounts[place - 1] for place in change["places"]], self._located(change, changes))
            rows, restored = items.rows or [None] * len(items), set[int]()
            fields = [
                (change["table_name"], change["column_name"], *which)
                for which in zip(items.accounts, rows, strict=True)
            ]
            free = items.pick([n for n, field in enumerate(fields, 1) if field not in theirs]) if theirs else items
            for one_each in free.rounds() if change["table_name"] and len(free) else ():
                restored.update(await self._put_back(change, one_each))
            kept = [number for number in items.places if number not in restored]
            if change["kind"] == Kind.SET:
                theirs.update(fields[number - 1] for number in kept)
            await self._firm.execute(
                f"UPDATE qjs.change SET kept = $4 WHERE {where} AND id = $3", self._uid, first_match, change["id"], kept
            )
        await self._firm.execute(f"UPDATE qjs.chunk SET state = 'undone' WHERE {where}", self._uid, first_match)


async def undo(desk: Desk, request: dict[str, Any]) -> dict[str, Any]:
    try:
        return await _undo(desk, request)
    except Exception as error:
        raise TryLater(describe(error)) if is_outage(error) else error from None


async def _undo(desk: Desk, request: dict[str, Any]) -> dict[str, Any]:
    """Chunk by chunk, each in a transaction, so an undo that is cut short goes on where it was."""
    async with desk.engine.connect() as db:
        frozen = await read_frozen(db, request["batch"])
        uid = await fetch_value(db, "SELECT uid FROM batch WHERE id = :id", id=request["batch"])
    firm = await desk.firm(frozen.mapping())
    async with firm.acquire() as ledger:
        tables = await ledger.fetchval("SELECT array_agg(DISTINCT table_name) FROM qjs.change WHERE batch = $1", uid)
        undoing = _Undoing(ledger, await read_catalog(firm, frozen.mapping(), tables or []), uid)
        settings = (
            f"SET LOCAL timezone = '{frozen.zone}'; SET LOCAL qjs.applying = on; SET LOCAL lock_timeout = '100ms'"
        )
        settings += "; SET LOCAL random_page_cost = 1.1"
        left = [
            row[0]
            for row in await ledger.fetch("SELECT first_match FROM qjs.chunk WHERE batch = $1 AND state = 'done'", uid)
        ]
        for first_match in left:
            try:
                async with ledger.transaction(isolation="repeatable_read"):
                    await ledger.execute(settings)
                    accounts = await ledger.fetchval(
                        """SELECT accounts FROM qjs.chunk WHERE batch = $1 AND first_match = $2 AND state = 'done'
                           FOR NO KEY UPDATE""",
                        uid,
                        first_match,
                    )
                    if accounts:
                        await undoing.chunk(first_match, accounts)
            except Exception as error:
                if not is_contention(error):
                    raise
                left.append(first_match)
                await asyncio.sleep(0.05)
        counts = dict(await ledger.fetchrow(_COUNTS, uid) or {})
        listed = [dict(row) for row in await ledger.fetch(_KEPT, uid, _MOST_LISTED)]
    async with desk.engine.begin() as db:
        detail = f"batch {request['batch']}: {counts['restored']:,} changes were put back, and {counts['kept']:,} left"
        await log_event(db, Event.BATCH_UNDONE, actor=request["by"], batch=request["batch"], detail=detail)
    return counts | {"left": listed}
