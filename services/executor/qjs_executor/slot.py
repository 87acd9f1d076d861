"""A slot: a small, long-lived child of the executor that runs one job at a time."""

import gc
import os
import resource
import socket
import sys
from typing import Any, NoReturn

from qjs_contracts.outcomes import is_quiet, report_is_due
from qjs_contracts.statuses import Cause
from qjs_executor import steps
from qjs_executor.guard import Failure, Guard
from qjs_executor.process_tree import adopt_orphans, stop_preempting
from qjs_executor.steps.command import run_command
from qjs_executor.steps.qfilestep import run_qfilestep
from qjs_executor.steps.shell import run_shell
from qjs_executor.wire import Link
from qjs_executor.workplace import Workplace, watch_children

_IN_THE_SLOT = {"command": run_command, "shell": run_shell, "qfilestep": run_qfilestep}
_KINDS = frozenset(name.removesuffix(".py") for name in os.listdir(steps.__path__[0]))  # noqa: PTH208


def _steps_to_run(assignment: dict[str, Any]) -> list[int]:
    """A further attempt leaves out the steps that have succeeded, unless the job says to restart."""
    job = assignment["job"]
    chosen: list[int] = (assignment["request"] or {}).get("steps") or list(range(1, len(job["steps"]) + 1))
    if not assignment["earlier_steps"] or job.get("retries", {}).get("restart"):
        return chosen
    done = {step["step"] for step in assignment["earlier_steps"] if step["status"] == "SUCCESS"}
    return [number for number in chosen if number not in done]


class _Attempt:
    def __init__(self, assignment: dict[str, Any], guard: Guard, child_ended: int, link: Link) -> None:
        self._assignment, self._guard, self._link = assignment, guard, link
        self._workplace = Workplace(assignment, guard, child_ended, link)
        self._history = self._workplace.history

    def _run_step(self, number: int) -> None:
        step = self._assignment["job"]["steps"][number - 1]
        kind, began = next(filter(_KINDS.__contains__, step)), self._workplace.now()
        self._history.append(
            {
                "attempt": self._assignment["attempt"],
                "step": number,
                "name": step.get("name", kind),
                "status": "RUNNING",
                "started_at": began,
            }
        )
        outcome = {"status": "SUCCESS", "exit_code": 0}
        printed_before = self._workplace.output.total
        try:
            self._workplace.begin_step(number, step)
            if kind in _IN_THE_SLOT:
                _IN_THE_SLOT[kind](step, self._workplace)
            else:
                from qjs_executor.forked import run_forked

                outcome |= run_forked(kind, step, self._workplace)
        except Exception as error:
            outcome = {"status": "ERROR", "exit_code": getattr(error, "exit_code", None)}
            raise
        finally:
            if self._workplace.output.total > printed_before:
                outcome["printed"] = True
            outcome["seconds"] = int((self._workplace.now() - began) * 1e6) / 1e6
            self._history[-1] |= outcome

    def _error(self, failure: Failure, number: int | None) -> dict[str, Any]:
        steps, mask = self._assignment["job"]["steps"], self._workplace.masker.text
        name = steps[number - 1].get("name") if number else None
        place = f"step {number}{f' ({name})' if name else ''}: " if number and (name or len(steps) > 1) else ""
        error = {
            "description": place + mask(failure.description)[:2000].replace("\0", ""),
            "step": number,
            "program": failure.program and mask(failure.program),
            "line": failure.line,
        }
        return {"cause": failure.cause, "error": error, "exit_code": failure.exit_code}

    def run(self) -> None:
        assignment, guard = self._assignment, self._guard
        guard.begin(
            (assignment["run"], assignment["attempt"]), assignment["lease"], assignment["job"].get("max_minutes")
        )
        result: dict[str, Any] = {"exit_code": 0}
        number = None
        try:
            for place, number in enumerate(_steps_to_run(assignment)):
                if place:
                    if guard.paused:
                        self._workplace.pid = None
                    self._workplace.report()
                    if guard.paused:
                        guard.wait_while_paused()
                self._run_step(number)
                if self._history[-1].get("nothing") == "stop":
                    break
            result["mails"] = report_is_due(assignment["job"].get("report"), self._history)
            for step in self._history:
                if step.get("mails"):
                    result["mails"] = True
                if step.get("nothing"):
                    result["quiet"] = is_quiet(self._history)
        except Failure as failure:
            result = self._error(failure, number)
        except (ValueError, LookupError, OSError) as error:
            result = self._error(Failure(Cause.START, f"it could not be carried out: {error!r}"), number)
        self._workplace.clear()
        guard.end()
        result |= self._workplace.progress()
        result["finished"] = self._workplace.now()
        self._link.send("done", result, self._workplace.output.take(last=True))


def _serve(work_file: int, control_file: int) -> NoReturn:
    adopt_orphans()
    link, guard = Link(socket.socket(fileno=work_file)), Guard(socket.socket(fileno=control_file))
    stop_preempting()
    child_ended = watch_children()
    try:
        link.send("ready", None, [])
        while True:
            for message in link.receive():
                if "job" in message:
                    _Attempt(message, guard, child_ended, link).run()
    except ConnectionError:
        guard.leave()


def _fork_slots(most_files: int, *files: int) -> None:
    """One for each pair of sockets. Prints their ids, and leaves them for the executor to adopt.

    Forks share their memory, and its addresses, so what one has brought into the processor's caches serves the next.
    """
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    gc.freeze()
    for pair in zip(files[::2], files[1::2], strict=True):
        if not (pid := os.fork()):
            os.setsid()
            os.dup2(2, 1)
            for other in set(files) - set(pair):
                os.close(other)
            own = list(map(os.dup, pair))  # low enough for select, and closed to jobs
            for file in pair:
                os.close(file)
            _serve(*own)
        print(pid, flush=True)  # at once, since the next fork may fail


if __name__ == "__main__":
    _fork_slots(*map(int, sys.argv[1:]))
