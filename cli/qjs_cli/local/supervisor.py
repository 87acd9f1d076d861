"""Keeping the programs of a local installation running, and stopping them in order."""

import fcntl
import os
import select
import shutil
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

import psutil

from qjs_cli.local.home import Home
from qjs_cli.local.layout import Layout
from qjs_contracts.refusal import Refused
from qjs_infra.embedded.programs import Program, Started

SUPERVISOR = "supervisor"
# The executor goes first, so that the others can still relay and tell how its jobs ended.
_STOP_ORDER = (["executor"], ["console", "dispatcher", "notifier", "qfilestep"], ["postgres", "rabbitmq"])
_START_SECONDS = 120
_MOST_EARLY_DEATHS = 3
_MOST_LOG_BYTES = 20 * 1024 * 1024


def take_home(home: Home) -> IO[str] | None:
    """The lock that a supervisor holds for as long as it lives; None if one does."""
    try:
        home.log(SUPERVISOR).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (home.path / "up.lock").open("w")
    except OSError as error:
        raise Refused(f"{home.path} cannot be used: {error.strerror}. Set QJS_HOME to a folder of yours.") from None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return lock


def _born(process: psutil.Process) -> float:
    """Counted from boot, so that setting the clock does not change it."""
    return round(process.create_time() - psutil.boot_time(), 2)


def _entry(pid: int, stop_signal: int, metrics_url: str | None) -> dict[str, Any]:
    return {"pid": pid, "born": _born(psutil.Process(pid)), "stop_signal": int(stop_signal), "metrics_url": metrics_url}


def living(entry: dict[str, Any]) -> psutil.Process | None:
    """The recorded process, unless it has ended or its id has gone to another."""
    with suppress(psutil.Error):
        process = psutil.Process(entry["pid"])
        if abs(_born(process) - entry["born"]) < 0.05 and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


def stop_processes(entries: list[dict[str, Any]], patience: float) -> None:
    for signal_of, seconds in ((lambda entry: entry["stop_signal"], patience), (lambda _: signal.SIGKILL, 5)):
        for entry in entries:
            if process := living(entry):
                with suppress(psutil.Error):
                    process.send_signal(signal_of(entry))
                    process.send_signal(signal.SIGCONT)
        deadline = time.monotonic() + seconds
        while any(map(living, entries)) and time.monotonic() < deadline:
            time.sleep(0.05)


def stop_recorded(home: Home, recorded: dict[str, Any] | None = None) -> bool:
    """Stop the programs of this home, whichever supervisor started them. Returns whether any was running."""
    recorded = recorded or home.read("processes")
    found = any(living(entry) for name, entry in recorded.items() if name != SUPERVISOR)
    for names in _STOP_ORDER:
        stop_processes(
            [recorded[name] for name in names if name in recorded], recorded.get(SUPERVISOR, {}).get("patience", 60)
        )
    (home.path / "processes.json").unlink(missing_ok=True)
    return found


@dataclass
class _Child:
    program: Program
    process: Started | None = None
    started: float = 0
    deaths: int = 0
    start_at: float = 0

    def put_off(self, now: float, why: str) -> None:
        """A program that keeps dying waits longer each time."""
        self.deaths = self.deaths + 1 if now - self.started < 10 else 1
        self.process, self.start_at = None, now + min(0.25 * (2 ** min(self.deaths - 1, 6) - 1), 5)
        with suppress(OSError):
            print(f"{self.program.name} {why}", file=sys.stderr)


class Supervisor:
    def __init__(self, home: Home, layout: Layout) -> None:
        self._home = home
        self._children = [_Child(program) for program in (*layout.servers, *layout.services)]
        patience = float(os.environ.get("QJS_SHUTDOWN_SECONDS") or 20) + 30
        self._recorded = {SUPERVISOR: _entry(os.getpid(), signal.SIGTERM, None) | {"patience": patience}}
        self._stopping = self._is_written = False
        self._signalled, write = os.pipe()
        os.set_blocking(write, False)
        signal.set_wakeup_fd(write, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._stop)

    def _stop(self, *_: object) -> None:
        self._stopping = True

    def _sleep(self, seconds: float) -> None:
        if select.select([self._signalled], [], [], seconds)[0]:
            os.read(self._signalled, 4096)

    def _start(self, child: _Child, now: float) -> None:
        program, log, child.started = child.program, self._home.log(child.program.name), now
        try:
            log.parent.mkdir(mode=0o700, exist_ok=True)
            child.process = program.start(log)
        except OSError as error:
            child.put_off(now, f"could not be started ({error}), and is tried again")
        else:
            self._recorded[program.name] = _entry(child.process.pid, program.stop_signal, program.metrics_url)
            self._is_written = False

    def _tend(self) -> None:
        """Start what is not running. A full disk, or a lack of memory, must not take down what still runs."""
        now = time.monotonic()
        for child in self._children:
            log = self._home.log(child.program.name)
            if child.process and (code := child.process.poll()) is not None:
                child.put_off(now, f"ended ({code}) and is started again; see {log}")
            if child.process is None and now >= child.start_at:
                self._start(child, now)
            with suppress(OSError):
                if not self._is_written:
                    self._home.write("processes", self._recorded)
                    self._is_written = True
            with suppress(OSError):
                if log.stat().st_size > _MOST_LOG_BYTES:
                    shutil.copyfile(log, log.with_suffix(".log.1"))
                    os.truncate(log, 0)

    def _failure(self, child: _Child, what: str) -> Refused:
        log = self._home.log(child.program.name)
        ending = log.read_text(errors="replace").splitlines()[-8:] if log.is_file() else []
        return Refused(f"{child.program.name} {what}. The end of {log}:", *ending)

    def _wait_until_ready(self) -> None:
        deadline, waiting = time.monotonic() + _START_SECONDS, list(self._children)
        while waiting and not self._stopping:
            self._tend()
            for child in self._children:
                if child.deaths >= _MOST_EARLY_DEATHS:
                    raise self._failure(child, "does not start")
            while waiting and waiting[0].program.is_ready():
                waiting.pop(0)
            if waiting and time.monotonic() > deadline:
                raise self._failure(waiting[0], f"was not ready after {_START_SECONDS} s")
            self._sleep(0.1 if waiting else 0)

    def run(self, on_ready: Callable[[], None]) -> None:
        try:
            self._wait_until_ready()
            if not self._stopping:
                on_ready()
            while not self._stopping:
                self._tend()
                self._sleep(10 if all(child.process for child in self._children) else 0.1)
        finally:
            stop_recorded(self._home, self._recorded)
            for child in self._children:
                if child.process:
                    child.process.poll()
