"""What a route may ask for: the caller, with at least some role, and the database."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Annotated

from fastapi import Depends, HTTPException, Path, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_console.definitions.apply import editing
from qjs_console.people import Caller, caller_of
from qjs_contracts.refusal import Forbidden
from qjs_contracts.statuses import Role
from qjs_infra.database import turn
from qjs_infra.vault import Vault


async def _caller(
    request: Request, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
) -> Caller:
    async with request.app.state.engine.connect() as db:
        caller = await caller_of(db, bearer.credentials) if bearer else None
    if caller is None:
        raise HTTPException(401, "the token is missing, wrong or revoked.", {"WWW-Authenticate": "Bearer"})
    return caller


def _at_least(role: Role) -> Callable[[Caller], Awaitable[Caller]]:
    async def check(caller: Annotated[Caller, Depends(_caller)]) -> Caller:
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
Anyone = Annotated[Caller, Depends(_caller)]
Viewer = Annotated[Caller, Depends(_at_least(Role.VIEWER))]
Operator = Annotated[Caller, Depends(_at_least(Role.OPERATOR))]
Admin = Annotated[Caller, Depends(_at_least(Role.ADMIN))]

# With the function's scope, the commit comes before the answer.
Db = Annotated[AsyncConnection, Depends(_transaction, scope="function")]
Turn = Annotated[AsyncConnection, Depends(_turn, scope="function")]
Editing = Annotated[AsyncConnection, Depends(_editing, scope="function")]
Engine = Annotated[AsyncEngine, Depends(_engine)]
Secrets = Annotated[Vault, Depends(_vault)]

MOST_ID = 2**63 - 1
Id = Annotated[int, Path(ge=0, le=MOST_ID)]
MaybeId = Annotated[int | None, Query(ge=0, le=MOST_ID)]
Limit = Annotated[int, Query(ge=1, le=1_000_000)]
