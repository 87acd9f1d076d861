"""The checks of the set-up behind `qjs doctor`. To add one, write a function that yields `Check`s and list it in CHECKS."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import Any

import aio_pika
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.control import read_status
from qjs_console.views import StatusView, View
from qjs_contracts.configuration import Configuration
from qjs_contracts.connections import MAIL
from qjs_contracts.jobs import Job
from qjs_infra.database import fetch, fetch_value
from qjs_infra.state import job_of, read_state

_BROKER_SECONDS = 5


class Check(View):
    name: str
    ok: bool
    detail: str


@dataclass(frozen=True)
class ActiveJob:
    name: str
    job: Job
    steps: list[dict[str, Any]]
    """With run statements expanded."""


@dataclass(frozen=True)
class Installation:
    """What a check may look at."""

    db: AsyncConnection
    broker_url: str | None
    configuration: Configuration
    status: StatusView
    jobs: list[ActiveJob]

    def machines_of(self, job: Job) -> list[str]:
        """Those of the job's machines that have a live executor, in lower case."""
        live = {one.machine.lower() for one in self.status.processes if one.machine and one.state != "overdue"}
        return sorted(live if job.on_any_machine else live.intersection(map(str.lower, job.machine)))


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


async def _database(here: Installation) -> AsyncIterator[Check]:
    version = await fetch_value(here.db, "SHOW server_version")
    if await fetch_value(here.db, "SHOW transaction_read_only") == "on":
        yield Check(name="database", ok=False, detail=f"PostgreSQL {version} is read-only. Connect to the primary.")
    else:
        yield Check(name="database", ok=True, detail=f"PostgreSQL {version} answers.")


async def _broker(here: Installation) -> AsyncIterator[Check]:
    if here.broker_url is None:
        return
    try:
        async with asyncio.timeout(_BROKER_SECONDS), await aio_pika.connect(here.broker_url):
            ok, detail = True, "RabbitMQ answers."
    except Exception as error:  # its text may hold the URL
        ok, detail = False, f"RabbitMQ does not answer ({type(error).__name__}). Jobs start late, and events wait."
    yield Check(name="broker", ok=ok, detail=detail)


async def _services(here: Installation) -> AsyncIterator[Check]:
    disabled = {switch.name for switch in here.status.switches}
    for service in ("dispatcher", "notifier", *(["qfilestep"] if here.configuration.accounts else [])):
        alive = sum(one.name == service and one.state != "overdue" for one in here.status.processes)
        if service in disabled:
            yield Check(name=service, ok=False, detail=f"It is disabled. Enable it with: qjs enable {service}")
        else:
            detail = f"{alive} running." if alive else f"None is running. Start one with: qjs serve {service}"
            yield Check(name=service, ok=bool(alive), detail=detail)


async def _machines(here: Installation) -> AsyncIterator[Check]:
    stranded = defaultdict[str, list[str]](list)
    for one in here.jobs:
        if not here.machines_of(one.job):
            stranded[" or ".join(one.job.machine)].append(one.name)
    for machine in sorted({one.machine for one in here.status.processes if one.machine and one.state != "overdue"}):
        slots = sum(one.slots or 0 for one in here.status.processes if one.machine == machine and one.state == "active")
        detail = f"Online, with {slots} slots." if slots else f"It takes no work. Run: qjs executor resume {machine}"
        yield Check(name=f"machine {machine}", ok=bool(slots), detail=detail)
    for machine, jobs in sorted(stranded.items()):
        detail = f"No executor is running there, for {_some(jobs)}. Start one with: qjs serve executor"
        yield Check(name=f"machine {machine}", ok=False, detail=detail)


def _makes_documents(here: Installation, step: dict[str, Any]) -> bool:
    return "documents" in step


def _prints(here: Installation, step: dict[str, Any]) -> bool:
    if "documents" not in step:
        return False
    wanted = step["documents"].get("tasks", "").upper()
    return any(
        "${" in wanted or (wanted in map(str.upper, (name, *group.tasks)) if wanted else group.autoexec)
        for name, group in here.configuration.task_groups.items()
        if group.printer
    )


_TOOLS = [("LibreOffice", "soffice", "libreoffice-writer", _makes_documents), ("CUPS", "lp", "cups-client", _prints)]


async def _tools(here: Installation) -> AsyncIterator[Check]:
    executors = await fetch(
        here.db, "SELECT machine, tools FROM process WHERE ended_at IS NULL AND service = 'executor'"
    )
    for label, program, package, is_needed in _TOOLS:
        users = [one for one in here.jobs if any(is_needed(here, step) for step in one.steps)]
        for machine in sorted({row.machine for row in executors}):
            if jobs := [one.name for one in users if machine.lower() in here.machines_of(one.job)]:
                ok = all(program in row.tools for row in executors if row.machine == machine)
                missing = f"It is missing, for {_some(jobs)}. Install {package} there, and restart the executor."
                yield Check(name=f"{label} on {machine}", ok=ok, detail="Installed." if ok else missing)


def _mails_unattended(one: ActiveJob) -> bool:
    """Whoever asks for a run sees it fail. Nobody learns that the mail of a run at night has nowhere to go."""
    job, notify = one.job, one.job.notify
    mails = job.report or notify.on_run or notify.on_error or notify.on_slow or any("bulk_mail" in s for s in one.steps)
    return bool(mails and (job.schedule or job.watch or job.run_if_done or job.run_if_failed))


async def _mail(here: Installation) -> AsyncIterator[Check]:
    if not (jobs := [one.name for one in here.jobs if _mails_unattended(one)]):
        return
    if MAIL not in here.configuration.connections:
        yield Check(name=MAIL, ok=False, detail=f"No connection is called mail, for {_some(jobs)}. Define one.")
    elif MAIL in (switch.name for switch in here.status.switches):
        yield Check(name=MAIL, ok=False, detail="It is disabled. Enable it with: qjs enable mail")
    else:
        yield Check(name=MAIL, ok=True, detail="Defined. Try it with: qjs test-mail ADDRESS")


CHECKS: list[Callable[[Installation], AsyncIterator[Check]]] = [_database, _broker, _services, _machines, _tools, _mail]


async def run_checks(db: AsyncConnection, broker_url: str | None) -> list[Check]:
    rows = await fetch(
        db,
        """SELECT job.name, definition::text, coalesce(work, definition -> 'steps', '[]') AS steps
           FROM job JOIN revision ON revision.id = job.revision_id WHERE active AND deleted_at IS NULL ORDER BY job.key""",
    )
    jobs = [ActiveJob(row.name, job_of(row.definition), row.steps) for row in rows]
    here = Installation(db, broker_url, (await read_state(db)).configuration, await read_status(db), jobs)
    return [found for check in CHECKS async for found in check(here)]
