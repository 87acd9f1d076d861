"""One tick: take the wake-ups, fire what is due, admit what may go. Dispatchers take turns."""

from collections import defaultdict
from dataclasses import dataclass, replace

from prometheus_client import Counter
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_contracts.admission import MACHINES
from qjs_dispatcher.admit import admit
from qjs_dispatcher.ahead import moment_to_work_for, seconds_to_next_tick, wait_for
from qjs_dispatcher.clock import Passage, Vigil, keep_time
from qjs_dispatcher.enqueue import enqueue
from qjs_dispatcher.fire import MOST_JOBS, fire_at_startup, fire_children, fire_scheduled
from qjs_dispatcher.replan import replan_if_outgrown
from qjs_infra.database import database_time, execute, fetch_column, turn
from qjs_infra.state import read_machines, read_state
from qjs_infra.transitions import EVERYTHING, recall

_FIRED = Counter("qjs_runs_fired_total", "Occurrences that were given a run.")
_A_CROWD = 200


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


async def tick(engine: AsyncEngine, vigil: Vigil, *, ahead: bool = False) -> Ticked:
    """With `ahead`, it may work for a moment that is about to come, and commits when that has come."""
    async with turn(engine) as db:
        # Taken before anything is read: a change that this tick does not see has left a wake-up for the next.
        woken: dict[str, set[str]] = defaultdict(set)
        for key in await fetch_column(db, "DELETE FROM wake RETURNING key"):
            woken[key.partition(":")[0]].add(key)
        state = await read_state(db)
        await keep_time(db, state, passage := vigil.observe(state.now))
        watched_since = vigil.watched_since(state.now)
        # What other wake-ups bring, such as a parent's children, is not to wait for the moment.
        is_calm = passage is Passage.STEADY and woken.keys() <= {"job"}
        if moment := await moment_to_work_for(db) if ahead and is_calm else None:
            state = replace(state, now=moment)

        started = {key.partition(":")[2] for key in woken["startup"]}
        parents = {int(key.partition(":")[2]) for key in woken["parent"]}
        await _wake_waiting(db, woken["parent"] | woken[MACHINES] | woken[EVERYTHING])
        firings = [*await fire_children(db, state, parents), *await fire_at_startup(db, state, started)]
        freed, fired, decided = woken["job"] | woken["group"] | woken["queue"], 0, 0
        while True:
            firings += await fire_scheduled(db, state, watched_since)
            await enqueue(db, state.now, firings, state.configuration.zone)
            fired, decided = fired + len(firings), decided + await admit(db, state, freed)
            # A crowd takes several rounds, for as long as they make nobody wait.
            if not (moment and len(firings) >= MOST_JOBS and await database_time(db) < moment):
                break
            firings, freed = [], set()
        if decided >= _A_CROWD:
            await replan_if_outgrown(db)
        if moment and not await wait_for(db, moment):
            await db.rollback()
            return Ticked(0, 0)
        next_in = 0 if moment else await seconds_to_next_tick(db, ahead=ahead)
    _FIRED.inc(fired)
    return Ticked(decided, next_in)
