"""What the fate of a run's mail means for the run."""

from sqlalchemy.ext.asyncio import AsyncEngine

from qjs_infra.database import execute, fetch_column, fetch_value, turn

_OF_THE_RUN = """
FROM delivery
WHERE kind = 'report' AND run_id = ANY (ARRAY(SELECT jsonb_array_elements(run.request -> 'lineage')::bigint) || run.id)
"""

# Its report has been written, and each of its mails has had a try.
_AWAITING = f"""
SELECT id, request, detail FROM run
WHERE status = 'RAN' AND NOT EXISTS (SELECT FROM event WHERE run_id = run.id AND unnoticed)
  AND NOT EXISTS (SELECT {_OF_THE_RUN} AND status = 'pending' AND answer IS NULL)
OFFSET 0
"""

# The job's report is one mailing, and each step's mail another. A mail that was sent again counts once.
_MAILINGS = f"""
SELECT substring(once FROM ':([0-9]+)-') AS step, bool_or(sent) AS reached, bool_or(pending) AS pending,
       count(*) AS mails, count(*) FILTER (WHERE NOT (sent OR pending)) AS failed, max(answer) AS answer
FROM (
    SELECT once, bool_or(status = 'sent') AS sent, bool_or(status = 'pending') AS pending, max(answer) AS answer
    {_OF_THE_RUN} GROUP BY once, recipient
) mail GROUP BY 1
"""

# A mailing that has reached one recipient is a success. One with nobody reached, and nobody left to try, is an error.
_VERDICTS = f"""
SELECT run.id,
       coalesce(failure, 'its report reached nobody: ' || coalesce(
           run.detail, CASE WHEN mails IS NULL THEN 'it could not be written' END)) AS failure,
       CASE WHEN failed > 0 THEN format(
           '%s of its %s mails could not be delivered. See: qjs deliveries --run %s', failed, mails, run.id) END AS shortfall
FROM ({_AWAITING}) run, LATERAL (
    SELECT bool_and(reached OR NOT pending) AS decided, sum(mails) AS mails, sum(failed) AS failed,
           min(coalesce('the mail of step ' || step, 'its report') || ' reached nobody: ' || answer)
               FILTER (WHERE NOT reached) AS failure
    FROM ({_MAILINGS}) mailing
) tally
WHERE decided IS NOT FALSE
"""

_SETTLE = f"""
UPDATE run
SET status = CASE WHEN failure IS NULL THEN 'SUCCESS' ELSE 'ERROR' END,
    cause = CASE WHEN failure IS NOT NULL THEN 'mail' END,
    detail = coalesce(failure, shortfall),
    error = CASE WHEN failure IS NOT NULL THEN jsonb_build_object('description', failure, 'cause', 'mail') END
FROM ({_VERDICTS}) verdict WHERE run.id = verdict.id
RETURNING run.id
"""

_TELL_OF_SHORTFALLS = """
UPDATE event SET unnoticed = true WHERE run_id = ANY (:runs) AND type = 'JobSucceeded' AND data ? 'detail'
"""


async def settle_reports(engine: AsyncEngine) -> None:
    """RAN -> SUCCESS or ERROR."""
    async with engine.connect() as db:
        if not await fetch_value(db, f"SELECT EXISTS ({_VERDICTS})"):
            return
    async with turn(engine) as db:
        runs = await fetch_column(db, _SETTLE)
        await execute(db, "SELECT qjs_conclude(:runs)", runs=runs)
        await execute(db, _TELL_OF_SHORTFALLS, runs=runs)
