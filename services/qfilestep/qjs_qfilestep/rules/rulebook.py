"""The rules of a batch, checked against the real tables and compiled."""

import asyncio
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from pydantic import BaseModel

from qjs_contracts.accounts import Accounts, watched_field
from qjs_contracts.foxpro.syntax import ExpressionError
from qjs_contracts.refusal import Refused
from qjs_contracts.rules import Rule
from qjs_contracts.steps.qfilestep import Scan
from qjs_qfilestep.catalog import Catalog, Locator, Sql, read_catalog
from qjs_qfilestep.firm import Firm
from qjs_qfilestep.rules.actions import Actions, Statement
from qjs_qfilestep.rules.frame import Frame, Uses
from qjs_qfilestep.rules.keys import has_one_row_an_account
from qjs_qfilestep.rules.matches import MATCH, Query

GROUP = 50


class Frozen(BaseModel):
    """What `qjs_freeze` has kept for a batch."""

    now: datetime
    zone: str
    accounts: Accounts | None
    rules: dict[str, Rule]
    scan: Scan = Scan()
    params: dict[str, str] = {}
    max_accounts: int | None = None
    single: list[str] | None = None
    """The tables that had one row an account when the batch was opened, although no index says so."""

    @property
    def wall_clock(self) -> datetime:
        return self.now.astimezone(ZoneInfo(self.zone)).replace(tzinfo=None, microsecond=0)

    def mapping(self) -> Accounts:
        """`accounts`, with the scan's own key. In the table of accounts that only names an index, and is not used."""
        if self.accounts is None:
            raise Refused("nothing says where the firm keeps its accounts. Define that under accounts, and apply it.")
        table, key = self.scan.table, self.scan.key
        own_key = {table: key} if table and key and table != self.accounts.table else {}
        return self.accounts.model_copy(update={"keys": self.accounts.keys | own_key})


class RuleRefused(Refused):
    def __init__(self, rule: str, path: list[str | int], cause: str) -> None:
        place = f"action {path[1] + 1}" if isinstance(path[-1], int) else path[0]  # type: ignore[operator]
        super().__init__(f'rule "{rule}": {place}: {cause}')
        self.rule, self.path, self.cause = rule, path, cause


@contextmanager
def _blaming(rule: str, *path: str | int) -> Iterator[None]:
    try:
        yield
    except (ExpressionError, Refused) as error:
        raise RuleRefused(rule, list(path), str(error)) from None


@dataclass(frozen=True)
class Test:
    """Which matches meet each of some conditions."""

    query: Query
    uses: Uses
    rules: list[int]


@dataclass
class CompiledRule:
    name: str
    statements: list[Statement]
    condition: Sql | None = None
    uses: Uses = field(default_factory=Uses)
    alone: Test | None = None
    group: Test | None = None
    """On the first rule of each group, whose conditions are asked together."""


@dataclass(frozen=True)
class Chapter:
    """The rules of one trigger, in order."""

    frame: Frame
    rules: list[CompiledRule]
    present: Test | None
    """Which matches still have their row, where it can be found again."""


def compile_rule(name: str, rule: Rule, actions: Actions) -> CompiledRule:
    compiled = CompiledRule(name, [])
    if rule.condition:
        with _blaming(name, "condition"):
            compiled.condition = actions.frame.condition(rule.condition, compiled.uses)
    for index, action in enumerate(rule.actions):
        with _blaming(name, "actions", index):
            compiled.statements.append(actions.build(name, action))
    return compiled


def _test(frame: Frame, rules: list[CompiledRule], indexes: list[int]) -> Test:
    uses = Uses()
    for index in indexes:
        uses.add(rules[index].uses)
    conditions = [condition for index in indexes if (condition := rules[index].condition) is not None]

    def statement() -> sa.ClauseElement:
        hits = (sa.func.array_agg(MATCH.c.number).filter(condition) for condition in conditions)
        return sa.select(*hits).select_from(frame.joined(uses))

    return Test(Query(statement), uses, indexes)


def _presence(frame: Frame) -> Test | None:
    if not frame.scanned or frame.catalog.table(frame.scanned).locator == Locator.IMAGE:
        return None
    there = frame.is_there(frame.scanned, uses := Uses())
    numbers = sa.select(sa.func.array_agg(MATCH.c.number)).select_from(frame.joined(uses)).where(there)
    return Test(Query(numbers), uses, [])


class Rulebook:
    """The rules of a trigger, and of every field that they can change.

    If it `will_run`, its statements are turned into SQL now, and not while accounts are locked. Otherwise each is
    when it is first needed.
    """

    def __init__(self, frozen: Frozen, catalog: Catalog, trigger: str, *, will_run: bool = True) -> None:
        self.frozen, self.catalog, self.trigger, self._will_run = frozen, catalog, trigger, will_run
        self.chapters: dict[str, Chapter] = {}
        self.written: set[str] = set()
        self._in_order = sorted(frozen.rules.items(), key=lambda item: (item[1].order, item[0].casefold()))
        self._triggers = {rule.trigger for rule in frozen.rules.values()}
        self.scanned = (watched_field(trigger) or [frozen.scan.table or catalog.accounts.table])[0]
        ahead = [(trigger, None if frozen.scan.is_select else self.scanned)]
        for next_trigger, scanned in ahead:
            if next_trigger not in self.chapters:
                ahead += self._compile(next_trigger, scanned)
        for part in self._parts if will_run else ():
            part.query.compile_now()

    def _compile(self, trigger: str, scanned: str | None) -> Iterator[tuple[str, str]]:
        """Yields the triggers that these rules can set off, each with its table."""
        frame = Frame(self.catalog, scanned, self.frozen.wall_clock, self.frozen.params)
        actions, rules = Actions(frame), list[CompiledRule]()
        for name, rule in self._in_order:
            if rule.trigger == trigger:
                rules.append(compile_rule(name, rule, actions))
                for statement in rules[-1].statements if self._will_run else ():
                    statement.query.compile_now()  # at once, so that their trees do not pile up
        conditional = [index for index, rule in enumerate(rules) if rule.condition is not None]
        for index in conditional:
            rules[index].alone = _test(frame, rules, [index])
        for start in range(0, len(conditional) - 1, GROUP):
            rules[conditional[start]].group = _test(frame, rules, conditional[start : start + GROUP])
        self.chapters[trigger] = Chapter(frame, rules, _presence(frame) if rules else None)
        for statement in (statement for rule in rules for statement in rule.statements):
            for table, columns in statement.writes.items():
                self.written.add(table)
                yield from (
                    (name, table) for column in columns if (name := f"{table}.{column}".upper()) in self._triggers
                )

    @property
    def rules(self) -> list[CompiledRule]:
        return [rule for chapter in self.chapters.values() for rule in chapter.rules]

    @property
    def _parts(self) -> list[Test | Statement]:
        """Everything that a chunk may run."""
        parts = [part for rule in self.rules for part in (rule.alone, rule.group, *rule.statements)]
        return [part for part in (*parts, *(chapter.present for chapter in self.chapters.values())) if part]

    @property
    def read(self) -> Counter[str]:
        """The tables whose rows are looked at, each with the number of statements that do so."""
        return Counter(table for part in self._parts for table in {table for table, _ in part.uses.fields})

    @cached_property
    def has_side_effects(self) -> bool:
        """Whether fields can change that no action names."""
        return any(table.reactive or table.generated for table in map(self.catalog.table, self.written))

    @property
    def unindexed(self) -> list[str]:
        """The tables in which each chunk has to search for its accounts."""
        tables = (self.catalog.tables[name] for name in sorted(self.read))
        return [one.label for one in tables if not one.indexed and not (one.label == self.scanned and one.primary_key)]


def _words_in(part: Any) -> set[str]:
    return set(re.findall(r"([\w$]+)\s*(?:\.|->)", str(part).replace("\\n", " ").replace("\\t", " ").lower()))


def _check_scan_key(frozen: Frozen, catalog: Catalog) -> None:
    """Taking some other column for the account would apply the rules to other people's accounts."""
    scan, accounts = frozen.scan, frozen.accounts
    assert accounts
    name = scan.table or accounts.table
    if scan.key in (None, usual := accounts.key_of(name)) or name not in catalog.tables:
        return
    if name == accounts.table:
        if scan.is_select:
            raise Refused(f"a SELECT must give the accounts' {usual}, and not {scan.key}. Leave argument 4 (key) out.")
    # A column that a sequence fills numbers the table's own rows, whatever it is called.
    elif (column := catalog.tables[name].columns.get(usual)) and not column.counted:
        raise Refused(
            f"{name} has the account in {usual}, but argument 4 (key) says {scan.key}. "
            f"Leave it out or, if {scan.key} is the account, say so under accounts.keys."
        )


async def load_catalog(firm: Firm, frozen: Frozen, *texts: str, only: str | None = None) -> Catalog:
    """Every table that the rules, the scan or these expressions may name. With `only`, it holds for that account alone."""
    accounts = frozen.mapping()
    many = {kept.table for kept in (accounts.notes, accounts.tasks) if kept}
    named = _words_in(
        [frozen.model_dump(include={"rules", "accounts"}), texts, frozen.scan.is_select or frozen.scan.filter]
    )
    catalog = await read_catalog(firm, accounts, {accounts.table, frozen.scan.table or "", *many, *named})
    _check_scan_key(frozen, catalog)
    if frozen.single is None:
        scans_only = not any(watched_field(rule.trigger) for rule in frozen.rules.values())
        unsure = [
            table
            for name, table in catalog.tables.items()
            if not table.unique
            and table.key in table.columns
            and name not in (*many, *accounts.selectors, accounts.table)
            if not (scans_only and name == frozen.scan.table and table.primary_key)
        ]
        frozen.single = [
            accounts.table,
            *[table.label for table in unsure if await has_one_row_an_account(firm, table, only)],
        ]
    return catalog.changed(frozen.single, single=True)


async def load_catalog_for(firm: Firm, frozen: Frozen, trigger: str, only: str | None = None) -> Catalog:
    watched = watched_field(trigger)
    return await load_catalog(firm, frozen, f"{watched[0]}." if watched else "", only=only)


async def load_rulebook(firm: Firm, frozen: Frozen, trigger: str, *, will_run: bool = True) -> Rulebook:
    catalog = await load_catalog_for(firm, frozen, trigger)
    return await asyncio.to_thread(Rulebook, frozen, catalog, trigger, will_run=will_run)
