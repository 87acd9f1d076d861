"""Keeping one caller's flood of requests for runs from the others, and from the scheduler."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.jobs import FoundJob
from qjs_console.people import Caller
from qjs_contracts.refusal import TooMany
from qjs_contracts.statuses import Role
from qjs_infra.database import fetch_value

MOST_WAITING, MOST_WAITING_OF_A_USER = 10_000, 100
MOST_IN_LINE = 500
_AT_ONCE = 3

_WAITING = "SELECT count(*) FROM run WHERE job_id = :job AND status = 'WAITING' AND asked_by = :by"


async def check_backlog(db: AsyncConnection, caller: Caller, job: FoundJob) -> None:
    most = MOST_WAITING if caller.role.covers(Role.OPERATOR) else MOST_WAITING_OF_A_USER
    if await fetch_value(db, _WAITING, job=job.id, by=caller.name) >= most:
        raise TooMany(
            f"{most:,} runs of {job.name} that {caller.name} asked for are waiting. Ask again when some have run."
        )


class Lines:
    """Requests take turns with the dispatcher. Each caller has few in that queue, and the rest wait here."""

    def __init__(self) -> None:
        self._lengths = Counter[str]()
        self._fronts = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(_AT_ONCE))

    @asynccontextmanager
    async def of(self, caller: Caller) -> AsyncIterator[None]:
        if self._lengths[caller.key] >= MOST_IN_LINE:
            raise TooMany(f"{MOST_IN_LINE} requests of {caller.name} are not yet answered. Wait for those first.")
        self._lengths[caller.key] += 1
        try:
            async with self._fronts[caller.key]:
                yield
        finally:
            self._lengths[caller.key] -= 1
