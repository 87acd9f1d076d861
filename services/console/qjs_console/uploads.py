"""Files that people send. Each is kept with a run of its format's job, so an executor on any machine can load it."""

import re
import secrets
from pathlib import Path

from pydantic import BaseModel, Field
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.floods import check_backlog
from qjs_console.jobs import FoundJob, find_job
from qjs_console.people import Caller
from qjs_console.runs import find_run
from qjs_contracts.configuration import Configuration
from qjs_contracts.formats import Uploads
from qjs_contracts.refusal import Forbidden, Refused, Unknown
from qjs_contracts.statuses import HoldReason, Role, Status
from qjs_infra.database import execute, fetch_one, take_turn
from qjs_infra.files import keep_file
from qjs_infra.run_requests import add_requests
from qjs_infra.state import read_state

_COUNTS = ("read", "inserted", "updated", "unchanged", "skipped")


class Upload(BaseModel):
    """What has become of a file that was sent."""

    run: int
    name: str
    status: Status
    detail: str | None
    counts: dict[str, int] | None = Field(description="Of its rows. Empty when the same file had been loaded before.")
    problems: int | None = Field(description="The id of its sheet of errors and warnings, if it has one.")


def load_steps(job: FoundJob, of_format: str | None = None) -> list[int]:
    return [
        number
        for number, step in enumerate(job.steps, 1)
        if "load" in step and (not of_format or step["load"].get("format", "").casefold() == of_format.casefold())
    ]


def _as_overseer(caller: Caller) -> Caller:
    """A format's users need not be among those of its job."""
    return Caller(caller.name, Role.VIEWER)


def formats_for(caller: Caller, configuration: Configuration) -> dict[str, Uploads]:
    return {
        name: one.uploads
        for name, one in configuration.formats.items()
        if one.uploads and (caller.role.covers(Role.OPERATOR) or caller.is_named_in(one.uploads.users))
    }


async def job_for(db: AsyncConnection, caller: Caller, of_format: str) -> FoundJob:
    is_operator, allowed = caller.role.covers(Role.OPERATOR), formats_for(caller, (await read_state(db)).configuration)
    uploads = next((one for name, one in allowed.items() if name.casefold() == of_format.casefold()), None)
    if uploads is None:
        raise Unknown(f"format that {caller.name} may upload", of_format, allowed)
    job = await find_job(db, _as_overseer(caller), uploads.job)
    if not load_steps(job, of_format):
        raise Refused(f"the job {job.name} has no load step with the format {of_format}.")
    if not is_operator and (not job.active or (job.hold and job.hold.reason != HoldReason.ONE_TIME)):
        raise Forbidden(
            f"the job that loads {of_format} is {'on hold' if job.active else 'inactive'}. Ask an operator."
        )
    await check_backlog(db, caller, job)
    return job


def safe_name(given: str) -> str:
    """It never chooses a path."""
    name = "".join(filter(str.isprintable, re.split(r"[\\/]", given)[-1])).strip(" .")
    if not name or len(name.encode()) > 200:
        raise Refused("a file needs a name, of 200 bytes at most.")
    return name


async def accept(
    db: AsyncConnection, caller: Caller, of_format: str, name: str, content: Path, *, again: bool, dry_run: bool
) -> int:
    """Returns the run that will load it."""
    most = (await read_state(db)).configuration.settings.max_file_mb
    if content.stat().st_size > most << 20:
        raise Refused(f"{name} is larger than settings.max_file_mb, which is {most:,} MB.")
    # Stored before the turn is taken, since the scheduler stands still during a turn.
    file_id = await keep_file(db, 0, secrets.token_hex(16), content)
    await take_turn(db)
    job = await job_for(db, caller, of_format)
    request = {"operator": caller.role.covers(Role.OPERATOR), "upload": {"format": of_format, "name": name}}
    request |= {"again": True} if again else {}
    steps = load_steps(job, of_format)
    if dry_run:
        request |= {"dry_run": True, "steps": steps}
    elif steps[0] > 1:  # a step that fetches files might find none, and end the run before the upload's turn
        request["steps"] = list(range(steps[0], len(job.steps) + 1))
    (run_id,) = await add_requests(db, job.id, caller.name, [request])
    await execute(db, "UPDATE file SET run_id = :run, name = :name WHERE id = :id", run=run_id, name=name, id=file_id)
    sql = "INSERT INTO incoming_file (run_id, name, uploaded_by) VALUES (:run, :name, :user)"
    await execute(db, sql, run=run_id, name=name, user=caller.name)
    return run_id


async def find_upload(db: AsyncConnection, caller: Caller, run_id: int) -> Upload:
    row = await fetch_one(
        db,
        """SELECT asked_by, steps, given.name, file.id AS sheet
           FROM run CROSS JOIN LATERAL (SELECT request #>> '{upload,name}') given (name)
           LEFT JOIN file ON file.run_id = run.id AND file.name = left(given.name, 150) || '.problems.xlsx'
           WHERE run.id = :run AND given.name IS NOT NULL""",
        run=run_id,
    )
    if row is None or not (caller.role.covers(Role.VIEWER) or caller.is_named_in([row.asked_by])):
        raise Unknown("upload", str(run_id))
    run = await find_run(db, _as_overseer(caller), run_id)
    loads = [{key: step[key] for key in _COUNTS} for step in row.steps or [] if "unchanged" in step]
    counts = loads[-1] if loads else None
    return Upload(run=run_id, name=row.name, status=run.status, detail=run.detail, counts=counts, problems=row.sheet)
