"""The sign-in page, and the way to an identity provider and back."""

import re

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, RedirectResponse

from qjs_console import providers
from qjs_console.api.access import Db, Engine, Secrets, cookie_name
from qjs_console.api.sessions import is_secure, keep_cookie, keep_session
from qjs_console.pages.rendering import render
from qjs_infra.state import read_state

router = APIRouter()
_ATTEMPT = "attempt"
_CALLBACK = "/sign-in/callback"


def own_address(wanted: str) -> str:
    """Where to go after signing in: never to another site. Our scripts would fill in what is in braces."""
    return wanted if re.fullmatch(r"/(?![/\\])[!-z|~]{0,1500}", wanted) else "/"


@router.get("/sign-in")
async def sign_in(db: Db, then: str = "/") -> HTMLResponse:
    names = list((await read_state(db)).configuration.identity_providers)
    return HTMLResponse(render("sign_in.html", then=own_address(then), providers=names))


@router.get("/sign-in/with/{provider}")
async def leave(request: Request, engine: Engine, vault: Secrets, provider: str, then: str = "/") -> RedirectResponse:
    async with engine.connect() as db:
        public = (await read_state(db)).configuration.settings.public_url
    ours = public or str(request.base_url.replace(scheme="https" if is_secure(request) else "http"))
    address, attempt = await providers.begin(engine, vault, provider, ours.rstrip("/") + _CALLBACK, own_address(then))
    response = RedirectResponse(address, 303)
    keep_cookie(request, response, _ATTEMPT, attempt, providers.ATTEMPT_LASTS)
    return response


@router.get(_CALLBACK)
async def come_back(request: Request, engine: Engine, vault: Secrets) -> RedirectResponse:
    attempt = cookie_name(request, _ATTEMPT)
    session, then = await providers.finish(engine, vault, request.cookies.get(attempt, ""), request.query_params)
    response = RedirectResponse(then, 303)
    keep_session(request, response, session)
    response.delete_cookie(attempt)
    return response
