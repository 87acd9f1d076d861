"""Taking errands and answering them. One whose service dies is taken by the next, so each may run twice."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from qjs_contracts.refusal import Refused
from qjs_infra.database import DATABASE_ERRORS, as_json, describe, execute, fetch_column, fetch_one, is_outage
from qjs_infra.logs import log
from qjs_qfilestep.desk import ERRANDS, Desk
from qjs_qfilestep.errands.inquiries import check, evaluate, history
from qjs_qfilestep.errands.preview import preview
from qjs_qfilestep.errands.undo import undo
from qjs_qfilestep.errands.watching import watch

_KINDS: dict[str, Callable[[Desk, dict[str, Any]], Awaitable[Any]]] = {
    one.__name__: one for one in (check, evaluate, history, preview, undo, watch)
}
_MOST_AT_ONCE = 8


class ErrandRunner:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._tasks: dict[int, asyncio.Task[None]] = {}

    async def look(self) -> None:
        async with self._desk.engine.connect() as db:
            waiting = await fetch_column(db, "SELECT id FROM errand WHERE answer IS NULL ORDER BY id")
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
            return {"result": await _KINDS[kind](self._desk, request)}
        except Refused as refusal:
            return {"refusal": str(refusal)}
        except Exception as error:
            if kind == "undo" and is_outage(error):
                raise  # it must not be left half done
            log.error("an errand failed", kind=kind, exc_info=None if isinstance(error, DATABASE_ERRORS) else error)
            return {"trouble": f"the firm's database: {describe(error)}"}

    async def _run(self, number: int) -> None:
        try:
            async with self._desk.exclusively(ERRANDS, number) as alone:
                async with self._desk.engine.connect() as db:
                    errand = await fetch_one(db, "SELECT * FROM errand WHERE id = :id AND answer IS NULL", id=number)
                if alone and errand:
                    answer = as_json(await self._answer(errand.kind, errand.request))
                    async with self._desk.engine.begin() as db:
                        await execute(
                            db,
                            "UPDATE errand SET answer = :answer, request = '{}' WHERE id = :id",
                            id=number,
                            answer=answer,
                        )
        except DATABASE_ERRORS as error:
            log.warning("an errand will be tried again", errand=number, error=describe(error))
