"""A service's own troubles, warnings and errors, copied to the database. While all is well, nothing is written."""

import asyncio
import os
import socket
import time
from collections import deque
from collections.abc import Awaitable, Callable, MutableMapping, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_contracts.masking import Masker
from qjs_infra.database import DATABASE_ERRORS, as_json, describe, execute, fetch_one, fetch_value
from qjs_infra.vault import Vault

MOST_KEPT = 500
_EVERY_SECONDS = 2
_LONGEST = 2000
_LONGEST_UNMASKED = 10_000
_NOT_FACTS = {"event", "level", "service", "timestamp", "exc_info"}


class Line(NamedTuple):
    age: float
    level: str
    channel: Literal["mail", "webhooks"] | None
    message: str


Troubles = dict[str, str]
Writer = Callable[[Troubles, list[Line]], Awaitable[bool]]
"""Returns whether they were written, which they are not until the process has arrived."""

_unwritten: deque[tuple[float, Line]] = deque(maxlen=MOST_KEPT)

_OWN_ROW = "SELECT max(id) FROM process WHERE ended_at IS NULL AND (host, pid, metrics_url) = (:host, :pid, :url)"

_MARK = """
UPDATE process SET troubles = :troubles WHERE ended_at IS NULL AND id = :identity
RETURNING coalesce('machine:' || machine, service) AS about, CASE WHEN machine IS NOT NULL THEN name END AS executor
"""

_WRITE = """
INSERT INTO complaint (at, about, executor, level, message)
SELECT qjs_now() - age * interval '1 second', about, :executor, level, message
FROM jsonb_to_recordset(:lines) AS line (age float8, about text, level text, message text)
"""

_PRUNE = """
DELETE FROM complaint WHERE about = :about
  AND id <= (SELECT id FROM complaint WHERE about = :about ORDER BY id DESC OFFSET :most LIMIT 1)
"""


def _channel(line: MutableMapping[str, Any]) -> Literal["mail", "webhooks"] | None:
    if line.get("loop") == "webhooks" or line.get("kind") == "webhook" or "webhook" in line:
        return "webhooks"
    return "mail" if line.get("loop") == "mail" or "delivery" in line else None


def overhear(_: Any, __: str, line: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    """A processor for structlog. A traceback stays in the service's own log."""
    if line["level"] in ("warning", "error", "critical"):
        facts = {key: value for key, value in line.items() if not (key in _NOT_FACTS or key[0] == "_" or value is None)}
        error = line.get("exc_info")
        if isinstance(error := error[1] if isinstance(error, tuple) else error, BaseException):
            facts.setdefault("error", describe(error))
        told = ", ".join(f"{key}: {value}" for key, value in facts.items())
        message = f"{line['event']} ({told})" if told else str(line["event"])
        _unwritten.append(
            (time.monotonic(), Line(0, line["level"], _channel(line), _plain(message, _LONGEST_UNMASKED)))
        )
    return line


def _plain(text: str, longest: int) -> str:
    return text[:longest].encode(errors="replace").decode().replace("\0", "")


async def write_down(
    db: AsyncConnection, vault: Vault, identity: int | None, troubles: Troubles, lines: Sequence[Line]
) -> bool:
    masker = Masker((await vault.read_all(db)).values())
    said = _plain(masker.text("; ".join(f"{part}: {cause}" for part, cause in troubles.items())), _LONGEST) or None
    if (me := await fetch_one(db, _MARK, troubles=said, identity=identity)) is None:
        return False
    rows = [
        line._asdict()
        | {
            "about": line.channel if line.channel and me.about == "notifier" else me.about,
            "message": _plain(masker.text(line.message), _LONGEST),
        }
        for line in lines
    ]
    await execute(db, _WRITE, lines=as_json(rows), executor=me.executor)
    for about in sorted({row["about"] for row in rows}):
        await execute(db, _PRUNE, about=about, most=MOST_KEPT)
    return True


async def keep_reported(write: Writer, troubles: Callable[[], Troubles]) -> None:
    """A trouble counts once it has been seen twice running, so a start or one failed pass is no error."""
    before, marked = set[str](), False
    while True:
        await asyncio.sleep(_EVERY_SECONDS)
        seen = troubles()
        lasting = {
            part: _plain(cause, _LONGEST_UNMASKED)
            for part, cause in seen.items()
            if part in before and cause != "starting"
        }
        before = set(seen)
        lines = [line._replace(age=time.monotonic() - at) for at, line in list(_unwritten)]
        if lasting or marked or lines:
            with suppress(*DATABASE_ERRORS):
                if await write(lasting, lines):
                    marked = bool(lasting)
                    for _ in lines:
                        _unwritten.popleft()


async def keep_written(engine: AsyncEngine, vault: Vault, metrics_url: str, troubles: Callable[[], Troubles]) -> None:
    """For a service that reaches the database itself."""

    async def write(lasting: Troubles, lines: list[Line]) -> bool:
        async with engine.begin() as db:
            identity = await fetch_value(db, _OWN_ROW, host=socket.gethostname(), pid=os.getpid(), url=metrics_url)
            return await write_down(db, vault, identity, lasting, lines)

    await keep_reported(write, troubles)
