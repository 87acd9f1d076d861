"""The web application: its routes, and how a refusal becomes an answer."""

from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from sqlalchemy.ext.asyncio import AsyncEngine
from starlette.types import ASGIApp, Receive, Scope, Send

from qjs_console.api import (
    accounts,
    checks,
    control,
    definitions,
    deliveries,
    documents,
    downloads,
    filed,
    jobs,
    loads,
    people,
    runs,
)
from qjs_console.errands import Unanswered
from qjs_console.people import caller_of
from qjs_contracts.refusal import Forbidden, Refused, Unknown
from qjs_infra.database import DATABASE_ERRORS, describe
from qjs_infra.logs import log
from qjs_infra.vault import Vault

PREFIX = "/api/v1"
_MOST_BYTES = 128 * 1024 * 1024
_MOST_BYTES_UNSIGNED = 1024 * 1024


def _answer(status: int, detail: str) -> JSONResponse:
    return JSONResponse({"detail": detail}, status)


class _Gate:
    """Turns away what must not be read in: a NUL in the address, or a body too large for whoever sends it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = await self._refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    async def _refusal(self, request: Request) -> JSONResponse | None:
        if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
            return _answer(422, "a NUL character cannot stand in a name.")
        if "transfer-encoding" in request.headers:
            return _answer(411, "give the request's Content-Length.")
        size = int(request.headers.get("content-length", 0))
        if size > _MOST_BYTES:
            return _answer(413, "a request may hold 128 MB at most.")
        if size > _MOST_BYTES_UNSIGNED:
            async with request.app.state.engine.connect() as db:
                if not await caller_of(db, request.headers.get("authorization", "").partition(" ")[2]):
                    return _answer(401, "the token is missing, wrong or revoked.")
        return None


async def _refused(_: Request, error: Exception) -> JSONResponse:
    return _answer(404 if isinstance(error, Unknown) else 403 if isinstance(error, Forbidden) else 422, str(error))


async def _malformed(_: Request, error: Exception) -> JSONResponse:
    """Unlike the default, this never repeats the input, which may be a secret."""
    assert isinstance(error, RequestValidationError)
    faults = (
        f"{'.'.join(map(str, fault['loc'][1:])) or 'body'}: {fault['msg'].removeprefix('Value error, ')}"
        for fault in error.errors()
    )
    return _answer(422, "\n".join(faults).encode(errors="replace").decode())


async def _unanswered(_: Request, error: Exception) -> JSONResponse:
    return _answer(503, str(error))


async def _no_database(_: Request, error: Exception) -> JSONResponse:
    log.error("a request failed in the database", error=describe(error))
    return _answer(503, f"the database did not carry this out: {describe(error)}")


def build_app(engine: AsyncEngine, vault: Vault) -> FastAPI:
    app = FastAPI(
        title="QJS", version=version("qjs"), openapi_url=f"{PREFIX}/openapi.json", docs_url=None, redoc_url=None
    )
    app.state.engine, app.state.vault = engine, vault
    for routes in (definitions, jobs, runs, filed, loads, accounts, documents, deliveries, control, checks, people):
        app.include_router(routes.router, prefix=PREFIX)
    app.include_router(downloads.router)
    app.add_middleware(_Gate)
    app.add_exception_handler(Refused, _refused)
    app.add_exception_handler(Unanswered, _unanswered)
    app.add_exception_handler(RequestValidationError, _malformed)
    for kind in DATABASE_ERRORS:
        app.add_exception_handler(kind, _no_database)

    @app.get("/", include_in_schema=False, response_class=PlainTextResponse)
    async def front() -> str:
        return f"This is the API of QJS. Use it with the qjs command; {PREFIX}/openapi.json describes it.\n"

    return app
