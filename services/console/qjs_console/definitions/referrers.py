"""What names a job, apart from its children. A job cannot lose a name that something still calls it by."""

from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.definitions.plan import Plan
from qjs_contracts.configuration import Configuration
from qjs_contracts.refusal import Refused
from qjs_contracts.schedule_words import listed
from qjs_contracts.steps.kinds import step_of
from qjs_infra.database import fetch

Rules = Iterable[tuple[str, dict[str, Any]]]
StepsByJob = dict[str, list[dict[str, Any]]]

_LIKELY_CALLERS = """
SELECT job.name, steps FROM job JOIN revision ON revision.id = job.revision_id, coalesce(work, definition -> 'steps') steps
WHERE job.deleted_at IS NULL AND job.key <> :key AND strpos(lower(steps::text), lower(:name)) > 0
"""


async def likely_callers(db: AsyncConnection, name: str) -> StepsByJob:
    """The other jobs whose steps hold this name somewhere."""
    return {row.name: row.steps for row in await fetch(db, _LIKELY_CALLERS, key=name.casefold(), name=name)}


def _mentions(configuration: Configuration, rules: Rules, jobs: StepsByJob) -> Iterator[tuple[str, str]]:
    for name, rule in rules:
        yield from (
            (f'the rule "{name}"', one["request_job"]["job"]) for one in rule["actions"] if "request_job" in one
        )
    for name, webhook in configuration.webhooks.items():
        yield from ((f'the webhook "{name}"', job) for job in webhook.jobs)
    yield from ((f'the format "{name}"', one.uploads.job) for name, one in configuration.formats.items() if one.uploads)
    for name, steps in jobs.items():
        uses = (use for step in steps for use in step_of(step).uses())
        yield from ((f'the job "{name}"', job) for section, job in uses if section == "jobs" and job)


def referrers(job: str, configuration: Configuration, rules: Rules, jobs: StepsByJob) -> str:
    """In words, or empty."""
    found = [who for who, name in _mentions(configuration, rules, jobs) if name.casefold() == job.casefold()]
    return listed(list(dict.fromkeys(found))[:10]) if found else ""


async def check_renames(db: AsyncConnection, plan: Plan) -> None:
    given = {one.name: one.steps for one in plan.changes.named.values()}
    for one in plan.jobs:
        if one.known and (former := one.known.name).casefold() != one.name.casefold():
            stored = await likely_callers(db, former)
            jobs = {
                name: steps for name, steps in stored.items() if plan.changes.key_of(name) not in plan.changes.named
            }
            if found := referrers(former, plan.configuration, plan.all_rules.values(), jobs | given):
                advice = "Apply a file that has the job with renamed_from, and the new name in those places too"
                raise Refused(one.at(["renamed_from"], f"{former} is named by {found}. {advice}"))
