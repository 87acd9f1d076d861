"""What still needs a definition, and so stands in the way of deleting it."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.definitions.referrers import likely_callers, referrers
from qjs_contracts.configuration import Configuration
from qjs_contracts.jobs import Job
from qjs_contracts.run_statements import parse_statement
from qjs_contracts.schedule_words import listed
from qjs_contracts.steps.kinds import step_of
from qjs_contracts.steps.processes import RunStep
from qjs_contracts.steps.qfilestep import QFileStep
from qjs_contracts.steps.settings import StepSettings, Use
from qjs_infra.database import fetch, fetch_column
from qjs_infra.state import job_of, read_state

_JOBS = """
SELECT job.name, revision.definition::text, coalesce(work, definition -> 'steps', '[]') AS steps
FROM job JOIN revision ON revision.id = job.revision_id WHERE job.deleted_at IS NULL ORDER BY job.key
"""
_CHILDREN = """
SELECT name FROM job WHERE id IN (
    SELECT child_id FROM dependency WHERE parent_id = :job UNION SELECT child_id FROM fallback WHERE parent_id = :job
) LIMIT 10
"""
_FIXED_FOLDER = re.compile(r"""\s*['"]?([^{'"]+)[/\\]""")
"""The part of a path that no run changes."""


async def need_of_job(db: AsyncConnection, job_id: int, name: str) -> str | None:
    """What follows "it is", if anything needs the job."""
    if children := await fetch_column(db, _CHILDREN, job=job_id):
        return f"a parent of {listed(children)}. Take it out of their run_if_done or run_if_failed first"
    rules = [(row.name, row.definition) for row in await fetch(db, "SELECT name, definition FROM rule")]
    found = referrers(name, (await read_state(db)).configuration, rules, await likely_callers(db, name))
    return f"named by {found}. Change that first" if found else None


def _uses_of_steps(steps: Iterable[StepSettings]) -> Iterator[Use]:
    for step in steps:
        yield from step.uses()
        if step.opens_accounts or isinstance(step, QFileStep):
            yield "accounts", None


def _uses_of_job(job: Job, steps: list[dict[str, Any]]) -> Iterator[Use]:
    yield from _uses_of_steps(map(step_of, steps))
    yield from (("programs", parse_statement(step.run).program) for step in job.all_steps if isinstance(step, RunStep))
    yield from (("calendars", one.calendar) for one in (job, *job.schedule))
    if job.watch:
        yield from (("folders", job.watch.files), ("folders", job.watch.set_aside))


def _uses_of_entries(configuration: Configuration) -> Iterator[tuple[str, Iterable[Use]]]:
    yield "settings", [("calendars", configuration.settings.calendar)]
    if configuration.accounts:
        yield "accounts", [("connections", configuration.accounts.connection)]
    for entries in (configuration.transfers, configuration.docimports, configuration.task_groups):
        yield from ((code, entry.uses()) for code, entry in entries.items())
    yield from ((f"the report {key}", [("connections", one.connection)]) for key, one in configuration.reports.items())
    yield from ((f"the format {key}", [("folders", one.xsd)]) for key, one in configuration.formats.items())
    yield from ((f"the program {key}", _uses_of_steps(one.steps)) for key, one in configuration.programs.items())


class Needs:
    """What is used by the jobs, the rules, and a configuration from which some entries have been taken."""

    def __init__(self, configuration: Configuration, users: list[tuple[str, set[Use]]]) -> None:
        self._configuration, self._users = configuration, users

    @classmethod
    async def read(cls, db: AsyncConnection, configuration: Configuration) -> "Needs":
        users = [(name, set(uses)) for name, uses in _uses_of_entries(configuration)]
        users += ((row.name, set(_uses_of_job(job_of(row.definition), row.steps))) for row in await fetch(db, _JOBS))
        rules = await fetch_column(db, "SELECT name FROM rule ORDER BY key")
        return cls(configuration, users + [(f"the rule {name}", {("accounts", None)}) for name in rules])

    def of_entry(self, section: str, name: str, before: Configuration) -> str | None:
        """What follows "it is", if anything needs this entry of `before`."""

        def is_missed(used: str | None) -> bool:
            if section == "accounts":
                return True
            if section == "folders" and (fixed := _FIXED_FOLDER.match(used or "")):
                used = fixed[1]
            alone = before.model_copy(update={section: {name: getattr(before, section)[name]}})
            return bool(self._configuration.lacks(section, used)) and not alone.lacks(section, used)

        users = [who for who, uses in self._users if any(where == section and is_missed(used) for where, used in uses)]
        return f"used by {listed(users[:10])}" if users else None
