"""LAN mail and requests for jobs, carried from the ledger to the scheduler once each."""

from collections import defaultdict

from pydantic_core import from_json
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_infra.database import Record, take_turn
from qjs_infra.lan_mail import post_to_inboxes
from qjs_infra.run_requests import request_on_behalf
from qjs_qfilestep.firm import Connection
from qjs_qfilestep.rules.matches import Kind

_MOST_REQUESTS = 10_000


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
        await take_turn(db)
        problem = (
            f"a batch may ask for a job {_MOST_REQUESTS:,} times at most" if len(params) > _MOST_REQUESTS else None
        )
        if params and (
            problem := problem or await request_on_behalf(db, batch.run_id, f"rule {rule}", name, list(params.values()))
        ):
            problems.append(f'rule "{rule}" could not ask for {name}: {problem}')
    return through, problems
