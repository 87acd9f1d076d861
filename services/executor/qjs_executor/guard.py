"""The thread in a slot that stops its job: on request, at its time limit, or when the executor is gone or silent.

It needs nothing from the executor to do so, so a job cannot outlive a lease even if the executor is frozen.
"""

import os
import select
import socket
import threading
import time
from math import inf
from typing import NoReturn

from qjs_contracts.statuses import Cause
from qjs_executor.process_tree import end_descendants
from qjs_executor.wire import Unpacker

GRACE_SECONDS = 2
Attempt = tuple[int, int]


class Failure(Exception):
    """Ends a run as an ERROR."""

    def __init__(
        self,
        cause: str,
        description: str,
        *,
        program: str | None = None,
        line: int | None = None,
        exit_code: int | None = None,
    ) -> None:
        super().__init__(description)
        self.cause, self.description = str(cause), description
        self.program, self.line, self.exit_code = program, line, exit_code


class Guard:
    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._poked, self._poke = os.pipe()
        self.lock = threading.Lock()
        """A process that is started under it, after `raise_if_stopped`, cannot slip past a stop."""
        self._changed = threading.Condition(self.lock)
        self._attempt: Attempt | None = None
        self._stopped: tuple[Attempt, str, str] | None = None
        self._lease, self._deadline, self._limit = 0.0, inf, 0.0
        self.paused = False
        threading.Thread(target=self._watch, daemon=True).start()

    def begin(self, attempt: Attempt, lease: float, max_minutes: float | None) -> None:
        with self.lock:
            now = time.monotonic()
            if max_minutes or self._lease <= now:
                os.write(self._poke, b".")
            self._attempt, self._lease = attempt, max(lease, self._lease)
            self._limit, self._deadline = max_minutes or 0, now + max_minutes * 60 if max_minutes else inf

    def end(self) -> None:
        with self.lock:
            self._attempt, self._deadline = None, inf

    def raise_if_stopped(self, program: str | None = None) -> None:
        """The caller has the lock."""
        if self._lease <= time.monotonic():
            self._stop_if_overdue()
        if self._stopped and self._is_stopped():
            raise Failure(*self._stopped[1:], program=program)

    def wait_while_paused(self) -> None:
        """The time spent paused does not count toward the job's limit."""
        with self._changed:
            left, self._deadline = self._deadline - time.monotonic(), inf
            self._changed.wait_for(lambda: not self.paused or self._is_stopped())
            self._deadline = time.monotonic() + left
            os.write(self._poke, b".")

    def _is_stopped(self) -> bool:
        return self._stopped is not None and self._stopped[0] == self._attempt

    def _stop(self, attempt: Attempt, cause: str, description: str, grace: float) -> None:
        if self._stopped and self._stopped[0] == attempt:
            return
        self._stopped = attempt, cause, description
        if attempt == self._attempt:
            end_descendants(min(grace, max(self._lease - time.monotonic(), 0)))

    def _stop_if_overdue(self) -> None:
        now = time.monotonic()
        if self._attempt and now >= self._lease:
            self._stop(self._attempt, Cause.LOST, "it was stopped because its executor could not renew its lease", 0)
        elif self._attempt and now >= self._deadline:
            limit = f"{self._limit:g} minute{'' if self._limit == 1 else 's'}"
            self._stop(self._attempt, Cause.TIMEOUT, f"it ran past its limit of {limit}", GRACE_SECONDS)

    def _watch(self) -> None:
        unpacker = Unpacker()
        try:
            while True:
                with self._changed:
                    now = time.monotonic()
                    self._stop_if_overdue()
                    self._changed.notify()
                    wake_at = min((at for at in (self._lease, self._deadline) if at > now), default=inf)
                timeout = min(max(wake_at - time.monotonic(), 0), 3600)
                ready, _, _ = select.select([self._control.fileno(), self._poked], [], [], timeout)
                if self._poked in ready:
                    os.read(self._poked, 4096)
                if self._control.fileno() in ready:
                    if not (data := self._control.recv(65536)):
                        return
                    with self._changed:
                        for kind, *values in unpacker.feed(data):
                            if kind == "lease":
                                self._lease, self.paused = values
                            else:
                                self._stop(values[0], values[1], values[2], GRACE_SECONDS)
        finally:
            self.leave()

    def leave(self) -> NoReturn:
        """The executor has gone, and the job goes with it."""
        with self._changed:
            if self._attempt:
                end_descendants()
            os._exit(0)
