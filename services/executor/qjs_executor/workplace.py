"""What a step has to work with inside a slot: the run's values, its output, and a way to run programs."""

import os
import select
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from qjs_contracts.masking import Masker
from qjs_contracts.placeholders import fill
from qjs_contracts.statuses import Cause
from qjs_executor.guard import GRACE_SECONDS, Failure, Guard
from qjs_executor.process_tree import USUAL_SCHEDULING, end_descendants, reap, tie_to_this_process
from qjs_executor.spool import FLUSH_SECONDS, Spool
from qjs_executor.wire import Link

_FIRST_REPORT_SECONDS = 0.05  # a shorter run is written once, when it has finished
_LINGER_SECONDS = 0.5  # for a helper such as `tee` that ends just after the script does
_READ_BYTES = 65536
_LIFELINE_FILE = 98
_SIGNALS = tuple(map(int, signal.valid_signals()))
_INHERITED = dict(os.environ)  # the executor gives its slots a clean environment
_HOME = _INHERITED.get("HOME", "/")


def watch_children() -> int:
    """A pipe that becomes readable whenever a child has ended."""
    ended, write = os.pipe()
    os.set_blocking(write, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(write, warn_on_full_buffer=False)
    return ended


def _find(program: str, environment: Mapping[str, str]) -> str:
    if "/" in program:
        return program
    for folder in os.get_exec_path(environment):
        path = f"{folder or '.'}/{program}"
        if os.access(path, os.X_OK) and not os.path.isdir(path):  # noqa: PTH112
            return path
    raise Failure(Cause.START, f"no program called {program} is on the PATH", program=program)


class Workplace:
    def __init__(self, assignment: dict[str, Any], guard: Guard, child_ended: int, link: Link) -> None:
        self.assignment, self.job, self.guard, self.link = assignment, assignment["job"], guard, link
        self._started = self.now()
        self._readers: Mapping[int, Callable[[], None]] = {}
        self._job_params = self.job.get("params", {}) | (assignment["request"] or {}).get("params", {})
        self.params: dict[str, str] = self._job_params
        self.step_number = 0
        self.history: list[dict[str, Any]] = list(assignment["earlier_steps"] or [])
        self.masker = Masker(assignment["secrets"].values())
        self.output = Spool(self.masker, assignment["max_output"])
        self.pid: int | None = None
        self._has_children = self._has_left_home = False
        self._lifelines: list[int] = []
        self._read, self.output_pipe = os.pipe()
        self._poll = select.poll()
        self._poll.register(self._read, select.POLLIN)
        self._poll.register(child_ended, select.POLLIN)

    def now(self) -> float:
        """On the database's clock, so that the times of different machines can be compared."""
        offset: float = self.assignment["clock_offset"]
        return time.monotonic() + offset

    def progress(self) -> dict[str, Any]:
        return {"pid": self.pid, "steps": self.history, "started": self._started}

    def report(self) -> None:
        self.link.send("progress", self.progress(), self.output.take())

    def begin_step(self, number: int, step: dict[str, Any]) -> None:
        """The arguments of a program's step stand over the job's parameters, for that step."""
        self.step_number, self.params = number, self._job_params
        self._job_env = self._fill_all(self.job["env"]) if "env" in self.job else {}
        self._job_folder = self.fill(self.job["workdir"]) if "workdir" in self.job else ""
        if "arguments" in step:
            self.params = self.params | self._fill_all(step["arguments"])

    def value(self, kind: str, name: str) -> str:
        if kind == "param":
            return self.params[name]
        if name not in self.assignment["secrets"]:
            raise Failure(Cause.START, f'the secret "{name}" is not set. Set it with: qjs secret set {name}')
        return str(self.assignment["secrets"][name])

    def fill(self, text: str) -> str:
        return fill(text, self.value) if "${" in text else text

    def _fill_all(self, texts: Mapping[str, str]) -> dict[str, str]:
        return {name: self.fill(text) for name, text in texts.items()}

    def environment(self, step: dict[str, Any]) -> dict[str, str]:
        assignment = self.assignment
        environment = {
            **_INHERITED,
            "QJS_JOB": assignment["name"],
            "QJS_RUN": str(assignment["run"]),
            "QJS_ATTEMPT": str(assignment["attempt"]),
            "QJS_DUE_AT": assignment["due_at"],
        }
        for name, value in self.params.items():
            environment[f"QJS_PARAM_{name.upper()}"] = value
        for key in assignment["request"] or ():
            if key.startswith("failed_"):
                environment[f"QJS_{key.upper()}"] = str(assignment["request"][key])
        environment |= self._job_env
        return environment | self._fill_all(step["env"]) if "env" in step else environment

    def _enter_folder(self, step: dict[str, Any]) -> None:
        try:
            os.chdir(_HOME)
        except OSError:
            os.chdir("/")
        if not (self._job_folder or "workdir" in step):
            return
        for folder in filter(None, (self._job_folder, self.fill(step.get("workdir", "")))):
            self._has_left_home = True
            try:
                os.chdir(os.path.expanduser(folder))  # noqa: PTH111
            except OSError as error:
                description = f"its working folder {error.filename} cannot be used: {error.strerror}"
                raise Failure(Cause.START, description) from None

    def run_program(
        self,
        step: dict[str, Any],
        arguments: Sequence[str],
        environment: Mapping[str, str],
        extra_files: Mapping[int, int] | None = None,
    ) -> int:
        """Run it to its end, and return its exit code: negative for a signal."""
        actions = [(os.POSIX_SPAWN_DUP2, self.output_pipe, 1), (os.POSIX_SPAWN_DUP2, self.output_pipe, 2)]
        if extra_files:
            actions += [(os.POSIX_SPAWN_DUP2, source, target) for target, source in extra_files.items()]

        def start(lifeline: int) -> int:
            return os.posix_spawn(
                _find(arguments[0], environment),
                list(arguments),
                environment,
                file_actions=[*actions, (os.POSIX_SPAWN_DUP2, lifeline, _LIFELINE_FILE)],
                setsid=True,
                setsigdef=_SIGNALS,
                **USUAL_SCHEDULING,
            )

        return self.run_child(step, arguments[0], start, {})

    def _cut_lifelines(self) -> None:
        while self._lifelines:
            os.close(self._lifelines.pop())

    def run_child(
        self, step: dict[str, Any], program: str, start: Callable[[int], int], readers: Mapping[int, Callable[[], None]]
    ) -> int:
        """`start` is given a file that the child must keep open, and the child leads a process group.

        Until the child has ended, each of `readers` is called when its file has something to read.
        """
        self._enter_folder(step)
        if not self._has_children:
            self._cut_lifelines()
        lifeline, own_end = os.pipe()
        self._lifelines.append(own_end)
        try:
            with self.guard.lock:
                self.guard.raise_if_stopped()
                self.pid = start(lifeline)
                tie_to_this_process(self.pid, lifeline)
        except OSError as error:
            raise Failure(Cause.START, f"{program} could not be started: {error.strerror}", program=program) from None
        finally:
            os.close(lifeline)
        self._readers = readers
        for file in readers:
            self._poll.register(file, select.POLLIN)

        report_at: float | None = time.monotonic() + _FIRST_REPORT_SECONDS
        code = None
        while code is None:
            if self._pump(_FIRST_REPORT_SECONDS if report_at else FLUSH_SECONDS if self.output.pending else None):
                code, self._has_children = reap(self.pid)
            elif (report_at and time.monotonic() >= report_at) or self.output.is_due():
                report_at = None
                self.report()
        for file in readers:
            while select.select([file], [], [], 0)[0]:
                readers[file]()
            self._poll.unregister(file)
        self._readers = {}
        self._drain()
        with self.guard.lock:
            self.guard.raise_if_stopped(program)  # even an exit code of 0 is no success then
        return code

    def _pump(self, seconds: float | None) -> bool:
        """Take in the output that arrives within this time. Returns whether a child has ended."""
        ended = False
        for ready, _ in self._poll.poll(None if seconds is None else seconds * 1000):
            if ready == self._read:
                self.output.write(os.read(ready, _READ_BYTES))
            elif ready in self._readers:
                self._readers[ready]()
            else:
                ended = bool(os.read(ready, _READ_BYTES))
        return ended

    def _drain(self) -> None:
        """What the pipe holds now. Bounded, since something left in the background may write for ever."""
        for _ in range(64):
            if self._read not in dict(self._poll.poll(0)):
                return
            self.output.write(os.read(self._read, _READ_BYTES))

    def clear(self) -> None:
        """End whatever the job has left running."""
        patience, left_something = time.monotonic() + _LINGER_SECONDS, self._has_children
        while self._has_children and time.monotonic() < patience:
            self._pump(0.02)
            _, self._has_children = reap()
        if self._has_children:
            left = len(end_descendants(GRACE_SECONDS))
            for _ in range(3):
                if reap()[1]:
                    end_descendants()
            self.output.note(f"{left} process{'' if left == 1 else 'es'} that the job left running had to be ended")
        if left_something:
            self._drain()
        if self._has_left_home:
            os.chdir("/")  # so that the slot keeps no share from being unmounted
        self._cut_lifelines()
        os.close(self._read)
        os.close(self.output_pipe)


def exit_failure(program: str, code: int, line: int | None = None) -> Failure:
    if code < 0:
        description = f"{program} was killed by signal {-code} ({signal.strsignal(-code)})"
        return Failure(Cause.EXIT, description, program=program, line=line, exit_code=128 - code)
    subject = f"line {line} of the script" if line else program
    return Failure(Cause.EXIT, f"{subject} exited with status {code}", program=program, line=line, exit_code=code)
