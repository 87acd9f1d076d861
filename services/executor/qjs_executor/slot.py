"""A slot: a small, long-lived child of the executor that runs one job at a time."""

import os
import socket
import sys
import time
from collections.abc import Callable
from typing import Any

from qjs_contracts.statuses import Cause
from qjs_executor.guard import Failure, Guard
from qjs_executor.process_tree import adopt_orphans
from qjs_executor.steps import STEPS
from qjs_executor.wire import Unpacker, pack
from qjs_executor.workplace import Workplace, watch_children


def _steps_to_run(assignment: dict[str, Any]) -> list[int]:
    """A further attempt leaves out the steps that have succeeded, unless the job says to restart."""
    job = assignment["job"]
    chosen: list[int] = (assignment["request"] or {}).get("steps") or list(range(1, len(job["steps"]) + 1))
    if not assignment["earlier_steps"] or job.get("retries", {}).get("restart"):
        return chosen
    done = {step["step"] for step in assignment["earlier_steps"] if step["status"] == "SUCCESS"}
    return [number for number in chosen if number not in done]


class _Attempt:
    def __init__(self, assignment: dict[str, Any], guard: Guard, child_ended: int, send: Callable[[Any], None]) -> None:
        self._assignment, self._guard, self._send = assignment, guard, send
        self._workplace = Workplace(assignment, guard, child_ended, self._report, self._ask)
        self._history: list[dict[str, Any]] = list(assignment["earlier_steps"] or [])
        self._started = self._now()

    def _now(self) -> float:
        """On the database's clock, so that the times of different machines can be compared."""
        return float(time.monotonic() + self._assignment["clock_offset"])

    def _progress(self) -> dict[str, Any]:
        return {"pid": self._workplace.pid, "steps": self._history, "started": self._started}

    def _report(self) -> None:
        self._send(("progress", self._progress(), self._workplace.output.take()))

    def _ask(self, request: dict[str, Any]) -> None:
        self._send(("ask", request, []))

    def _run_step(self, number: int) -> None:
        step = self._assignment["job"]["steps"][number - 1]
        kind = next(kind for kind in STEPS if kind in step)
        entry = {"attempt": self._assignment["attempt"], "step": number, "name": step.get("name", kind)}
        self._history.append(entry | {"status": "RUNNING", "started_at": (began := self._now())})
        outcome = {"status": "SUCCESS", "exit_code": 0}
        try:
            self._workplace.begin_step(number, step)
            STEPS[kind](step, self._workplace)
        except Exception as error:
            outcome = {"status": "ERROR", "exit_code": getattr(error, "exit_code", None)}
            raise
        finally:
            self._history[-1] |= outcome | {"seconds": round(self._now() - began, 6)}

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
                    self._report()
                    if guard.paused:
                        guard.wait_while_paused()
                self._run_step(number)
        except Failure as failure:
            result = self._error(failure, number)
        except (ValueError, LookupError, OSError) as error:
            result = self._error(Failure(Cause.START, f"it could not be carried out: {error!r}"), number)
        self._workplace.clear()
        guard.end()
        result |= self._progress() | {"finished": self._now()}
        self._send(("done", result, self._workplace.output.take(last=True)))


def main(work_file: int, control_file: int) -> None:
    for file in (work_file, control_file):
        os.set_inheritable(file, False)
    adopt_orphans()
    work, guard = socket.socket(fileno=work_file), Guard(socket.socket(fileno=control_file))
    child_ended, unpacker = watch_children(), Unpacker()

    def send(message: Any) -> None:
        work.sendall(pack(message))

    try:
        send(("ready", None, []))
        while data := work.recv(65536):
            for assignment in unpacker.feed(data):
                _Attempt(assignment, guard, child_ended, send).run()
    except ConnectionError:
        pass
    guard.leave()


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
