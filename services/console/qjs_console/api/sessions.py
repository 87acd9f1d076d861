"""Routes for signing in and out."""

from typing import Annotated

from fastapi import APIRouter, Body, Depends, Header, Request, Response

from qjs_console import sessions
from qjs_console.api.access import PROOF, Anyone, Db, cookie_name
from qjs_console.requests import PlainText
from qjs_console.views import Done, View
from qjs_contracts.refusal import Forbidden
from qjs_contracts.statuses import Role

router = APIRouter(tags=["signing in"])


class SignInLink(View):
    path: str
    minutes: int


async def from_own_page(proof: Annotated[str, Header(alias=PROOF, description="Any value.")]) -> None:
    """A browser lets no other site set a header, so none can sign someone in under another name."""


def keep_session(request: Request, response: Response, session: str) -> None:
    response.set_cookie(
        cookie_name(request),
        session,
        max_age=int(sessions.SESSION_LASTS.total_seconds()),
        httponly=True,
        secure="https" in (request.url.scheme, request.headers.get("x-forwarded-proto")),
    )


@router.post("/sign-in-links", status_code=201)
async def issue_link(caller: Anyone, db: Db, user: Annotated[PlainText | None, Body(embed=True)] = None) -> SignInLink:
    """A link that signs the caller in, once. An administrator may make one for anybody."""
    if user is not None and user.casefold() != caller.key and not caller.role.covers(Role.ADMIN):
        raise Forbidden("only an administrator may make a link for another user.")
    # After the #, the code is in no server's log, and a mail filter that follows the link does not use it up.
    code = await sessions.issue_link(db, caller, user or caller.name)
    return SignInLink(path=f"/sign-in#{code}", minutes=sessions.LINK_LASTS.seconds // 60)


@router.post("/session/link", dependencies=[Depends(from_own_page)])
async def sign_in_by_link(
    db: Db, request: Request, response: Response, code: Annotated[str, Body(embed=True, max_length=200)]
) -> Done:
    keep_session(request, response, await sessions.sign_in_by_link(db, code))
    return Done(messages=[])


@router.delete("/session")
async def sign_out(caller: Anyone, db: Db, request: Request, response: Response) -> Done:
    await sessions.sign_out(db, request.cookies.get(cookie_name(request), ""))
    response.delete_cookie(cookie_name(request))
    return Done(messages=["You are signed out."])
