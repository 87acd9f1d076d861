"""Undoing a batch: what nobody has changed since is put back, latest change first, and the rest is listed."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any
from uuid import UUID

import asyncpg
import sqlalchemy as sa
from pydantic_core import from_json, to_json
from sqlalchemy.dialects.postgresql import JSONB, distinct_on

from qjs_contracts.events import Event
from qjs_contracts.refusal import Refused
from qjs_contracts.statuses import BatchStatus
from qjs_infra.database import as_json, describe, execute, fetch_value, is_contention, is_outage
from qjs_infra.errands import TryLater
from qjs_infra.transitions import log_event
from qjs_qfilestep.batches.pace import IMPATIENT, MOST_BLOCKED_MINUTES, Pace, TooSlow
from qjs_qfilestep.batches.records import read_frozen
from qjs_qfilestep.catalog import Catalog, FirmTable, Locator, Sql, from_text, image_of, read_catalog
from qjs_qfilestep.desk import Desk
from qjs_qfilestep.errands.referrers import Referrer, referrers_of
from qjs_qfilestep.firm import Connection, quoted
from qjs_qfilestep.rules.matches import Kind, Matches, Query, texts
from qjs_qfilestep.rules.stepper import is_account_fault

_MOST_LISTED = 1000
_THIS_CHUNK = "batch = $1 AND first_match = $2"

_MARK = f"""
UPDATE qjs.chunk SET state = CASE WHEN cardinality($3::int[]) = size THEN 'undone' ELSE state END,
                     undone_places = CASE WHEN cardinality($3::int[]) < size THEN $3 END
WHERE {_THIS_CHUNK}
"""

_KEEP = f"""
UPDATE qjs.change SET kept = kept || given.items::int[] FROM unnest($3::bigint[], $4::text[]) given (change_id, items)
WHERE {_THIS_CHUNK} AND id = change_id
"""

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


def _statement(table: FirmTable, change: asyncpg.Record, referrers: Sequence[Referrer]) -> Query:
    """It returns the numbers of the items that it has put back."""
    row, target, item = table.clause().alias("qjs_row"), table.target, _ITEM.c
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
    for referrer in referrers:
        if change["kind"] != Kind.SET or table.column(change["column_name"]).name in referrer.referred:
            mine &= referrer.leaves_free(row)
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


class _Objection(Exception):
    """The transaction must be made again, with savepoints."""


class _Undoing:
    def __init__(self, firm: Connection, catalog: Catalog, uid: UUID, zone: str) -> None:
        self._firm, self._catalog, self._uid, self._pace = firm, catalog, uid, Pace()
        self._settings = (
            f"{IMPATIENT} SET LOCAL timezone = '{zone}'; SET LOCAL qjs.applying = on; SET LOCAL random_page_cost = 1.1"
        )
        self._statements: dict[tuple[Any, ...], Query] = {}
        self._has_met_objection = False
        """Until then no savepoints are taken, which would triple the statements."""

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
            self._statements[shape] = _statement(table, change, await referrers_of(self._firm, table))
        return [row[0] for row in await self._firm.fetch(*self._statements[shape].bound(accounts=accounts, **lists))]

    async def _put_back(self, change: asyncpg.Record, items: Matches) -> list[int]:
        """`items.places` are the items' numbers in the change. One that the database objects to is left."""
        lists = {name: change[name] and [change[name][n - 1] for n in items.places] for name in ("before", "after")}
        try:
            async with self._firm.transaction() if self._has_met_objection else nullcontext():
                return list(items.pick(await self._run(change, items.accounts, rows=items.rows, **lists)).places)
        except Exception as error:
            if not is_account_fault(error):
                raise
            if not self._has_met_objection:
                self._has_met_objection = True
                raise _Objection from None
        half = len(items) // 2
        halves = (range(1, half + 1), range(half + 1, len(items) + 1)) if half else ()
        return [number for part in halves for number in await self._put_back(change, items.pick(part))]

    def _located(
        self, change: asyncpg.Record, numbers: Sequence[int], changes: Sequence[asyncpg.Record]
    ) -> list[str | None] | None:
        """An image is matched without the columns that the batch has set, which the undo changes one by one."""
        rows = change["rows"] and [change["rows"][n - 1] for n in numbers]
        if change["located_by"] != Locator.IMAGE:
            return rows
        table = self._catalog.table(change["table_name"])
        ours = {
            table.column(one["column_name"]).name
            for one in changes
            if one["kind"] == Kind.SET and one["table_name"] == table.label
        }
        return [
            to_json({key: value for key, value in from_json(row).items() if key not in ours}).decode() for row in rows
        ]

    async def _take_back(self, changes: Sequence[asyncpg.Record], taken: Matches, *, leave: bool) -> None:
        account_at = dict(zip(taken.places, taken.accounts, strict=True))
        # A field that someone has changed since stays theirs, even if it happens to equal an earlier value of ours.
        theirs: set[tuple[Any, ...]] = set()
        left: dict[int, str] = {}
        for change in changes:
            numbers = [n for n, place in enumerate(change["places"], 1) if place in account_at]
            if not numbers:
                continue
            accounts = [account_at[change["places"][n - 1]] for n in numbers]
            items, restored = Matches(numbers, accounts, self._located(change, numbers, changes)), set[int]()
            fields = {
                number: (change["table_name"], change["column_name"], account, row)
                for number, account, row in zip(numbers, accounts, items.rows or [None] * len(items), strict=True)
            }
            free = items.without({number for number, field in fields.items() if field in theirs})
            for one_each in free.rounds() if change["table_name"] and free and not leave else ():
                restored.update(await self._put_back(change, one_each))
            kept = [number for number in numbers if number not in restored]
            if change["kind"] == Kind.SET:
                theirs.update(fields[number] for number in kept)
            left[change["id"]] = f"{{{','.join(map(str, kept))}}}"
        if left:
            await self._firm.execute(_KEEP, self._uid, changes[0]["first_match"], list(left), list(left.values()))

    async def _transaction(self, first_match: int, taken: Matches, *, leave: bool = False) -> None:
        """With `leave`, their changes are only listed."""
        firm, chunk = self._firm, (self._uid, first_match)
        async with firm.transaction(isolation="repeatable_read"):
            await firm.execute(self._settings)
            undone = await firm.fetchval(
                f"SELECT coalesce(undone_places, '{{}}') FROM qjs.chunk WHERE {_THIS_CHUNK} AND state = 'done' FOR NO KEY UPDATE",
                *chunk,
            )
            # Another undo of the batch may be at work.
            if undone is None or not (taken := taken.without(set(undone))):
                return
            changes = await firm.fetch(f"SELECT * FROM qjs.change WHERE {_THIS_CHUNK} ORDER BY id DESC", *chunk)
            names = Counter(change["table_name"] for change in changes if change["table_name"])
            tables = [(self._catalog.table(name), times) for name, times in names.items()]
            unindexed = [(table, times) for table, times in tables if not (table.indexed or table.primary_key)]
            await self._pace.allow_for_scans(firm, unindexed, taken)
            async with self._pace.limit(firm, taken, changes.__len__):
                await self._take_back(changes, taken, leave=leave)
                await firm.execute(_MARK, *chunk, [*undone, *taken.places])

    async def _some(self, first_match: int, matches: Matches) -> list[Matches]:
        """Undo these, halving whatever meets an obstacle. Returns the accounts that someone else has."""
        parts, blocked = deque([matches]), []
        while parts:
            taken, *rest = _cut(part := parts.popleft(), self._pace.count(part))
            try:
                try:
                    await self._transaction(first_match, taken)
                except Exception as error:
                    # A deferred constraint objects only at the end, and not to any one change.
                    if not (taken.is_one_account and is_account_fault(error)):
                        raise
                    await self._transaction(first_match, taken, leave=True)
            except (TooSlow, _Objection):
                rest = [part]
            except Exception as error:
                if not (is_contention(error) or is_account_fault(error)):
                    raise
                if taken.is_one_account:
                    blocked.append(taken)
                else:
                    rest = [*_cut(taken, taken.boundary(len(taken) // 2)), *rest]
            parts.extendleft(reversed(rest))
        return blocked

    async def run(self) -> None:
        blocked: list[tuple[int, Matches]] = []
        done = "SELECT first_match FROM qjs.chunk WHERE batch = $1 AND state = 'done' ORDER BY first_match"
        for (first_match,) in await self._firm.fetch(done, self._uid):
            chunk = await self._firm.fetchrow(
                f"SELECT accounts, undone_places FROM qjs.chunk WHERE {_THIS_CHUNK}", self._uid, first_match
            )
            assert chunk
            matches = Matches.of(chunk["accounts"], None).without(set(chunk["undone_places"] or ()))
            blocked += [(first_match, one) for one in await self._some(first_match, matches)]
        since = time.monotonic()
        while blocked:
            if (waited := time.monotonic() - since) > 60 * MOST_BLOCKED_MINUTES:
                raise Refused(
                    f"someone has kept account {blocked[0][1].accounts[0]} locked for {MOST_BLOCKED_MINUTES} minutes. "
                    "The accounts that were free are undone. Ask again for the rest."
                )
            await asyncio.sleep(min(waited + 0.05, 2))
            blocked = [(first, one) for first, matches in blocked for one in await self._some(first, matches)]


def _cut(matches: Matches, count: int) -> list[Matches]:
    """The first so many, and the others if there are any. Each keeps its place."""
    return [matches.pick(part) for part in (range(1, count + 1), range(count + 1, len(matches) + 1)) if part]


async def undo(desk: Desk, request: dict[str, Any]) -> dict[str, Any]:
    try:
        return await _undo(desk, request)
    except Exception as error:
        raise TryLater(describe(error)) if is_outage(error) else error from None


async def _undo(desk: Desk, request: dict[str, Any]) -> dict[str, Any]:
    """Each transaction marks what it has done, so an undo that is cut short goes on where it was."""
    async with desk.engine.connect() as db:
        frozen = await read_frozen(db, request["batch"])
        uid = await fetch_value(db, "SELECT uid FROM batch WHERE id = :id", id=request["batch"])
    firm = await desk.firm(frozen.mapping())
    async with firm.acquire() as ledger:
        tables = await ledger.fetchval("SELECT array_agg(DISTINCT table_name) FROM qjs.change WHERE batch = $1", uid)
        await _Undoing(ledger, await read_catalog(firm, frozen.mapping(), tables or []), uid, frozen.zone).run()
        counts = dict(await ledger.fetchrow(_COUNTS, uid) or {})
        outcome = counts | {"left": [dict(row) for row in await ledger.fetch(_KEPT, uid, _MOST_LISTED)]}
    async with desk.engine.begin() as db:
        mark = "UPDATE batch SET status = :status, summary = coalesce(summary, '{}') || :undo WHERE id = :id"
        await execute(db, mark, status=BatchStatus.UNDONE, undo=as_json({"undo": outcome}), id=request["batch"])
        detail = f"batch {request['batch']}: {counts['restored']:,} changes were put back, and {counts['kept']:,} left"
        await log_event(db, Event.BATCH_UNDONE, actor=request["by"], batch=request["batch"], detail=detail)
    return outcome
