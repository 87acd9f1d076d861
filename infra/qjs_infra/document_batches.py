"""The history of document batches, as the executor and the console both read it.

A batch is added up once, when it ends, and after that only QA changes its totals.
"""

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_infra.database import execute

COUNTED = """
SELECT to_jsonb(counted) FROM (
    SELECT count(*) FILTER (WHERE error_desc IS NULL) AS numtasks,
           count(error_desc) AS taskerror,
           count(*) FILTER (WHERE cardinality(files) > 0) AS pdf,
           count(*) FILTER (WHERE printed) AS printed,
           coalesce(sum(cardinality(files)) FILTER (WHERE printed), 0) AS mailmerge,
           coalesce(sum(cardinality(files)), 0) AS attached,
           count(*) FILTER (WHERE cardinality(files) > 0 AND qa_passed IS NULL) AS qa_pending,
           count(*) FILTER (WHERE NOT qa_passed) AS qa_failed
    FROM document WHERE batch_id = batch.id
) counted
"""

TOTALS = f"""
SELECT batch.*, batch.run_id AS run, counts.*, seconds, coalesce(seconds / nullif(numtasks, 0), 0) AS avgseconds
FROM document_batch batch, CAST(extract(epoch FROM timeend - timestart) AS float8) seconds,
     jsonb_to_record(coalesce(totals, ({COUNTED})))
         counts (numtasks int, taskerror int, pdf int, printed int, mailmerge int, attached int, qa_pending int, qa_failed int)
"""

_MOVE_VERDICT = """
UPDATE document_batch batch SET totals = totals || jsonb_build_object(
    'qa_pending', CAST(totals -> 'qa_pending' AS int) - CAST(qa_passed IS NULL AS int),
    'qa_failed', CAST(totals -> 'qa_failed' AS int) - CAST(qa_passed IS false AS int) + CAST(NOT :passed AS int))
FROM document WHERE document.id = :document AND batch.id = batch_id
"""


async def _lock_batch(db: AsyncConnection, batch: int) -> None:
    """In a statement of its own, so that the next one sees what the last holder did."""
    await execute(db, "SELECT FROM document_batch WHERE id = :batch FOR NO KEY UPDATE", batch=batch)


async def end_batch(db: AsyncConnection, batch: int) -> None:
    await _lock_batch(db, batch)
    sql = f"UPDATE document_batch batch SET timeend = qjs_now(), totals = ({COUNTED}) WHERE id = :batch"
    await execute(db, sql, batch=batch)


async def count_verdict(db: AsyncConnection, batch: int, document: int, *, passed: bool) -> None:
    """Before the document gets it, in the same transaction."""
    await _lock_batch(db, batch)
    await execute(db, _MOVE_VERDICT, document=document, passed=passed)
