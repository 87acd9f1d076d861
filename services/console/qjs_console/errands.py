"""Asking another service to do what is its own work, and waiting for its answer."""

import asyncio
import time
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_contracts.events import Event
from qjs_contracts.refusal import Refused
from qjs_infra.database import as_json, execute, fetch_value
from qjs_infra.transitions import log_event

_UNSERVED_SECONDS = 3


class Unanswered(Exception):
    """The service, or the firm's database, is not there."""


async def is_served(db: AsyncConnection, service: str) -> bool:
    return bool(await fetch_value(db, "SELECT qjs_is_served(:service)", service=service))


async def write_errand(db: AsyncConnection, kind: str, request: dict[str, Any]) -> int:
    number: int = await fetch_value(
        db,
        "INSERT INTO errand (kind, request, asked_at) VALUES (:kind, :request, qjs_now()) RETURNING id",
        kind=kind,
        request=as_json(request),
    )
    return number


async def add_errand(db: AsyncConnection, kind: str, request: dict[str, Any], service: str = "qfilestep") -> int:
    if not await is_served(db, service):
        raise Unanswered(f"no {service} service is running. Start one with: qjs serve {service}")
    number = await write_errand(db, kind, request)
    await log_event(db, Event.ERRAND_ASKED, detail=kind)
    return number


async def wait_for_errand(engine: AsyncEngine, number: int, service: str = "qfilestep") -> Any:
    pause, served_at = 0.01, time.monotonic()
    while time.monotonic() - served_at < _UNSERVED_SECONDS:
        await asyncio.sleep(pause := min(pause * 1.2, 0.25))
        async with engine.begin() as db:
            if answer := await fetch_value(db, "SELECT answer FROM errand WHERE id = :id", id=number):
                await execute(db, "DELETE FROM errand WHERE id = :id", id=number)
                if "result" in answer:
                    return answer["result"]
                raise Refused(answer["refusal"]) if "refusal" in answer else Unanswered(answer["trouble"])
            if await is_served(db, service):
                served_at = time.monotonic()
    raise Unanswered(f"the {service} service has stopped. The next one to start will take this up.")


async def ask(engine: AsyncEngine, kind: str, request: dict[str, Any], service: str = "qfilestep") -> Any:
    async with engine.begin() as db:
        number = await add_errand(db, kind, request, service)
    return await wait_for_errand(engine, number, service)
