"""A program that `qjs up` keeps running."""

import random
import signal
import socket
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol


class Started(Protocol):
    pid: int

    def poll(self) -> int | None: ...


@dataclass(frozen=True)
class Program:
    name: str
    arguments: list[str]
    environment: dict[str, str] = field(repr=False)
    is_ready: Callable[[], bool]
    stop_signal: int = signal.SIGTERM
    options: dict[str, Any] = field(default_factory=dict)
    metrics_url: str | None = None

    def start(self, log: Path) -> Started:
        with log.open("ab") as output:
            return subprocess.Popen(
                self.arguments,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                cwd="/",
                **self.options,
            )


def is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def free_port(wanted: int | None = None) -> int:
    """Outside the range from which the system gives ports to outgoing connections, so that it stays free."""
    if wanted and is_free(wanted):
        return wanted
    return next(port for port in random.sample(range(20000, 32000), 1000) if is_free(port))


def accepts(port: int) -> bool:
    try:
        socket.create_connection(("127.0.0.1", port), 1).close()
    except OSError:
        return False
    return True
