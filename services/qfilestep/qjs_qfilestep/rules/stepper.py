"""Taking matches through their rules. The result is that of stepping through them one at a time."""

from collections import Counter
from collections.abc import Sequence

import asyncpg

from qjs_qfilestep.firm import Connection
from qjs_qfilestep.rules.frame import Uses
from qjs_qfilestep.rules.matches import AccountFault, Change, Kind, Matches
from qjs_qfilestep.rules.rulebook import Chapter, CompiledRule, Rulebook

# Bad data, a broken constraint, or an objection from one of the firm's own triggers.
_ACCOUNTS_OWN_FAULT = ("21", "22", "23", "27", "38", "39", "44", "P0")


def is_account_fault(error: BaseException) -> bool:
    sqlstate = getattr(error, "sqlstate", "") if isinstance(error, asyncpg.PostgresError) else ""
    return isinstance(error, AccountFault) or sqlstate[:2] in _ACCOUNTS_OWN_FAULT


def session_for(book: Rulebook) -> str:
    """The settings of a transaction that runs a rulebook's statements."""
    # Planned once, a statement looks each account up. With no index to do that by, the planner must see the chunk.
    plans = "force_custom_plan" if book.unindexed else "force_generic_plan"
    return (
        f"SET LOCAL timezone = '{book.frozen.zone}'; SET LOCAL plan_cache_mode = {plans}; SET LOCAL qjs.applying = on"
    )


class Stepper:
    """One pass, inside the caller's transaction. Accounts share no rows, so only the order within each one matters."""

    def __init__(self, firm: Connection, book: Rulebook, matches: Matches) -> None:
        self._firm, self._book, self._matches = firm, book, matches
        self.changes: list[Change] = []
        self.fired = Counter[str]()
        self.rule: str | None = None
        """The rule in hand, which is the one at fault if `run` raises."""

    async def run(self) -> None:
        await self._fire(self._book.chapters[self._book.trigger], self._matches, ())

    async def _fire(self, chapter: Chapter, matches: Matches, chain: tuple[str, ...]) -> None:
        for one_each in matches.rounds() if chapter.rules else ():
            known: dict[int, Sequence[int]] = {}
            for index, rule in enumerate(chapter.rules):
                self.rule, hits = rule.name, one_each
                if rule.alone:
                    if index not in known:
                        # A lone account is asked rule by rule, so that a fault is laid on the right one.
                        test = rule.group if rule.group and not self._matches.is_one_account else rule.alone
                        await self._check_rows(chapter, test.uses, one_each)
                        known.update(zip(test.rules, await test.query.run(self._firm, one_each), strict=True))
                    if not (numbers := known.pop(index)):
                        continue
                    hits = one_each if len(numbers) == len(one_each) else one_each.pick(sorted(numbers))
                first = len(self.changes)
                await self._act(chapter, rule, hits, chain)
                if known:
                    self._forget(chapter, known, self.changes[first:])

    @staticmethod
    def _forget(chapter: Chapter, known: dict[int, Sequence[int]], changes: Sequence[Change]) -> None:
        """A condition that was asked ahead of its turn is asked again if what it reads has changed since."""
        fields = {(change.table_name, change.column_name) for change in changes if change.kind == Kind.SET}
        tables = {change.table_name for change in changes if change.kind != Kind.SET}
        for index in list(known):
            if any(read in fields or read[0] in tables for read in chapter.rules[index].uses.fields):
                del known[index]

    async def _check_rows(self, chapter: Chapter, uses: Uses, matches: Matches) -> None:
        for join in chapter.frame.unchecked(uses):
            if join.doubled and (await join.doubled.run(self._firm, matches))[0]:
                raise AccountFault(f"it has more than one row in {join.table.label}, so it is not clear which is meant")

    async def _act(self, chapter: Chapter, rule: CompiledRule, hits: Matches, chain: tuple[str, ...]) -> None:
        self.fired[rule.name] += len(hits)
        set_off: dict[str, dict[tuple[int, str | None], None]] = {}
        for statement in rule.statements:
            await self._check_rows(chapter, statement.uses, hits)
            for change in statement.read(await statement.query.run(self._firm, hits), hits):
                self.changes.append(change)
                trigger = f"{change.table_name}.{change.column_name}".upper()
                if change.kind == Kind.SET and trigger in self._book.chapters:
                    rows = change.rows or [None] * len(change.places)
                    set_off.setdefault(trigger, {}).update(dict.fromkeys(zip(change.places, rows, strict=True)))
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
