"""Working out every job's next time again, when the zone, a calendar or the clock has changed."""

from contextlib import suppress
from datetime import datetime

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.configuration import Configuration
from qjs_infra.database import as_json, execute, fetch
from qjs_infra.state import job_of

_PAGE = 2000


async def reschedule_all(db: AsyncConnection, configuration: Configuration, now: datetime) -> None:
    """A time that has passed and is not yet fired stays, so that it is still recorded. The caller has the turn."""
    last = 0
    while rows := await fetch(
        db,
        """SELECT job.id, revision.definition::text FROM job JOIN revision ON revision.id = job.revision_id
           WHERE job.id > :last AND job.active AND coalesce(job.next_run, 'infinity') > :now
           ORDER BY job.id LIMIT :page""",
        last=last,
        now=now,
        page=_PAGE,
    ):
        times = []
        for row in rows:
            # A job that cannot be read is found, and held, when it next falls due.
            with suppress(ValueError, KeyError):
                times.append(
                    {"id": row.id, "next_run": configuration.timetable(job_of(row.definition)).next_after(now)}
                )
        await set_next_runs(db, times)
        last = rows[-1].id


async def set_next_runs(db: AsyncConnection, times: list[dict[str, object]]) -> None:
    await execute(
        db,
        """UPDATE job SET next_run = given.next_run
           FROM jsonb_to_recordset(:times) AS given (id bigint, next_run timestamptz)
           WHERE job.id = given.id AND job.next_run IS DISTINCT FROM given.next_run""",
        times=as_json(times),
    )
