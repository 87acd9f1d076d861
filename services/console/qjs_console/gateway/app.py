"""The gateway as a web application of its own, so that no session or token of a person is ever good for it."""

import json
from datetime import timedelta
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from qjs_console.gateway import complaints, step_calls, watches
from qjs_console.gateway.access import Gateway, Holding, Inside, OwnIdentity, OwnMachine, body_of, parse
from qjs_console.gateway.messages import Arrival, Exchange, Seen, Surveyed
from qjs_contracts.console_address import GATEWAY
from qjs_contracts.refusal import Forbidden, Refused
from qjs_infra import executor_store
from qjs_infra.database import DATABASE_ERRORS, describe, fetch
from qjs_infra.executor_store import Facts, Renewal
from qjs_infra.presence import Presence
from qjs_infra.surveys import Survey, next_survey

_router = APIRouter()


@_router.get("/machine")
async def machine(machine: OwnMachine, gateway: Inside) -> dict[str, Any]:
    """Its name, and those of its executors that go through the console and are believed to be alive."""
    async with gateway.engine.connect() as db:
        executors = await fetch(
            db,
            """SELECT id, host, pid FROM process
               WHERE ended_at IS NULL AND lower(machine) = lower(:machine) AND credential_id IS NOT NULL""",
            machine=machine,
        )
    return {"name": machine, "executors": [list(row) for row in executors]}


@_router.post("/register")
async def register(machine: OwnMachine, holder: Holding, gateway: Inside, request: Request) -> tuple[int, str]:
    given = parse(Arrival, await body_of(request))
    where = given.model_dump(include={"metrics_url", "slots", "tools", "host", "pid"})
    lease = timedelta(seconds=given.lease_seconds)
    me = Presence("executor", machine, lease=lease, machine=machine, credential_id=holder.credential, **where)
    return await executor_store.register(gateway.engine, me, given.gone)


@_router.post("/{identity}/renew")
async def renew(identity: OwnIdentity, gateway: Inside) -> Renewal | None:
    return await executor_store.renew(gateway.engine, identity)


@_router.post("/{identity}/exchange")
async def exchange(identity: OwnIdentity, gateway: Inside, request: Request) -> Facts:
    parse(Exchange, body := await body_of(request))
    given = json.loads(body)
    # Whether a result needs the turn is not the sender's to say.
    given["results"] = [result | {"needs_turn": True} for result in given["results"]]
    async with gateway.engine.connect() as db:
        connection = (await db.get_raw_connection()).driver_connection
        assert connection is not None
        return await executor_store.exchange(connection, gateway.vault, identity, **given)


@_router.post("/{identity}/news")
async def news(identity: OwnIdentity, gateway: Inside, request: Request) -> Seen:
    return await gateway.news.after(identity, parse(Seen, await body_of(request)))


@_router.post("/{identity}/survey")
async def survey(identity: OwnIdentity, gateway: Inside, request: Request) -> Survey | None:
    return await next_survey(gateway.for_steps, identity, parse(Surveyed, await body_of(request)).findings)


@_router.post("/{identity}/leave")
async def leave(identity: OwnIdentity, gateway: Inside) -> None:
    await executor_store.leave(gateway.engine, identity)


async def _failed(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, Refused):
        return JSONResponse(
            {"detail": str(error).encode(errors="replace").decode()}, 403 if isinstance(error, Forbidden) else 422
        )
    return JSONResponse({"detail": describe(error)}, 503)


def with_gateway(console: ASGIApp, gateway: Gateway) -> ASGIApp:
    app = FastAPI(openapi_url=None)
    app.state.gateway = gateway
    for router in (watches.router, _router, complaints.router, step_calls.router):
        app.include_router(router, prefix=GATEWAY)
    for kind in (Refused, ClientDisconnect, *DATABASE_ERRORS):
        app.add_exception_handler(kind, _failed)

    async def either(scope: Scope, receive: Receive, send: Send) -> None:
        await (app if scope.get("path", "").startswith(f"{GATEWAY}/") else console)(scope, receive, send)

    return either
