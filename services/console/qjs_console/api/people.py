"""Routes for users and tokens."""

from typing import Annotated

from fastapi import APIRouter, Body

from qjs_console import people, tokens
from qjs_console.api.access import Admin, AdminInPerson, Anyone, Db, Editing, Id, InPerson, Limit
from qjs_console.fields import PlainText
from qjs_console.people import Person
from qjs_console.tokens import IssuedToken, TokenRequest, TokenView
from qjs_console.views import Done
from qjs_contracts.fields import Name
from qjs_contracts.statuses import Role

router = APIRouter(tags=["people"])


class Changed(Done):
    name: str


@router.get("/me")
async def me(caller: Anyone, db: Db) -> Person:
    return await people.read_person(db, caller.name)


@router.get("/users")
async def users(caller: Admin, db: Db, after: str = "", limit: Limit = 1000) -> list[Person]:
    """By name."""
    return await people.list_people(db, after=after, limit=limit)


@router.put("/users/{name}")
async def set_user(
    caller: Admin,
    db: Editing,
    name: Name,
    role: Annotated[Role | None, Body(description="By default as it was, or `user`.")] = None,
    provider: Annotated[PlainText | None, Body(description="What they sign in with. Empty for a password.")] = None,
    new: Annotated[bool, Body(description="Refuse a name that somebody has.")] = False,
) -> Changed:
    """Add a user, or change their role. A change of provider removes their password, and signs them out."""
    return Changed(name=name, messages=[f"{await people.set_person(db, caller.name, name, role, provider, new=new)}."])


@router.delete("/users/{name}")
async def remove_user(caller: Admin, db: Editing, name: str) -> Done:
    await people.remove_person(db, caller, name)
    return Done(messages=[f"{name} is removed, with their tokens and LAN mail."])


@router.post("/users/{name}/tokens", status_code=201)
async def issue_token(caller: AdminInPerson, db: Editing, name: str, asked: TokenRequest | None = None) -> IssuedToken:
    """The token is shown this once."""
    return await tokens.issue_token(db, caller, name, asked or TokenRequest())


@router.post("/tokens", status_code=201)
async def issue_own_token(caller: InPerson, db: Editing, asked: TokenRequest | None = None) -> IssuedToken:
    """One for the caller. It is shown this once."""
    return await tokens.issue_token(db, caller, caller.name, asked or TokenRequest())


@router.get("/tokens")
async def list_tokens(caller: Anyone, db: Db, limit: Limit = 1000) -> list[TokenView]:
    """The caller's or, for an administrator, everybody's. Those that work come first, and then the newest."""
    return await tokens.list_tokens(db, tokens.within_reach(caller), limit)


@router.delete("/tokens/{token_id}")
async def revoke_token(caller: InPerson, db: Editing, token_id: Id) -> Done:
    await tokens.revoke_token(db, caller, token_id)
    return Done(messages=[f"Token {token_id} is revoked."])
