"""Taking matches through their rules. The result is that of stepping through them one at a time."""

import re
from collections import Counter
from collections.abc import Sequence

import asyncpg

from qjs_infra.database import as_json, is_contention
from qjs_qfilestep.firm import Connection
from qjs_qfilestep.rules.actions import Statement
from qjs_qfilestep.rules.frame import Uses
from qjs_qfilestep.rules.matches import AccountFault, Change, Kind, Matches
from qjs_qfilestep.rules.rulebook import Chapter, CompiledRule, Rulebook

# The classes of error that any account would meet: the connection, the session, rights, the schema, the server.
_SYSTEMIC = re.compile("08|0A|0B|25|26|28|2D|3B|3D|3F|42|53|55|57|58|72|F0|HV|XX")


def is_account_fault(error: BaseException) -> bool:
    """Bad data, a broken constraint, or a RAISE in one of the firm's triggers, under whatever code."""
    if not isinstance(error, asyncpg.PostgresError) or is_contention(error):
        return isinstance(error, AccountFault)
    raised = getattr(error, "server_source_function", None) == "exec_stmt_raise"
    return raised or not _SYSTEMIC.match(getattr(error, "sqlstate", None) or "XX")


def session_for(book: Rulebook) -> str:
    """The settings of a transaction that runs a rulebook's statements."""
    # Planned once, a statement looks each account up. With no index to do that by, the planner must see the chunk.
    plans = "force_custom_plan" if book.unindexed else "force_generic_plan"
    return (
        f"SET LOCAL timezone = '{book.frozen.zone}'; SET LOCAL plan_cache_mode = {plans}; SET LOCAL qjs.applying = on"
    )


class Stepper:
    """One pass, inside the caller's transaction. Accounts share no rows, so only the order within each one matters."""

    def __init__(
        self, firm: Connection, book: Rulebook, matches: Matches, chain: Sequence[str] = (), *, blames: bool = False
    ) -> None:
        """`chain` has the rules of earlier batches that led to these matches.

        One that `blames` asks the conditions one by one, so that a fault is laid on the right rule.
        """
        self._blames = blames
        self._firm, self._book, self._matches, self._chain = firm, book, matches, tuple(chain)
        self._side_effects = book.has_side_effects
        self._reactions = 0
        own = book.chapters[book.trigger]
        self._accounts_in_doubt = own.frame.scanned == book.catalog.accounts.table
        self._deleted_accounts: set[int] = set()
        self.changes: list[Change] = []
        self.fired = Counter[str]()
        self.actions = 0
        self.rule: str | None = None
        """The rule in hand, which is the one at fault if `run` raises."""

    async def run(self) -> None:
        await self._fire(self._book.chapters[self._book.trigger], self._matches, self._chain)
        if self._side_effects:
            await self._announce([], (*self._chain, f"the end of {self._book.trigger}"))  # for deferred triggers

    async def _announce(self, fields: Sequence[str], chain: Sequence[str]) -> None:
        """Tell `qjs.note_field_change` which fields are followed here. It queues the changes of any others."""
        told = as_json({"fields": fields, "chain": chain})
        await self._firm.execute("SELECT set_config('qjs.applying', $1, true)", told)

    async def _fire(self, chapter: Chapter, matches: Matches, chain: tuple[str, ...]) -> None:
        for one_each in matches.rounds() if chapter.rules else ():
            self.rule = chapter.rules[0].name
            if chapter.frame.scanned != self._book.catalog.accounts.table:
                one_each = await self._still_there(chapter, one_each)
            known: dict[int, Sequence[int]] = {}
            for index, rule in enumerate(chapter.rules if one_each else ()):
                self.rule, hits = rule.name, one_each
                if rule.alone:
                    if index not in known:
                        test = rule.group if rule.group and not self._blames else rule.alone
                        await self._check_rows(chapter, test.uses, one_each)
                        known.update(zip(test.rules, await test.query.run(self._firm, one_each), strict=True))
                    if not (numbers := known.pop(index)):
                        continue
                    hits = one_each if len(numbers) == len(one_each) else one_each.pick(sorted(numbers))
                first, reactions = len(self.changes), self._reactions
                await self._act(chapter, rule, hits, chain)
                if self._reactions != reactions:
                    known.clear()
                elif known:
                    self._forget(chapter, known, self.changes[first:])

    async def _still_there(self, chapter: Chapter, matches: Matches) -> Matches:
        """Those whose row has not been deleted, by a rule or by anyone else."""
        if chapter.present:
            numbers = set((await chapter.present.query.run(self._firm, matches))[0] or ())
            return matches if len(numbers) == len(matches) else matches.pick(sorted(numbers))
        # A row with no key is known only by its image.
        deletions = (one for one in self.changes if one.kind == Kind.DELETE_TASK)
        deleted = {image for one in deletions if one.table_name == chapter.frame.scanned for image in one.before or ()}
        if not deleted or not matches.rows:
            return matches
        return matches.pick([n for n, row in enumerate(matches.rows, 1) if row not in deleted])

    async def _of_living_accounts(self, rule: CompiledRule, statement: Statement, hits: Matches) -> Matches:
        """A scan of the accounts is spared this look-up for as long as its own statements do as much."""
        table = self._book.scanned
        if self._accounts_in_doubt and table not in rule.uses.tables and statement.writes.keys() != {table}:
            there = await self._still_there(self._book.chapters[self._book.trigger], self._matches)
            self._accounts_in_doubt, self._deleted_accounts = False, set(self._matches.places).difference(there.places)
        return hits.without(self._deleted_accounts) if self._deleted_accounts else hits

    def _forget(self, chapter: Chapter, known: dict[int, Sequence[int]], changes: Sequence[Change]) -> None:
        """A condition that was asked ahead of its turn is asked again if what it reads has changed since."""
        fields = {
            (change.table_name, column)
            for change in changes
            if change.kind == Kind.SET and change.table_name
            for column in (change.column_name, *self._book.catalog.table(change.table_name).generated)
        }
        tables = {change.table_name for change in changes if change.kind != Kind.SET}
        for index in list(known):
            if any(read in fields or read[0] in tables for read in chapter.rules[index].uses.fields):
                del known[index]

    async def _check_rows(self, chapter: Chapter, uses: Uses, matches: Matches) -> None:
        for join in chapter.frame.unchecked(uses):
            if join.doubled and (await join.doubled.run(self._firm, matches))[0]:
                raise AccountFault(f"it has more than one row in {join.table.label}, so it is not clear which is meant")

    async def _act(self, chapter: Chapter, rule: CompiledRule, hits: Matches, chain: tuple[str, ...]) -> None:
        set_off: dict[str, dict[tuple[int, str | None], None]] = {}
        for statement in rule.statements:
            if not (hits := await self._of_living_accounts(rule, statement, hits)):
                return
            await self._check_rows(chapter, statement.uses, hits)
            if self._side_effects and statement.writes:
                named = [f"{table}.{one}".upper() for table, columns in statement.writes.items() for one in columns]
                await self._announce(named, (*chain, rule.name))
                self._reactions += any(self._book.catalog.table(name).reactive for name in statement.writes)
            self.actions += 1
            for change in statement.read(rule.name, await statement.query.run(self._firm, hits), hits):
                self.changes.append(change)
                if change.table_name == self._book.scanned and len(change.places) == len(self._matches):
                    self._accounts_in_doubt = False
                trigger = f"{change.table_name}.{change.column_name}".upper()
                if change.kind == Kind.SET and trigger in self._book.chapters:
                    rows = change.rows or [None] * len(change.places)
                    set_off.setdefault(trigger, {}).update(dict.fromkeys(zip(change.places, rows, strict=True)))
        self.fired[rule.name] += len(hits)
        if set_off and rule.name in chain:
            raise AccountFault(
                f"its rules set each other off in a loop: {' > '.join([*chain[chain.index(rule.name) :], rule.name])}"
            )
        for trigger, changed in set_off.items():
            places = [place for place, _ in changed]
            accounts = [self._matches.accounts[place - 1] for place in places]
            await self._fire(
                self._book.chapters[trigger],
                Matches(places, accounts, [row for _, row in changed]),
                (*chain, rule.name),
            )
