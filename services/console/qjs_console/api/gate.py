"""What holds for every request and every answer, whatever the route."""

from typing import Any

from fastapi import Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from qjs_console.api.access import NOT_KNOWN, identify

_MOST_BYTES = 128 * 1024 * 1024
_MOST_BYTES_UNSIGNED = 1024 * 1024
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; frame-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Problem(BaseModel):
    path: list[str | int]
    cause: str


class Refusal(BaseModel):
    detail: str
    problems: list[Problem] = Field([], description="For a definition, the keys at fault.")


# A refusal is JSON even where the route's own answer is not.
_AS_JSON = {"model": Refusal, "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Refusal"}}}}
REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": _AS_JSON | {"description": "Refused, and nothing was changed."},
    503: _AS_JSON | {"description": "The database, or a service that this needs, does not answer."},
}


def answer(status: int, detail: str) -> JSONResponse:
    return JSONResponse({"detail": detail}, status)


class Gate:
    """Turns away what must not be read in: a NUL in the address, or a body too large for whoever sends it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = await self._refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send_guarded)

    async def _refusal(self, request: Request) -> JSONResponse | None:
        if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
            return answer(422, "a NUL character cannot stand in a name.")
        if "transfer-encoding" in request.headers:
            return answer(411, "give the request's Content-Length.")
        size = int(request.headers.get("content-length", 0))
        if size > _MOST_BYTES:
            return answer(413, "a request may hold 128 MB at most.")
        if size > _MOST_BYTES_UNSIGNED and not await identify(request):
            return answer(401, NOT_KNOWN)
        return None
