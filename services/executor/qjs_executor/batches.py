"""Keeping a slot told of the batch that the qfilestep services apply for its step."""

import asyncio
from contextlib import suppress
from typing import Any

from qjs_contracts.statuses import BATCH_UNDER_WAY
from qjs_executor.guard import Attempt
from qjs_executor.slot_handle import SlotHandle
from qjs_executor.store import Store
from qjs_infra.database import DATABASE_ERRORS

_POLL_SECONDS = 0.1


class BatchFollower:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._following: dict[Attempt, asyncio.Task[None]] = {}

    def ask(self, slot: SlotHandle, attempt: Attempt, request: dict[str, Any]) -> None:
        self.forget(attempt)
        self._following[attempt] = asyncio.create_task(self._follow(slot, attempt, request))

    def forget(self, attempt: Attempt) -> None:
        if task := self._following.pop(attempt, None):
            task.cancel()

    async def _follow(self, slot: SlotHandle, attempt: Attempt, request: dict[str, Any]) -> None:
        told = None
        while told is None or told["status"] in BATCH_UNDER_WAY:
            with suppress(*DATABASE_ERRORS):
                if (news := await self._store.follow_batch(*attempt, request)) != told:
                    slot.tell("news", attempt, told := news)
            await asyncio.sleep(_POLL_SECONDS)
