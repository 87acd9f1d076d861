"""The one narrow boundary between an executor and the database."""

from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import asyncpg
from pydantic_core import from_json

from qjs_contracts.admission import MACHINES
from qjs_contracts.configuration import Settings
from qjs_contracts.events import Event
from qjs_infra import presence
from qjs_infra.database import Database, as_json, execute, fetch, fetch_one, fetch_value, turn
from qjs_infra.transitions import log_event, wake

# An executor that was killed keeps its lease for a while, but its connections are gone at once. Its successor takes
# over its number, and with the number whatever a person has done to it.
_SIBLINGS = """
SELECT name, renewed_at > qjs_now() - lease AS leased,
       left('qjs executor ' || pid || '@' || host, 63) IN (
           SELECT application_name FROM pg_stat_activity WHERE application_name <> current_setting('application_name')
       ) AS connected
FROM process WHERE ended_at IS NULL AND machine = :machine
"""

_RENEW = """
UPDATE process SET renewed_at = qjs_now() WHERE id = :id AND ended_at IS NULL
RETURNING (SELECT state FROM switch WHERE switch.name = lower(process.name)) AS switched,
    EXISTS (SELECT FROM run WHERE status = 'DUE' AND machine = process.machine) AS has_due,
    (SELECT (configuration #>> '{settings,max_output_mb}')::int FROM scheduler) AS max_output_mb,
    (SELECT jsonb_agg(jsonb_build_array(id, attempt, stop_by)) FROM run
     WHERE executor_id = process.id AND status IN ('SPAWNED', 'STARTED', 'RUNNING')) AS runs
"""


@dataclass(frozen=True, slots=True)
class Renewal:
    switched: str | None
    has_due: bool
    max_output: int
    runs: dict[tuple[int, int], str | None]
    """Each (run, attempt) that the database has on this executor, and who has asked to stop it."""


class Store:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.engine = database.engine()
        # Apart from the lease's, which must never wait behind a large file.
        self.engine_for_steps = replace(database, session={}, patience=600).engine()
        self.identity: int | None = None
        # The exchange runs hundreds of times a second, so it goes straight to the driver.
        self._direct: asyncpg.Connection[Any] | None = None

    async def register(self, me: presence.Presence) -> str:
        """Take a new identity, and return its name: the machine's, and the lowest number that is free on it."""
        assert me.machine
        async with turn(self.engine) as db:
            machine = await fetch_value(
                db,
                """INSERT INTO machine (key, name) VALUES (lower(:name), :name)
                   ON CONFLICT (key) DO UPDATE SET name = machine.name RETURNING name""",
                name=me.machine,
            )
            siblings = await fetch(db, _SIBLINGS, machine=machine)
            taken = {sibling.name for sibling in siblings if sibling.connected}
            name = next(name for number in count(1) if (name := f"{machine}/{number}") not in taken)
            identity = await presence.arrive(db, replace(me, name=name, machine=machine))
            await wake(db, MACHINES)
            if not any(sibling.leased for sibling in siblings):
                await execute(db, "UPDATE machine SET online_since = qjs_now() WHERE name = :name", name=machine)
                await log_event(db, Event.MACHINE_ONLINE, machine=machine, notice=True)
                await wake(db, f"startup:{machine.lower()}")
        self.identity = identity
        return name

    async def renew(self) -> Renewal | None:
        """None when this identity has been given up for dead."""
        async with self.engine.begin() as db:
            row = await fetch_one(db, _RENEW, id=self.identity)
        if row is None:
            self.identity = None
            return None
        megabytes = row.max_output_mb or Settings.model_fields["max_output_mb"].default
        runs = {(run, attempt): stop_by for run, attempt, stop_by in row.runs or []}
        return Renewal(row.switched, row.has_due, megabytes << 20, runs)

    async def exchange(
        self,
        results: list[dict[str, Any]],
        reports: list[dict[str, Any]],
        chunks: list[dict[str, Any]],
        free_slots: list[int],
        held: list[int] | None,
    ) -> list[dict[str, Any]]:
        """Finish, report and claim in one commit. Sending the same again changes nothing more."""
        if self._direct is None:
            self._direct = await self._database.connect()
        try:
            claimed = await self._direct.fetchval(
                "SELECT qjs_exchange($1, $2, $3, $4, $5, $6)",
                self.identity,
                as_json(results),
                as_json(reports),
                as_json(chunks),
                free_slots,
                held,
            )
        except BaseException:
            self._direct.terminate()
            self._direct = None
            raise
        assignments: list[dict[str, Any]] = from_json(claimed)
        return assignments

    async def leave(self) -> None:
        await self.engine_for_steps.dispose()
        if self._direct:
            self._direct.terminate()
            self._direct = None
        if self.identity is not None:
            async with turn(self.engine) as db:
                await presence.depart(db, self.identity)
