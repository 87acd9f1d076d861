"""Starting a tick just before a scheduled moment, so that only its commit is left when the moment comes."""

import asyncio
from datetime import datetime

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.statuses import NOT_FOR_LATER
from qjs_infra.database import Record, database_time, execute, fetch_one, fetch_value

# The tick keeps the turn until the moment, so it starts no earlier than its work needs.
_LEAST_SECONDS, _SECONDS_A_JOB, _MOST_SECONDS = 0.008, 0.0002, 0.6

_NEXT = """
SELECT moment, extract(epoch FROM moment - now)::float8 AS moment_in,
       extract(epoch FROM (SELECT min(check_at) FROM run WHERE status = 'WAITING') - now)::float8 AS check_in,
       CASE WHEN moment < now + interval '3 seconds'
            THEN (SELECT count(*) FROM (SELECT FROM job WHERE next_run = moment LIMIT :most) crowd) ELSE :most END AS jobs
FROM qjs_now() now, (SELECT min(next_run) FROM job) first (moment)
"""

# A run is skipped for what stands at its time, and not for what stood a little earlier.
_WOULD_SKIP = f"""
SELECT EXISTS (
    SELECT FROM (SELECT id, revision_id FROM job WHERE next_run = :moment ORDER BY next_run, run_order, id) job
    WHERE EXISTS (SELECT FROM run WHERE job_id = job.id AND status = 'WAITING' AND {NOT_FOR_LATER})
       OR EXISTS (SELECT FROM lock WHERE name = 'job:' || job.id)
          AND (SELECT definition @> '{{"missed": "skip"}}' FROM revision WHERE id = revision_id))
"""


async def _next(db: AsyncConnection) -> tuple[Record, float]:
    """What comes next, and how many seconds before its moment to start."""
    row = await fetch_one(db, _NEXT, most=int(_MOST_SECONDS / _SECONDS_A_JOB))
    assert row is not None
    return row, min(_LEAST_SECONDS + row.jobs * _SECONDS_A_JOB, _MOST_SECONDS)


async def seconds_to_next_tick(db: AsyncConnection, *, ahead: bool) -> float | None:
    row, lead = await _next(db)
    moment_in = row.moment_in - lead if ahead and row.moment and row.moment_in > lead else row.moment_in
    return min((seconds for seconds in (moment_in, row.check_in) if seconds is not None), default=None)


async def moment_to_work_for(db: AsyncConnection) -> datetime | None:
    """If there is one, this transaction's changes bear its time."""
    row, lead = await _next(db)
    if not (row.moment and 0 < row.moment_in <= lead * 1.2):  # a timer may be a little early
        return None
    if (row.check_in is not None and row.check_in <= row.moment_in) or await fetch_value(
        db, _WOULD_SKIP, moment=row.moment
    ):
        return None
    await execute(db, "SELECT set_config('qjs.moment', :moment, true)", moment=row.moment.isoformat())
    moment: datetime = row.moment
    return moment


async def wait_for(db: AsyncConnection, moment: datetime) -> bool:
    """False if the clock has been put back, so that it is no longer near."""
    while 0 < (left := (moment - await database_time(db)).total_seconds()) <= 2 * _MOST_SECONDS:
        await asyncio.sleep(left)
    return left <= 0
