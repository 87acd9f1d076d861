"""The executor service."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from qjs_contracts.events import Event, routing_key
from qjs_contracts.statuses import Cause
from qjs_executor.executor import Executor
from qjs_executor.guard import GRACE_SECONDS
from qjs_executor.process_tree import adopt_orphans
from qjs_executor.store import Store
from qjs_executor.survey import Surveyor
from qjs_executor.tools import installed_tools
from qjs_executor.transfers.watching import IDLE_SECONDS, Watcher
from qjs_infra.database import BY_INDEX, DATABASE_ERRORS, Database
from qjs_infra.service import Service
from qjs_infra.settings import Environment
from qjs_infra.surveys import next_survey

_BACKLOG_PAUSE_SECONDS = 0.05


async def serve(environment: Environment, machine: str, slots: int) -> None:
    adopt_orphans()
    store = Store(Database(environment.database_url.get_secret_value(), "executor", BY_INDEX, patience=30))
    service = Service("executor", environment, store.engine)
    await service.reach_database()
    me = replace(service.presence, machine=machine, slots=slots, tools=installed_tools())
    executor = Executor(store, me, service.vault)

    async def renew() -> float | None:
        # A connection that has gone dead without a word must not use up the lease.
        async with asyncio.timeout(max(environment.lease_seconds / 4, 2) if store.identity else None):
            return await executor.renew()

    renewing = service.loop("lease", renew, every=service.renew_every)
    executor.wake_exchange = service.loop("exchange", executor.exchange, every=service.renew_every).wake
    service.loop("watch", Watcher(store.engine_for_steps, machine).look_around, every=IDLE_SECONDS, vital=False)

    surveyor = Surveyor(lambda findings: next_survey(store.engine_for_steps, store.identity, findings))
    surveying = service.loop("survey", surveyor.answer, every=5, vital=False)

    async def on_errand() -> None:
        surveying.wake()

    service.broker.wake_on(routing_key(Event.ERRAND_ASKED, None), on_errand)

    async def on_due() -> None:
        executor.look_for_work()
        if executor.has_backlog:
            # Each slot claims as it comes free, so more wake-ups would only take time from the work.
            await asyncio.sleep(_BACKLOG_PAUSE_SECONDS)

    async def on_order() -> None:
        renewing.wake()

    service.broker.wake_on(routing_key(Event.JOB_DUE, machine), on_due)
    for event in (Event.JOB_TERMINATING, Event.EXECUTOR_SWITCHED):
        service.broker.wake_on(routing_key(event, machine), on_order)

    async with service.running():
        await service.stopping.wait()
        executor.leaving = True
        await executor.wait_until_idle(environment.shutdown_seconds)
        executor.stop_all(Cause.TERMINATED, "it was terminated because its executor was shut down")
        await executor.wait_until_idle(GRACE_SECONDS + 5)
        renewing.stop()
        if executor.idle:
            with suppress(*DATABASE_ERRORS):
                await asyncio.wait_for(store.leave(), 5)
