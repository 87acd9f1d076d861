"""Removing history that is past its keeping, in transactions small enough to delay nothing."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_infra.database import execute, fetch_column, fetch_one, fetch_value
from qjs_infra.state import TRUSTED_NOW, read_state

_PAGE = 2000
_UNEVENTFUL_KEPT = timedelta(minutes=1)

# A job's last run, last result and last success are what its dependants, and its listing, go by. An incremental file
# goes by the outcome of the work that its mark names.
_DISPENSABLE = """
run.status || '' IN ('SUCCESS', 'ERROR', 'SKIPPED') AND run.finished_at < :before
AND NOT EXISTS (SELECT FROM event WHERE run_id = run.id AND (unpublished OR unnoticed) OFFSET 0)
AND NOT EXISTS (
    SELECT FROM mark WHERE job_id = run.job_id AND value ? 'work' AND job.deleted_at IS NULL
      AND value ->> 'work' IN (CAST(run.id AS text), run.request -> 'lineage' ->> 0) OFFSET 0)
AND (job.deleted_at IS NOT NULL OR EXISTS (
    SELECT FROM run later WHERE later.job_id = run.job_id AND later.due_at > run.due_at AND run.status = 'SKIPPED'
    UNION ALL
    SELECT FROM run later WHERE later.job_id = run.job_id AND later.due_at > run.due_at
        AND later.status IN ('RAN', 'SUCCESS', 'ERROR')
        AND (later.status = 'SUCCESS' AND qjs_is_whole(later.request) OR run.status = 'ERROR')
))
"""

_OLDEST = f"""
SELECT max(run.id) AS last, bool_or(run.due_at < :before) AS old, array_agg(run.id) FILTER (WHERE {_DISPENSABLE}) AS runs
FROM (SELECT * FROM run WHERE id > :after ORDER BY id LIMIT :page) run JOIN job ON job.id = run.job_id
"""

_UNEVENTFUL = f"""
SELECT run.id FROM job JOIN run ON run.job_id = job.id
WHERE job.notable_only AND run.due_at > CAST(:before AS timestamptz) - interval '1 day'
  AND (run.status || '' = 'SUCCESS' OR run.cause = 'held' AND NOT EXISTS (SELECT FROM dependency WHERE parent_id = job.id))
  AND run.attempt = 1 AND run.origin <> 'request'
  AND NOT EXISTS (SELECT FROM event WHERE run_id = run.id AND type IN ('JobSlow', 'JobLate') OFFSET 0)
  AND NOT EXISTS (SELECT FROM delivery WHERE run_id = run.id OFFSET 0)
  AND NOT EXISTS (SELECT FROM file WHERE run_id = run.id AND NOT run.quiet OFFSET 0)
  AND NOT EXISTS (SELECT FROM batch WHERE run_id = run.id AND matches > 0 OFFSET 0)
  AND {_DISPENSABLE}
LIMIT :page
"""

_REMOVE = """
WITH output_gone AS (DELETE FROM output WHERE run_id = ANY (:runs)),
     incoming_gone AS (DELETE FROM incoming_file WHERE run_id = ANY (:runs)),
     files_gone AS (DELETE FROM file WHERE run_id = ANY (:runs) AND record_type IS NULL),
     events_gone AS (DELETE FROM event WHERE run_id = ANY (:runs) AND actor IS NULL)
DELETE FROM run WHERE id = ANY (:runs)
"""

_OLD_ROWS = {
    "event": "run_id IS NULL AND actor IS NULL AND at < :before AND NOT unpublished AND NOT unnoticed",
    "delivery": "status <> 'pending' AND made_at < :before",
    "lan_mail": "sent_at < :before AND archived_at IS NULL",
    "process": "ended_at < :before",
    "errand": "answer IS NOT NULL AND asked_at < :before",
}


async def _remove(db: AsyncConnection, runs: Sequence[int]) -> None:
    if runs:
        await execute(db, _REMOVE, runs=runs)
    await db.commit()


async def _remove_rows(db: AsyncConnection, table: str, where: str, before: datetime) -> None:
    sql = f"DELETE FROM {table} WHERE id IN (SELECT id FROM {table} WHERE {where} LIMIT :page)"
    while await execute(db, sql, before=before, page=_PAGE):
        await db.commit()


async def prune_uneventful(engine: AsyncEngine) -> None:
    """The plain successes of jobs with `history: notable`."""
    async with engine.connect() as db:
        before = (await read_state(db)).now - _UNEVENTFUL_KEPT
        while runs := await fetch_column(db, _UNEVENTFUL, before=before, page=_PAGE):
            await _remove(db, runs)


async def prune_old(engine: AsyncEngine) -> None:
    async with engine.connect() as db:
        settings = (await read_state(db)).configuration.settings
        now = await fetch_value(db, TRUSTED_NOW)
        before, after = now - settings.keep_history, 0
        while (page := await fetch_one(db, _OLDEST, before=before, after=after, page=_PAGE)) and page.old:
            await _remove(db, page.runs)
            after = page.last
        for table, where in _OLD_ROWS.items():
            await _remove_rows(db, table, where, before)
        audit = "actor IS NOT NULL AND at < :before AND NOT unpublished"
        await _remove_rows(db, "event", audit, now - settings.keep_audit)
        await _remove_rows(db, "lan_mail", "archived_at < :before", now - settings.keep_audit)
