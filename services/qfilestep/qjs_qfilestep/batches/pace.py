"""Keeping transactions short, since a clerk who edits an account waits for the transaction that has it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

import sqlalchemy as sa

from qjs_infra.database import is_outage
from qjs_qfilestep.catalog import FirmTable
from qjs_qfilestep.firm import Connection
from qjs_qfilestep.rules.matches import MATCH, Matches, Query
from qjs_qfilestep.rules.selection import CHUNK

_AIM_SECONDS, _LONGEST_SECONDS, _IDLE_SECONDS = 0.2, 0.7, 0.5
_ACTION_SECONDS, _HIGHEST_AIM_SECONDS = 0.00025, 0.5
MOST_BLOCKED_MINUTES = 10

# We do not wait long for a row while we hold others, and the server does not wait long for us.
IDLE_LIMIT = f"SET LOCAL idle_in_transaction_session_timeout = '{_IDLE_SECONDS}s';"
IMPATIENT = f"SET LOCAL lock_timeout = '100ms'; {IDLE_LIMIT}"


class TooSlow(Exception):
    """The transaction must be rolled back. The next one takes fewer accounts."""


class Pace:
    """How many matches one transaction takes, learnt from the ones before it."""

    def __init__(self, size: float = CHUNK) -> None:
        self._size = size
        self._scan_seconds: float | None = None

    def count(self, matches: Matches) -> int:
        return matches.boundary(int(self._size))

    async def allow_for_scans(
        self, firm: Connection, unindexed: Iterable[tuple[FirmTable, int]], matches: Matches
    ) -> None:
        """Time, once, the search of each table as often as it is searched. Fewer accounts would not make that shorter."""
        if self._scan_seconds is not None:
            return
        seconds = 0.0
        for table, times in unindexed:
            rows = table.clause().alias()
            search = Query(
                sa.select(sa.func.count()).select_from(MATCH.join(rows, table.belongs_to(rows, MATCH.c.account)))
            )
            statement, began = search.bound(accounts=matches.accounts, rows=None), time.monotonic()
            await firm.execute(*statement)
            seconds += times * (time.monotonic() - began)
        self._scan_seconds = seconds

    @asynccontextmanager
    async def limit(self, firm: Connection, taken: Matches, actions: Callable[[], int]) -> AsyncIterator[None]:
        """Around all the work of a transaction, up to its COMMIT. A single account takes as long as it needs."""
        scans, began = self._scan_seconds or 0, time.monotonic()
        longest = None if taken.is_one_account else _LONGEST_SECONDS + 2 * scans
        try:
            async with asyncio.timeout(longest):
                if longest:
                    await firm.execute(_server_limits(firm, longest))
                yield
                await firm.execute("SET CONSTRAINTS ALL IMMEDIATE")  # or deferred triggers would run in the COMMIT
        except Exception as error:
            if longest is None or time.monotonic() - began < longest:
                raise
            self._size = max(len(taken) / 4, 1)
            raise error if is_outage(error) and not isinstance(error, TimeoutError) else TooSlow() from None
        seconds = time.monotonic() - began
        if scans and self._size < 2:
            # The searches cost more than was thought, and would otherwise be made for each account.
            self._scan_seconds = scans = max(scans, seconds)
        if len(taken) >= self._size / 2:
            self._size = min(max(len(taken) * min((aim_for(actions()) + 1.5 * scans) / seconds, 2), 1), CHUNK)


def aim_for(actions: int) -> float:
    """Each action is a statement, however few accounts it has. With one aim for all, many rules would leave them none."""
    return min(_AIM_SECONDS + actions * _ACTION_SECONDS, _HIGHEST_AIM_SECONDS)


def _server_limits(firm: Connection, seconds: float) -> str:
    """They hold even if this process is frozen."""
    limits = f"SET LOCAL statement_timeout = '{seconds:.3f}s';"
    if firm.get_server_version().major >= 17:
        limits += f"SET LOCAL transaction_timeout = '{seconds + _IDLE_SECONDS:.3f}s'"
    return limits
