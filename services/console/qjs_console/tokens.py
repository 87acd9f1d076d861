"""Tokens for the command and the API."""

import secrets
from datetime import timedelta

from pydantic import BaseModel, ConfigDict, Field, field_validator
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.fields import NO_NUL
from qjs_console.people import TOKEN_WORKS, Caller, digest_of, keep_an_admin, read_person
from qjs_console.views import Instant, View
from qjs_contracts.events import Event
from qjs_contracts.fields import Duration
from qjs_contracts.refusal import Refused, Unknown
from qjs_contracts.scopes import Scope
from qjs_contracts.statuses import Role
from qjs_infra.database import fetch, fetch_one, fetch_value
from qjs_infra.transitions import log_event

MOST_TOKENS = 100


class TokenRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    label: str = Field("", max_length=200, pattern=NO_NUL, description="What it is for.")
    scope: Scope = Scope.FULL
    expires_in: Duration | None = Field(None, description="Such as 90d. By default it lasts until it is revoked.")

    @field_validator("expires_in")
    @classmethod
    def _is_a_lifetime(cls, given: timedelta | None) -> timedelta | None:
        if given is not None and not timedelta(minutes=1) <= given <= timedelta(days=3650):
            raise ValueError("give between 1m and 3650d")
        return given


class TokenView(View):
    id: int
    user: str
    label: str
    scope: Scope
    works: bool
    issued_at: Instant
    expires_at: Instant | None
    revoked_at: Instant | None


class IssuedToken(View):
    id: int
    token: str
    scope: Scope
    expires_at: Instant | None


async def issue_token(db: AsyncConnection, caller: Caller, user: str, asked: TokenRequest) -> IssuedToken:
    """`db` comes from `editing`."""
    person, token = await read_person(db, user), f"qjs_{secrets.token_urlsafe(32)}"
    if not asked.scope.suits(person.role):
        raise Refused(f"the scope {asked.scope} is more than {person.name} may do with the role {person.role}.")
    if person.tokens >= MOST_TOKENS:
        raise Refused(f"{person.name} has {MOST_TOKENS} tokens, which is the most. Revoke one first.")
    made = await fetch_one(
        db,
        """INSERT INTO token (person_key, label, digest, scope, issued_at, expires_at)
           VALUES (:key, :label, :digest, :scope, qjs_now(), qjs_now() + :lasts) RETURNING id, expires_at""",
        key=person.name.casefold(),
        label=asked.label,
        digest=digest_of(token),
        scope=asked.scope,
        lasts=asked.expires_in,
    )
    assert made
    detail = f"token {made.id} was issued to {person.name}, with the scope {asked.scope}"
    await log_event(db, Event.TOKEN_CHANGED, actor=caller.name, detail=detail)
    return IssuedToken(id=made.id, token=token, scope=asked.scope, expires_at=made.expires_at)


def within_reach(caller: Caller) -> str | None:
    """Whose tokens the caller may see and revoke. None means everybody's."""
    return None if caller.role.covers(Role.ADMIN) else caller.key


async def list_tokens(db: AsyncConnection, key: str | None, limit: int) -> list[TokenView]:
    """Those that work come first, and then the newest."""
    rows = await fetch(
        db,
        f"""SELECT token.*, name AS "user", {TOKEN_WORKS} AS works FROM token JOIN person ON person.key = person_key
            {"" if key is None else "WHERE person_key = :key"} ORDER BY works DESC, id DESC LIMIT :limit""",
        key=key,
        limit=limit,
    )
    return [TokenView.model_validate(row) for row in rows]


async def revoke_token(db: AsyncConnection, caller: Caller, identity: int) -> None:
    """`db` comes from `editing`."""
    owner = await fetch_value(
        db,
        """UPDATE token SET revoked_at = coalesce(revoked_at, qjs_now()) FROM person
           WHERE id = :id AND key = person_key AND key = coalesce(:key, key) RETURNING name""",
        id=identity,
        key=within_reach(caller),
    )
    if owner is None:
        raise Unknown("token", str(identity))
    await keep_an_admin(db)
    await log_event(db, Event.TOKEN_CHANGED, actor=caller.name, detail=f"token {identity} of {owner} was revoked")
