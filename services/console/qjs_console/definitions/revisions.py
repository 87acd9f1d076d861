"""Writing jobs and their revisions."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.definitions.job_changes import JobChange
from qjs_console.definitions.listing import list_anew, list_as
from qjs_console.definitions.plan import Plan
from qjs_contracts.admission import job_lock, parent_key
from qjs_contracts.jobs import PARENT_KEYS, Job
from qjs_contracts.placeholders import placeholders
from qjs_contracts.statuses import Cause
from qjs_infra.database import as_json, execute, fetch
from qjs_infra.state import job_of
from qjs_infra.transitions import recall, skip, wake

_PAGE = 5000

_NEW_JOBS = """
INSERT INTO job (name, key, revision_id, run_order, active, active_since, at_startup, notable_only, next_run,
                 unfired_at, hold_reason, hold_by, hold_since)
SELECT name, key, 0, 0, active, :now, false, false, next_run, CASE WHEN NOT active THEN CAST(:now AS timestamptz) END,
       hold, CASE WHEN hold IS NOT NULL THEN :author END, CASE WHEN hold IS NOT NULL THEN CAST(:now AS timestamptz) END
FROM jsonb_to_recordset(:jobs) AS given (name text, key text, active boolean, next_run timestamptz, hold text)
RETURNING key, id
"""

# A time that has passed and is not yet fired stays, so that it is still recorded. Deactivation leaves a mark at the
# first time that will not be, for the job's dependants.
_RETIME = """
UPDATE job
SET next_run = CASE WHEN given.active AND job.next_run <= :now THEN job.next_run ELSE given.next_run END,
    unfired_at = CASE WHEN job.active AND NOT given.active THEN coalesce(job.next_run, :now)
                      WHEN given.active AND job.unfired_at > :now THEN NULL ELSE job.unfired_at END,
    active_since = CASE WHEN job.active = given.active THEN job.active_since ELSE :now END,
    active = given.active
FROM jsonb_to_recordset(:jobs) AS given (id bigint, active boolean, next_run timestamptz)
WHERE job.id = given.id
"""

_REVISE = """
WITH given AS MATERIALIZED (
    SELECT * FROM jsonb_to_recordset(:jobs) AS given (
        id bigint, name text, definition jsonb, machine text, secrets text[], retry_delays float8[],
        slow_after float8, late_after float8, notifies boolean, detail text, work jsonb)
), made AS (
    INSERT INTO revision (job_id, number, name, author, made_at, definition, machine, secrets, retry_delays,
                          slow_after, late_after, notifies, work)
    SELECT id, (SELECT coalesce(max(number), 0) + 1 FROM revision WHERE job_id = given.id), name, :author, qjs_now(),
           definition, machine, secrets, retry_delays, make_interval(secs => slow_after),
           make_interval(secs => late_after), notifies, work
    FROM given
    RETURNING job_id, number, made_at
)
INSERT INTO event (type, at, job_id, machine, actor, data)
SELECT CASE number WHEN 1 THEN 'JobCreated' ELSE 'JobChanged' END, made_at, job_id, machine, :author,
       jsonb_strip_nulls(jsonb_build_object('job', name, 'revision', number, 'detail', detail))
FROM made JOIN given ON given.id = made.job_id
"""

_ADOPT = """
UPDATE job
SET name = given.name, key = given.key, run_order = given.run_order, at_startup = given.at_startup,
    notable_only = given.notable_only,
    revision_id = (SELECT id FROM revision WHERE job_id = job.id ORDER BY number DESC LIMIT 1)
FROM jsonb_to_recordset(:jobs)
    AS given (id bigint, name text, key text, run_order int, at_startup boolean, notable_only boolean)
WHERE job.id = given.id
"""

_LINK = """
WITH given AS (
    SELECT * FROM jsonb_to_recordset(:links) AS given (child_id bigint, parent_id bigint, triggers boolean)
), unlinked AS (
    DELETE FROM dependency
    WHERE child_id = ANY (:children)
      AND NOT EXISTS (SELECT FROM given WHERE (child_id, parent_id) = (dependency.child_id, dependency.parent_id))
)
INSERT INTO dependency (child_id, parent_id, triggers) SELECT * FROM given
ON CONFLICT (child_id, parent_id)
DO UPDATE SET triggers = excluded.triggers, fresh = dependency.fresh AND excluded.triggers
"""

_UNSTARTED = """
SELECT run.id, run.job_id, run.status, run.origin, job.active
FROM job, LATERAL qjs_unstarted(job.id) run WHERE job.id = ANY (:jobs)
"""

# A run that goes by step numbers keeps the revision that they belong to: one of chosen steps, a resumed one, a retry.
_REPIN = """
UPDATE run
SET revision_id = job.revision_id, run_order = job.run_order, machine = revision.machine,
    check_at = CASE WHEN wait_reason = 'overlap' THEN NULL ELSE CAST('epoch' AS timestamptz) END
FROM job JOIN revision ON revision.id = job.revision_id
WHERE run.id = ANY (:runs) AND job.id = run.job_id AND run.status = 'WAITING' AND run.attempt = 1
  AND NOT coalesce(run.request ?| '{steps,resume}', false)
"""


def _revision(job_id: int, name: str, job: Job, definition: dict[str, Any], work: Any, detail: str) -> dict[str, Any]:
    return {
        "id": job_id,
        "name": name,
        "definition": definition,
        "machine": job.machine[0],
        "work": work,
        "secrets": placeholders([work or definition["steps"], job.env, job.workdir], "secret"),
        "retry_delays": job.retries.delays() if job.retries else [],
        "slow_after": job.slow_after.total_seconds(),
        "late_after": job.late_after.total_seconds(),
        "notifies": bool(job.notify.lan or job.notify.on_run),
        "detail": detail,
    }


async def _adopt(db: AsyncConnection, jobs: list[tuple[int, str, Job]]) -> None:
    """Each job goes by its newest revision from now on."""
    rows = [
        {"id": job_id, "name": name, "key": name.casefold(), "run_order": job.run_order}
        | {"at_startup": any(one.startup for one in job.schedule), "notable_only": job.history == "notable"}
        for job_id, name, job in jobs
    ]
    await execute(db, _ADOPT, jobs=as_json(rows))


def describe_change(change: JobChange) -> str:
    if change.known is None:
        return "created"
    keys = [key for key in change.changed_keys if key != "name"]
    renamed = [f"renamed from {change.known.name}"] if change.known.name != change.name else []
    return "; ".join([*renamed, f"updated {', '.join(keys)}"] if keys else renamed)


async def _follow_revisions(db: AsyncConnection, job_ids: Sequence[int]) -> None:
    """A run that has not started takes its job's new definition, so that mending a job mends its waiting run."""
    unstarted = await fetch(db, _UNSTARTED, jobs=job_ids)
    unwanted = [run.id for run in unstarted if not run.active and run.origin != "request"]
    await skip(db, unwanted, Cause.INACTIVE, "the job was made inactive")
    await recall(db, [run.id for run in unstarted if run.status == "DUE"])
    await execute(db, _REPIN, runs=[run.id for run in unstarted])
    await wake(db, *{job_lock(run.job_id) for run in unstarted}, *map(parent_key, job_ids))


async def _rename_in_children(db: AsyncConnection, author: str, renamed: Sequence[JobChange]) -> list[int]:
    new_names = {one.known.name.casefold(): one.name for one in renamed if one.known}
    revisions, children = [], []
    for child in await fetch(
        db,
        """SELECT job.id, job.name, revision.definition::text, revision.work FROM job JOIN revision ON revision.id = job.revision_id
           WHERE job.id IN (SELECT child_id FROM dependency WHERE parent_id = ANY (:parents)
                            UNION SELECT child_id FROM fallback WHERE parent_id = ANY (:parents))""",
        parents=[one.known.id for one in renamed if one.known],
    ):
        before = job_of(child.definition)
        job = before.model_copy(
            update={key: [new_names.get(name.casefold(), name) for name in getattr(before, key)] for key in PARENT_KEYS}
        )
        if job.stored() != before.stored():
            revisions.append(_revision(child.id, child.name, job, job.stored(), child.work, "a parent was renamed"))
            children.append((child.id, child.name, job))
    await execute(db, _REVISE, jobs=as_json(revisions), author=author)
    await _adopt(db, children)
    return [revision["id"] for revision in revisions]


async def _link(db: AsyncConnection, jobs: Sequence[JobChange], ids: dict[str, int]) -> None:
    children = [one.known.id for one in jobs if one.known]
    links = [
        {"child_id": ids[one.name.casefold()], "parent_id": ids[parent.casefold()], "triggers": not one.job.schedule}
        for one in jobs
        for parent in one.job.run_if_done
    ]
    await execute(db, _LINK, links=as_json(links), children=children)
    fallbacks = [[ids[one.name.casefold()], ids[parent.casefold()]] for one in jobs for parent in one.job.run_if_failed]
    await execute(db, "DELETE FROM fallback WHERE child_id = ANY (:children)", children=children)
    await execute(
        db,
        """INSERT INTO fallback (child_id, parent_id)
           SELECT (link -> 0)::bigint, (link -> 1)::bigint FROM jsonb_array_elements(:links) link""",
        links=as_json(fallbacks),
    )


def _pages(jobs: Sequence[JobChange]) -> Iterator[Sequence[JobChange]]:
    return (jobs[start : start + _PAGE] for start in range(0, len(jobs), _PAGE))


async def draft_jobs(db: AsyncConnection, plan: Plan, author: str) -> dict[str, int]:
    """All that no tick sees before the commit, and so needs no turn: the revisions, and the whole of each new job.

    Returns the ids of the jobs, by key.
    """
    now = plan.present.now
    ids = {plan.changes.key_of(key): job.id for key, job in plan.present.jobs.items()}
    for page in _pages(plan.jobs):
        new = [
            {"name": one.name, "key": one.name.casefold(), "active": one.job.active, "next_run": one.next_run}
            | {"hold": one.job.hold}
            for one in page
            if not one.known
        ]
        ids.update((row.key, row.id) for row in await fetch(db, _NEW_JOBS, jobs=as_json(new), author=author, now=now))
        revisions = [
            _revision(ids[one.name.casefold()], one.name, one.job, one.definition, one.work, describe_change(one))
            for one in page
        ]
        await execute(db, _REVISE, jobs=as_json(revisions), author=author)
        await _adopt(db, [(ids[one.name.casefold()], one.name, one.job) for one in page if not one.known])
        await list_as(db, plan.configuration, ((ids[one.name.casefold()], one.name, one.job) for one in page))
    await _link(db, [one for one in plan.jobs if not one.known], ids)
    return ids


async def enact_jobs(db: AsyncConnection, plan: Plan, author: str, ids: dict[str, int]) -> None:
    """The jobs that were there already take their drafts. The caller has the turn."""
    changed = [one for one in plan.jobs if one.known]
    for page in _pages(changed):
        retimed = [
            {"id": ids[one.name.casefold()], "active": one.job.active, "next_run": one.next_run}
            for one in page
            if one.retimed
        ]
        await execute(db, _RETIME, jobs=as_json(retimed), now=plan.present.now)
        await _adopt(db, [(ids[one.name.casefold()], one.name, one.job) for one in page])
    await _link(db, [one for one in changed if not {"schedule", *PARENT_KEYS}.isdisjoint(one.changed_keys)], ids)
    revised = [ids[one.name.casefold()] for one in changed]
    if renamed := [one for one in changed if one.known and one.known.name != one.name]:
        revised += (children := await _rename_in_children(db, author, renamed))
        await list_anew(db, plan.configuration, children)
    await _follow_revisions(db, revised)
    await execute(db, "NOTIFY qjs_relay")
