"""The pages' place in the application: their routes, their assets, and the page of a refusal."""

from pathlib import Path
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from qjs_console.pages.rendering import render
from qjs_console.routers import routers_in

_HEADINGS = {403: "Not allowed", 404: "Not found", 503: "Not available just now"}


class _Assets(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        """A browser asks whether its copy is current, so an upgrade shows at once."""
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response


def add_pages(app: FastAPI) -> None:
    for router in routers_in("qjs_console.pages"):
        app.include_router(router, include_in_schema=False)
    app.mount("/static", _Assets(directory=Path(__file__).parents[1] / "static"))


def trouble_page(request: Request, status: int, detail: str) -> Response:
    if status == 401:
        wanted = request.scope["raw_path"].decode("latin-1") + (f"?{request.url.query}" if request.url.query else "")
        return RedirectResponse("/sign-in" + ("" if wanted == "/" else f"?{urlencode({'then': wanted})}"), 303)
    heading = _HEADINGS.get(status, "That did not work")
    return HTMLResponse(render("trouble.html", heading=heading, detail=detail), status)
