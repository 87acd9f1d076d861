"""Finding jobs, and their holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.people import Caller
from qjs_console.views import Hold
from qjs_contracts.events import Event
from qjs_contracts.jobs import Job
from qjs_contracts.refusal import Refused, Unknown
from qjs_contracts.statuses import HoldReason, Role
from qjs_contracts.steps.kinds import kind_of
from qjs_contracts.wall_clock import spoken
from qjs_infra.database import Record, execute, fetch, fetch_column, fetch_one
from qjs_infra.state import job_of, read_state
from qjs_infra.transitions import hold, log_event

# With :user set, only the jobs whose `users` name that user.
VISIBLE = "(CAST(:user AS text) IS NULL OR EXISTS (SELECT FROM listing WHERE job_id = job.id AND :user = ANY (users)))"

_JOBS = f"""
SELECT job.*, revision.number, revision.definition::text, revision.work FROM job JOIN revision ON revision.id = job.revision_id
WHERE job.deleted_at IS NULL AND {VISIBLE}
"""


def only_for(caller: Caller) -> str | None:
    return None if caller.role.covers(Role.VIEWER) else caller.key


@dataclass(frozen=True, slots=True)
class FoundJob:
    id: int
    name: str
    active: bool
    hold: Hold | None
    next_run: datetime | None
    stored: str
    work: list[dict[str, Any]] | None

    @property
    def steps(self) -> list[dict[str, Any]]:
        """As an executor gets them."""
        return self.work or [step.stored() for step in self.definition.steps]

    def step_numbers(self, chosen: Sequence[str]) -> list[int]:
        """Of the steps with these names or numbers. The steps of a program share a name."""
        steps = self.steps
        labels = [{str(number), step.get("name", "").casefold()} - {""} for number, step in enumerate(steps, 1)]
        for name in chosen:
            if not any(name.casefold() in own for own in labels):
                raise Unknown("step", name, (step["name"] for step in steps if "name" in step))
        return [number for number, own in enumerate(labels, 1) if not own.isdisjoint(map(str.casefold, chosen))]

    @property
    def step_names(self) -> list[str]:
        """As a run's history has them: a step with no name goes by its kind."""
        return [step.get("name") or kind_of(step) for step in self.steps]

    @property
    def definition(self) -> Job:
        try:
            return job_of(self.stored)
        except ValueError:
            raise Refused(f"the stored definition of {self.name} cannot be used. Apply it again.") from None


def _found(row: Record) -> FoundJob:
    held = Hold(reason=row.hold_reason, by=row.hold_by, since=row.hold_since) if row.hold_reason else None
    return FoundJob(row.id, row.name, row.active, held, row.next_run, row.definition, row.work)


async def unknown_job(db: AsyncConnection, caller: Caller, name: str) -> Unknown:
    return Unknown("job", name, await fetch_column(db, f"SELECT name FROM ({_JOBS}) job", user=only_for(caller)))


async def find_job(db: AsyncConnection, caller: Caller, name: str) -> FoundJob:
    row = await fetch_one(db, f"{_JOBS} AND job.key = :key", key=name.casefold(), user=only_for(caller))
    if row is None:
        raise await unknown_job(db, caller, name)
    return _found(row)


async def find_group(db: AsyncConnection, group: str) -> list[FoundJob]:
    rows = await fetch(
        db,
        f"{_JOBS} AND job.id IN (SELECT job_id FROM listing WHERE group_key = :group)",
        group=group.lower(),
        user=None,
    )
    if not rows:
        raise Unknown(
            "group", group, await fetch_column(db, "SELECT DISTINCT group_name FROM listing WHERE group_key > ''")
        )
    return [_found(row) for row in rows]


async def hold_jobs(db: AsyncConnection, caller: Caller, jobs: Sequence[FoundJob], because: str | None) -> list[str]:
    """The caller has the turn."""
    return [
        f"{job.name} is on hold."
        if await hold(db, job.id, HoldReason.MAN_USER, caller.name, because)
        else f"{job.name} was on hold already ({job.hold and job.hold.reason})."
        for job in jobs
    ]


async def release_jobs(db: AsyncConnection, caller: Caller, jobs: Sequence[FoundJob]) -> list[str]:
    """The caller has the turn. Times that passed during the hold stay skipped, even those not yet fired."""
    state, messages = await read_state(db), []
    for job in jobs:
        if job.hold is None:
            messages.append(f"{job.name} was not on hold.")
            continue
        definition = job.definition
        upcoming = state.configuration.timetable(definition).next_after(state.now) if job.active else None
        await execute(
            db,
            """UPDATE job SET hold_reason = NULL, hold_by = NULL, hold_since = NULL, released_at = :now,
                              next_run = coalesce(next_run, :upcoming)
               WHERE id = :job""",
            job=job.id,
            now=state.now,
            upcoming=upcoming,
        )
        await log_event(db, Event.JOB_RELEASED, job_id=job.id, actor=caller.name)
        then = f" Its next time is {spoken(upcoming, state.configuration.zone_of(definition))}." if upcoming else ""
        messages.append(f"{job.name} is released.{then}")
    await execute(db, "NOTIFY qjs_tick")
    return messages
