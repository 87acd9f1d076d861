"""Routes for users and tokens."""

from typing import Annotated

from fastapi import APIRouter, Body

from qjs_console import people
from qjs_console.api.access import Admin, Db, Editing, Id
from qjs_console.requests import PlainText
from qjs_console.views import Done, IssuedToken, Person, TokenView
from qjs_contracts.fields import Name
from qjs_contracts.statuses import Role

router = APIRouter(tags=["people"])


@router.get("/users")
async def users(caller: Admin, db: Db) -> list[Person]:
    return await people.list_people(db)


@router.put("/users/{name}")
async def set_user(caller: Admin, db: Editing, name: Name, role: Annotated[Role, Body(embed=True)]) -> Done:
    """Add a user, or change their role."""
    await people.set_person(db, caller, name, role)
    return Done(messages=[f"{name} has the role {role}."])


@router.delete("/users/{name}")
async def remove_user(caller: Admin, db: Editing, name: str) -> Done:
    await people.remove_person(db, caller, name)
    return Done(messages=[f"{name} is removed, with their tokens and LAN mail."])


@router.post("/users/{name}/tokens", status_code=201)
async def issue_token(
    caller: Admin, db: Db, name: str, label: Annotated[PlainText, Body(embed=True)] = ""
) -> IssuedToken:
    """The token is shown this once."""
    return await people.issue_token(db, caller, name, label)


@router.get("/tokens")
async def tokens(caller: Admin, db: Db) -> list[TokenView]:
    return await people.list_tokens(db)


@router.delete("/tokens/{token_id}")
async def revoke_token(caller: Admin, db: Editing, token_id: Id) -> Done:
    await people.revoke_token(db, caller, token_id)
    return Done(messages=[f"Token {token_id} is revoked."])
