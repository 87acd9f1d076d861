"""The web application: its routes, and how a refusal becomes an answer."""

import re
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from sqlalchemy.ext.asyncio import AsyncEngine
from starlette.exceptions import HTTPException

from qjs_console.api import downloads
from qjs_console.api.gate import REFUSALS, Gate
from qjs_console.errands import Unanswered
from qjs_console.fixes import Stuck
from qjs_console.floods import Lines
from qjs_console.pages.site import add_pages, trouble_page
from qjs_console.routers import routers_in
from qjs_contracts.refusal import Conflict, Forbidden, Placed, Refused, TooMany, Unknown
from qjs_infra.database import DATABASE_ERRORS, describe
from qjs_infra.logs import log
from qjs_infra.vault import Vault

PREFIX = "/api/v1"
_STATUSES = {Unknown: 404, Forbidden: 403, Conflict: 409}


def _answer(request: Request, status: int, detail: str, problems: list[Placed] | None = None) -> Response:
    """A page for a browser that asked for one, and otherwise JSON."""
    detail = detail.encode(errors="replace").decode()
    if "text/html" in request.headers.get("accept", "") and request.method == "GET":
        return trouble_page(request, status, detail)
    placed = {"problems": [{"path": one.path, "cause": one.cause} for one in problems]} if problems else {}
    return JSONResponse({"detail": detail, **placed}, status)


async def _refused(request: Request, error: Exception) -> Response:
    assert isinstance(error, Refused)
    if isinstance(error, TooMany):
        return JSONResponse({"detail": str(error)}, 429, {"Retry-After": "5"})
    if isinstance(error, Stuck):
        actions = [action.model_dump() for action in error.actions]
        return JSONResponse({"detail": str(error), "cause": error.cause, "actions": actions}, 422)
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 422)
    return _answer(request, status, str(error), [one for one in error.problems if isinstance(one, Placed)])


async def _malformed(request: Request, error: Exception) -> Response:
    """Unlike the default, this never repeats the input, which may be a secret."""
    assert isinstance(error, RequestValidationError)
    faults = (
        f"{'.'.join(map(str, fault['loc'][1:])) or 'body'}: {fault['msg'].removeprefix('Value error, ')}"
        for fault in error.errors()
    )
    return _answer(request, 422, "\n".join(faults))


async def _turned_away(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    response = _answer(request, error.status_code, error.detail)
    response.headers.update(error.headers or {})
    return response


async def _unanswered(request: Request, error: Exception) -> Response:
    return _answer(request, 503, str(error))


async def _no_database(request: Request, error: Exception) -> Response:
    if re.search(r'encoding "UTF8": 0x00|unsupported Unicode escape|surrogates not allowed', describe(error)):
        return _answer(request, 422, "text cannot hold a NUL, or half of a Unicode character.")
    log.error("a request failed in the database", error=describe(error))
    return _answer(request, 503, f"the database did not carry this out: {describe(error)}")


def build_app(engine: AsyncEngine, vault: Vault) -> FastAPI:
    app = FastAPI(
        title="QJS", version=version("qjs"), openapi_url=f"{PREFIX}/openapi.json", docs_url=None, redoc_url=None
    )
    app.state.engine, app.state.vault, app.state.lines = engine, vault, Lines()
    app.router.responses = REFUSALS
    for router in routers_in("qjs_console.api"):
        app.include_router(router, prefix=PREFIX)
    app.include_router(downloads.links)
    add_pages(app)
    app.add_middleware(Gate)
    app.add_exception_handler(Refused, _refused)
    app.add_exception_handler(Unanswered, _unanswered)
    app.add_exception_handler(RequestValidationError, _malformed)
    app.add_exception_handler(HTTPException, _turned_away)
    for kind in DATABASE_ERRORS:
        app.add_exception_handler(kind, _no_database)
    return app
