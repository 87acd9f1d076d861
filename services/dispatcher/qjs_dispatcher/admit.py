"""Moving runs from WAITING to DUE, or storing why not."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.admission import (
    PATIENCE,
    Admit,
    Candidate,
    OwnComputer,
    Skip,
    Wait,
    World,
    decide,
)
from qjs_contracts.statuses import Cause, WaitReason
from qjs_contracts.waiting_line import lines_left
from qjs_dispatcher.fire import set_aside
from qjs_infra.database import Record, as_json, execute, fetch, fetch_column
from qjs_infra.parents import unmet_parents
from qjs_infra.state import SCHEDULER, State, job_of, read_machines
from qjs_infra.transitions import record, skip, wake

MOST_RUNS = 1000

# Only the first in line for a freed lock is looked at, so a long backlog costs no more than a short one.
_CANDIDATES = """
WITH chosen AS (
    (SELECT id FROM run WHERE status = 'WAITING' AND check_at <= :now ORDER BY queued_at, run_order, id LIMIT :most)
    UNION
    SELECT first.id FROM unnest(CAST(:freed AS text[])) freed (name), LATERAL (
        SELECT id FROM run WHERE status = 'WAITING' AND wait_key = freed.name
        ORDER BY queued_at, run_order, id LIMIT 1
    ) first
)
SELECT run.id, job_id, origin, attempt, due_at, retry_at, request, wait_reason, wait_key, wants, detail, alert_at,
       CASE WHEN wait_reason = 'overlap' THEN greatest(queued_at, :now) ELSE queued_at END AS place,
       (SELECT definition::text FROM revision WHERE id = run.revision_id) AS definition,
       CASE WHEN request ? 'at' THEN (SELECT hold_reason FROM job WHERE id = run.job_id) END AS hold,
       coalesce(
           (SELECT id FROM run other WHERE other.status = 'WAITING' AND other.job_id = run.job_id
               AND other.wait_reason IN ('lock', 'retry') LIMIT 1),
           (SELECT id FROM run other WHERE other.status = 'WAITING' AND other.wait_key = 'job:' || run.job_id
               ORDER BY queued_at, run_order, id LIMIT 1)
       ) AS first_in_line
FROM chosen JOIN run ON run.id = chosen.id
ORDER BY place, run_order, run.id
"""

# A shared lock freed since this tick began is left to the next one, which wakes the first in line for it.
_TAKEN = """
SELECT name FROM lock WHERE name = ANY (:names)
UNION ALL SELECT key FROM wake WHERE key = ANY (:names) AND key NOT LIKE 'job:%'
"""

_PROMISED = """
SELECT id, queued_at, wants FROM run WHERE status = 'WAITING' AND cardinality(wants) > 1 AND queued_at <= :before
"""

_ADMIT = """
WITH given AS MATERIALIZED (
    SELECT * FROM jsonb_to_recordset(:runs)
        AS given (id bigint, machine text, place timestamptz, start_by timestamptz, locks text[])
), locked AS (
    INSERT INTO lock (name, run_id) SELECT unnest(locks), id FROM given
)
UPDATE run
SET status = 'DUE', machine = given.machine, queued_at = given.place, start_by = given.start_by,
    wait_reason = NULL, wait_key = NULL, wants = NULL, detail = NULL, check_at = NULL
FROM given WHERE run.id = given.id
"""

_WAIT = """
UPDATE run
SET wait_reason = given.reason, wait_key = given.key, detail = given.detail, check_at = given.until,
    queued_at = coalesce(given.place, run.queued_at), alert_at = given.alert_at, wants = given.wants
FROM jsonb_to_recordset(:runs) AS given (
    id bigint, reason text, key text, detail text, until timestamptz, place timestamptz, alert_at timestamptz,
    wants text[])
WHERE run.id = given.id
"""


async def _candidates(db: AsyncConnection, state: State, rows: Sequence[Record]) -> list[tuple[Record, Candidate]]:
    found, with_parents = [], []
    for row in rows:
        try:
            job = job_of(row.definition)
        except Exception as error:
            await skip(db, [row.id], Cause.HELD, "its definition cannot be used")
            await set_aside(db, row.job_id, error)
            continue
        request = row.request or {}
        run = Candidate(
            row.id, row.job_id, job, row.origin, row.place, row.attempt, row.retry_at, "ignore_quiet_hours" in request
        )
        run.here = OwnComputer.asked_in(request)
        if "at" in request:
            run.asked_for, run.hold = row.due_at, row.hold
        found.append((row, run))
        if job.run_if_done and row.attempt == 1 and "ignore_parents" not in request:
            with_parents.append((row, run))
    asked = [(row.job_id, row.due_at, row.origin) for row, _ in with_parents]
    for (_, run), unmet in zip(with_parents, await unmet_parents(db, asked, state.configuration.zone), strict=True):
        run.unmet_parent = unmet
    return found


def _waiting(row: Record, run: Candidate, wait: Wait) -> dict[str, Any]:
    not_late_until = wait.until if wait.reason == WaitReason.QUIET and row.alert_at else None
    return {
        "id": row.id,
        "reason": wait.reason,
        "key": wait.key,
        "wants": run.job.shared_locks if wait.reason == WaitReason.LOCK else None,
        "detail": wait.detail,
        "until": wait.until,
        "place": None if wait.reason == WaitReason.OVERLAP else row.place,
        "alert_at": not_late_until + run.job.late_after if not_late_until else row.alert_at,
    }


async def admit(db: AsyncConnection, state: State, freed: Collection[str]) -> int:
    """Decide on the runs that are new, or whose wait may be over. Returns how many there were."""
    rows = await fetch(db, _CANDIDATES, now=state.now, most=MOST_RUNS, freed=list(freed))
    if not rows:
        return 0
    candidates = await _candidates(db, state, rows)
    world = World(
        state.now,
        state.configuration,
        paused=SCHEDULER in state.switches,
        disabled="dispatcher" in state.switches,
        machines=await read_machines(db, (run.job for _, run in candidates)),
        taken=set(await fetch_column(db, _TAKEN, names=[lock for _, run in candidates for lock in run.locks])),
        first_in_line={row.job_id: row.first_in_line for row in rows if row.first_in_line},
    )

    if any(run.job.shared_locks for _, run in candidates):
        promised = await fetch(db, _PROMISED, before=state.now - PATIENCE)
        world.promised = {row.id: (row.queued_at, row.wants) for row in promised}

    admitted, waiting, news = [], [], []
    skips: dict[Skip, list[int]] = defaultdict(list)
    first_on_machine: dict[str, int] = {}
    moved_up: set[str] = set()
    for row, run in candidates:
        verdict = decide(run, world)
        if isinstance(verdict, Admit):
            place = {"id": row.id, "machine": verdict.machine, "place": row.place, "start_by": verdict.start_by}
            admitted.append(place | {"locks": run.locks})
            first_on_machine.setdefault(verdict.machine, row.id)
            news.append(row.id)
        elif isinstance(verdict, Skip):
            skips[verdict].append(row.id)
        else:
            waiting.append(_waiting(row, run, verdict))
            if verdict.detail != row.detail:
                news.append(row.id)
        if row.wait_reason:
            moved_up |= lines_left(row.job_id, row.wait_reason, row.wait_key, row.wants, verdict)

    if admitted:
        await execute(db, _ADMIT, runs=as_json(admitted))
    if waiting:
        await execute(db, _WAIT, runs=as_json(waiting))
    await record(db, news, urgent=list(first_on_machine.values()))
    for skipped, run_ids in skips.items():
        await skip(db, run_ids, skipped.cause, skipped.detail)
    if moved_up := moved_up - world.taken:
        await wake(db, *moved_up)
    return len(rows)
