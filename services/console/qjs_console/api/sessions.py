"""Routes for signing in and out, and for passwords."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Body, Depends, Header, Request, Response

from qjs_console import passwords, sessions
from qjs_console.api.access import PROOF, AdminInPerson, Anyone, Db, Editing, Engine, InPerson, cookie_name
from qjs_console.fields import PlainText
from qjs_console.people import read_person
from qjs_console.views import Done, View
from qjs_contracts.refusal import Forbidden
from qjs_contracts.statuses import Role
from qjs_infra.state import read_state

router = APIRouter(tags=["signing in"])
Password = Annotated[str, Body(max_length=passwords.LONGEST)]
_MARK = "known"
_MARK_LASTS = timedelta(days=365)


class SignInLink(View):
    path: str
    minutes: int
    public_url: str | None


async def from_own_page(proof: Annotated[str, Header(alias=PROOF, description="Any value.")]) -> None:
    """A browser lets no other site set a header, so none can sign someone in under another name."""


def is_secure(request: Request) -> bool:
    return "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))


def keep_cookie(request: Request, response: Response, kind: str, value: str, lasts: timedelta) -> None:
    name, seconds = cookie_name(request, kind), int(lasts.total_seconds())
    response.set_cookie(name, value, max_age=seconds, httponly=True, samesite="lax", secure=is_secure(request))


def keep_session(request: Request, response: Response, session: str) -> None:
    keep_cookie(request, response, "session", session, sessions.SESSION_LASTS)


async def _link(db: Db, code: str, then: str = "") -> SignInLink:
    """After the #, the code is in no server's log, and a mail filter that follows the link does not use it up."""
    return SignInLink(
        path=f"/sign-in{then and f'?then={then}'}#{code}",
        minutes=sessions.LINK_LASTS.seconds // 60,
        public_url=(await read_state(db)).configuration.settings.public_url,
    )


@router.post("/sign-in-links", status_code=201)
async def issue_link(
    caller: InPerson, db: Db, user: Annotated[PlainText | None, Body(embed=True)] = None
) -> SignInLink:
    """A link that signs the caller in, once. An administrator may make one for anybody."""
    user = user or caller.name
    if user.casefold() != caller.key and not caller.role.covers(Role.ADMIN):
        raise Forbidden("only an administrator may make a link for another user.")
    return await _link(db, await sessions.issue_link(db, caller, user))


@router.post("/users/{name}/reset", status_code=201)
async def reset(caller: AdminInPerson, db: Editing, name: str) -> SignInLink:
    """Remove their password and sign them out. With the link, they set a new one. Their tokens stay."""
    return await _link(db, await passwords.reset(db, caller, name), "/me")


@router.put("/me/password")
async def set_password(
    caller: InPerson, engine: Engine, request: Request, response: Response, password: Password, current: Password = ""
) -> Done:
    """`current` is needed if there is one."""
    mark = await passwords.change(engine, caller, current, password, request.cookies.get(cookie_name(request), ""))
    keep_cookie(request, response, _MARK, mark, _MARK_LASTS)
    return Done(messages=["Your password is set, and you are signed out everywhere else."])


@router.post("/session", dependencies=[Depends(from_own_page)])
async def sign_in(
    engine: Engine, request: Request, response: Response, name: Annotated[PlainText, Body()], password: Password
) -> Done:
    """After a few wrong passwords the answer is 429, for a minute at most."""
    address, mark = request.client.host if request.client else "", request.cookies.get(cookie_name(request, _MARK), "")
    session, mark = await passwords.sign_in(engine, name, password, address[:60], mark)
    keep_session(request, response, session)
    keep_cookie(request, response, _MARK, mark, _MARK_LASTS)
    return Done(messages=[])


@router.post("/session/link", dependencies=[Depends(from_own_page)])
async def sign_in_by_link(
    db: Db, request: Request, response: Response, code: Annotated[str, Body(embed=True, max_length=200)]
) -> Done:
    key, session = await sessions.sign_in_by_link(db, code)
    keep_session(request, response, session)
    person = await read_person(db, key)
    hint = "You have no password yet. To set one, choose your name in the menu."
    return Done(messages=[] if person.has_password or person.provider else [hint])


@router.delete("/session")
async def sign_out(caller: Anyone, db: Db, request: Request, response: Response) -> Done:
    await sessions.sign_out(db, caller, request.cookies.get(cookie_name(request), ""))
    response.delete_cookie(cookie_name(request))
    return Done(messages=["You are signed out."])
