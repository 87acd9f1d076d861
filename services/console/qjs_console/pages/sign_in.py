"""The sign-in page."""

import re

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from qjs_console.pages.rendering import render

router = APIRouter()


def own_address(wanted: str) -> str:
    """Where to go after signing in: never to another site."""
    return wanted if re.fullmatch(r"/(?![/\\])[!-~]*", wanted) else "/"


@router.get("/sign-in")
async def sign_in(then: str = "/") -> HTMLResponse:
    return HTMLResponse(render("sign_in.html", then=own_address(then)))
