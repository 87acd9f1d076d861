"""The log and the runs of one machine, executor or service."""

import re
from collections.abc import Sequence

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.views import Instant, View
from qjs_contracts.events import Event
from qjs_infra.conditions import Condition
from qjs_infra.database import Record, fetch

_OF_NO_JOB = "SELECT * FROM event WHERE run_id IS NULL AND job_id IS NULL"
_LOOKED_AT = 2000
"""Where several share an index, this many of their latest rows are searched for one's own."""

_OF_MACHINE = f"""
SELECT * FROM ({_OF_NO_JOB} AND machine = :machine ORDER BY id DESC LIMIT {_LOOKED_AT}) event
WHERE CAST(:executor AS text) IS NULL OR type <> 'ExecutorSwitched' OR starts_with(data ->> 'detail', :executor || ' ')
ORDER BY id DESC LIMIT :limit
"""
_OF_SERVICE = f"""
SELECT event.* FROM unnest(CAST(:types AS text[])) wanted (type), LATERAL (
    SELECT * FROM ({_OF_NO_JOB} AND type = wanted.type ORDER BY id DESC LIMIT {_LOOKED_AT}) event
    WHERE data ->> 'service' = :service OR type NOT LIKE 'Service%' LIMIT :limit) event
"""
_OF_EVERY_SERVICE = [Event.SERVICE_SWITCHED, Event.SERVICE_FAILED, Event.SERVICE_RECOVERED]
_OF_DELIVERIES = [Event.DELIVERY_FAILED, Event.DELIVERY_REPEATED, Event.DELIVERY_CANCELLED]
_OWN_EVENTS = {
    "dispatcher": [*(event for event in Event if event.startswith("Scheduler")), Event.CLOCK_JUMPED],
    "notifier": _OF_DELIVERIES,
    "mail": _OF_DELIVERIES,
    "webhooks": [],
    "qfilestep": [Event.BATCH_OPENED, Event.BATCH_ENDED, Event.BATCH_UNDONE, Event.RULE_FAILED],
    "console": [Event.CONFIGURATION_CHANGED],
}
_BAD_NEWS = re.compile("(Failed|Silent|Jumped)$")

_COMPLAINTS = """
SELECT at, level, message, executor FROM complaint
WHERE about = :about AND (CAST(:executor AS text) IS NULL OR executor = :executor) ORDER BY id DESC LIMIT :limit
"""

_ON_MACHINE = f"""
SELECT id FROM (
    SELECT id, executor_id FROM run WHERE status IN ('SPAWNED', 'STARTED', 'RUNNING') AND machine || '' = :machine
    UNION ALL
    (SELECT id, executor_id FROM run WHERE machine = :machine AND finished_at IS NOT NULL ORDER BY id DESC LIMIT {_LOOKED_AT})
) run WHERE executor_id IS NOT NULL
  AND (CAST(:executor AS text) IS NULL OR (SELECT name FROM process WHERE id = executor_id) = :executor)
"""
_MAILED = f"SELECT run_id FROM (SELECT kind, run_id FROM delivery ORDER BY id DESC LIMIT {_LOOKED_AT}) delivery"
_SERVED = {
    "dispatcher": "SELECT id FROM run ORDER BY id DESC LIMIT :limit",
    "notifier": f"{_MAILED} UNION ALL (SELECT run_id FROM lan_mail ORDER BY id DESC LIMIT {_LOOKED_AT})",
    "mail": f"{_MAILED} WHERE kind <> 'webhook'",
    "webhooks": f"{_MAILED} WHERE kind = 'webhook'",
    "qfilestep": "SELECT run_id FROM batch WHERE run_id IS NOT NULL ORDER BY run_id DESC LIMIT :limit",
    "console": f"""SELECT run_id FROM (SELECT * FROM event WHERE actor IS NOT NULL ORDER BY id DESC LIMIT {_LOOKED_AT}) event
                   WHERE type = 'JobRequested'""",
}
_RUNS = """
SELECT run.id, (SELECT name FROM job WHERE id = job_id) AS job, status, due_at, started_at, finished_at FROM run
WHERE id = ANY (ARRAY(SELECT DISTINCT id FROM ({}) chosen (id) WHERE id IS NOT NULL ORDER BY id DESC LIMIT :limit))
ORDER BY id DESC
"""


class LogLine(View):
    at: Instant
    level: str
    message: str
    by: str | None = None
    executor: str | None = None


def _line(event: Record) -> LogLine:
    what, detail = re.sub("(?<=.)([A-Z])", r" \1", event.type).lower(), event.data.get("detail")
    message = (detail if event.type.endswith(("Switched", "Changed")) else f"{what}: {detail}") if detail else what
    return LogLine(
        at=event.at, level="error" if _BAD_NEWS.search(event.type) else "info", message=message, by=event.actor
    )


async def read_log(db: AsyncConnection, one: Condition, limit: int) -> list[LogLine]:
    """Its events, and its own warnings and errors. Newest first."""
    executor = one.name if one.kind == "executor" else None
    if one.machine:
        events = await fetch(db, _OF_MACHINE, machine=one.machine, executor=executor, limit=limit)
    else:
        events = await fetch(
            db, _OF_SERVICE, types=_OF_EVERY_SERVICE + _OWN_EVENTS[one.name], service=one.name, limit=limit
        )
    about = f"machine:{one.machine}" if one.machine else one.name
    complaints = await fetch(db, _COMPLAINTS, about=about, executor=executor, limit=limit)
    lines = [*map(_line, sorted(events, key=lambda event: -event.id)), *map(LogLine.model_validate, complaints)]
    return sorted(lines, key=lambda line: line.at, reverse=True)[:limit]


async def latest_runs(db: AsyncConnection, one: Condition, limit: int) -> Sequence[Record]:
    """Those that it ran or, for a service, had a hand in."""
    sql = _RUNS.format(_ON_MACHINE if one.machine else _SERVED[one.name])
    return await fetch(db, sql, machine=one.machine, executor=one.name if one.kind == "executor" else None, limit=limit)
