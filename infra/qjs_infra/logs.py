"""One JSON object a line, on standard error. A line about a run has its id under `run`, in every service."""

import asyncio
import atexit
import logging
import sys
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import structlog
from pydantic_core import to_json

from qjs_infra.complaints import overhear

log: structlog.stdlib.BoundLogger = structlog.get_logger()

_GATHER_SECONDS = 0.1


class _Trail:
    """The lines that every run leaves. They skip structlog and are written together, which costs a tenth as much."""

    def __init__(self) -> None:
        self.service: str | None = None
        self._lines: deque[dict[str, Any]] = deque()

    def add(self, event: str, run: int | None, /, **facts: Any) -> None:
        """Log a step in a run's life, at the level info. For the event loop's thread only."""
        if self.service is None:
            return
        if not self._lines:
            asyncio.get_running_loop().call_later(_GATHER_SECONDS, self.write)
        line = {"event": event, "run": run, "service": self.service, "level": "info", "timestamp": datetime.now(UTC)}
        self._lines.append(line | facts)

    def write(self) -> None:
        lines = []
        with suppress(IndexError):  # another thread may be taking them too
            while True:
                lines.append(to_json(self._lines.popleft(), fallback=str))
        if lines:
            with suppress(OSError):  # a full disk under the log must not stop the jobs
                sys.stderr.buffer.write(b"\n".join([*lines, b""]))
                sys.stderr.buffer.flush()


_trail = _Trail()
log_run = _trail.add
atexit.register(_trail.write)


def configure_logs(service: str, level: str = "info") -> None:
    def after_the_trail(_: Any, __: str, line: structlog.typing.EventDict) -> structlog.typing.EventDict:
        _trail.write()
        line.setdefault("service", service)
        return line

    least = logging.getLevelNamesMapping()[level.upper()]
    _trail.service = service if least <= logging.INFO else None
    shared: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        after_the_trail,
        structlog.processors.add_log_level,
        overhear,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[*shared, structlog.processors.JSONRenderer()],
        wrapper_class=structlog.make_filtering_bound_logger(least),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    libraries = logging.StreamHandler()
    libraries.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=structlog.processors.JSONRenderer(), foreign_pre_chain=shared)
    )
    logging.basicConfig(level=max(least, logging.WARNING), handlers=[libraries])
    # They log a traceback, with the broker's URL, for every attempt to reconnect; the service says it once.
    for name in ("aiormq", "aio_pika"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
