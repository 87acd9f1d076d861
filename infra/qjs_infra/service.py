"""What every service does alike: start, report its health, keep its lease, and shut down cleanly."""

import asyncio
import signal
import socket
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import Any

from sqlalchemy.ext.asyncio import AsyncEngine

from qjs_infra import presence
from qjs_infra.broker import Broker
from qjs_infra.complaints import keep_written
from qjs_infra.database import DATABASE_ERRORS, describe
from qjs_infra.logs import configure_logs, log
from qjs_infra.loops import Loop, Step
from qjs_infra.probes import answer_watchdog, serve_probes
from qjs_infra.schema import ensure_schema
from qjs_infra.settings import Environment, ProcessEnvironment
from qjs_infra.vault import Vault

_LAST_PASS_SECONDS = 5


class Runner:
    """The part that needs neither the database nor the broker."""

    _waits_for = "console"

    def __init__(self, name: str, environment: ProcessEnvironment) -> None:
        configure_logs(name, environment.log_level)
        self.name = name
        self.stopping = asyncio.Event()
        self._started = False
        self._loops: list[Loop] = []
        self._tasks: list[asyncio.Task[None]] = []
        port = serve_probes(environment.metrics_host, environment.metrics_port, self.troubles)
        host = socket.gethostname() if environment.metrics_host == "0.0.0.0" else environment.metrics_host
        lease = timedelta(seconds=environment.lease_seconds)
        self.presence = presence.Presence(name, name, f"http://{host}:{port}/metrics", lease)
        self.renew_every = environment.lease_seconds / presence.RENEWALS_PER_LEASE
        self.beside(answer_watchdog())

    def loop(self, name: str, step: Step, *, every: float, rest: float = 0, vital: bool = True) -> Loop:
        """The service is not healthy until each vital loop has made a pass."""
        self._loops.append(loop := Loop(name, step, every=every, rest=rest))
        loop.has_run = not vital
        return loop

    def beside(self, work: Coroutine[Any, Any, None]) -> None:
        """Run this until the service stops."""
        self._tasks.append(asyncio.create_task(work))

    def troubles(self) -> dict[str, str]:
        troubles = {loop.name: loop.trouble for loop in self._loops if loop.trouble}
        troubles |= {loop.name: "starting" for loop in self._loops if not loop.has_run and not loop.trouble}
        if not self._started:
            troubles[self._waits_for] = "not reached yet"
        return troubles

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """The loops run inside this block, which should last until `stopping` is set."""
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self.stopping.set)
        loops = [asyncio.create_task(loop.run()) for loop in self._loops]
        self._connect()
        self._started = True
        log.info("started", metrics=self.presence.metrics_url)
        try:
            yield
        finally:
            for loop in self._loops:
                loop.stop()
            await asyncio.wait(loops, timeout=_LAST_PASS_SECONDS)
            for task in loops + self._tasks:
                task.cancel()
            await asyncio.gather(*loops, *self._tasks, return_exceptions=True)
            await self._disconnect()
            log.info("stopped")

    def _connect(self) -> None:
        pass

    async def _disconnect(self) -> None:
        pass


class Service(Runner):
    _waits_for = "database"

    def __init__(self, name: str, environment: Environment, engine: AsyncEngine, *, on_broker: bool = True) -> None:
        self.engine, self._on_broker = engine, on_broker
        self.vault = Vault(environment.secret_key.get_secret_value())
        self.broker = Broker(environment.broker_url.get_secret_value(), name)
        self._identity: int | None = None
        super().__init__(name, environment)

    def keep_lease(self) -> None:
        async def renew() -> None:
            async with self.engine.begin() as db:
                if self._identity is None or not await presence.renew(db, self._identity):
                    self._identity = await presence.arrive(db, self.presence)

        self.loop("lease", renew, every=self.renew_every * 2)

    async def reach_database(self) -> None:
        """Wait for the database, and bring it up to this version. Until then, a signal just ends the process."""
        complaint = None
        while True:
            try:
                await ensure_schema(self.engine)
                return
            except DATABASE_ERRORS as error:
                if describe(error) != complaint:
                    log.warning("the database does not answer yet", error=(complaint := describe(error)))
                await asyncio.sleep(0.5)

    def troubles(self) -> dict[str, str]:
        is_cut_off = self._on_broker and not self.broker.connected
        return super().troubles() | ({"broker": "not connected"} if is_cut_off else {})

    def _connect(self) -> None:
        self.beside(keep_written(self.engine, self.vault, self.presence.metrics_url, self.troubles))
        if self._on_broker:
            self.beside(self.broker.connect(self._wake_all))

    async def _disconnect(self) -> None:
        await self.broker.close()
        with suppress(*DATABASE_ERRORS):
            async with asyncio.timeout(2), self.engine.begin() as db:
                if self._identity is not None:
                    await presence.depart(db, self._identity)
        await self.engine.dispose()

    def _wake_all(self) -> None:
        for loop in self._loops:
            loop.wake()
