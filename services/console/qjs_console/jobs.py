"""Finding and listing jobs, and their holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.people import Caller
from qjs_console.views import Hold, JobView
from qjs_contracts.configuration import Configuration
from qjs_contracts.events import Event
from qjs_contracts.jobs import Job
from qjs_contracts.refusal import Refused, Unknown
from qjs_contracts.statuses import HoldReason, Role
from qjs_contracts.wall_clock import spoken
from qjs_infra.database import Record, execute, fetch, fetch_column, fetch_one
from qjs_infra.state import job_of, read_state
from qjs_infra.transitions import hold, log_event

# With :user set, only the jobs whose `users` name that user.
VISIBLE = """(CAST(:user AS text) IS NULL OR :user IN (
    SELECT lower(jsonb_array_elements_text(definition -> 'users')) FROM revision WHERE id = job.revision_id))"""

_JOBS = f"""
SELECT job.*, revision.number, revision.definition::text, revision.work FROM job JOIN revision ON revision.id = job.revision_id
WHERE job.deleted_at IS NULL AND {VISIBLE}
"""

_LISTING = f"""
SELECT job.*, coalesce(running.id, ended.id) AS last_run, coalesce(running.status, ended.status) AS last_status
FROM ({_JOBS} AND (CAST(:group AS text) IS NULL OR lower(definition ->> 'group') = lower(:group))) job
LEFT JOIN (
    SELECT job_id, id, status FROM run WHERE status IN ('SPAWNED', 'STARTED', 'RUNNING')
) running ON running.job_id = job.id
LEFT JOIN LATERAL (
    SELECT id, status FROM run WHERE job_id = job.id AND status IN ('RAN', 'SUCCESS', 'ERROR')
    ORDER BY due_at DESC LIMIT 1
) ended ON true
ORDER BY job.key
"""


def only_for(caller: Caller) -> str | None:
    return None if caller.role.covers(Role.VIEWER) else caller.name.lower()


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
    rows = await fetch(db, f"{_JOBS} AND lower(definition ->> 'group') = lower(:group)", group=group, user=None)
    if not rows:
        groups = f"SELECT DISTINCT definition::jsonb ->> 'group' FROM ({_JOBS} AND definition ? 'group') job"
        raise Unknown("group", group, await fetch_column(db, groups, user=None))
    return [_found(row) for row in rows]


def _view(row: Record, configuration: Configuration) -> JobView:
    described = {"description": "", "group": None, "machine": "", "schedule": "its definition cannot be used"}
    try:
        job = job_of(row.definition)
        schedule = configuration.runs_in_words(job)
        described = {"description": job.description, "group": job.group, "machine": ", ".join(job.machine)}
        described["schedule"] = schedule
    except (ValueError, KeyError):
        pass  # one broken job must not hide the others
    return JobView.model_validate(row._asdict() | described | {"hold": _found(row).hold, "revision": row.number})


async def list_jobs(db: AsyncConnection, caller: Caller, group: str | None) -> list[JobView]:
    configuration = (await read_state(db)).configuration
    return [_view(row, configuration) for row in await fetch(db, _LISTING, user=only_for(caller), group=group)]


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
