"""Working out every job's next time again, when the zone, a calendar or the clock has changed."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.configuration import Configuration
from qjs_infra.database import Record, as_json, execute, fetch
from qjs_infra.state import job_of

_PAGE = 2000
_ACTIVE = """
SELECT job.id, job.next_run, revision.definition::text FROM job JOIN revision ON revision.id = job.revision_id
WHERE job.id > :last AND job.active ORDER BY job.id LIMIT :page
"""
# A time that has passed and is not yet fired stays, so that it is still recorded.
_MOVE = """
UPDATE job SET next_run = given.next_run
FROM jsonb_to_recordset(:times) AS given (id bigint, next_run timestamptz)
WHERE job.id = given.id AND coalesce(job.next_run, 'infinity') > :now AND job.next_run IS DISTINCT FROM given.next_run
"""
_SOME = """
SELECT job.id, job.next_run, revision.definition::text
FROM unnest(CAST(:jobs AS bigint[])) given (id) JOIN job USING (id) JOIN revision ON revision.id = job.revision_id
"""


@dataclass(frozen=True)
class DraftTimes:
    """The active jobs' next times after `made_at`, by job."""

    configuration: Configuration
    made_at: datetime
    times: dict[int, datetime | None] = field(default_factory=dict)
    moved: set[int] = field(default_factory=set)
    """The jobs that had another."""

    def add(self, rows: Iterable[Record], after: datetime) -> None:
        for row in rows:
            # A job that cannot be read is found, and held, when it next falls due.
            with suppress(ValueError, KeyError):
                self.times[row.id] = self.configuration.timetable(job_of(row.definition)).next_after(after)
                if self.times[row.id] != row.next_run:
                    self.moved.add(row.id)


async def draft_times(db: AsyncConnection, configuration: Configuration, now: datetime) -> DraftTimes:
    """The slow part. It writes nothing and needs no turn, as long as nobody changes definitions."""
    draft, last = DraftTimes(configuration, now), 0
    while rows := await fetch(db, _ACTIVE, last=last, page=_PAGE):
        draft.add(rows, now)
        last = rows[-1].id
    return draft


async def enact_times(db: AsyncConnection, draft: DraftTimes, now: datetime) -> None:
    """Each job gets its first time after `now`, whatever has been fired since the draft. The caller has the turn."""
    if now < draft.made_at:  # the clock was put back
        draft = await draft_times(db, draft.configuration, now)
    if passed := [job for job, time in draft.times.items() if time and time <= now]:
        draft.add(await fetch(db, _SOME, jobs=passed), now)
    times = [{"id": job, "next_run": draft.times[job]} for job in draft.moved]
    await execute(db, _MOVE, times=as_json(times), now=now)


async def set_next_runs(db: AsyncConnection, times: list[dict[str, object]]) -> None:
    await execute(
        db,
        """UPDATE job SET next_run = given.next_run
           FROM jsonb_to_recordset(:times) AS given (id bigint, next_run timestamptz)
           WHERE job.id = given.id AND job.next_run IS DISTINCT FROM given.next_run""",
        times=as_json(times),
    )
