"""Checks of the machines, and of what each of them sees."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

from sqlalchemy.ext.asyncio import AsyncEngine

from qjs_console.checks.installation import ActiveJob, Check, Installation, clock_check, failed, passed, some, warned
from qjs_console.errands import write_errand
from qjs_console.fixes import resume_executors
from qjs_contracts.events import Event
from qjs_contracts.paths import place
from qjs_contracts.refusal import Refused, did_you_mean
from qjs_contracts.usual_ports import IMPLICIT_FTPS_PORT, USUAL_PORTS
from qjs_infra.database import execute, fetch
from qjs_infra.surveys import Finding, Findings, Survey, survey_kind
from qjs_infra.transitions import log_event

_ANSWER_SECONDS = 15
_MOST_PROGRAMS = 200
_WAYS_OUT = {
    "folder": "Create or mount it there, with rights and room for the executor's user.",
    "server": "Check the server, its address, and the firewalls on the way.",
    "program": "Install it there, or give its full path.",
}

_EXECUTORS = """
SELECT id, name, machine FROM process
WHERE ended_at IS NULL AND machine IS NOT NULL AND renewed_at > qjs_now() - lease / 3 ORDER BY name
"""


async def machines(here: Installation) -> AsyncIterator[Check]:
    stranded = defaultdict[str, list[str]](list)
    for one in here.jobs:
        if not here.machines_of(one.job):
            stranded[" or ".join(one.job.machine)].append(one.name)
    online = sorted({one.machine for one in here.status.processes if one.machine and one.state != "overdue"})
    for machine in online:
        slots = sum(
            one.slots or 0
            for one in here.status.processes
            if one.machine == machine and one.state != "overdue" and not one.switched
        )
        if slots:
            yield passed(f"machine {machine}", f"Online, with {slots} slots.")
        else:
            yield failed(f"machine {machine}", "It takes no work.").mended("Run", resume_executors(machine))
    for machine, jobs in sorted(stranded.items()):
        start = (
            f"Start one with: qjs serve executor --machine {'NAME' if machine.lower() == 'any' else machine.split()[0]}"
        )
        yield failed(
            f"machine {machine}",
            f"No executor is running there, for {some(jobs)}.{did_you_mean(machine, online)} {start}",
        )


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


async def tools(here: Installation) -> AsyncIterator[Check]:
    executors = await fetch(
        here.db, "SELECT machine, tools FROM process WHERE ended_at IS NULL AND service = 'executor'"
    )
    for label, program, package, is_needed in _TOOLS:
        users = [one for one in here.jobs if any(is_needed(here, step) for step in one.steps)]
        for machine in sorted({row.machine for row in executors}):
            if jobs := [one.name for one in users if machine.lower() in here.machines_of(one.job)]:
                ok = all(program in row.tools for row in executors if row.machine == machine)
                missing = f"It is missing, for {some(jobs)}. Install {package} there, and restart the executor."
                yield Check(name=f"{label} on {machine}", ok=ok, detail="Installed." if ok else missing)


class _Needs:
    """What the jobs of one machine use, as far as that is known before they run."""

    def __init__(self, here: Installation) -> None:
        self._here, self.survey = here, Survey()
        self._folders = {name: folder.stored() for name, folder in here.configuration.folders.items()}
        self.users = defaultdict[tuple[str, str], dict[str, None]](dict)

    def _add_folder(self, job: str, file: str) -> None:
        # An expression, or a name with one in it, usually begins with its folder.
        start = file.strip().lstrip("'\"\u2018\u201c").partition("{")[0].partition("'")[0]
        root = place(start, self._folders).root
        name = next(name for name, folder in self._folders.items() if folder["path"] == root)
        self.survey.folders[name], self.users["folder", name][job] = root, None

    def _add_server(self, job: str, wanted: str) -> None:
        for name, connection in self._here.configuration.connections.items():
            if name.casefold() == wanted.casefold():
                address = connection.address(self._here.secrets or {})
                usual = IMPLICIT_FTPS_PORT if address.scheme == "ftps+implicit" else USUAL_PORTS.get(connection.scheme)
                if address.hostname and (port := address.port or usual):
                    self.survey.servers[name], self.users["server", name][job] = (address.hostname, port), None

    def add(self, one: ActiveJob) -> None:
        for section, name in self._here.uses(one):
            if name and (add := {"folders": self._add_folder, "connections": self._add_server}.get(section)):
                with suppress(Refused, ValueError):
                    add(one.name, name)
        # A later step's program may be the work of an earlier one.
        first = one.steps[0] if one.steps else {}
        program = first["command"][0] if isinstance(first.get("command"), list) else ""
        is_found_by_path = "/" not in program and "PATH" not in one.job.env and "PATH" not in first.get("env", {})
        if program and "${" not in program and (program.startswith("/") or is_found_by_path):
            if ("program", program) not in self.users and len(self.survey.programs) < _MOST_PROGRAMS:
                self.survey.programs.append(program)
            self.users["program", program][one.name] = None

    def checks(self, where: str, findings: Findings) -> Iterator[Check]:
        troubles: dict[tuple[str, str], Finding] = {(found.kind, found.name): found for found in findings.troubles}
        for (kind, name), jobs in sorted(self.users.items()):
            what = self.survey.folders[name] if kind == "folder" else name
            if found := troubles.get((kind, name)):
                detail = f"{what}: {found.trouble}, for {some(list(jobs))}. {_WAYS_OUT[kind]}"
                yield (warned if found.is_minor else failed)(f"{kind} {name} on {where}", detail)
            elif kind != "program":
                fine = f"{what} can be read and written." if kind == "folder" else "It takes connections."
                yield passed(f"{kind} {name} on {where}", fine)


async def _answers(engine: AsyncEngine, surveys: dict[int, Survey]) -> dict[int, Any]:
    """By executor."""
    async with engine.begin() as db:
        asked = {
            await write_errand(db, survey_kind(executor), survey.model_dump(mode="json")): executor
            for executor, survey in surveys.items()
        }
        await log_event(db, Event.ERRAND_ASKED, detail="survey")
    answers: dict[int, Any] = {}
    deadline, sql = time.monotonic() + _ANSWER_SECONDS, "SELECT id, answer FROM errand WHERE id = ANY (:ids)"
    try:
        while len(answers) < len(asked) and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
            async with engine.connect() as db:
                answers = {asked[row.id]: row.answer for row in await fetch(db, sql, ids=list(asked)) if row.answer}
    finally:
        async with engine.begin() as db:
            await execute(db, "DELETE FROM errand WHERE id = ANY (:ids)", ids=list(asked))
    return answers


async def surroundings(here: Installation) -> AsyncIterator[Check]:
    """Each executor is asked, since those of one machine may be different users, or in different containers."""
    async with here.db.engine.connect() as db:
        executors = await fetch(db, _EXECUTORS)
    if not executors:
        return
    needs = {one.machine.lower(): _Needs(here) for one in executors}
    for job in here.jobs:
        for machine in needs.keys() & here.machines_of(job.job):
            needs[machine].add(job)
    answers = await _answers(here.db.engine, {one.id: needs[one.machine.lower()].survey for one in executors})
    for one in executors:
        where = one.machine if sum(other.machine == one.machine for other in executors) == 1 else one.name
        if answer := answers.get(one.id):
            yield clock_check(f"clock on {where}", answer["ahead"])
            for check in needs[one.machine.lower()].checks(where, Findings.model_validate(answer)):
                yield check
        else:
            yield failed(
                f"executor {one.name}", f"It did not answer within {_ANSWER_SECONDS} s. See its log; restart it."
            )
