"""The runner of every repeated step: waking, back-off, metrics and shutdown."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from prometheus_client import Counter, Histogram

from qjs_infra.database import DATABASE_ERRORS, describe
from qjs_infra.logs import log

Step = Callable[[], Awaitable[float | None]]
"""Does what there is to do, and may say in how many seconds there will be more."""

_SECONDS = Histogram("qjs_loop_seconds", "Time that one pass of a loop took.", ["loop"])
_ERRORS = Counter("qjs_loop_errors_total", "Passes of a loop that failed.", ["loop"])
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.05, 1.0


class Loop:
    """Runs `step` when woken, and at least `every` so many seconds.

    `rest` is the shortest pause between passes, so that a stream of wake-ups is handled in batches.
    """

    def __init__(self, name: str, step: Step, *, every: float, rest: float = 0) -> None:
        self.name, self._step, self._every, self._rest = name, step, every, rest
        self.trouble: str | None = None
        self._woken, self._hurried = asyncio.Event(), asyncio.Event()
        self.has_run = self._stopping = False

    def wake(self) -> None:
        self._woken.set()

    def hurry(self) -> None:
        """Wake it, and cut its rest short."""
        self._woken.set()
        self._hurried.set()

    def stop(self) -> None:
        self._stopping = True
        self.hurry()

    async def run(self) -> None:
        backoff, seconds = _FIRST_BACKOFF, _SECONDS.labels(self.name)
        _ERRORS.labels(self.name)  # from 0, so that the first error shows as an increase
        while not self._stopping:
            self._woken.clear()
            self._hurried.clear()
            began = time.monotonic()
            try:
                again_in = await self._step()
            except Exception as error:
                self._failed(error)
                await asyncio.sleep(backoff)
                backoff = min(backoff * 2, _LONGEST_BACKOFF)
                continue
            seconds.observe(time.monotonic() - began)
            self.has_run = True
            if self.trouble:
                log.info("working again", loop=self.name)
                self.trouble, backoff = None, _FIRST_BACKOFF
            pause = self._every if again_in is None else min(again_in, self._every)
            rest = min(self._rest, pause)
            await _wait(self._hurried, rest)
            await _wait(self._woken, pause - rest)

    def _failed(self, error: Exception) -> None:
        _ERRORS.labels(self.name).inc()
        if describe(error) != self.trouble:
            self.trouble = describe(error)
            outage = isinstance(error, DATABASE_ERRORS)
            log.error("failed; trying again", loop=self.name, error=self.trouble, exc_info=None if outage else error)


async def _wait(event: asyncio.Event, seconds: float) -> None:
    if seconds > 0 and not event.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
