"""The matches that a statement works on, and what it did to them."""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

import asyncpg
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.dialects.postgresql import asyncpg as dialect

from qjs_qfilestep.catalog import Locator
from qjs_qfilestep.firm import Connection

_DIALECT = dialect.dialect()  # type: ignore[no-untyped-call]


def texts(name: str) -> sa.BindParameter[Any]:
    """An array that is given when the statement is run."""
    return sa.bindparam(name, None, ARRAY(sa.Text))


MATCH = (
    sa.func.unnest(texts("accounts"), texts("rows"))
    .table_valued(sa.column("account", sa.Text), sa.column("located", sa.Text), with_ordinality="number")
    .render_derived("qjs_match")
)


@dataclass(frozen=True, slots=True)
class Matches:
    places: Sequence[int]
    """In their chunk, from 1."""
    accounts: Sequence[str]
    rows: Sequence[str | None] | None = None

    @classmethod
    def of(cls, accounts: Sequence[str], rows: Sequence[str | None] | None) -> Self:
        return cls(range(1, len(accounts) + 1), accounts, rows)

    def __len__(self) -> int:
        return len(self.accounts)

    def pick(self, numbers: Sequence[int]) -> "Matches":
        """By their numbers here, from 1."""
        places, accounts, rows = self.places, self.accounts, self.rows
        return Matches(
            [places[n - 1] for n in numbers],
            [accounts[n - 1] for n in numbers],
            rows and [rows[n - 1] for n in numbers],
        )

    def without(self, places: Container[int]) -> "Matches":
        return self.pick([n for n, place in enumerate(self.places, 1) if place not in places])

    def part(self, start: int, stop: int) -> "Matches":
        return Matches.of(self.accounts[start:stop], self.rows and self.rows[start:stop])

    def rounds(self) -> Iterator["Matches"]:
        """Each account's first match, then each one's second, and so on."""
        if len(set(self.accounts)) == len(self):
            yield self
            return
        seen, rounds = Counter[str](), list[list[int]]()
        for number, account in enumerate(self.accounts, 1):
            if seen[account] == len(rounds):
                rounds.append([])
            rounds[seen[account]].append(number)
            seen[account] += 1
        yield from map(self.pick, rounds)

    def boundary(self, wanted: int) -> int:
        """A count near `wanted` at which they can be parted between two accounts. With no such place, their number."""
        accounts, wanted = self.accounts, max(wanted, 1)
        if wanted >= len(accounts):
            return len(accounts)
        nearest_first = (*range(wanted, 0, -1), *range(wanted + 1, len(accounts)))
        return next((count for count in nearest_first if accounts[count - 1] != accounts[count]), len(accounts))

    @property
    def is_one_account(self) -> bool:
        return self.accounts[0] == self.accounts[-1]


class Kind(StrEnum):
    SET = "set"
    NOTE = "note"
    ADD_TASK = "add_task"
    DELETE_TASK = "delete_task"
    LAN_MAIL = "lan_mail"
    REQUEST_JOB = "request_job"


@dataclass(frozen=True, slots=True)
class Change:
    """A row of `qjs.change`. A row that was added or deleted, a mail and a request are each held as JSON."""

    rule: str
    kind: Kind
    places: Sequence[int]
    table_name: str | None = None
    column_name: str | None = None
    located_by: Locator | None = None
    rows: Sequence[str | None] | None = None
    before: Sequence[str | None] | None = None
    after: Sequence[str | None] | None = None


class AccountFault(Exception):
    """One of the accounts in hand cannot be taken through a rule."""


class Query:
    """A statement that is turned into SQL once, and run straight on the driver."""

    def __init__(self, statement: sa.ClauseElement | Callable[[], sa.ClauseElement]) -> None:
        """A function is called only if the statement is needed. Most rules do nothing to any one account."""
        self._statement: sa.ClauseElement | Callable[[], sa.ClauseElement] | None = statement

    def compile_now(self) -> None:
        _ = self.compiled

    @cached_property
    def compiled(self) -> tuple[str, list[str], dict[str, Any]]:
        # A tree is hundreds of objects. Kept for a thousand rules, they make the collector pause for long.
        tree = self._statement() if callable(self._statement) else self._statement
        assert tree is not None
        compiled: Any = tree.compile(dialect=_DIALECT, compile_kwargs={"render_postcompile": True})
        self._statement = None
        return compiled.string, compiled.positiontup, compiled.params

    def bound(self, **given: Any) -> tuple[Any, ...]:
        sql, names, values = self.compiled
        return sql, *(given[name] if name in given else values[name] for name in names)

    async def run(self, firm: Connection, matches: Matches, **more: Any) -> asyncpg.Record:
        """For a statement that gives one row."""
        row = await firm.fetchrow(*self.bound(accounts=matches.accounts, rows=matches.rows, **more))
        assert row is not None
        return row
