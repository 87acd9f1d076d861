"""Users, their roles, and their tokens."""

import hashlib
import secrets
from dataclasses import dataclass

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.views import IssuedToken, Person, TokenView
from qjs_contracts.events import Event
from qjs_contracts.refusal import Refused, Unknown
from qjs_contracts.statuses import Role
from qjs_infra.database import execute, fetch, fetch_column, fetch_one, fetch_value
from qjs_infra.transitions import log_event

FIRST_ADMIN = "admin"
SHORTEST_TOKEN = 24


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    role: Role

    @property
    def key(self) -> str:
        return self.name.casefold()

    def is_named_in(self, users: list[str]) -> bool:
        return self.key in map(str.casefold, users)


def digest_of(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


async def caller_of(db: AsyncConnection, token: str) -> Caller | None:
    row = await fetch_one(
        db,
        """SELECT name, role FROM token JOIN person ON person.key = token.person_key
           WHERE digest = :digest AND revoked_at IS NULL""",
        digest=digest_of(token),
    )
    return Caller(row.name, Role(row.role)) if row else None


async def _keep_token(db: AsyncConnection, key: str, label: str, token: str) -> int:
    identity: int = await fetch_value(
        db,
        """INSERT INTO token (person_key, label, digest, issued_at) VALUES (:key, :label, :digest, qjs_now())
           ON CONFLICT DO NOTHING RETURNING id""",
        key=key,
        label=label,
        digest=digest_of(token),
    )
    return identity


async def admit_owner(db: AsyncConnection, token: str) -> None:
    """Whoever starts the console holds the database's credentials, so the token they give it is an administrator's.

    A token that is known already, or was revoked, stays as it is.
    """
    if len(token) < SHORTEST_TOKEN:
        raise Refused(f"QJS_TOKEN must be {SHORTEST_TOKEN} or more random characters.")
    await execute(
        db,
        """INSERT INTO person (key, name, role, added_at)
           SELECT :name, :name, 'admin', qjs_now() WHERE NOT EXISTS (SELECT FROM person) ON CONFLICT DO NOTHING""",
        name=FIRST_ADMIN,
    )
    owner = await fetch_value(db, "SELECT key FROM person WHERE role = 'admin' ORDER BY added_at LIMIT 1")
    await _keep_token(db, owner, "QJS_TOKEN of the console", token)


async def find_person(db: AsyncConnection, name: str) -> str:
    key = name.casefold()
    if not await fetch_value(db, "SELECT true FROM person WHERE key = :key", key=key):
        raise Unknown("user", name, await fetch_column(db, "SELECT name FROM person"))
    return key


async def list_people(db: AsyncConnection) -> list[Person]:
    return [Person.model_validate(row) for row in await fetch(db, "SELECT * FROM person ORDER BY key")]


async def _keep_an_admin(db: AsyncConnection) -> None:
    if not await fetch_value(
        db,
        """SELECT count(*) FROM person JOIN token ON token.person_key = person.key
           WHERE role = 'admin' AND revoked_at IS NULL""",
    ):
        raise Refused("that would leave no administrator with a token. Set up another one first.")


async def set_person(db: AsyncConnection, caller: Caller, name: str, role: Role) -> None:
    await execute(
        db,
        """INSERT INTO person (key, name, role, added_at) VALUES (:key, :name, :role, qjs_now())
           ON CONFLICT (key) DO UPDATE SET role = excluded.role""",
        key=name.casefold(),
        name=name,
        role=role,
    )
    await _keep_an_admin(db)
    await log_event(db, Event.USER_CHANGED, actor=caller.name, detail=f"{name} has the role {role}")


async def remove_person(db: AsyncConnection, caller: Caller, name: str) -> None:
    key = await find_person(db, name)
    await execute(db, "DELETE FROM person WHERE key = :key", key=key)
    await execute(db, "DELETE FROM lan_mail WHERE user_key = :key", key=key)
    await _keep_an_admin(db)
    await log_event(db, Event.USER_CHANGED, actor=caller.name, detail=f"{name} was removed")


async def issue_token(db: AsyncConnection, caller: Caller, user: str, label: str) -> IssuedToken:
    token = f"qjs_{secrets.token_urlsafe(32)}"
    identity = await _keep_token(db, await find_person(db, user), label, token)
    await log_event(db, Event.TOKEN_CHANGED, actor=caller.name, detail=f"token {identity} was issued to {user}")
    return IssuedToken(id=identity, token=token)


async def list_tokens(db: AsyncConnection) -> list[TokenView]:
    rows = await fetch(
        db, 'SELECT token.*, name AS "user" FROM token JOIN person ON person.key = token.person_key ORDER BY id'
    )
    return [TokenView.model_validate(row) for row in rows]


async def revoke_token(db: AsyncConnection, caller: Caller, identity: int) -> None:
    if not await execute(
        db, "UPDATE token SET revoked_at = coalesce(revoked_at, qjs_now()) WHERE id = :id", id=identity
    ):
        raise Unknown("token", str(identity))
    await _keep_an_admin(db)
    await log_event(db, Event.TOKEN_CHANGED, actor=caller.name, detail=f"token {identity} was revoked")
