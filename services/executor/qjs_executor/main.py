"""The executor service."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from qjs_contracts.events import Event, routing_key
from qjs_contracts.refusal import Refused
from qjs_contracts.statuses import Cause
from qjs_executor.executor import Executor
from qjs_executor.guard import GRACE_SECONDS
from qjs_executor.process_tree import adopt_orphans
from qjs_executor.store import DatabaseStore, Store
from qjs_executor.survey import Surveyor
from qjs_executor.tools import installed_tools
from qjs_executor.transfers.watching import IDLE_SECONDS, Watcher
from qjs_infra.complaints import keep_reported
from qjs_infra.database import BY_INDEX, DATABASE_ERRORS, Database
from qjs_infra.logs import log
from qjs_infra.service import Runner, Service
from qjs_infra.settings import Environment, MachineEnvironment
from qjs_infra.vault import Vault


class _Shift:
    """An executor's loops, from its start until it has left."""

    def __init__(self, runner: Runner, store: Store, machine: str, slots: int) -> None:
        adopt_orphans()
        self._runner, self._store = runner, store
        self.executor = Executor(store, replace(runner.presence, machine=machine, slots=slots, tools=installed_tools()))
        self.renewing = runner.loop("lease", self.executor.renew, every=runner.renew_every)
        self.executor.wake_exchange = runner.loop("exchange", self.executor.exchange, every=runner.renew_every).wake
        runner.loop("watch", Watcher(store, machine).look_around, every=IDLE_SECONDS, vital=False)
        self.surveying = runner.loop("survey", Surveyor(store.survey).answer, every=5, vital=False)

    async def work(self, shutdown_seconds: float) -> None:
        executor = self.executor
        async with self._runner.running():
            await self._runner.stopping.wait()
            executor.leaving = True
            await executor.wait_until_idle(shutdown_seconds)
            executor.stop_all(Cause.TERMINATED, "it was terminated because its executor was shut down")
            await executor.wait_until_idle(GRACE_SECONDS + 5)
            self.renewing.stop()
            if executor.idle:
                with suppress(*DATABASE_ERRORS):
                    await asyncio.wait_for(self._store.leave(), 5)


def open_store(url: str, secret_key: str) -> DatabaseStore:
    """It keeps few connections, since PostgreSQL's limit on those is what bounds the number of executors."""
    return DatabaseStore(Database(url, "executor", BY_INDEX, patience=30, kept=2), Vault(secret_key))


async def serve(environment: Environment, machine: str, slots: int) -> None:
    store = open_store(environment.database_url.get_secret_value(), environment.secret_key.get_secret_value())
    service = Service("executor", environment, store.engine)
    await service.reach_database()
    shift = _Shift(service, store, machine, slots)

    async def on_order() -> None:
        shift.renewing.wake()

    async def on_errand() -> None:
        shift.surveying.wake()

    service.broker.wake_on(routing_key(Event.ERRAND_ASKED, None), on_errand)
    service.broker.wake_on(routing_key(Event.JOB_DUE, machine), shift.executor.hear_of_work)
    for event in (Event.JOB_TERMINATING, Event.EXECUTOR_SWITCHED):
        service.broker.wake_on(routing_key(event, machine), on_order)
    await shift.work(environment.shutdown_seconds)


async def serve_through_console(environment: MachineEnvironment, given_machine: str | None, slots: int) -> None:
    from qjs_executor.console_store import ConsoleStore, TurnedDown

    store = ConsoleStore(environment, environment.machine_token.get_secret_value())
    runner, machine, complaint = Runner("executor", environment), None, None
    while machine is None:
        try:
            machine = await store.machine()
        except TurnedDown as refusal:
            raise Refused(f"{'QJS_MACHINE_TOKEN' if refusal.status == 401 else 'QJS_URL'}: {refusal}") from None
        except ConnectionError as error:
            if str(error) != complaint:
                log.warning("the console does not answer yet", error=(complaint := str(error)))
            await asyncio.sleep(0.5)
    if given_machine and given_machine.lower() != machine.lower():
        raise Refused(f"QJS_MACHINE_TOKEN is the credential of {machine}, not of {given_machine}.")
    shift = _Shift(runner, store, machine, slots)

    async def stop_when_shut_out() -> None:
        await store.shut_out.wait()
        await shift.executor.give_up("its machine's credential was revoked")
        runner.stopping.set()

    runner.beside(store.listen(shift.executor.hear_of_work, shift.renewing.wake))
    runner.beside(stop_when_shut_out())
    runner.beside(keep_reported(store.complain, runner.troubles))
    await shift.work(environment.shutdown_seconds)
    await store.close()
    if store.shut_out.is_set():
        raise Refused(f"the credential of {machine} has been revoked. To get another: qjs machine add {machine}")
