"""The ways out of a job's troubles: each as a command to type, and as a button."""

import shlex
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.jobs import FoundJob
from qjs_console.views import Action
from qjs_contracts.refusal import Conflict, Refused
from qjs_contracts.statuses import NOT_FOR_LATER, Cause, Status
from qjs_infra.database import fetch_one

_NOT_THE_WHOLE_JOB = {"steps", "upload", "dry_run", "only", "here"}
_LAST_ENDED = f"""
SELECT run.*, run.revision_id = job.revision_id AS unchanged, EXISTS (SELECT FROM qjs_unfinished_batch(:job)) AS in_batch,
       (SELECT run_id FROM lock WHERE name = 'job:' || job.id) AS under_way,
       EXISTS (SELECT FROM run WHERE job_id = job.id AND status = 'WAITING' AND origin = 'request' AND {NOT_FOR_LATER})
           AS asked_for,
       EXISTS (SELECT FROM delivery WHERE run_id = run.id AND kind = 'report') AS was_mailed
FROM job, LATERAL (
    SELECT * FROM run WHERE job_id = job.id AND status IN ('RAN', 'SUCCESS', 'ERROR') ORDER BY due_at DESC LIMIT 1
) run WHERE job.id = :job
"""


@dataclass(frozen=True, slots=True)
class Fix:
    command: str
    action: Action


class Stuck(Refused):
    """A refusal with ways out, each under the words that lead to its command. A page shows their buttons instead."""

    def __init__(self, cause: str, ways: dict[str, Fix]) -> None:
        width = max(map(len, ways), default=0) + 1
        super().__init__(cause, *(f"{lead + ':':<{width}} {fix.command}" for lead, fix in ways.items()))
        self.cause, self.actions = cause, [fix.action for fix in ways.values()]


def _call(command: str, label: str, path: str, confirm: str | None = None, **body: Any) -> Fix:
    return Fix(command, Action(label=label, call=f"POST {path}", body=body, confirm=confirm))


def look(command: str, label: str, page: str) -> Fix:
    return Fix(command, Action(label=label, page=page))


def _job(name: str) -> str:
    return f"jobs/{quote(name, safe='')}"


def machine_page() -> Action:
    return Action(label="See the machines", page="/machines")


def start(service: str) -> Fix:
    return Fix(f"qjs serve {service}", machine_page())


def raise_cap(machine: str) -> Fix:
    return Fix(f"qjs apply FILE  # with a higher cap for {machine}", machine_page())


def enable(service: str) -> Fix:
    return _call(f"qjs enable {service}", f"Enable {service}", f"services/{service}/enable")


def resume_scheduler() -> Fix:
    return _call("qjs resume", "Start the scheduler", "scheduler/resume")


def resume_executors(machine: str) -> Fix:
    return _call(f"qjs executor resume {machine}", f"Resume {machine}", "executors/resume", target=machine)


def read_output(run: int, *, follow: bool = False) -> Fix:
    return look(f"qjs logs {'--follow ' * follow}{run}", "See its output", f"/runs/{run}")


def see_deliveries(run: int) -> Fix:
    return look(f"qjs deliveries --run {run}", "See its mail", f"/runs/{run}#deliveries")


def cancel_run(run: int) -> Fix:
    return _call(f"qjs terminate {run}  # to cancel it", "Cancel it", f"runs/{run}/terminate", f"Cancel run {run}?")


def terminate(run: int) -> Fix:
    question = f"Terminate run {run}? It is stopped wherever it is, and counts as failed."
    return _call(f"qjs terminate {run}", "Terminate it", f"runs/{run}/terminate", question)


def cancel_mail(run: int) -> Fix:
    return _call(f"qjs cancel --run {run}", "Cancel its waiting mail", "deliveries/cancel", run=run)


def see_lock_holder(run: int) -> Fix:
    return look(f"qjs terminate {run}  # only if it cannot be waited for", f"See run {run}", f"/runs/{run}")


def see_parent(name: str, *, can_be_run: bool) -> Fix:
    return look(f"qjs {'run' if can_be_run else 'why'} {shlex.quote(name)}", f"See {name}", f"/{_job(name)}")


class Fixes:
    """Those that are about one job."""

    def __init__(self, db: AsyncConnection, job: FoundJob) -> None:
        self._db, self._job = db, job
        self._name, self._path = shlex.quote(job.name), _job(job.name)

    @staticmethod
    def release(name: str) -> Fix:
        return _call(f"qjs release {shlex.quote(name)}", "Release", f"{_job(name)}/release")

    def activate(self) -> Fix:
        return _call(f"qjs activate {self._name}", "Activate", "selection/activate", jobs=[self._job.name])

    def run_now(self) -> Fix:
        return _call(f"qjs run {self._name}", "Run now", f"{self._path}/runs")

    def resume(self) -> Fix:
        return _call(f"qjs run {self._name} --resume", "Go on with the rest now", f"{self._path}/runs", resume=True)

    def run_anew(self, request: dict[str, Any]) -> Fix:
        question = "The accounts that are done go through the rules a second time. Begin anew?"
        return _call(f"qjs run {self._name} --anew", "Begin anew", f"{self._path}/runs", question, **request, anew=True)

    def run_in_quiet_hours(self) -> Fix:
        command = f"qjs run {self._name} --ignore-quiet-hours"
        return _call(command, "Run in spite of quiet hours", f"{self._path}/runs", ignore_quiet_hours=True)

    async def check_is_last(self, run: int) -> None:
        """Two people who see the same failure must not both run the job. The caller has the turn."""
        last = await fetch_one(self._db, _LAST_ENDED, job=self._job.id)
        if last is None or last.id != run or last.under_way or last.asked_for:
            raise Conflict(f"{self._job.name} has been started again since run {run}, so nothing was done.")

    async def after_failure(self) -> Fix:
        """One click lifts the hold and tries again. It repeats no work that is done unless the person agrees."""
        job, last = self._job, await fetch_one(self._db, _LAST_ENDED, job=self._job.id)
        release = self.release(job.name)
        if last is None or last.status != Status.ERROR:
            return release
        if last.cause == Cause.MAIL:
            if not last.was_mailed:  # its report could not be written, so there is nothing to send again
                return Fix(release.command, Action(label="Edit the job", page=f"/{self._path}/edit"))
            return Fix(f"{release.command} && qjs resend --run {last.id}", see_deliveries(last.id).action)
        if last.under_way or last.asked_for:
            return Fix(release.command, Action(label="Being tried again", page=f"/{self._path}"))
        step, request = (last.error or {}).get("step") or 1, last.request or {}
        resume = last.in_batch or (step > 1 and last.unchanged)
        question = None
        if last.cause == Cause.LOST and not last.in_batch:
            question = f"How far run {last.id} got is not known, so its work may be done twice. Run {job.name} again?"
        elif step > 1 and not resume:
            question = f"{job.name} has been changed, so it begins at its first step, and repeats those that succeeded. Run it?"
        elif request.keys() & _NOT_THE_WHOLE_JOB and not resume:
            question = (
                f"Run {last.id} was not an ordinary run of {job.name}. Run the whole job now, on its own machine?"
            )
        body: dict[str, Any] = (
            {"resume": True} if resume else {key: request[key] for key in ("params",) if key in request}
        )
        what, path = "resume" if resume else "run again", f"{self._path}/runs?after={last.id}"
        is_held = bool(job.hold and job.hold.is_for_a_failure)
        options = ["--release"] * is_held + ["--resume"] * resume
        options += (f"--param={name}={value}" for name, value in body.get("params", {}).items())
        command = shlex.join(["qjs", "run", job.name, *options]) + (f"  # {question}" if question else "")
        if is_held:
            return _call(command, f"Release and {what}", f"{path}&release=true", question, **body)
        return _call(command, what.capitalize(), path, question, **body)
