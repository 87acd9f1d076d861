"""What a batch would do, found by running its very statements on temporary copies, in read-only transactions."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from qjs_contracts.refusal import Refused
from qjs_infra.database import describe
from qjs_qfilestep.catalog import FirmTable
from qjs_qfilestep.desk import Desk
from qjs_qfilestep.errands.readings import Readings, filter_readings
from qjs_qfilestep.firm import Connection, quoted
from qjs_qfilestep.rules.matches import MATCH, Matches, Query
from qjs_qfilestep.rules.rulebook import Frozen, Rulebook, load_catalog_for
from qjs_qfilestep.rules.selection import select_matches
from qjs_qfilestep.rules.stepper import Stepper, is_account_fault, session_for

_MOST_FAILURES = 100

_MISSING_RIGHT = """
SELECT format('GRANT TEMP ON DATABASE %I TO %I', current_database(), current_user)
WHERE NOT has_database_privilege(current_database(), 'TEMP')
"""

# The firm's own setting may put temporary tables last.
_COPIES_FIRST = "SELECT set_config('search_path', 'pg_temp, ' || current_setting('search_path'), false)"


async def _make_copy(firm: Connection, table: FirmTable) -> Query:
    """With the table's checks, and without its sequences and triggers. Returns the statement that fills it."""
    name = f"pg_temp.{quoted(table.name)}"
    await firm.execute(
        f"CREATE TABLE {name} (LIKE {table.full_name} INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED)"
    )
    for column in (quoted(column.name) for column in table.columns.values() if column.counted):
        await firm.execute(f"ALTER TABLE {name} ALTER {column} DROP DEFAULT, ALTER {column} DROP NOT NULL")
    for columns in {(table.key,), tuple(table.primary_key)} - {()}:
        await firm.execute(f"CREATE INDEX ON {name} ({', '.join(quoted(table.column(one).name) for one in columns)})")
    source = replace(table, shadowed=False).clause().alias("real")
    names = [one.name for one in table.columns.values() if not one.computed]
    rows = sa.select(*(source.c[one] for one in names)).select_from(
        MATCH.join(source, table.belongs_to(source, MATCH.c.account))
    )
    return Query(sa.insert(sa.table(table.name, *map(sa.column, names), schema="pg_temp")).from_select(names, rows))


class _Trial:
    def __init__(self, firm: Connection, book: Rulebook, fills: list[Query], samples: int) -> None:
        self._firm, self._book, self._fills, self._most_samples = firm, book, fills, samples
        self._session = session_for(book)
        self.fired, self.changed = Counter[str](), 0
        self.samples: list[dict[str, Any]] = []
        self.failures: list[dict[str, Any]] = []

    @property
    def gave_up(self) -> bool:
        return len(self.failures) >= _MOST_FAILURES

    async def run(self, matches: Matches, *, blames: bool = False) -> None:
        if self.gave_up:
            return
        if self._book.written:
            copies = (f"pg_temp.{quoted(self._book.catalog.tables[name].name)}" for name in self._book.written)
            await self._firm.execute(f"TRUNCATE {', '.join(copies)}")
        stepper = Stepper(self._firm, self._book, matches, blames=blames)
        try:
            async with self._firm.transaction(isolation="repeatable_read", readonly=True):
                await self._firm.execute(self._session)
                for fill in self._fills:
                    await self._firm.execute(*fill.bound(accounts=list(dict.fromkeys(matches.accounts)), rows=None))
                await stepper.run()
        except Exception as error:
            if not is_account_fault(error):
                raise
            if blames:
                self.failures.append({"account": matches.accounts[0], "rule": stepper.rule, "cause": describe(error)})
            elif matches.is_one_account:
                await self.run(matches, blames=True)
            else:
                half = matches.boundary(len(matches) // 2)
                for part in (matches.part(0, half), matches.part(half, len(matches))):
                    await self.run(part, blames=part.is_one_account)
            return
        self._note(matches, stepper)

    def _note(self, matches: Matches, stepper: Stepper) -> None:
        self.fired += stepper.fired
        places = sorted({place for change in stepper.changes for place in change.places})
        touched = list(dict.fromkeys(matches.accounts[place - 1] for place in places))
        self.changed += len(touched)
        chosen: dict[str, list[dict[str, Any]]] = {one: [] for one in touched[: self._most_samples - len(self.samples)]}
        for change in stepper.changes if chosen else []:
            about = {"rule": change.rule, "kind": change.kind, "table": change.table_name, "column": change.column_name}
            for item, place in enumerate(change.places):
                if (account := matches.accounts[place - 1]) in chosen:
                    values = {
                        "before": change.before and change.before[item],
                        "after": change.after and change.after[item],
                    }
                    chosen[account].append(about | values)
        self.samples += ({"account": account, "changes": changes} for account, changes in chosen.items())


def _notes(book: Rulebook, count: int, differing: Mapping[str, int], gave_up: bool) -> list[str]:
    exact, most = book.catalog.accounts.exact, book.frozen.max_accounts
    other = "matched a prefix (exact: false)" if exact else "compared whole values (exact: true)"
    notes = [
        f"If = {other}, {what} would answer otherwise for {rows:,} row{'' if rows == 1 else 's'}."
        for what, rows in differing.items()
        if rows
    ]
    if not book.chapters[book.trigger].rules:
        notes.append(f"No active rule has the trigger {book.trigger}.")
    if most is not None and count > most:
        notes.append(f"A run would be refused, because max_accounts is {most:,}.")
    if gave_up:
        notes.append(f"The counts stop at the first {_MOST_FAILURES} accounts that would fail.")
    return notes


async def preview(desk: Desk, request: dict[str, Any]) -> dict[str, Any]:
    """With the `trigger` of a field, it is as though that field had just changed in each row that the scan finds."""
    frozen = await asyncio.to_thread(Frozen.model_validate, request["frozen"])
    firm = await desk.firm(frozen.mapping())
    trigger, only = request.get("trigger") or frozen.scan.trigger, request["account"]
    catalog = await load_catalog_for(firm, frozen, trigger, only)
    # One rulebook serves both connections: the workshop has the copies, and the reader sees the tables themselves.
    catalog = catalog.changed(catalog.tables, shadowed=True)
    book = await asyncio.to_thread(Rulebook, frozen, catalog, trigger, will_run=False)
    readings, count, read = await asyncio.to_thread(Readings, book), 0, book.read
    workshop = await firm.connect()
    try:
        if book.written and (right := await workshop.fetchval(_MISSING_RIGHT)):
            raise Refused(f"a preview works on temporary tables. Have the database's owner run: {right}")
        fills = {name: await _make_copy(workshop, catalog.table(name)) for name in book.written}
        await workshop.execute(_COPIES_FIRST)
        trial = _Trial(workshop, book, [fill for name, fill in fills.items() if name in read], request["samples"])
        async with firm.acquire() as reader:
            async with aclosing(select_matches(reader, book, only)) as found:
                async for matches in found:
                    count += len(matches)
                    await trial.run(matches)
                    await readings.add(reader, matches)
            differing = readings.differing
            if not frozen.scan.is_select and not only:
                differing["the filter"] = await filter_readings(reader, book)
    finally:
        workshop.terminate()
    return {
        "trigger": book.trigger,
        "matches": count,
        "accounts_changed": trial.changed,
        "rules": [{"name": rule.name, "count": trial.fired[rule.name]} for rule in book.rules],
        "samples": trial.samples,
        "failures": trial.failures,
        "notes": _notes(book, count, differing, trial.gave_up),
    }
