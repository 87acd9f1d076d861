"""What the names in an expression mean for one match: the matched row, and the account's rows in other tables."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

import sqlalchemy as sa

from qjs_contracts.foxpro.compiler import FoxType, Scope, compile_condition, fox_type
from qjs_contracts.foxpro.syntax import parse
from qjs_contracts.refusal import Refused, no_such
from qjs_qfilestep.catalog import Catalog, FirmTable, Locator, Sql
from qjs_qfilestep.rules.matches import MATCH, Query

VARIABLES = "m"
"""FoxPro's name for memory variables, which here are the run's parameters."""


@dataclass
class Uses:
    """What some expressions have read."""

    tables: dict[str, None] = field(default_factory=dict)
    fields: set[tuple[str, str]] = field(default_factory=set)

    def add(self, other: "Uses") -> None:
        self.tables |= other.tables
        self.fields |= other.fields


@dataclass(frozen=True)
class Join:
    table: FirmTable
    source: sa.FromClause
    on: Sql
    reads: set[tuple[str, str]]
    doubled: Query | None
    """Whether some account has two rows here, where no index rules that out."""


class Frame:
    """With a `root`, the matches are the rows of the scanned table itself. Otherwise they are given, as `MATCH`."""

    def __init__(
        self,
        catalog: Catalog,
        scanned: str | None,
        now: datetime,
        params: Mapping[str, str] | None,
        root: sa.FromClause | None = None,
    ) -> None:
        self.catalog, self.accounts, self.scanned = catalog, catalog.accounts, scanned
        self._params = None if params is None else {name.lower(): value for name, value in params.items()}
        self._scope = Scope(now, self.accounts.exact)
        self._root, self._joins = root, dict[str, Join]()
        self._conditions: dict[tuple[str, bool], tuple[Sql, Uses]] = {}
        self.account = MATCH.c.account if root is None or not scanned else catalog.table(scanned).account_of(root)

    def scope(self, uses: Uses, *, other_reading: bool = False) -> Scope:
        def column(table: str | None, name: str) -> Sql:
            if table == VARIABLES and table not in self.catalog.names:
                if self._params is not None and name not in self._params:
                    raise Refused(no_such("parameter", name, self._params))
                return sa.cast(sa.literal((self._params or {}).get(name, "")), sa.Text)
            table = table or self.table_with(name)
            join = self.use(table, uses)
            uses.fields.add((table, name))
            return join.table.field(join.source, name)

        def open_task(code: Sql) -> Sql:
            table, source, is_open = self.open_tasks(code, uses)
            return (
                sa.exists()
                .select_from(source)
                .where(table.belongs_to(source, self.account), is_open)
                .correlate_except(source)
            )

        return replace(self._scope, column=column, open_task=open_task, exact=self._scope.exact != other_reading)

    def table_with(self, column: str) -> str:
        """A column that names no table is the scanned table's, or else the account's."""
        if self.scanned and column in self.catalog.table(self.scanned).columns:
            return self.scanned
        return self.accounts.table

    def use(self, name: str, uses: Uses) -> Join:
        if name not in self._joins:
            self._joins[name] = self._join(self.catalog.table(name))
        uses.tables[name] = None
        uses.fields |= self._joins[name].reads
        return self._joins[name]

    def _join(self, table: FirmTable) -> Join:
        name, source = table.label, table.clause().alias(table.label)
        reads = {(name, table.key)}
        if name == self.scanned and self._root is not None:
            return Join(table, self._root, sa.true(), reads, None)
        if name == self.scanned and table.locator == Locator.KEY:
            return Join(table, source, table.is_row(source, MATCH.c.located), reads, None)
        if name == self.scanned and table.locator == Locator.IMAGE:
            return Join(table, table.from_image(MATCH.c.located, name), sa.true(), reads, None)

        on = table.belongs_to(source, self.account)
        if name != self.scanned and name in self.accounts.selectors:

            def own_column(of: str | None, column: str) -> Sql:
                if of not in (None, name):
                    raise Refused(f"the selector of {name} can only use that table")
                reads.add((name, column))
                return table.field(source, column)

            on &= compile_condition(parse(self.accounts.selectors[name]), replace(self._scope, column=own_column))
        elif not (table.unique or table.single):
            raise Refused(
                f"{name} is ambiguous here, because an account can have several rows in it. "
                f"Scan that table, or say which row is meant under accounts.selectors"
            )
        doubled = sa.select(sa.func.count() > sa.func.count(MATCH.c.number.distinct())).select_from(
            MATCH.join(source, on)
        )
        return Join(table, source, on, reads, None if table.unique else Query(doubled))

    def open_tasks(self, code: Sql, uses: Uses, name: str | None = None) -> tuple[FirmTable, sa.FromClause, Sql]:
        """The table of tasks under a name of its own, and whether a row of it is open and has this code."""
        tasks = self.accounts.tasks
        if tasks is None:
            raise Refused("accounts.tasks does not say where tasks are kept")
        table = self.catalog.table(tasks.table)
        source = table.clause().alias(name)
        uses.fields |= {(tasks.table, name) for name in (table.key, tasks.code, tasks.done)}
        done = table.field(source, tasks.done)
        if (kind := fox_type(done.type)) not in (FoxType.L, FoxType.D, FoxType.T):
            raise Refused(f"{tasks.table}.{tasks.done} must be logical or a date, to say whether a task is done")
        same_code = sa.func.rtrim(sa.cast(table.field(source, tasks.code), sa.Text)) == sa.func.rtrim(code)
        return table, source, same_code & (done.is_not(True) if kind == FoxType.L else done.is_(None))

    def joined(self, uses: Uses) -> sa.FromClause:
        """An account with no row in a table reads that table's fields as blank."""
        source = MATCH if self._root is None else self._root
        for join in map(self._joins.__getitem__, uses.tables):
            if join.source is not self._root:
                source = source.outerjoin(join.source, join.on)
        return source

    def unchecked(self, uses: Uses) -> list[Join]:
        return [join for name in uses.tables if (join := self._joins[name]).doubled]

    def is_there(self, name: str, uses: Uses) -> Sql:
        join = self.use(name, uses)
        return join.table.field(join.source, join.table.key).is_not(None)

    def condition(self, text: str, uses: Uses, *, other_reading: bool = False) -> Sql:
        """It is false if it reads an account or a matched row that is not there, whose blanks would pass for values."""
        if (text, other_reading) not in self._conditions:
            own = Uses()
            condition = compile_condition(parse(text), self.scope(own, other_reading=other_reading))
            for name in list(own.tables):
                if name in (self.accounts.table, self.scanned) and self._joins[name].source is not self._root:
                    condition = self.is_there(name, own) & condition
            self._conditions[text, other_reading] = condition, own
        condition, own = self._conditions[text, other_reading]
        uses.add(own)
        return condition
