"""Keeping the latest forecast. Only a look at it ever starts work on another."""

import asyncio
import sys
import time
from asyncio.subprocess import PIPE
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic_core import from_json
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_console.forecast.present import read_present
from qjs_console.forecast.views import Forecast, JobForecast, Outlook
from qjs_infra.database import describe, fetch_one, fetch_value
from qjs_infra.logs import log

MORNING = 8
Only = Literal["waiting", "not-run"]

_KEPT_FOR = timedelta(minutes=1)
_MOST_SECONDS = 120
_MOST_NIGHTS = 3
_MOST_EVENTS = 2000
_REST = 3
"""Times what the last one took, before the mere progress of the night is reason for another."""

_EXECUTORS = """(SELECT string_agg(concat(id, ':', slots), ' ' ORDER BY id) FROM process
                 WHERE ended_at IS NULL AND service IN ('executor', 'dispatcher'))"""
_MARK = f"SELECT qjs_now() AS now, (SELECT coalesce(max(id), 0) FROM event) AS event, {_EXECUTORS} AS executors"

# A run that starts, or ends within seconds, is most likely just what was foreseen.
_NEWS = """
SELECT max(CASE WHEN type ~ '^(Job(Held|Released|Created|Changed|Deleted|Terminating)|Configuration|Scheduler|.*Switched)'
                     OR type = 'JobRequested' AND actor IS NOT NULL THEN 2
                WHEN type IN ('JobRequested', 'JobFailed', 'JobRetrying') THEN 1
                WHEN type IN ('JobRan', 'JobSucceeded') AND CAST(data ->> 'seconds' AS float8) > 10 THEN 1 END)
FROM (SELECT * FROM event WHERE id > :after AND id <= :through ORDER BY id DESC LIMIT :most) event
"""
_PROGRESS, _DECISION = 1, 2


@dataclass(slots=True)
class _Kept:
    outlook: Outlook | None = None
    rows: list[list[Any]] = field(default_factory=list)
    trouble: str | None = None
    tried_at: datetime | None = None
    event: int = 0
    executors: str | None = None
    news: int = _DECISION
    rests_until: float = 0
    work: asyncio.Task[None] | None = None


async def _play(present: bytes) -> bytes:
    # -P: the console's working folder is no place to import from.
    command = (sys.executable, "-P", "-m", __package__ or "")
    process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    try:
        async with asyncio.timeout(_MOST_SECONDS):
            answer, complaint = await process.communicate(present)
    except TimeoutError:
        raise ChildProcessError(f"it took more than {_MOST_SECONDS} seconds") from None
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    if process.returncode:
        last_line = complaint.decode(errors="replace").strip().rpartition("\n")[2]
        raise ChildProcessError(last_line or f"its process ended with {process.returncode}")
    return answer


class Keeper:
    def __init__(self, engine: AsyncEngine) -> None:
        self._engine = engine
        self._nights: dict[int, _Kept] = {}
        self._one_at_a_time = asyncio.Lock()

    async def look(
        self,
        hour: int = MORNING,
        *,
        wait: bool = False,
        machine: str | None = None,
        search: str = "",
        only: Only | None = None,
        offset: int = 0,
        limit: int = 100,
    ) -> Forecast:
        """What there is now or, with `wait`, one that knows of all that has happened so far."""
        kept = self._nights[hour] = self._nights.pop(hour, _Kept())
        for idle in [key for key, one in self._nights.items() if not one.work][:-_MOST_NIGHTS]:
            del self._nights[idle]
        if wait and kept.work:
            await asyncio.shield(kept.work)
        if not kept.work:
            async with self._engine.connect() as db:
                await self._hear_news(db, kept)
            rested = wait or time.monotonic() >= kept.rests_until or (kept.news == _DECISION and not kept.trouble)
            if (kept.news or kept.trouble) and rested and not kept.work:
                kept.work = asyncio.create_task(self._work_out(hour, kept))
        if wait and kept.work:
            await asyncio.shield(kept.work)
        machine, search = machine and machine.lower(), search.strip().casefold()
        rows = [
            row
            for on, name, waits, not_run, row in kept.rows
            if (not machine or on == machine)
            and search in name
            and (not only or (waits if only == "waiting" else not_run))
        ]
        return Forecast(
            current=not (kept.news or kept.work or kept.trouble),
            trouble=kept.trouble,
            outlook=kept.outlook,
            matching=len(rows),
            jobs=[JobForecast.model_validate_json(row) for row in rows[offset : offset + limit]],
        )

    async def _hear_news(self, db: AsyncConnection, kept: _Kept) -> None:
        if kept.tried_at is None:
            return
        mark = await fetch_one(db, _MARK)
        assert mark
        news = await fetch_value(db, _NEWS, after=kept.event, through=mark.event, most=_MOST_EVENTS) or 0
        if not timedelta(0) <= mark.now - kept.tried_at < _KEPT_FOR or mark.event - kept.event > _MOST_EVENTS:
            news = max(news, _PROGRESS)
        if not kept.work:
            kept.news, kept.event = max(kept.news, news if mark.executors == kept.executors else _DECISION), mark.event

    async def _work_out(self, hour: int, kept: _Kept) -> None:
        async with self._one_at_a_time:
            began = time.monotonic()
            try:
                async with self._engine.connect() as db:
                    # Before the present is read, so that a change in between leads to one more forecast, not one less.
                    mark = await fetch_one(db, _MARK)
                    assert mark
                    kept.tried_at, kept.event, kept.executors, kept.news = mark.now, mark.event, mark.executors, 0
                    await db.rollback()
                    present = await read_present(db, hour)
                answer = from_json(await _play(present))
                kept.outlook, kept.rows, kept.trouble = Outlook.model_validate(answer["outlook"]), answer["rows"], None
            except Exception as error:
                kept.trouble = describe(error)
                log.error("the forecast could not be worked out", error=kept.trouble)
            finally:
                ended = time.monotonic()
                kept.rests_until, kept.work = ended + max((ended - began) * _REST, 10 if kept.trouble else 0), None
