"""Changing a few keys of many jobs, and trying a schedule out."""

from collections.abc import Mapping
from datetime import datetime
from itertools import islice
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.definitions import entries
from qjs_console.definitions.plan import plan_for
from qjs_console.people import Caller
from qjs_console.views import Applied, View
from qjs_contracts.refusal import Unknown
from qjs_infra.vault import Vault

_TIMING = ("schedule", "zone", "calendar", "not_before", "expires")


class JobEdit(BaseModel):
    set: dict[str, Any] = Field(description="Keys of the job's definition. Null takes one out.")
    revision: int | None = Field(None, description="If given, the edit is refused once the job has another.")


class ScheduleOutlook(View):
    words: str
    times: list[str]


async def edit_jobs(db: AsyncConnection, vault: Vault, caller: Caller, edits: Mapping[str, JobEdit]) -> Applied:
    """All or none. `db` comes from `editing`."""
    given = {}
    for name, edit in edits.items():
        if (entry := await entries.look_up(db, "job", name)) is None:
            raise Unknown("job", name)
        if edit.revision is not None:
            entries.check_version("job", name, entry, str(edit.revision))
        given[entry.name] = entry.definition | edit.set
    return await entries.save(db, vault, caller, "job", given, dry_run=False)


def _spoken(time: datetime) -> str:
    return f"{time:%a} {time.day} {time:%b %Y, %H:%M}{f':{time:%S}' if time.second else ''} {time:%Z}"


async def outlook(db: AsyncConnection, vault: Vault, name: str, definition: Mapping[str, Any]) -> ScheduleOutlook:
    """Only the job's times are looked at, so the rest of it may be half written."""
    timing = {key: definition[key] for key in _TIMING if key in definition}
    files = entries.files_of("job", {name: timing | {"machine": "any", "steps": {"command": "true"}}})
    plan = await plan_for(db, vault, files)
    job, configuration = files[0].definitions.jobs[name], plan.configuration
    times = islice(configuration.timetable(job).times_after(plan.present.now), 5)
    return ScheduleOutlook(
        words=configuration.runs_in_words(job) if job.schedule else "",
        times=[_spoken(time.astimezone(configuration.zone_of(job))) for time in times],
    )
