"""Pausing, disabling and resetting. Except for the listings, the caller has the turn."""

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.requests import stop_runs
from qjs_console.views import MachineView, ProcessView, StatusView, Switch
from qjs_contracts.admission import MACHINES
from qjs_contracts.configuration import ServiceName
from qjs_contracts.events import Event
from qjs_contracts.refusal import Unknown
from qjs_contracts.statuses import Switched
from qjs_infra.conditions import Condition, Conditions, Kind
from qjs_infra.database import execute, fetch, fetch_column
from qjs_infra.state import SCHEDULER, read_machines, read_state
from qjs_infra.transitions import EVERYTHING, log_event, recall, wake

_RUNNING = "SELECT id FROM run WHERE status IN ('SPAWNED', 'STARTED', 'RUNNING')"
_DUE = "SELECT id FROM run WHERE status = 'DUE'"

# An executor that is not running is still listed while it is switched off, so that it can be resumed.
_EXECUTORS = """
SELECT name, machine, array_agg(id) AS identities FROM process
WHERE service = 'executor' AND (ended_at IS NULL OR lower(name) IN (SELECT name FROM switch))
GROUP BY name, machine ORDER BY name
"""


async def _switch(db: AsyncConnection, actor: str, name: str, state: Switched | None) -> bool:
    """Returns whether that changed anything."""
    if state is None:
        return bool(await execute(db, "DELETE FROM switch WHERE name = :name", name=name))
    return bool(
        await execute(
            db,
            """INSERT INTO switch (name, state, actor, since) VALUES (:name, :state, :actor, qjs_now())
               ON CONFLICT (name) DO UPDATE SET state = :state, actor = :actor, since = excluded.since
               WHERE switch.state <> :state""",
            name=name,
            state=state,
            actor=actor,
        )
    )


async def set_paused(db: AsyncConnection, actor: str, paused: bool) -> str:
    if await _switch(db, actor, SCHEDULER, Switched.PAUSED if paused else None):
        await log_event(db, Event.SCHEDULER_PAUSED if paused else Event.SCHEDULER_RESUMED, actor=actor)
        if paused:
            await recall(db, await fetch_column(db, f"{_DUE} AND (origin <> 'request' OR request ? 'at')"))
        await wake(db, EVERYTHING)
    if paused:
        return "The scheduler is paused. Running jobs go on, and requests for now still run."
    return "The scheduler is running."


async def set_disabled(db: AsyncConnection, actor: str, service: ServiceName, disabled: bool) -> str:
    detail = f"{service} is {'disabled' if disabled else 'enabled'}"
    if await _switch(db, actor, service, Switched.DISABLED if disabled else None):
        await log_event(db, Event.SERVICE_SWITCHED, actor=actor, service=service, detail=detail)
        if service == "dispatcher":
            await recall(db, await fetch_column(db, _DUE))
            await wake(db, EVERYTHING)
    return f"{detail}. Its work waits until it is enabled." if disabled else f"{detail}."


async def switch_executors(db: AsyncConnection, actor: str, target: str, state: Switched | None) -> list[str]:
    """`target` is one executor, such as SCHED-1/2, or a machine for all of its executors."""
    executors = await fetch(db, _EXECUTORS)
    chosen = [one for one in executors if target.lower() in (one.name.lower(), one.machine.lower())]
    if not chosen:
        raise Unknown("executor or machine", target, (name for one in executors for name in (one.name, one.machine)))
    messages = []
    for executor in chosen:
        detail = f"{executor.name} is {state or 'resumed'}"
        if await _switch(db, actor, executor.name.lower(), state):
            await log_event(db, Event.EXECUTOR_SWITCHED, machine=executor.machine, actor=actor, detail=detail)
        if state == Switched.KILLED:
            runs = await fetch_column(db, f"{_RUNNING} AND executor_id = ANY (:ids)", ids=executor.identities)
            if await stop_runs(db, actor, runs):
                detail += f"; its runs are being terminated ({', '.join(map(str, runs))})"
        messages.append(f"{detail}.")
    await wake(db, MACHINES)
    return messages


async def reset(db: AsyncConnection, actor: str) -> list[str]:
    """Stop all running jobs, forget what was done to executors, and have every waiting run looked at afresh.

    A run whose executor is gone ends when its lease does, since until then its job may still be alive.
    """
    await log_event(db, Event.SCHEDULER_RESET, actor=actor)
    await recall(db, await fetch_column(db, _DUE))
    stopping = await stop_runs(db, actor, await fetch_column(db, _RUNNING))
    for machine in {executor.machine for executor in await fetch(db, _EXECUTORS)}:
        await switch_executors(db, actor, machine, None)
    await execute(db, f"DELETE FROM lock WHERE run_id NOT IN ({_RUNNING})")
    await execute(db, "UPDATE run SET check_at = 'epoch' WHERE status = 'WAITING' AND wait_reason <> 'overlap'")
    await wake(
        db, *await fetch_column(db, "SELECT DISTINCT wait_key FROM run WHERE status = 'WAITING' AND wait_key > ''")
    )
    ended = f"Runs being terminated: {', '.join(map(str, stopping))}." if stopping else "No job was running."
    return [ended, "Every executor is resumed, and every waiting run is looked at again."]


async def read_status(db: AsyncConnection) -> StatusView:
    state = await read_state(db)
    conditions, processes = await Conditions.read(db, state), []
    for row in conditions.processes:
        word, detail = conditions.of_process(row)
        names = {"name": row.service, "executor": row.name if row.service == "executor" else None}
        processes.append(ProcessView.model_validate(row._asdict() | names | {"state": word, "detail": detail}))
    switches = await fetch(db, 'SELECT name, state, actor AS "by", since FROM switch ORDER BY name')
    return StatusView(
        now=state.now,
        zone=state.configuration.settings.zone,
        paused=SCHEDULER in state.switches,
        switches=[Switch.model_validate(row) for row in switches],
        processes=processes,
    )


async def list_conditions(db: AsyncConnection) -> list[Condition]:
    conditions = await Conditions.read(db, await read_state(db))
    return [*conditions.machines(), *conditions.computers(), *conditions.services()]


def find_condition(conditions: list[Condition], kind: Kind, name: str) -> Condition:
    for one in conditions:
        if one.kind == kind and one.name.lower() == name.lower():
            return one
    raise Unknown("machine, executor or service", name, (one.name for one in conditions if one.name != name))


async def list_machines(db: AsyncConnection) -> list[MachineView]:
    limits = (await read_state(db)).configuration.machines
    return [
        MachineView(name=one.name, online=one.online, slots=one.slots, cap=limits[key].cap if key in limits else None)
        for key, one in (await read_machines(db)).items()
    ]
