"""Writing one run for each occurrence."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.missed import Occurrence
from qjs_contracts.statuses import Cause, Origin
from qjs_contracts.waiting_line import cause_when_replaced, is_replaced
from qjs_contracts.wall_clock import spoken
from qjs_infra.database import Record, as_json, execute, fetch
from qjs_infra.transitions import skip

_WAITING = """
SELECT run.id, run.job_id, run.wait_reason, run.queued_at, run.alert_at
FROM unnest(CAST(:jobs AS bigint[])) given (id)
JOIN run ON run.job_id = given.id AND run.status = 'WAITING' AND run.origin NOT IN ('request', 'failure') AND run.attempt = 1
"""

_INSERT = """
INSERT INTO run (job_id, revision_id, origin, scheduled, due_at, queued_at, run_order, status, machine, check_at,
                 alert_at)
SELECT job.id, job.revision_id, origin, nullif(origin = 'schedule', false), due_at, queued_at, job.run_order,
       'WAITING', revision.machine, 'epoch',
       CASE WHEN inherits THEN alert_at ELSE CAST(:now AS timestamptz) + revision.late_after END
FROM jsonb_to_recordset(:runs) AS given (
    job_id bigint, origin text, due_at timestamptz, queued_at timestamptz, inherits boolean, alert_at timestamptz)
JOIN job ON job.id = given.job_id
JOIN revision ON revision.id = job.revision_id
ON CONFLICT DO NOTHING
RETURNING id, job_id, due_at
"""

# A child that still waits for another parent must now wait for this one's new run too.
_OUTDATE = """
UPDATE dependency SET fresh = false
WHERE parent_id = ANY (:jobs) AND fresh
  AND EXISTS (SELECT FROM dependency other WHERE other.child_id = dependency.child_id AND NOT other.fresh)
"""


@dataclass(frozen=True, slots=True)
class Firing:
    job_id: int
    origin: Origin
    occurrence: Occurrence
    keeps_backlog: bool = False


def _why_skipped(occurrence: Occurrence, zone: ZoneInfo) -> str:
    why = "the job was on hold" if occurrence.skipped == Cause.HELD else "the scheduler was not running at that time"
    why = occurrence.because or why
    if occurrence.through:
        return f"{why}; this stands for every time from then until just before {spoken(occurrence.through, zone)}"
    return why


async def enqueue(db: AsyncConnection, now: datetime, firings: Sequence[Firing], zone: ZoneInfo) -> None:
    """A new run replaces its job's run that still waits, and keeps that one's place in line."""
    if not firings:
        return
    keeps_backlog = {firing.job_id: firing.keeps_backlog for firing in firings if not firing.occurrence.skipped}
    replaced: dict[int, list[Record]] = defaultdict(list)
    for waiting in await fetch(db, _WAITING, jobs=list(keeps_backlog)):
        if is_replaced(waiting.wait_reason, keeps_backlog[waiting.job_id]):
            replaced[waiting.job_id].append(waiting)

    runs = []
    for firing in firings:
        due_at = firing.occurrence.due_at
        run = {"job_id": firing.job_id, "origin": firing.origin, "due_at": due_at, "queued_at": due_at}
        if firing.job_id in replaced:
            earlier = replaced[firing.job_id][0]
            run |= {"queued_at": earlier.queued_at, "inherits": True, "alert_at": earlier.alert_at}
        runs.append(run)
    made = {(run.job_id, run.due_at): run.id for run in await fetch(db, _INSERT, runs=as_json(runs), now=now)}

    await execute(db, _OUTDATE, jobs=list(keeps_backlog))

    skips: dict[tuple[Cause, str | None], list[int]] = defaultdict(list)
    for firing in firings:
        occurrence = firing.occurrence
        if (run_id := made.get((firing.job_id, occurrence.due_at))) is None:
            continue
        if occurrence.skipped:
            skips[occurrence.skipped, _why_skipped(occurrence, zone)].append(run_id)
        else:
            for earlier in replaced.pop(firing.job_id, []):
                skips[cause_when_replaced(earlier.wait_reason), None].append(earlier.id)
    for (cause, because), run_ids in skips.items():
        await skip(db, run_ids, cause, because)
