"""Waking executors that are not on the broker. Each keeps one request open, which ends when there is news for it."""

import asyncio
from contextlib import suppress

from sqlalchemy.ext.asyncio import AsyncEngine

from qjs_console.gateway.messages import Seen
from qjs_contracts.console_address import LONG_POLL_SECONDS
from qjs_infra.database import Database, fetch
from qjs_infra.loops import Loop

_NEWS = """
SELECT id,
       (SELECT id || '.' || attempt FROM run WHERE status = 'DUE' AND machine = coalesce(process.machine, process.name)
        ORDER BY queued_at, run_order, id LIMIT 1) AS due,
       md5(concat_ws(' ', slots, ended_at, (SELECT state FROM switch WHERE name = lower(process.name)),
                     EXISTS (SELECT FROM credential WHERE id = credential_id AND revoked_at IS NULL), ARRAY(
           SELECT id FROM run WHERE executor_id = process.id AND status IN ('SPAWNED', 'STARTED', 'RUNNING')
             AND stop_by IS NOT NULL ORDER BY id))) AS orders
FROM process WHERE id = ANY (:identities)
"""


class News:
    def __init__(self, database: Database, engine: AsyncEngine) -> None:
        self._database, self._engine = database, engine
        self._waiting: dict[asyncio.Future[Seen], tuple[int, Seen]] = {}
        self._loop = Loop("news", self._look, every=LONG_POLL_SECONDS, rest=0.02)
        self._tasks: list[asyncio.Task[None]] = []
        self._closed = False

    async def _look(self) -> None:
        if not (waiting := dict(self._waiting)):
            return
        async with self._engine.connect() as db:
            rows = await fetch(db, _NEWS, identities=[identity for identity, _ in waiting.values()])
        news = {row.id: Seen(due=row.due, orders=row.orders) for row in rows}
        for answer, (identity, seen) in waiting.items():
            if news.get(identity, seen) != seen and not answer.done():
                answer.set_result(news[identity])

    async def after(self, identity: int, seen: Seen) -> Seen:
        if self._closed:
            raise ConnectionError("the console is shutting down")
        # Every change of a run writes an event. An installation with no such executor never listens for them.
        self._tasks = self._tasks or [
            asyncio.create_task(work)
            for work in (self._loop.run(), self._database.listen({"qjs_relay": self._loop.wake}))
        ]
        answer: asyncio.Future[Seen] = asyncio.get_running_loop().create_future()
        self._waiting[answer] = identity, seen
        self._loop.wake()
        try:
            with suppress(TimeoutError):
                return await asyncio.wait_for(answer, LONG_POLL_SECONDS)
            return seen
        finally:
            del self._waiting[answer]

    async def close(self) -> None:
        """Lets the open requests go, which would otherwise hold up a restart."""
        self._closed = True
        for answer, (_, seen) in self._waiting.items():
            if not answer.done():
                answer.set_result(seen)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
