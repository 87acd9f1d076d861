"""A service's own troubles, warnings and errors, copied to the database. While all is well, nothing is written."""

import asyncio
import os
import socket
import time
from collections import deque
from collections.abc import Callable, MutableMapping
from contextlib import suppress
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_contracts.masking import Masker
from qjs_infra.database import DATABASE_ERRORS, as_json, describe, execute, fetch_one
from qjs_infra.vault import Vault

MOST_KEPT = 500
_EVERY_SECONDS = 2
_LONGEST = 2000
_NOT_FACTS = {"event", "level", "service", "timestamp", "exc_info"}

_unwritten: deque[tuple[float, str, bool, str]] = deque(maxlen=MOST_KEPT)

_MARK = """
UPDATE process SET troubles = :troubles
WHERE ended_at IS NULL AND (host, pid, metrics_url) = (:host, :pid, :metrics_url)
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


def overhear(_: Any, __: str, line: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    """A processor for structlog. A traceback stays in the service's own log."""
    if line["level"] in ("warning", "error", "critical"):
        facts = {key: value for key, value in line.items() if not (key in _NOT_FACTS or key[0] == "_" or value is None)}
        error = line.get("exc_info")
        if isinstance(error := error[1] if isinstance(error, tuple) else error, BaseException):
            facts.setdefault("error", describe(error))
        told = ", ".join(f"{key}: {value}" for key, value in facts.items())
        about_mail = line.get("loop") == "mail" or "delivery" in line
        _unwritten.append(
            (time.monotonic(), line["level"], about_mail, f"{line['event']} ({told})" if told else str(line["event"]))
        )
    return line


def _storable(text: str, masker: Masker) -> str:
    return masker.text(text)[:_LONGEST].encode(errors="replace").decode().replace("\0", "")


async def write_down(db: AsyncConnection, vault: Vault, metrics_url: str, troubles: dict[str, str]) -> int:
    """Returns how many lines it wrote: none until the process has arrived."""
    masker, lines = Masker((await vault.read_all(db)).values()), list(_unwritten)
    said = _storable("; ".join(f"{part}: {cause}" for part, cause in troubles.items()), masker) or None
    me = await fetch_one(db, _MARK, troubles=said, host=socket.gethostname(), pid=os.getpid(), metrics_url=metrics_url)
    if me is None or not lines:
        return 0
    now = time.monotonic()
    rows = [
        {
            "age": now - at,
            "about": "mail" if about_mail and me.about == "notifier" else me.about,
            "level": level,
            "message": _storable(message, masker),
        }
        for at, level, about_mail, message in lines
    ]
    await execute(db, _WRITE, lines=as_json(rows), executor=me.executor)
    for about in sorted({row["about"] for row in rows}):
        await execute(db, _PRUNE, about=about, most=MOST_KEPT)
    return len(lines)


async def keep_written(
    engine: AsyncEngine, vault: Vault, metrics_url: str, troubles: Callable[[], dict[str, str]]
) -> None:
    """A trouble counts once it has been seen twice running, so a start or one failed pass is no error."""
    before, marked = set[str](), False
    while True:
        await asyncio.sleep(_EVERY_SECONDS)
        seen = troubles()
        lasting, before = (
            {part: cause for part, cause in seen.items() if part in before and cause != "starting"},
            set(seen),
        )
        if lasting or marked or _unwritten:
            with suppress(*DATABASE_ERRORS):
                async with engine.begin() as db:
                    written = await write_down(db, vault, metrics_url, lasting)
                marked = bool(lasting)
                for _ in range(written):
                    _unwritten.popleft()
