"""What needs a person: each thing once, with its cause and the one action that is likeliest to mend it."""

from datetime import datetime
from typing import Literal

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.errands import is_served
from qjs_console.fixes import Fixes, enable, machine_page
from qjs_console.job_lists import machine_lists
from qjs_console.jobs import find_job
from qjs_console.people import Caller
from qjs_console.views import Action, Instant, View
from qjs_console.why import why
from qjs_contracts.machines import ANY_MACHINE
from qjs_contracts.statuses import HoldReason, Status
from qjs_infra.database import Record, fetch, fetch_value
from qjs_infra.state import State, read_machines

_MOST_JOBS, _MOST_LATE = 30, 8

# Whoever released a job after it failed has seen to it.
_STOPPED = """
SELECT job.name, hold_reason, hold_by, hold_since, last.id, last.status, last.detail, last.finished_at
FROM job LEFT JOIN LATERAL (
    SELECT id, status, detail, finished_at FROM run WHERE job_id = job.id AND status IN ('RAN', 'SUCCESS', 'ERROR')
    ORDER BY due_at DESC LIMIT 1
) last ON true
WHERE active AND (failing OR hold_reason <> 'ONE-TIME')
  AND (hold_reason <> 'ONE-TIME' OR last.finished_at > coalesce(released_at, 'epoch'))
ORDER BY failing DESC, hold_since DESC LIMIT :most
"""

_LATE = """
SELECT (SELECT name FROM job WHERE id = job_id), min(due_at) AS due_at, count(*) OVER () AS jobs FROM (
    SELECT job_id, due_at, alert_at FROM run WHERE status = 'WAITING'
    UNION ALL SELECT job_id, due_at, alert_at FROM run WHERE status = 'DUE'
) run WHERE coalesce(alert_at, 'epoch') <= :now GROUP BY job_id ORDER BY 2 LIMIT :most
"""

_HAS_JOBS = """
SELECT EXISTS (SELECT FROM listing JOIN job ON job.id = job_id WHERE machine_key = :machines AND active)
"""


class Concern(View):
    kind: Literal["failed", "late", "held", "silent", "stopped"]
    subject: Literal["job", "machine", "service"]
    name: str
    cause: str
    since: Instant | None = None
    run: int | None = None
    action: Action | None = None


class Attention(View):
    concerns: list[Concern]
    more_stopped: bool
    more_late: int


async def _services(db: AsyncConnection, state: State) -> list[Concern]:
    work = {"dispatcher": "no job starts", "notifier": "nobody is told anything", "mail": "no mail goes out"}
    work |= {"webhooks": "no event is posted", "qfilestep": "no rule is applied"}
    found = []
    for name, loss in work.items():
        if name in state.switches:
            cause, action = f"It is disabled, so {loss}.", enable(name).action
            found.append(Concern(kind="stopped", subject="service", name=name, cause=cause, action=action))
        elif name in ("dispatcher", "notifier") and not await is_served(db, name):
            cause = f"None is running, so {loss}. Start one with: qjs serve {name}"
            found.append(Concern(kind="silent", subject="service", name=name, cause=cause, action=machine_page()))
    return found


async def _machines(db: AsyncConnection) -> list[Concern]:
    """One that no active job names has been retired."""
    machines, found = await read_machines(db), dict[str, Concern]()
    for names in await machine_lists(db):
        down = [name for name in names.split(", ") if not ((one := machines.get(name.lower())) and one.responsive)]
        if (
            names.lower() == ANY_MACHINE
            or not down
            or not await fetch_value(db, _HAS_JOBS, machines=names[:500].lower())
        ):
            continue
        for name in down:
            since: datetime | None = await fetch_value(
                db, "SELECT max(renewed_at) FROM process WHERE lower(machine) = :key", key=name.lower()
            )
            cause = "It does not answer" if name.lower() in machines else "It has never connected"
            cause += f", and has jobs. On that computer, start: qjs serve executor --machine {name}"
            found[name.lower()] = Concern(
                kind="silent", subject="machine", name=name, cause=cause, since=since, action=machine_page()
            )
    return list(found.values())


async def _stopped(db: AsyncConnection, caller: Caller, row: Record) -> Concern:
    about = {"subject": "job", "name": row.name, "since": row.hold_since or row.finished_at}
    if row.status == Status.ERROR and row.hold_reason not in (HoldReason.MAN_USER, HoldReason.INIT_SETUP):
        job = await find_job(db, caller, row.name)
        cause, action = row.detail or "", (await Fixes(db, job).after_failure()).action
        return Concern.model_validate(about | {"kind": "failed", "cause": cause, "run": row.id, "action": action})
    cause = {
        HoldReason.INIT_SETUP: "It is new, and waits to be released.",
        HoldReason.MAN_USER: f"It was put on hold by {row.hold_by}.",
    }.get(
        row.hold_reason, "It has succeeded since it failed, and is still on hold." if row.id else "It cannot be used."
    )
    return Concern.model_validate(about | {"kind": "held", "cause": cause, "action": Fixes.release(row.name).action})


async def attention(db: AsyncConnection, caller: Caller, state: State) -> Attention:
    rows = await fetch(db, _STOPPED, most=_MOST_JOBS + 1)
    stopped = [await _stopped(db, caller, row) for row in rows[:_MOST_JOBS]]
    waiting, late = await fetch(db, _LATE, now=state.now, most=_MOST_LATE), []
    for row in waiting:
        if row.name not in {one.name for one in stopped}:
            said = await why(db, await find_job(db, caller, row.name))
            cause = f"It{said.sentence.removeprefix(row.name)}"
            late.append(
                Concern(kind="late", subject="job", name=row.name, cause=cause, since=row.due_at, action=said.action)
            )
    failed, held = ([one for one in stopped if one.kind == kind] for kind in ("failed", "held"))
    return Attention(
        concerns=[*await _services(db, state), *await _machines(db), *failed, *late, *held],
        more_stopped=len(rows) > _MOST_JOBS,
        more_late=waiting[0].jobs - len(waiting) if waiting else 0,
    )
