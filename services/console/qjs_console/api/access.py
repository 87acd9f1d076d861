"""What a route may ask for: the caller, with at least some role, and the database.

A token's scope is enforced here alone. What a route needs follows from the role that it asks for, and its method.
"""

import hmac
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Annotated

from fastapi import Depends, HTTPException, Path, Query, Request
from fastapi.security import HTTPBearer
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_console.definitions.apply import editing
from qjs_console.fields import MOST_ID
from qjs_console.people import Caller, caller_of
from qjs_console.sessions import caller_in, proof_of
from qjs_contracts.refusal import Forbidden
from qjs_contracts.scopes import Scope, scope_for
from qjs_contracts.statuses import Role
from qjs_infra.database import turn
from qjs_infra.vault import Vault

PROOF = "QJS-Proof"
NOT_KNOWN = "the token is missing, wrong, expired or revoked, or you have been signed out."
_BEARER = HTTPBearer(auto_error=False)


def cookie_name(request: Request, kind: str = "session") -> str:
    """A browser shares cookies between the ports of a host, and so between installations."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"qjs-{kind}-{port}" if port.isascii() and port.isdigit() else f"qjs-{kind}"


def _acts(request: Request) -> bool:
    return request.method not in ("GET", "HEAD")


async def identify(request: Request) -> Caller | None:
    """By the token or, with none, by the session. Anything but a GET must then come from one of our pages."""
    bearer, session = await _BEARER(request), request.cookies.get(cookie_name(request))
    proof = request.headers.get(PROOF, "").encode()
    if not bearer and not (session and (not _acts(request) or hmac.compare_digest(proof, proof_of(session).encode()))):
        return None
    async with request.app.state.engine.connect() as db:
        if bearer:
            return await caller_of(db, bearer.credentials, acting=_acts(request))
        return await caller_in(db, session or "")


async def _caller(request: Request, _: Annotated[object, Depends(_BEARER)]) -> Caller:
    if (caller := await identify(request)) is None:
        raise HTTPException(401, NOT_KNOWN, {"WWW-Authenticate": "Bearer"})
    return caller


def _at_least(role: Role, *, in_person: bool = False) -> Callable[[Request, Caller], Awaitable[Caller]]:
    async def check(request: Request, caller: Annotated[Caller, Depends(_caller)]) -> Caller:
        needed = Scope.FULL if in_person else scope_for(role, acting=_acts(request))
        if not caller.scope.covers(needed):
            raise Forbidden(f"this needs a token with the scope {needed}, and this one has the scope {caller.scope}.")
        if in_person and caller.expires:
            raise Forbidden("a token that expires cannot deal with passwords, tokens or sign-in links.")
        if not caller.role.covers(role):
            raise Forbidden(f"this needs the role {role}, and {caller.name} has the role {caller.role}.")
        return caller

    return check


async def _transaction(request: Request) -> AsyncIterator[AsyncConnection]:
    async with request.app.state.engine.begin() as db:
        yield db


async def _turn(request: Request) -> AsyncIterator[AsyncConnection]:
    async with turn(request.app.state.engine) as db:
        yield db


async def _turn_in_line(
    request: Request, caller: Annotated[Caller, Depends(_caller)]
) -> AsyncIterator[AsyncConnection]:
    async with request.app.state.lines.of(caller), turn(request.app.state.engine) as db:
        yield db


async def _editing(request: Request) -> AsyncIterator[AsyncConnection]:
    async with editing(request.app.state.engine) as db:
        yield db


async def _engine(request: Request) -> AsyncEngine:
    engine: AsyncEngine = request.app.state.engine
    return engine


async def _vault(request: Request) -> Vault:
    vault: Vault = request.app.state.vault
    return vault


# The caller stands first among a route's parameters, so that nobody unknown ever takes the turn.
Anyone = Annotated[Caller, Depends(_at_least(Role.USER))]
Viewer = Annotated[Caller, Depends(_at_least(Role.VIEWER))]
Operator = Annotated[Caller, Depends(_at_least(Role.OPERATOR))]
Admin = Annotated[Caller, Depends(_at_least(Role.ADMIN))]
# For whatever hands out a way in, which would otherwise be wider than the caller's token, or outlast it.
InPerson = Annotated[Caller, Depends(_at_least(Role.USER, in_person=True))]
AdminInPerson = Annotated[Caller, Depends(_at_least(Role.ADMIN, in_person=True))]

# With the function's scope, the commit comes before the answer.
Db = Annotated[AsyncConnection, Depends(_transaction, scope="function")]
Turn = Annotated[AsyncConnection, Depends(_turn, scope="function")]
TurnInLine = Annotated[AsyncConnection, Depends(_turn_in_line, scope="function")]
Editing = Annotated[AsyncConnection, Depends(_editing, scope="function")]
Engine = Annotated[AsyncEngine, Depends(_engine)]
Secrets = Annotated[Vault, Depends(_vault)]

Id = Annotated[int, Path(ge=0, le=MOST_ID)]
MaybeId = Annotated[int | None, Query(ge=0, le=MOST_ID)]
Limit = Annotated[int, Query(ge=1, le=1_000_000)]
