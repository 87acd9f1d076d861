"""The one narrow boundary between an executor and the scheduler, and its form that goes straight to the database."""

from dataclasses import replace
from typing import Any, Protocol

import asyncpg

from qjs_infra import executor_store, watch_marks
from qjs_infra.calls.caller import carry_out
from qjs_infra.database import Database
from qjs_infra.executor_store import Facts, Renewal
from qjs_infra.presence import Presence
from qjs_infra.surveys import Findings, Survey, next_survey
from qjs_infra.vault import Vault
from qjs_infra.watch_marks import Mark, Watched


class Store(Protocol):
    """`executor_store`, `calls`, `watch_marks` and `surveys` of qjs_infra say what each of these does."""

    identity: int | None
    """None until it has registered, and again once it has been given up for dead."""

    async def register(self, me: Presence) -> str: ...

    async def renew(self) -> Renewal | None: ...

    async def exchange(
        self, results: Facts, reports: Facts, chunks: Facts, free_slots: list[int], held: list[int] | None
    ) -> Facts: ...

    async def call(self, run: int, attempt: int, name: str, arguments: dict[str, Any]) -> dict[str, Any]: ...

    async def watched(self, machine: str) -> list[Watched]: ...

    async def read_mark(self, job: int) -> Mark: ...

    async def write_mark(self, mark: Mark, value: dict[str, Any], request: dict[str, Any] | None) -> bool: ...

    async def set_aside(self, job: int, detail: str) -> None: ...

    async def survey(self, findings: Findings | None) -> Survey | None: ...

    async def leave(self) -> None: ...


class DatabaseStore:
    def __init__(self, database: Database, vault: Vault) -> None:
        self._database, self._vault = database, vault
        self.engine = database.engine()
        # Apart from the lease's, which must never wait behind a large file.
        self._for_steps = replace(database, session={}, patience=600).engine()
        self.identity: int | None = None
        self._direct: asyncpg.Connection[Any] | None = None

    async def register(self, me: Presence) -> str:
        self.identity, name = await executor_store.register(self.engine, me)
        return name

    async def renew(self) -> Renewal | None:
        if (renewal := await executor_store.renew(self.engine, self.identity)) is None:
            self.identity = None
        return renewal

    async def exchange(
        self, results: Facts, reports: Facts, chunks: Facts, free_slots: list[int], held: list[int] | None
    ) -> Facts:
        if self._direct is None:
            self._direct = await self._database.connect()
        try:
            return await executor_store.exchange(
                self._direct, self._vault, self.identity, results, reports, chunks, free_slots, held
            )
        except BaseException:
            self._direct.terminate()
            self._direct = None
            raise

    async def call(self, run: int, attempt: int, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        return await carry_out(self._for_steps, self._vault, self.identity or 0, run, attempt, name, arguments)

    async def watched(self, machine: str) -> list[Watched]:
        return await watch_marks.watched(self._for_steps, machine)

    async def read_mark(self, job: int) -> Mark:
        return await watch_marks.read(self._for_steps, job)

    async def write_mark(self, mark: Mark, value: dict[str, Any], request: dict[str, Any] | None) -> bool:
        return await watch_marks.write(self._for_steps, mark, value, request)

    async def set_aside(self, job: int, detail: str) -> None:
        await watch_marks.set_aside(self._for_steps, job, detail)

    async def survey(self, findings: Findings | None) -> Survey | None:
        return await next_survey(self._for_steps, self.identity, findings)

    async def leave(self) -> None:
        await self._for_steps.dispose()
        if self._direct:
            self._direct.terminate()
            self._direct = None
        if self.identity is not None:
            await executor_store.leave(self.engine, self.identity)
