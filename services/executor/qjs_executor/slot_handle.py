"""The executor's end of a slot."""

import asyncio
import os
import resource
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, cast

import psutil

from qjs_contracts.machines import MOST_SLOTS
from qjs_executor.wire import Unpacker, pack

# All that a job inherits from the executor's environment.
_PASSED_ON = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ", "TMPDIR", "PYTHONPATH")
_USUAL_FILES, _MOST_FILES = resource.getrlimit(resource.RLIMIT_NOFILE)


def _clean_environment(machine: str) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name in _PASSED_ON or name.startswith("LC_")}
    return {"PATH": os.defpath, **kept, "QJS_MACHINE": machine}


class SlotHandle(asyncio.Protocol):
    def __init__(
        self,
        number: int,
        on_message: Callable[["SlotHandle", Any], None],
        on_death: Callable[["SlotHandle"], None],
    ) -> None:
        self.number, self._on_message, self._on_death = number, on_message, on_death
        self.assignment: dict[str, Any] | None = None
        self.ready = False
        self.process: psutil.Process | None = None

    async def attach(self, pid: int, work: socket.socket, control: socket.socket) -> None:
        """It keeps copies of the sockets."""
        process, work = psutil.Process(pid), work.dup()
        self.process, self._control, self._unpacker = process, control.dup(), Unpacker()
        self._control.setblocking(False)
        await asyncio.get_running_loop().connect_accepted_socket(lambda: self, work)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._work = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        for message in self._unpacker.feed(data):
            self._on_message(self, message)

    def connection_lost(self, exc: Exception | None) -> None:
        self.ready = False
        self._control.close()
        if self.process:
            with suppress(psutil.NoSuchProcess, ChildProcessError):  # only on Linux is it this process's child
                self.process.kill()
                os.waitpid(self.process.pid, 0)
            self.process = None
        self._on_death(self)

    def is_free(self) -> bool:
        return self.ready and not self.assignment

    def retire(self) -> None:
        self.ready = False
        self._work.close()

    def assign(self, assignment: dict[str, Any]) -> None:
        self.assignment = assignment
        self._work.write(pack(assignment))

    def reply(self, message: dict[str, Any]) -> None:
        self._work.write(pack(message))

    def tell(self, *message: Any) -> None:
        """To the slot's guard. A slot that has died is noticed on its other socket."""
        if self.process:
            with suppress(OSError):
                self._control.send(pack(message))


async def start_slots(slots: list[SlotHandle], machine: str) -> None:
    """Their sockets come on top of the usual limit on open files, which they go back to for their jobs' sake."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(_USUAL_FILES + 4 * MOST_SLOTS, _MOST_FILES), _MOST_FILES))
    with ExitStack() as open_ends:
        ours, theirs = zip(*(map(open_ends.enter_context, socket.socketpair()) for _ in slots * 2), strict=True)
        files = [end.fileno() for end in theirs]
        forking = await asyncio.to_thread(
            subprocess.run,
            [sys.executable, "-P", "-X", "utf8", "-m", "qjs_executor.slot", *map(str, [_USUAL_FILES, *files])],
            pass_fds=files,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            env=_clean_environment(machine),
            cwd="/",
            start_new_session=True,
        )
        for end in theirs:
            end.close()  # which makes room for the copies of ours
        started = 0
        for slot, pid, work, control in zip(slots, forking.stdout.split(), ours[::2], ours[1::2], strict=False):
            with suppress(psutil.NoSuchProcess):  # it was ended with the job of a slot that died meanwhile
                await slot.attach(int(pid), work, control)
                started += 1
    if started < len(slots):
        raise RuntimeError(f"only {started} of {len(slots)} slots could be started")
