"""Checks of the jobs, their secrets, and the firm's database."""

import asyncio
from collections.abc import AsyncIterator

from qjs_console.accounts import freeze, scans_in
from qjs_console.checks.installation import Check, Installation, failed, passed, some, warned
from qjs_console.errands import Unanswered, ask
from qjs_console.fixes import Fixes, look
from qjs_contracts.placeholders import placeholders
from qjs_contracts.refusal import Refused
from qjs_infra.database import fetch, fetch_column

_FIRM = "firm's database"
_FIRM_SECONDS = 25
_MOST_NAMED = 10
_SET_SECRETS = look("qjs secret set NAME", "Set the secrets", "/connections")
_SEE_HELD = look("qjs jobs", "See the held jobs", "/jobs?show=held")
_SEE_WAITING = look("qjs why JOB", "See the waiting runs", "/runs?status=WAITING")
_SEE_ACTIVE = look("qjs why JOB", "See the jobs", "/jobs?show=active&sort=next")

_HELD = """
SELECT job.name, hold_reason, failure.id, failure.detail FROM job LEFT JOIN LATERAL (
    SELECT id, detail FROM run WHERE job_id = job.id AND status = 'ERROR' ORDER BY due_at DESC LIMIT 1) failure ON true
WHERE active AND hold_reason LIKE 'ERROR%' ORDER BY hold_since DESC
"""

_WAITING = """
SELECT job.name FROM job WHERE id IN (
    SELECT job_id FROM run WHERE status = 'DUE' AND due_at < qjs_now() - interval '15 minutes'
    UNION ALL
    SELECT job_id FROM run WHERE status = 'WAITING' AND due_at < qjs_now() - interval '15 minutes'
        AND wait_reason IN ('lock', 'overlap', 'parent')
) ORDER BY key
"""

_SECRETS_OF_JOBS = "SELECT DISTINCT unnest(secrets) FROM job JOIN revision ON revision.id = revision_id WHERE active"


async def secrets(here: Installation) -> AsyncIterator[Check]:
    stored = set(await fetch_column(here.db, "SELECT name FROM secret"))
    used = {*await fetch_column(here.db, _SECRETS_OF_JOBS), *placeholders(here.configuration.stored(), "secret")}
    if here.secrets is not None and (closed := sorted(stored - here.secrets.keys())):
        advice = "Start the services with the key that they had, or set the secrets again."
        yield failed("secret key", f"QJS_SECRET_KEY does not open {some(closed)}. {advice}")
    if missing := sorted(used - stored):
        yield failed("secrets", f"Not set: {some(missing)}.").mended("Set each with", _SET_SECRETS)


async def jobs(here: Installation) -> AsyncIterator[Check]:
    held = await fetch(here.db, _HELD)
    for job in held[:_MOST_NAMED]:
        why = f" Run {job.id} failed: {job.detail[:200].rstrip('.')}." if job.detail else ""
        yield warned(f"job {job.name}", f"On hold ({job.hold_reason}).{why}").mended("Then", Fixes.release(job.name))
    if others := [job.name for job in held[_MOST_NAMED:]]:
        yield warned("held jobs", f"Also on hold after an error: {some(others)}.").mended("See", _SEE_HELD)
    if waiting := await fetch_column(here.db, _WAITING):
        yield warned("waiting jobs", f"Behind other work for over 15 minutes: {some(waiting)}.").mended(
            "See", _SEE_WAITING
        )
    timeless = set(
        await fetch_column(here.db, "SELECT name FROM job WHERE active AND next_run IS NULL AND NOT at_startup")
    )
    if expired := [one.name for one in here.jobs if one.job.schedule and one.name in timeless]:
        yield warned("expired jobs", f"No time is left in the schedule of {some(expired)}.").mended("See", _SEE_ACTIVE)


async def firm(here: Installation) -> AsyncIterator[Check]:
    """The rules are checked when they are applied, but the firm's tables may have changed since."""
    if here.configuration.accounts is None:
        return
    engine = here.db.engine
    async with engine.connect() as db:
        rules = {row.name: row.definition for row in await fetch(db, "SELECT name, definition FROM rule WHERE active")}
        frozen = await freeze(db) | {"rules": rules}
    scans = [(one.name, scan) for one in here.jobs for scan in scans_in(one.steps, one.job.params)]
    request = {"frozen": frozen, "rules": list(rules), "scans": [scan for _, scan in scans], "sealed": {}}
    try:
        async with asyncio.timeout(_FIRM_SECONDS):
            problems = await ask(engine, "check", request | {"configuration": here.configuration.stored()})
            later = await ask(engine, "later_batches", {}) if here.is_freshly_restored else []
    except (Unanswered, Refused, TimeoutError) as error:
        yield failed(_FIRM, f"It could not be looked at: {str(error) or f'no answer within {_FIRM_SECONDS} s'}")
        return
    if not problems:
        yield passed(_FIRM, "It answers, and the rules and filters fit its tables.")
    for problem in problems[:_MOST_NAMED]:
        job = scans[problem["scan"]][0] if "scan" in problem else None
        name = f"rule {problem['rule']}" if problem.get("rule") else f"filter of {job}" if job else _FIRM
        yield failed(name, problem["cause"])
    if later:
        batches = [
            f"{one['number']} of {one['job'] or one['trigger']} ({one['done']:,} of {one['matches']:,} done)"
            for one in later
        ]
        yield warned(
            "ledger", f"Batches ran after the backup, and a new run would repeat their changes: {some(batches)}."
        )
