"""RAN -> SUCCESS or ERROR, by what became of the run's report."""

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_infra.database import execute, fetch_column

# One recipient reached is a success, once each has had a try. Nobody reached, and nobody left to try, is an error.
_SETTLE = """
WITH tally AS (
    SELECT count(*) FILTER (WHERE status = 'sent') > 0 AS reached,
           count(*) FILTER (WHERE status = 'pending') AS pending,
           count(*) FILTER (WHERE status = 'pending' AND answer IS NULL) AS untried,
           'its report reached nobody: ' || coalesce(max(answer), 'it could not be written') AS failure
    FROM delivery WHERE run_id = :run AND kind = 'report'
)
UPDATE run
SET status = CASE WHEN reached THEN 'SUCCESS' ELSE 'ERROR' END,
    cause = CASE WHEN NOT reached THEN 'mail' END,
    detail = CASE WHEN NOT reached THEN failure END,
    error = CASE WHEN NOT reached THEN jsonb_build_object('description', failure, 'cause', 'mail') END
FROM tally
WHERE id = :run AND status || '' = 'RAN' AND (pending = 0 OR reached AND untried = 0)
RETURNING id
"""


async def settle_report(db: AsyncConnection, run_id: int) -> None:
    """The caller has the turn."""
    if settled := await fetch_column(db, _SETTLE, run=run_id):
        await execute(db, "SELECT qjs_conclude(:runs)", runs=settled)
