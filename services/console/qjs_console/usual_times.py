"""How long a job usually takes."""

from collections.abc import Iterable

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_infra.database import fetch

# A run that found nothing to do, or did only some steps, says little about the next.
_USUAL = """
SELECT job.id, usual.seconds FROM unnest(CAST(:jobs AS bigint[])) job (id), LATERAL (
    SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY extract(epoch FROM finished_at - started_at)::float8) AS seconds
    FROM (SELECT * FROM run WHERE job_id = job.id AND status IN ('RAN', 'SUCCESS', 'ERROR') ORDER BY due_at DESC LIMIT 9) run
    WHERE status <> 'ERROR' AND NOT quiet AND qjs_is_whole(request)
) usual WHERE usual.seconds IS NOT NULL
"""


async def usual_seconds(db: AsyncConnection, jobs: Iterable[int]) -> dict[int, float]:
    """The median of each job's successes among its last nine runs. A job with none is left out."""
    return {row.id: row.seconds for row in await fetch(db, _USUAL, jobs=list(jobs))}
