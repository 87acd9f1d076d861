"""One tick: take the wake-ups, fire what is due, admit what may go. Dispatchers take turns."""

from collections import defaultdict
from dataclasses import dataclass

from prometheus_client import Counter
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_contracts.admission import MACHINES
from qjs_dispatcher.admit import admit
from qjs_dispatcher.clock import Vigil, keep_time
from qjs_dispatcher.enqueue import enqueue
from qjs_dispatcher.fire import fire_at_startup, fire_children, fire_scheduled
from qjs_infra.database import execute, fetch_column, fetch_value, turn
from qjs_infra.state import read_machines, read_state
from qjs_infra.transitions import EVERYTHING, recall

_FIRED = Counter("qjs_runs_fired_total", "Occurrences that were given a run.")

_SECONDS_TO_NEXT = """
SELECT extract(epoch FROM least(
    (SELECT min(next_run) FROM job),
    (SELECT min(check_at) FROM run WHERE status = 'WAITING')
) - qjs_now())::float8
"""


@dataclass(frozen=True, slots=True)
class Ticked:
    decided: int
    next_in: float | None


async def _wake_waiting(db: AsyncConnection, keys: set[str]) -> None:
    """Everything that waits on these keys is to be looked at again. Locks are left to `admit`."""
    if MACHINES in keys:
        idle = [machine.name for machine in (await read_machines(db)).values() if not machine.slots]
        await recall(
            db, await fetch_column(db, "SELECT id FROM run WHERE status = 'DUE' AND machine = ANY (:idle)", idle=idle)
        )
    if EVERYTHING in keys:
        await execute(
            db,
            "UPDATE run SET check_at = 'epoch' WHERE status = 'WAITING' AND wait_reason NOT IN ('overlap', 'lock')",
        )
    elif keys:
        await execute(
            db, "UPDATE run SET check_at = 'epoch' WHERE status = 'WAITING' AND wait_key = ANY (:keys)", keys=list(keys)
        )


async def tick(engine: AsyncEngine, vigil: Vigil) -> Ticked:
    async with turn(engine) as db:
        # Taken before anything is read: a change that this tick does not see has left a wake-up for the next.
        woken: dict[str, set[str]] = defaultdict(set)
        for key in await fetch_column(db, "DELETE FROM wake RETURNING key"):
            woken[key.partition(":")[0]].add(key)
        state = await read_state(db)
        await keep_time(db, state, vigil.observe(state.now))

        started = {key.partition(":")[2] for key in woken["startup"]}
        parents = {int(key.partition(":")[2]) for key in woken["parent"]}
        await _wake_waiting(db, woken["parent"] | woken[MACHINES] | woken[EVERYTHING])
        firings = [
            *await fire_children(db, state, parents),
            *await fire_at_startup(db, state, started),
            *await fire_scheduled(db, state, vigil.watched_since(state.now)),
        ]
        await enqueue(db, state.now, firings, state.configuration.zone)
        decided = await admit(db, state, woken["job"] | woken["group"] | woken["queue"])
        next_in = await fetch_value(db, _SECONDS_TO_NEXT)
    _FIRED.inc(len(firings))
    return Ticked(decided, next_in)
