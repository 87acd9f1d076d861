"""A service's row in the process table: its identity and its lease."""

import os
import socket
import time
from dataclasses import asdict, dataclass, field
from datetime import timedelta

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.admission import MACHINES
from qjs_contracts.events import Event
from qjs_infra.database import execute, fetch_value
from qjs_infra.transitions import log_event, wake

RENEWALS_PER_LEASE = 15


@dataclass(frozen=True, slots=True)
class Presence:
    service: str
    name: str
    metrics_url: str
    lease: timedelta
    machine: str | None = None
    slots: int | None = None
    tools: tuple[str, ...] = ()
    host: str = field(default_factory=socket.gethostname)
    pid: int = field(default_factory=os.getpid)
    credential_id: int | None = None
    run_id: int | None = None


async def arrive(db: AsyncConnection, presence: Presence) -> int:
    identity: int = await fetch_value(
        db,
        """INSERT INTO process (service, name, machine, slots, tools, host, pid, metrics_url, lease, credential_id, run_id,
                                started_at, renewed_at)
           VALUES (:service, :name, :machine, :slots, :tools, :host, :pid, :metrics_url, :lease, :credential_id, :run_id,
                   qjs_now(), qjs_now())
           RETURNING id""",
        **asdict(presence),
    )
    return identity


async def renew(db: AsyncConnection, identity: int) -> bool:
    """False once the process has been given up for dead."""
    return bool(
        await execute(
            db,
            """UPDATE process
               SET renewed_at = qjs_now(), clock_ahead = CAST(:clock AS float8) - extract(epoch FROM clock_timestamp())
               WHERE id = :id AND ended_at IS NULL""",
            id=identity,
            clock=time.time(),
        )
    )


async def depart(db: AsyncConnection, identity: int, *, silently: bool = False) -> None:
    """End a process's lease. For an executor, the caller has the turn."""
    machine = await fetch_value(
        db, "UPDATE process SET ended_at = qjs_now() WHERE id = :id AND ended_at IS NULL RETURNING machine", id=identity
    )
    if machine is None:
        await execute(db, "SELECT qjs_abandon(:id, :silently)", id=identity, silently=silently)
        return
    await wake(db, MACHINES)
    if await execute(
        db,
        """UPDATE machine SET online_since = NULL
           WHERE name = :machine AND NOT EXISTS (SELECT FROM process WHERE ended_at IS NULL AND machine = :machine)""",
        machine=machine,
    ):
        event = Event.MACHINE_SILENT if silently else Event.MACHINE_OFFLINE
        await log_event(db, event, machine=machine, notice=silently)
