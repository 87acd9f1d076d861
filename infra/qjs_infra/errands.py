"""Taking the console's errands and answering them. One whose service dies is taken by the next, so each may run twice."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from sqlalchemy.ext.asyncio import AsyncEngine

from qjs_contracts.advisory_locks import Advisory
from qjs_contracts.refusal import Refused
from qjs_infra.database import DATABASE_ERRORS, Database, as_json, describe, fetch_column, fetch_one
from qjs_infra.logs import log

Handler = Callable[[dict[str, Any]], Awaitable[Any]]
_MOST_AT_ONCE = 8


class TryLater(Exception):
    """The errand must not be left half done, and stays open."""


class ErrandRunner:
    def __init__(self, database: Database, engine: AsyncEngine, handlers: Mapping[str, Handler]) -> None:
        self._database, self._engine, self._handlers = database, engine, handlers
        self._tasks: dict[int, asyncio.Task[None]] = {}

    async def look(self) -> None:
        async with self._engine.connect() as db:
            sql = "SELECT id FROM errand WHERE answer IS NULL AND kind = ANY (:kinds) ORDER BY id"
            waiting = await fetch_column(db, sql, kinds=list(self._handlers))
        self._tasks = {number: task for number, task in self._tasks.items() if not task.done()}
        for number in waiting:
            if number not in self._tasks and len(self._tasks) < _MOST_AT_ONCE:
                self._tasks[number] = asyncio.create_task(self._run(number))

    async def stop(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _answer(self, kind: str, request: dict[str, Any]) -> dict[str, Any]:
        try:
            return {"result": await self._handlers[kind](request)}
        except Refused as refusal:
            return {"refusal": str(refusal)}
        except TryLater:
            raise
        except Exception as error:
            log.error("an errand failed", kind=kind, exc_info=None if isinstance(error, DATABASE_ERRORS) else error)
            return {"trouble": f"the {self._database.service} service could not do this: {describe(error)}"}

    async def _run(self, number: int) -> None:
        try:
            async with self._database.exclusively(Advisory.ERRAND, number) as alone:
                async with self._engine.connect() as db:
                    errand = await fetch_one(db, "SELECT * FROM errand WHERE id = :id AND answer IS NULL", id=number)
                if alone and errand:
                    answer = as_json(await self._answer(errand.kind, errand.request))
                    await alone("UPDATE errand SET answer = $2, request = '{}' WHERE id = $1", number, answer)
        except (*DATABASE_ERRORS, TryLater) as error:
            log.warning("an errand will be tried again", errand=number, error=describe(error))
