"""Lists of jobs: filtered, sorted, and a page at a time."""

from typing import Any, Literal

from pydantic import BaseModel, Field, TypeAdapter
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.jobs import only_for
from qjs_console.people import Caller
from qjs_console.views import JobView
from qjs_infra.database import fetch_column, fetch_value

Shown = Literal["all", "active", "daily", "held"]
Order = Literal["name", "id", "description", "group", "machine", "next", "order"]

_SHOWN = {
    "all": "true",
    "active": "job.active",
    "daily": "job.active AND daily",
    "held": "job.active AND hold_reason IS NOT NULL",
}
_ORDERS = {
    "name": ["job.key"],
    "id": ["job.id"],
    "description": ["description_key", "job_id"],
    "group": ["group_key", "job_id"],
    "machine": ["machine_key", "job_id"],
    "next": ["next_run", "run_order", "job.id"],
    "order": ["run_order", "job.id"],
}
_JOBS = "job LEFT JOIN listing ON listing.job_id = job.id"


def _instant(column: str) -> str:
    return f"""to_char({column}, 'YYYY-MM-DD"T"HH24:MI:SS.US"+00:00"')"""


# The database writes the JSON, which for ten thousand jobs takes a fifth of the time that models would.
_AS_JSON = f"""
SELECT '[' || coalesce(string_agg(row_to_json(shown)::text, ',' ORDER BY job.place), '') || ']'
FROM chosen job
LEFT JOIN (
    SELECT job_id, id, status, due_at FROM run WHERE status IN ('SPAWNED', 'STARTED', 'RUNNING')
) running ON running.job_id = job.id
LEFT JOIN LATERAL (
    SELECT id, status, due_at FROM run WHERE job_id = job.id AND status IN ('RAN', 'SUCCESS', 'ERROR')
    ORDER BY due_at DESC LIMIT 1
) ended ON true, LATERAL (
    SELECT job.id, name, description, group_name AS "group", machine, active, {_instant("active_since")} AS active_since,
           CASE WHEN hold_reason IS NOT NULL
                THEN json_build_object('reason', hold_reason, 'by', hold_by, 'since', {_instant("hold_since")}) END AS hold,
           schedule, {_instant("next_run")} AS next_run, run_order, revision,
           coalesce(running.status, ended.status) AS last_status, coalesce(running.id, ended.id) AS last_run,
           {_instant("coalesce(running.due_at, ended.due_at)")} AS last_due_at
) shown
"""
_VIEWS = TypeAdapter(list[JobView])


class JobQuery(BaseModel):
    show: Shown = Field("all", description="`daily` is active and daily; `held` is active and on hold.")
    group: str | None = None
    machine: str | None = None
    find: str | None = Field(None, description="Words in its name, description, group or run statement; or #id.")
    sort: Order = "name"
    descending: bool = False
    offset: int = Field(0, ge=0, le=2**31)
    limit: int = Field(100, ge=1, le=1_000_000)


async def machine_lists(db: AsyncConnection) -> list[str]:
    """Each different value of `machine` among the jobs."""
    return await _different(db, "machine_key", "machine")


async def groups(db: AsyncConnection) -> list[str]:
    return await _different(db, "group_key", "group_name")


async def _different(db: AsyncConnection, key: str, shown: str) -> list[str]:
    """One step through the index for each value, however many jobs have it."""
    following = f"SELECT {key} AS key, {shown} AS shown FROM listing WHERE {key} > {{}} ORDER BY {key} LIMIT 1"
    return await fetch_column(
        db,
        f"""WITH RECURSIVE found AS (
                ({following.format("''")})
                UNION ALL SELECT later.* FROM found, LATERAL ({following.format("found.key")}) later
            ) SELECT shown FROM found LIMIT 1000""",
    )


async def _wanted(db: AsyncConnection, caller: Caller, query: JobQuery) -> tuple[str, dict[str, Any]]:
    machine = (query.machine or "").lower()
    values = {
        "users": [user] if (user := only_for(caller)) else [],
        "group": (query.group or "").lower(),
        "machines": [one[:500].lower() for one in await machine_lists(db) if machine in one.lower().split(", ")]
        if machine
        else [],
    }
    conditions = ["deleted_at IS NULL", _SHOWN[query.show]]
    conditions += ["users @> CAST(:users AS text[])"] * bool(values["users"])
    conditions += ["group_key = :group"] * bool(query.group) + ["machine_key = ANY (:machines)"] * bool(machine)
    for place, word in enumerate((query.find or "").casefold().split()[:10]):
        values[f"word{place}"] = f"{word} " if word.startswith("#") and word[1:].isdigit() else word
        conditions.append(f"strpos(words, :word{place}) > 0")
    return " AND ".join(conditions), values


async def count_jobs(db: AsyncConnection, caller: Caller, query: JobQuery, most: int | None = None) -> int:
    where, values = await _wanted(db, caller, query)
    return int(
        await fetch_value(
            db, f"SELECT count(*) FROM (SELECT FROM {_JOBS} WHERE {where} LIMIT :most) job", most=most, **values
        )
    )


async def jobs_as_json(db: AsyncConnection, caller: Caller, query: JobQuery) -> str:
    where, values = await _wanted(db, caller, query)
    order = ", ".join(f"{column} {'DESC' if query.descending else 'ASC'}" for column in _ORDERS[query.sort])
    chosen = f"""SELECT *, row_number() OVER () AS place FROM (
                     SELECT * FROM {_JOBS.replace("LEFT ", "")} WHERE {where} ORDER BY {order} OFFSET :offset LIMIT :limit
                 ) page"""
    sql = f"WITH chosen AS ({chosen}) {_AS_JSON}"
    return str(await fetch_value(db, sql, offset=query.offset, limit=query.limit, **values))


async def list_jobs(db: AsyncConnection, caller: Caller, query: JobQuery) -> list[JobView]:
    return _VIEWS.validate_json(await jobs_as_json(db, caller, query))
