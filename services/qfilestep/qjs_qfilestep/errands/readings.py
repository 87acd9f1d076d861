"""Where the two readings of `=`, by whole values and by prefix, would answer differently."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress

import asyncpg
import sqlalchemy as sa

from qjs_qfilestep.catalog import Sql
from qjs_qfilestep.firm import Connection
from qjs_qfilestep.rules.frame import Uses
from qjs_qfilestep.rules.matches import Matches, Query
from qjs_qfilestep.rules.rulebook import GROUP, Rulebook
from qjs_qfilestep.rules.selection import Filter


class _Group:
    """Conditions that read the same tables, each with the test of whether its readings differ."""

    def __init__(self, source: sa.FromClause, tests: Mapping[str, Sql]) -> None:
        self._source, self._tests = source, tests
        self.query = Query(lambda: sa.select(*map(sa.func.count().filter, tests.values())).select_from(source))
        self._apart: list[_Group] = []

    async def count(self, firm: Connection, matches: Matches, differing: Counter[str]) -> None:
        """A condition that fails is not counted: the trial reports the account."""
        try:
            async with firm.transaction():
                differing.update(dict(zip(self._tests, await self.query.run(firm, matches), strict=True)))
        except asyncpg.DataError:
            if len(self._tests) > 1 and not self._apart:
                self._apart = [_Group(self._source, {text: test}) for text, test in self._tests.items()]
            for one in self._apart:
                await one.count(firm, matches, differing)


class Readings:
    """For each rule, how many matches the other reading would treat differently."""

    def __init__(self, book: Rulebook) -> None:
        frame, rules = book.chapters[book.trigger].frame, book.chapters[book.trigger].rules
        self._texts = {rule.name: text for rule in rules if (text := book.frozen.rules[rule.name].condition)}
        self._differing = Counter[str]()
        by_tables = defaultdict[tuple[str, ...], list[tuple[str, Sql]]](list)
        for text in dict.fromkeys(self._texts.values()):
            own, other = frame.condition(text, uses := Uses()), frame.condition(text, uses, other_reading=True)
            if not other.compare(own):
                by_tables[tuple(uses.tables)].append((text, other != own))
        self._groups = [
            _Group(frame.joined(Uses(dict.fromkeys(tables))), dict(tests[start : start + GROUP]))
            for tables, tests in by_tables.items()
            for start in range(0, len(tests), GROUP)
        ]
        for group in self._groups:
            group.query.compile_now()

    async def add(self, firm: Connection, matches: Matches) -> None:
        for group in self._groups:
            await group.count(firm, matches, self._differing)

    @property
    def differing(self) -> dict[str, int]:
        return {f'rule "{name}"': self._differing[text] for name, text in self._texts.items()}


async def filter_readings(firm: Connection, book: Rulebook) -> int:
    """How many rows of the scanned table the other reading of its filter would treat differently."""
    scan = Filter(book)
    own, other = scan.condition(), scan.condition(other_reading=True)
    if not own.compare(other):
        count = sa.select(sa.func.count()).select_from(scan.frame.joined(scan.uses)).where(own != other)
        with suppress(asyncpg.DataError):
            async with firm.transaction(readonly=True):
                await firm.execute(f"SET LOCAL timezone = '{book.frozen.zone}'")
                return int(await firm.fetchval(*Query(count).bound()))
    return 0
