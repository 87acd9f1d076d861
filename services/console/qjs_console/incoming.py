"""The files that have come in, and what became of each. A load step writes that into its run."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.fields import MOST_ID
from qjs_console.people import Caller
from qjs_console.views import Instant, View
from qjs_contracts.statuses import ACTIVE, UNSTARTED, Role
from qjs_infra.database import Record, fetch

_RUNS = """
SELECT run.id, (SELECT name FROM job WHERE id = job_id) AS job, coalesce(started_at, due_at) AS at, status, detail,
       asked_by, request -> 'upload' AS upload, steps
FROM run WHERE {whose} AND run.id < :before ORDER BY run.id DESC LIMIT :limit
"""
_EVERYONES = "(request ? 'upload' OR steps @? '$[*].taken')"
_OWN = "request ? 'upload' AND asked_by = :user"


class IncomingFile(View):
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


def _taken(run: Record) -> list[dict[str, Any]]:
    """A resumed run has, as attempt 0, the steps of the run before it."""
    steps = [step for step in run.steps or [] if step["attempt"]]
    found = {(step["step"], one["name"], one["digest"]): one for step in steps for one in step.get("taken", [])}
    if found or not run.upload:
        return list(reversed(found.values()))
    outcome = "waiting" if run.status in UNSTARTED else "under way" if run.status in ACTIVE else "not loaded"
    return [{"name": run.upload["name"], "outcome": outcome, "detail": run.detail}]


async def list_incoming(db: AsyncConnection, caller: Caller, before: int | None, limit: int) -> list[IncomingFile]:
    """The files of the latest `limit` runs that took any. An ordinary user gets only their own uploads."""
    sql = _RUNS.format(whose=_EVERYONES if caller.role.covers(Role.VIEWER) else _OWN)
    runs = await fetch(db, sql, user=caller.name, before=MOST_ID if before is None else before, limit=limit)
    taken = [(run, one) for run in runs for one in _taken(run)]
    with_sheets = [(run.id, one["sheet"]) for run, one in taken if one.get("sheet")]
    sheets = await fetch(
        db,
        """SELECT run_id, name, id FROM file
           JOIN unnest(CAST(:runs AS bigint[]), CAST(:names AS text[])) given (run_id, name) USING (run_id, name)""",
        runs=[run for run, _ in with_sheets],
        names=[name for _, name in with_sheets],
    )
    sql = "SELECT digest, coalesce(sender, source) FROM arrival WHERE digest = ANY (:digests)"
    sources = await fetch(db, sql, digests=[one["digest"] for run, one in taken if not run.upload])
    sheet_of, source_of = {(row.run_id, row.name): row.id for row in sheets}, {row[0]: row[1] for row in sources}
    return [
        IncomingFile(
            **one,
            run=run.id,
            job=run.job,
            at=run.at,
            uploaded_by=run.asked_by if run.upload else None,
            source=None if run.upload else source_of.get(one["digest"]),
            problems=sheet_of.get((run.id, one.get("sheet"))),
        )
        for run, one in taken
    ]


async def list_arrivals(db: AsyncConnection, before: datetime | None, limit: int) -> list[Arrival]:
    """What steps have fetched from servers and mailboxes, newest first."""
    sql = """SELECT * FROM arrival WHERE at < coalesce(CAST(:before AS timestamptz), 'infinity')
             ORDER BY at DESC LIMIT :limit"""
    return [Arrival.model_validate(row) for row in await fetch(db, sql, before=before, limit=limit)]
