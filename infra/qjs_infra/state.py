"""Reads that several services share: the configuration, the switches, the machines, and jobs' revisions."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.admission import MachineState
from qjs_contracts.configuration import CHANNELS, AnyService, Configuration
from qjs_contracts.jobs import Job
from qjs_contracts.quiet_hours import quiet_until
from qjs_contracts.wall_clock import spoken
from qjs_infra.database import fetch, fetch_one

SCHEDULER = "scheduler"
"""The name of the switch that pauses everything."""

# A clock that is set years ahead by mistake must not empty the history, so a gap is believed only after a day.
TRUSTED_NOW = """
SELECT CASE WHEN gap_to > qjs_now() - interval '1 day' THEN gap_from
            ELSE least(coalesce(ticked_at, 'epoch'), qjs_now()) END
FROM scheduler
"""


@dataclass(frozen=True, slots=True)
class State:
    now: datetime
    configuration: Configuration
    switches: frozenset[str]
    ticked_at: datetime | None

    def why_resting(self, service: AnyService) -> str | None:
        """Its work waits while it is disabled, and in its quiet hours. A channel also rests with the notifier."""
        zone = self.configuration.zone
        if service in self.switches:
            return f"{service} is disabled"
        if until := quiet_until(self.configuration.quiet_hours(service), self.now, zone):
            return f"the quiet hours of {service} last until {spoken(until, zone)}"
        return self.why_resting("notifier") if service in CHANNELS else None


@lru_cache(maxsize=1)
def _configuration(stored: str) -> Configuration:
    return Configuration.model_validate_json(stored)


async def read_state(db: AsyncConnection) -> State:
    row = await fetch_one(
        db,
        """SELECT qjs_now() AS now, configuration::text, ticked_at, ARRAY(SELECT name FROM switch) AS switches
           FROM scheduler""",
    )
    assert row is not None
    return State(row.now, _configuration(row.configuration), frozenset(row.switches), row.ticked_at)


@lru_cache(maxsize=4096)
def job_of(definition: str) -> Job:
    """A revision's definition, selected as text."""
    return Job.model_validate_json(definition)


async def read_machines(db: AsyncConnection, with_load: Iterable[Job] = ()) -> dict[str, MachineState]:
    """Every machine that has ever connected. Their runs are counted only if one of the given jobs may go anywhere."""
    rows = await fetch(
        db,
        """
        SELECT machine.key, machine.name, count(process.id) > 0 AS online,
               coalesce(sum(process.slots) FILTER (WHERE switch.name IS NULL), 0) AS slots,
               coalesce(bool_or(process.renewed_at > qjs_now() - process.lease / 4), false) AS responsive
        FROM machine
        LEFT JOIN process ON process.ended_at IS NULL AND process.machine = machine.name
        LEFT JOIN switch ON switch.name = lower(process.name)
        GROUP BY machine.key ORDER BY machine.key
        """,
    )
    machines = {row.key: MachineState(row.name, row.slots, row.online, row.responsive) for row in rows}
    if any(job.on_any_machine for job in with_load):
        for name, runs in await fetch(
            db,
            """SELECT run.machine, count(*) FROM lock JOIN run ON run.id = lock.run_id
               WHERE lock.name LIKE 'job:%' AND run.machine NOT LIKE '%@%' GROUP BY 1""",
        ):
            machines[name.lower()].runs = runs
    return machines
