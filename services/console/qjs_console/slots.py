"""Adding slots to a running executor, and taking them away. The caller has the turn."""

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.admission import MACHINES
from qjs_contracts.events import Event
from qjs_contracts.machines import MOST_SLOTS
from qjs_contracts.refusal import Refused, Unknown
from qjs_contracts.schedule_words import listed
from qjs_infra.database import execute, fetch
from qjs_infra.state import read_state
from qjs_infra.transitions import log_event, wake

# One that was killed keeps its row for a while, beside that of its successor.
_EXECUTORS = """
SELECT DISTINCT ON (name) id, name, machine, slots FROM process
WHERE ended_at IS NULL AND service = 'executor' ORDER BY name, id DESC
"""

_KEEP = """
INSERT INTO slot_count (name, slots, started_with) VALUES (lower(:name), :slots, :before)
ON CONFLICT (name) DO UPDATE SET slots = excluded.slots
"""


async def set_slots(db: AsyncConnection, actor: str, executor_name: str, slots: int) -> str:
    """`executor_name` is such as SCHED-1/2, or a machine that has one executor."""
    executors = await fetch(db, _EXECUTORS)
    chosen = [one for one in executors if executor_name.lower() in (one.name.lower(), one.machine.lower())]
    if not chosen:
        raise Unknown("running executor", executor_name, (one.name for one in executors))
    if len(chosen) > 1:
        raise Refused(f"{chosen[0].machine} has the executors {listed(one.name for one in chosen)}. Name one of them.")
    (executor,) = chosen
    if not 1 <= slots <= MOST_SLOTS:
        raise Refused(f"an executor has 1 to {MOST_SLOTS:,} slots. To have {executor.name} take no work, end it.")
    limits = (await read_state(db)).configuration.machine(executor.machine)
    others = sum(one.slots for one in executors if one.machine == executor.machine and one is not executor)
    if limits and limits.cap and slots > executor.slots and others + slots > limits.cap:
        raise Refused(
            f"that would give {executor.machine} {others + slots} slots, and its cap is {limits.cap}. "
            f"Raise machines.{executor.machine}.cap first."
        )
    detail = f"{executor.name} has {slots} slot{'' if slots == 1 else 's'}"
    if slots != executor.slots:
        await execute(db, _KEEP, name=executor.name, slots=slots, before=executor.slots)
        await execute(db, "UPDATE process SET slots = :slots WHERE id = :id", slots=slots, id=executor.id)
        await log_event(db, Event.EXECUTOR_SWITCHED, machine=executor.machine, actor=actor, detail=detail)
        await wake(db, MACHINES)
    return f"{detail}. Its running jobs go on." if slots < executor.slots else f"{detail}."
