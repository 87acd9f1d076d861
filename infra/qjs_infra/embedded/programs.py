"""A program that `qjs up` keeps running."""

import random
import signal
import socket
import subprocess
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Any, Protocol

# Outside the range from which the system gives ports to outgoing connections, so that they stay free.
_PORTS = range(20000, 32000)
_NEXT_PORTS = cycle(random.sample(_PORTS, len(_PORTS)))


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


def free_port(wanted: int | None = None, promised: Collection[int] = ()) -> int:
    """`promised` are those that nobody listens on yet, but will. Others than `wanted` are not given out twice."""
    candidates = chain([wanted] if wanted else [], islice(_NEXT_PORTS, len(_PORTS)))
    return next(port for port in candidates if port not in promised and is_free(port))


def accepts(port: int) -> bool:
    try:
        socket.create_connection(("127.0.0.1", port), 1).close()
    except OSError:
        return False
    return True
