"""An executor for one run, on the computer of the person who has asked for it."""

import asyncio
import signal
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta

from qjs_contracts.statuses import Cause
from qjs_executor.console_store import ConsoleStore
from qjs_executor.executor import Executor
from qjs_executor.process_tree import adopt_orphans
from qjs_infra.loops import Loop
from qjs_infra.presence import RENEWALS_PER_LEASE, Presence
from qjs_infra.settings import WayToConsole

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PATIENCE_SECONDS = 20


def _time_asleep() -> float:
    """It grows while the computer sleeps, when the monotonic clock stands still."""
    whole = time.clock_gettime(time.CLOCK_BOOTTIME) if hasattr(time, "CLOCK_BOOTTIME") else time.time()
    return whole - time.monotonic()


async def mind_sleep(executor: Executor, time_asleep: Callable[[], float] = _time_asleep) -> None:
    """After a long sleep the job must end at once, network or none: its locks may have gone to another run."""
    before = time_asleep()
    while True:
        await asyncio.sleep(0.1)
        if (slept := time_asleep() - before) > 0.5:
            executor.lose_time(slept)
            before += slept


async def run_here(way: WayToConsole, token: str, identity: int, name: str, until_over: Awaitable[None]) -> bool:
    """Work until `until_over` has returned, or a signal has come. Returns whether the console knows how it ended."""
    interrupted, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in _SIGNALS:
        loop.add_signal_handler(number, interrupted.set)
    adopt_orphans()
    store = ConsoleStore(way, token)
    store.identity = identity
    executor = Executor(store, Presence("here", name, "", timedelta(seconds=way.lease_seconds), slots=1))
    every = way.lease_seconds / RENEWALS_PER_LEASE
    renewing, exchanging = Loop("lease", executor.renew, every=every), Loop("exchange", executor.exchange, every=every)
    executor.wake_exchange = exchanging.wake
    listening = store.listen(executor.hear_of_work, renewing.wake)
    beside = [asyncio.create_task(one) for one in (renewing.run(), exchanging.run(), listening, mind_sleep(executor))]
    endings = [asyncio.ensure_future(one) for one in (until_over, interrupted.wait(), store.shut_out.wait())]
    try:
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        # A second Ctrl-C ends this process at once, and the job goes with it.
        loop.remove_signal_handler(signal.SIGINT)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        if store.shut_out.is_set():
            await executor.give_up("it was given up for lost")
            return False
        executor.leaving = True
        executor.stop_all(Cause.TERMINATED, f"it was interrupted on {name}")
        await executor.wait_until_idle(_PATIENCE_SECONDS)
        with suppress(ConnectionError, TimeoutError):
            if executor.idle:
                await asyncio.wait_for(store.leave(), _PATIENCE_SECONDS)
                return True
        return False
    finally:
        for task in beside + endings:
            task.cancel()
        await asyncio.gather(*beside, *endings, return_exceptions=True)
        await store.close()
