"""Keeping the listing in step with the definitions, so that a list of jobs need read none of them."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.configuration import Configuration
from qjs_contracts.jobs import Job
from qjs_infra.database import as_json, execute, fetch
from qjs_infra.state import job_of

_PAGE = 2000
_WRITE = """
INSERT INTO listing
SELECT filled.* FROM jsonb_array_elements(:rows) given, jsonb_populate_record(NULL::listing, given || jsonb_build_object(
    'revision', (SELECT max(number) FROM revision WHERE job_id = (given ->> 'job_id')::bigint))) filled
"""


def _row(job_id: int, name: str, job: Job, configuration: Configuration) -> dict[str, Any]:
    machine = ", ".join(job.machine)
    return {
        "job_id": job_id,
        "description": job.description,
        "group_name": job.group,
        "machine": machine,
        "schedule": configuration.runs_in_words(job),
        "daily": any(one.is_daily for one in job.schedule),
        "frequent": any(one.is_frequent for one in job.schedule),
        "description_key": job.description[:100].lower(),
        "group_key": job.group and job.group.lower(),
        "machine_key": machine[:500].lower(),
        "users": [user.casefold() for user in job.users],
        "words": f"#{job_id} {name} {job.description} {job.group or ''} {job.run or ''}".casefold(),
    }


async def list_as(db: AsyncConnection, configuration: Configuration, jobs: Iterable[tuple[int, str, Job]]) -> None:
    rows = []
    for job in jobs:
        with suppress(KeyError):  # a calendar that is gone: the job is held when it next falls due
            rows.append(_row(*job, configuration))
    await execute(db, "DELETE FROM listing WHERE job_id = ANY (:jobs)", jobs=[row["job_id"] for row in rows])
    await execute(db, _WRITE, rows=as_json(rows))


async def list_anew(db: AsyncConnection, configuration: Configuration, only: list[int] | None = None) -> None:
    """From the stored definitions. A schedule in words names its zone, so all are written again when that changes."""
    last = 0
    while rows := await fetch(
        db,
        """SELECT job.id, job.name, definition::text FROM job JOIN revision ON revision.id = job.revision_id
           WHERE job.id > :last AND deleted_at IS NULL AND (CAST(:only AS bigint[]) IS NULL OR job.id = ANY (:only))
           ORDER BY job.id LIMIT :page""",
        last=last,
        only=only,
        page=_PAGE,
    ):
        jobs = []
        for row in rows:
            with suppress(ValueError):
                jobs.append((row.id, row.name, job_of(row.definition)))
        await list_as(db, configuration, jobs)
        last = rows[-1].id
