"""Whether a job's parents are done."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.admission import UnmetParent
from qjs_contracts.statuses import NOT_FOR_LATER, Origin, Status
from qjs_contracts.wall_clock import spoken
from qjs_infra.database import Record, as_json, fetch

# A parent is done unless something stands after its last success: a run due no later than the child that did not
# succeed, or a time that has not been fired. A parent with no schedule is only as fresh as its own parents, so the
# question passes up through it. A child that its parents started asks only that none has failed since.
# An inactive parent's times are not recorded, so each success that someone asked for serves its child once.
# OFFSET 0 keeps each step up to one look in the index. As a join, it may read every link again for each.
_UNMET = f"""
WITH RECURSIVE ancestor (asker, due_at, triggered, child_id, job_id) AS (
    SELECT asker, due_at, triggered, dependency.child_id, dependency.parent_id
    FROM jsonb_to_recordset(:asked) AS asked (asker int, job_id bigint, due_at timestamptz, triggered boolean)
    JOIN dependency ON dependency.child_id = asked.job_id
    UNION
    SELECT asker, due_at, triggered, ancestor.child_id, link.parent_id
    FROM ancestor, LATERAL (SELECT parent_id FROM dependency WHERE child_id = ancestor.job_id AND triggers OFFSET 0) link
    WHERE NOT triggered
)
SELECT DISTINCT ON (asker) asker, job.id AS job_id, job.name, done.due_at IS NULL AS never, unfired.at AS unfired_at,
       used.up AS used_up, job.unfired_at = unfired.at AS was_inactive,
       later.id AS run_id, later.status, later.cause, later.due_at
FROM ancestor
JOIN job ON job.id = ancestor.job_id
CROSS JOIN LATERAL (
    SELECT count(*) > 0 AS follows, coalesce(bool_and(fresh), false) AS about_to_start
    FROM dependency WHERE child_id = job.id AND triggers
) link
LEFT JOIN LATERAL (
    SELECT due_at FROM run
    WHERE job_id = job.id AND status IN ('RAN', 'SUCCESS', 'ERROR') AND (status <> 'ERROR' OR cause = 'mail')
      AND qjs_is_whole(request)
    ORDER BY due_at DESC LIMIT 1
) done ON true
LEFT JOIN LATERAL (
    SELECT id, status, cause, due_at FROM run
    WHERE job_id = job.id AND due_at > coalesce(done.due_at, '-infinity')
      AND due_at <= CASE WHEN triggered OR link.follows THEN 'infinity' ELSE ancestor.due_at END
      AND ({NOT_FOR_LATER} OR due_at <= ancestor.due_at)
      AND (status = 'ERROR' OR NOT triggered AND NOT (origin = 'request' AND status IN ('SKIPPED', 'RAN', 'SUCCESS')))
    ORDER BY due_at DESC LIMIT 1
) later ON true
CROSS JOIN LATERAL (
    SELECT min(at) AS at FROM (VALUES (job.next_run), (job.unfired_at)) passed (at)
    WHERE NOT triggered AND at <= ancestor.due_at AND at > coalesce(done.due_at, '-infinity')
) unfired
CROSS JOIN LATERAL (
    SELECT NOT job.active AND NOT triggered AND job.unfired_at <= ancestor.due_at AND EXISTS (
        SELECT FROM run WHERE job_id = ancestor.child_id AND status IN ('RAN', 'SUCCESS') AND claimed_at > done.due_at
    ) AS up
) used
WHERE done.due_at IS NULL OR later.id IS NOT NULL OR unfired.at IS NOT NULL OR used.up
   OR link.about_to_start AND NOT triggered
ORDER BY asker, later.status = 'ERROR' DESC NULLS LAST, link.follows, job.id
"""


def _sentence(parent: Record, zone: ZoneInfo) -> str:
    name = f'its parent "{parent.name}"'
    if parent.run_id:
        run = f"run {parent.run_id}, due {spoken(parent.due_at, zone)}"
        if parent.status == Status.ERROR:
            return f"{name} failed ({run})"
        if parent.status == Status.SKIPPED:
            return f"{name} was skipped ({run}: {parent.cause})"
        return f"{name} has not finished ({run})"
    if parent.used_up:
        return f"{name} is inactive, and has not succeeded since this job last did"
    if parent.was_inactive:
        return f"{name} was inactive at {spoken(parent.unfired_at, zone)} and has not succeeded since"
    return f"{name} has never succeeded" if parent.never and not parent.unfired_at else f"{name} has yet to start"


async def unmet_parents(
    db: AsyncConnection, asked: Sequence[tuple[int, datetime, Origin]], zone: ZoneInfo
) -> list[UnmetParent | None]:
    """For each (job, due time, origin), one parent that it has to wait for."""
    questions = [
        {"asker": asker, "job_id": job_id, "due_at": due_at, "triggered": origin == Origin.PARENTS}
        for asker, (job_id, due_at, origin) in enumerate(asked)
    ]
    unmet = {row.asker: row for row in await fetch(db, _UNMET, asked=as_json(questions))} if asked else {}
    return [
        UnmetParent(row.job_id, row.name, _sentence(row, zone)) if (row := unmet.get(asker)) else None
        for asker in range(len(asked))
    ]
