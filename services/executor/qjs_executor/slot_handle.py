"""The executor's end of a slot."""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from qjs_executor.wire import Unpacker, pack

# All that a job inherits from the executor's environment.
_PASSED_ON = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ", "TMPDIR", "PYTHONPATH")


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
        self.process: subprocess.Popen[bytes] | None = None

    async def start(self, machine: str) -> None:
        (work, its_work), (self._control, its_control) = socket.socketpair(), socket.socketpair()
        self._control.setblocking(False)
        self._unpacker = Unpacker()
        with its_work, its_control:
            files = (its_work.fileno(), its_control.fileno())
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-X", "utf8", "-m", "qjs_executor.slot", *map(str, files)],
                pass_fds=files,
                stdin=subprocess.DEVNULL,
                env=_clean_environment(machine),
                cwd="/",
                start_new_session=True,
            )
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
            self.process.kill()
            self.process.wait()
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
