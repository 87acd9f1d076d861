"""The files that have come in, and what became of each."""

from datetime import datetime
from typing import Literal

from pydantic import Field
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.fields import MOST_ID
from qjs_console.people import Caller
from qjs_console.views import Instant, View
from qjs_contracts.statuses import ACTIVE, UNSTARTED, Role
from qjs_infra.database import Record, fetch

_FILES = """
SELECT own.id, run_id AS run, (SELECT name FROM job WHERE id = job_id) AS job, coalesce(started_at, due_at) AS at,
       own.name, uploaded_by, outcome, status, coalesce(counts, '{{}}') AS counts,
       CASE WHEN outcome IS NULL THEN run.detail ELSE own.detail END AS detail,
       (SELECT coalesce(sender, source) FROM arrival WHERE digest = own.digest AND uploaded_by IS NULL) AS source,
       (SELECT id FROM file WHERE run_id = own.run_id AND name = sheet) AS problems
FROM (SELECT * FROM incoming_file WHERE {whose} AND id < :before ORDER BY id DESC LIMIT :limit) own,
     LATERAL (SELECT job_id, started_at, due_at, status, detail FROM run WHERE id = run_id OFFSET 0) run
ORDER BY own.id DESC
"""


class IncomingFile(View):
    id: int
    run: int
    job: str
    at: Instant
    name: str
    uploaded_by: str | None
    source: str | None = Field(None, description="The mail's sender or the server, if a step fetched it.")
    outcome: Literal["waiting", "under way", "loaded", "checked", "loaded before", "rejected", "not loaded"]
    counts: dict[str, int] = Field({}, description="Of its rows.")
    detail: str | None = None
    problems: int | None = Field(None, description="The file of that run which lists its errors and warnings.")


class Arrival(View):
    digest: str
    name: str
    source: str
    sender: str | None
    at: Instant


def _view(row: Record) -> IncomingFile:
    """An upload that no step has taken stands as its run does."""
    untaken = "waiting" if row.status in UNSTARTED else "under way" if row.status in ACTIVE else "not loaded"
    return IncomingFile.model_validate(row._asdict() | {"outcome": row.outcome or untaken})


async def list_incoming(db: AsyncConnection, caller: Caller, before: int | None, limit: int) -> list[IncomingFile]:
    """Newest first. An ordinary user gets only their own uploads."""
    sql = _FILES.format(whose="true" if caller.role.covers(Role.VIEWER) else "uploaded_by = :user")
    rows = await fetch(db, sql, user=caller.name, before=MOST_ID if before is None else before, limit=limit)
    return list(map(_view, rows))


async def list_arrivals(db: AsyncConnection, before: datetime | None, limit: int) -> list[Arrival]:
    """What steps have fetched from servers and mailboxes, newest first."""
    sql = """SELECT * FROM arrival WHERE at < coalesce(CAST(:before AS timestamptz), 'infinity')
             ORDER BY at DESC LIMIT :limit"""
    return [Arrival.model_validate(row) for row in await fetch(db, sql, before=before, limit=limit)]
