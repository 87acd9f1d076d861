"""LAN mail and requests for jobs, carried from the ledger to the scheduler once each."""

from collections import defaultdict

from pydantic_core import from_json
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.statuses import Cause, HoldReason
from qjs_infra.database import Record, execute, fetch_one, fetch_value
from qjs_infra.lan_mail import post_to_inboxes
from qjs_infra.run_requests import add_requests
from qjs_infra.state import job_of
from qjs_infra.transitions import skip
from qjs_qfilestep.firm import Connection
from qjs_qfilestep.rules.matches import Kind

_MOST_REQUESTS = 10_000


async def _request(
    db: AsyncConnection, batch: Record, rule: str, name: str, params: list[dict[str, str]]
) -> str | None:
    """Returns what stood in the way, if anything did."""
    job = await fetch_one(
        db,
        """SELECT job.*, definition::text FROM job JOIN revision ON revision.id = job.revision_id
           WHERE key = :key AND deleted_at IS NULL""",
        key=name.casefold(),
    )
    if job is None:
        return f'no job is called "{name}"'
    if unknown := params[0].keys() - job_of(job.definition).params.keys():
        return f"{job.name} has no parameter {min(unknown)}"
    if len(params) > _MOST_REQUESTS:
        return f"a batch may ask for a job {_MOST_REQUESTS:,} times at most"
    earlier = await fetch_value(db, "SELECT request -> 'chain' FROM run WHERE id = :run", run=batch.run_id) or []
    chain = [*earlier, *filter(None, [batch.job])]
    if job.name in chain:
        return f"the jobs ask for each other in a loop: {' > '.join([*chain[chain.index(job.name) :], job.name])}"
    requests = [{"operator": False, "chain": chain} | ({"params": own} if own else {}) for own in params]
    runs = await add_requests(db, job.id, f"rule {rule}", requests)
    if not job.active:
        await skip(db, runs, Cause.INACTIVE, "the job was inactive")
    elif job.hold_reason not in (None, HoldReason.ONE_TIME):
        await skip(db, runs, Cause.HELD, "the job was on hold")
    return None


async def carry_out_effects(db: AsyncConnection, firm: Connection, batch: Record) -> tuple[int, list[str]]:
    """Returns the last ledger entry that is now carried out, for the caller to commit, and what could not be."""
    through, requests = batch.effects_through, defaultdict[tuple[str, str], dict[str, dict[str, str]]](dict)
    asked: set[str] = set()
    async with firm.transaction(readonly=True):
        async for change in firm.cursor(
            """SELECT id, rule, kind, after FROM qjs.change
               WHERE batch = $1 AND id > $2 AND kind IN ('lan_mail', 'request_job') ORDER BY first_match, id""",
            batch.uid,
            batch.effects_through,
            prefetch=4,
        ):
            through = max(through, change["id"])
            if change["kind"] == Kind.LAN_MAIL:
                mails = [from_json(text) for text in change["after"]]
                subjects = [" ".join(mail["subject"].split()) for mail in mails]
                await post_to_inboxes(db, mails[0]["to"], subjects, [mail["text"] for mail in mails], batch.run_id)
                continue
            for text in dict.fromkeys(change["after"]):
                request = from_json(text)
                same_job = requests[change["rule"], request["job"]]
                if text not in asked and len(same_job) <= _MOST_REQUESTS:
                    asked.add(text)
                    same_job[text] = request["params"]
    problems = []
    for (rule, name), params in requests.items():
        await execute(db, "SELECT qjs_take_turn()")
        if params and (problem := await _request(db, batch, rule, name, list(params.values()))):
            problems.append(f'rule "{rule}" could not ask for {name}: {problem}')
    return through, problems
