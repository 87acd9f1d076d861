"""What a load needs so that its follow-up happens once, whichever run of the job does it."""

from typing import Any, Literal

from pydantic import BaseModel

from qjs_contracts.refusal import Refused
from qjs_infra.calls import site
from qjs_infra.calls.caller import PINNED, Call, asked_by, grant_of, require
from qjs_infra.database import as_json, execute, fetch_one, fetch_value, take_turn
from qjs_infra.run_requests import request_on_behalf

_LIST = """
WITH upload_is_taken AS (DELETE FROM incoming_file WHERE run_id = :run AND step IS NULL)
INSERT INTO incoming_file (run_id, uploaded_by, step, name, digest, outcome, counts, detail, sheet)
SELECT run.id, CASE WHEN request ? 'upload' THEN asked_by END, :step, name, digest, outcome, counts, given.detail, sheet
FROM run, jsonb_populate_recordset(NULL::incoming_file, :files) WITH ORDINALITY given
WHERE run.id = :run ORDER BY ordinality
ON CONFLICT (run_id, step, name, digest) DO UPDATE
SET (outcome, counts, detail, sheet) = (excluded.outcome, excluded.counts, excluded.detail, excluded.sheet)
"""


class _Taken(BaseModel):
    name: str
    digest: str
    outcome: Literal["loaded", "checked", "loaded before", "rejected"]
    counts: dict[str, int] = {}
    detail: str | None = None
    sheet: str | None = None


async def _follow_ups(call: Call, since: int) -> list[dict[str, Any]]:
    """Those of this run's loads and, where run `since` of its job failed and left one owing, those of that run's."""
    steps = call.grant.of_kind("load")
    sql = f"{PINNED} AND run.job_id = :job AND status = 'ERROR'"
    if since != call.run and (failed := await fetch_one(call.db, sql, run=since, job=call.job_id)):
        steps += grant_of(failed, call.vault, call.state).of_kind("load")
    return [step.settings.get("follow_up", {}) for step in steps]


@asked_by("load")
async def job_id(call: Call) -> int:
    return call.job_id


@asked_by("load")
async def list_files(call: Call, step: int, files: list[dict[str, Any]]) -> None:
    """What became of each. A further attempt's word on a file replaces the earlier one."""
    latest = {(one.name, one.digest): one for one in map(_Taken.model_validate, files)}
    await execute(call.db, _LIST, run=call.run, step=step, files=as_json(list(latest.values())))


@asked_by("load")
async def how_far(call: Call, run: int, step: int) -> str:
    """`run` if it got to its end, or a resume of it did; `step` if only this step did. A pruned run counts as ended."""
    reached = await fetch_value(
        call.db,
        """SELECT CASE WHEN EXISTS (
               SELECT FROM run later
               WHERE later.job_id = run.job_id AND later.due_at >= run.due_at AND later.status IN ('RAN', 'SUCCESS', 'ERROR')
                 AND (later.id = run.id OR later.request -> 'lineage' @> to_jsonb(run.id))
                 AND (later.status <> 'ERROR' OR later.cause = 'mail')
           ) THEN 'run' WHEN steps @> :entry THEN 'step' ELSE 'neither' END FROM run WHERE id = :run AND job_id = :job""",
        run=run,
        job=call.job_id,
        entry=as_json([{"step": step, "status": "SUCCESS"}]),
    )
    return str(reached or "run")


@asked_by("load")
async def set_batches_aside(call: Call, step: int) -> None:
    """A step follows one batch at a time, and a load has one for each file. Its notes say which are unfinished."""
    await execute(
        call.db,
        """UPDATE batch SET superseded = true, attempt = 0
           WHERE job_id = :job AND NOT superseded AND load IS NOT NULL AND step = :step""",
        job=call.job_id,
        step=step,
    )


@asked_by("load")
async def take_up_batch(call: Call, step: int, key: str, since: int, anew: bool) -> bool:
    """Whether this load's batch is over. If not, the step's next `fire_trigger` goes on with it, or begins it."""
    batch = await fetch_one(
        call.db,
        """SELECT id, run_id, status FROM batch
           WHERE run_id >= :since AND job_id = :job AND matches IS NOT NULL AND load = :key
           ORDER BY id DESC LIMIT 1""",
        since=since,
        job=call.job_id,
        key=key,
    )
    is_over = bool(batch and batch.status in ("done", "undone"))
    goes_on = batch.id if batch and not is_over and (not anew or batch.run_id in call.lineage) else None
    await set_batches_aside(call, step)
    sql = "UPDATE batch SET run_id = :run, step = :step, attempt = 0, superseded = false WHERE id = :batch"
    await execute(call.db, sql, run=call.run, step=step, batch=goes_on)
    return is_over


@asked_by("load")
async def fire_trigger(call: Call, step: int, key: str, since: int, trigger: str, accounts: list[str]) -> Any:
    """Begin the load's batch, or go on with it, and say how it stands."""
    require(any(one.get("trigger") == trigger for one in await _follow_ups(call, since)), f"the trigger {trigger}")
    scan = {"trigger": trigger, "filter": "select jsonb_array_elements_text(:qjs_accounts::jsonb)"}
    return await site.batch_news(call, step, "load", {"scan": scan, "load": key}, qjs_accounts=as_json(accounts))


@asked_by("load")
async def batch_news(call: Call, step: int) -> Any:
    """How the batch stands that `fire_trigger` has begun."""
    sql = "SELECT true FROM batch WHERE run_id = :run AND step = :step AND attempt = :attempt"
    require(await fetch_value(call.db, sql, run=call.run, step=step, attempt=call.attempt), "a batch in this step")
    return await site.batch_news(call, step, "load", {})


@asked_by("load")
async def request_job(call: Call, name: str, file: str, key: str, since: int) -> None:
    require(any(name in one.get("jobs", []) for one in await _follow_ups(call, since)), f'the job "{name}"')
    await take_turn(call.db)
    takes_file = await fetch_value(
        call.db,
        """SELECT definition #> '{params,file}' IS NOT NULL FROM job JOIN revision ON revision.id = job.revision_id
           WHERE key = :key AND deleted_at IS NULL""",
        key=name.casefold(),
    )
    params = {"file": file} if takes_file else {}
    if problem := await request_on_behalf(call.db, call.run, f"run {call.run}", name, [params], once=f"load:{key}"):
        raise Refused(f"{file} is loaded, but {name} could not be asked for: {problem}")


@asked_by("load")
async def tell_once(call: Call, key: str, mail: dict[str, Any]) -> bool:
    """A rejected file that stays in its folder is checked at every run, and its sender hears of it once."""
    if await site.recall(call, key):
        return False
    await site.remember(call, key, True)
    await site.mail(call, [mail], "notice")
    return True
