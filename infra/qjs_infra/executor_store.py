"""All that an executor does in the database. The console does it for one that has only its machine's credentials."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import asyncpg
from pydantic_core import from_json
from sqlalchemy.ext.asyncio import AsyncEngine

from qjs_contracts.admission import MACHINES
from qjs_contracts.configuration import Settings
from qjs_contracts.events import Event
from qjs_contracts.refusal import Refused
from qjs_infra import presence
from qjs_infra.database import as_json, execute, fetch, fetch_one, fetch_value, turn
from qjs_infra.transitions import log_event, wake
from qjs_infra.vault import Vault

# An executor that was killed keeps its lease for a while, but its connections are gone at once. Its successor takes
# over its number, and with the number whatever a person has done to it. One that goes through the console has no
# connection here, so its successor says whether it is gone.
_SIBLINGS = """
SELECT name, renewed_at > qjs_now() - lease AS leased,
       CASE WHEN credential_id IS NOT NULL THEN renewed_at > qjs_now() - lease AND id <> ALL (:gone)
       ELSE left('qjs executor ' || pid || '@' || host, 63) IN (
           SELECT application_name FROM pg_stat_activity WHERE application_name <> current_setting('application_name')
       ) END AS connected
FROM process WHERE ended_at IS NULL AND machine = :machine
"""

_RENEW = """
UPDATE process SET renewed_at = qjs_now() WHERE id = :id AND ended_at IS NULL
RETURNING slots, (SELECT state FROM switch WHERE switch.name = lower(process.name)) AS switched,
    EXISTS (SELECT FROM run WHERE status = 'DUE' AND machine = coalesce(process.machine, process.name)) AS has_due,
    (SELECT (configuration #>> '{settings,max_output_mb}')::int FROM scheduler) AS max_output_mb,
    (SELECT jsonb_agg(jsonb_build_array(id, attempt, stop_by)) FROM run
     WHERE executor_id = process.id AND status IN ('SPAWNED', 'STARTED', 'RUNNING')) AS runs
"""

_SLOTS_GIVEN = """
WITH outdated AS (DELETE FROM slot_count WHERE name = lower(:name) AND started_with <> :slots)
SELECT slots FROM slot_count WHERE name = lower(:name) AND started_with = :slots
"""

_EXCHANGE = "SELECT qjs_exchange($1, $2, $3, $4, $5, $6)::text"
Facts = list[dict[str, Any]]


@dataclass(frozen=True, slots=True)
class Renewal:
    switched: str | None
    has_due: bool
    max_output: int
    slots: int
    runs: list[tuple[int, int, str | None]]
    """Each run and attempt that the database has on this executor, and who has asked to stop it."""


async def register(engine: AsyncEngine, me: presence.Presence, gone: Sequence[int] = ()) -> tuple[int, str]:
    """A new identity, and its name: the machine's, and the lowest number that is free on it."""
    assert me.machine
    async with turn(engine) as db:
        machine = await fetch_value(
            db,
            """INSERT INTO machine (key, name) VALUES (lower(:name), :name)
               ON CONFLICT (key) DO UPDATE SET name = machine.name RETURNING name""",
            name=me.machine,
        )
        siblings = await fetch(db, _SIBLINGS, machine=machine, gone=gone)
        taken = {sibling.name for sibling in siblings if sibling.connected}
        name = next(name for number in count(1) if (name := f"{machine}/{number}") not in taken)
        slots = await fetch_value(db, _SLOTS_GIVEN, name=name, slots=me.slots) or me.slots
        identity = await presence.arrive(db, replace(me, name=name, machine=machine, slots=slots))
        await wake(db, MACHINES)
        if not any(sibling.leased for sibling in siblings):
            await execute(db, "UPDATE machine SET online_since = qjs_now() WHERE name = :name", name=machine)
            await log_event(db, Event.MACHINE_ONLINE, machine=machine, notice=True)
            await wake(db, f"startup:{machine.lower()}")
    return identity, name


async def renew(engine: AsyncEngine, identity: int | None) -> Renewal | None:
    """None when this identity has been given up for dead."""
    async with engine.begin() as db:
        row = await fetch_one(db, _RENEW, id=identity)
    if row is None:
        return None
    megabytes = row.max_output_mb or Settings.model_fields["max_output_mb"].default
    return Renewal(row.switched, row.has_due, megabytes << 20, row.slots, list(map(tuple, row.runs or [])))


async def exchange(
    connection: "asyncpg.Connection[Any]",
    vault: Vault,
    identity: int | None,
    results: Facts,
    reports: Facts,
    chunks: Facts,
    free_slots: list[int],
    held: list[int] | None,
) -> Facts:
    """Finish, report and claim in one commit. Sending the same again changes nothing more.

    It runs hundreds of times a second, so it goes straight to the driver. Each run that is claimed comes with its own
    secrets opened, or with a `refusal`.
    """
    claimed = await connection.fetchval(
        _EXCHANGE, identity, as_json(results), as_json(reports), as_json(chunks), free_slots, held
    )
    assignments: Facts = from_json(claimed)
    for assignment in assignments:
        sealed = assignment.pop("secrets") or {}
        try:
            assignment["secrets"] = {name: vault.open(name, value) for name, value in sealed.items()}
        except Refused as refusal:
            assignment["refusal"] = str(refusal)
    return assignments


async def leave(engine: AsyncEngine, identity: int) -> None:
    async with turn(engine) as db:
        await presence.depart(db, identity)
