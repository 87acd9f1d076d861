"""Users, their roles, and who is calling."""

import hashlib
from dataclasses import dataclass

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.views import Instant, View
from qjs_contracts.events import Event
from qjs_contracts.refusal import Conflict, Refused, Unknown
from qjs_contracts.scopes import Scope
from qjs_contracts.statuses import Role
from qjs_infra.database import execute, fetch, fetch_column, fetch_one, fetch_value
from qjs_infra.state import read_state
from qjs_infra.transitions import log_event

FIRST_ADMIN = "admin"
SHORTEST_TOKEN = 24
TOKEN_WORKS = "(revoked_at IS NULL AND coalesce(expires_at > qjs_now(), true))"

_PEOPLE = f"""
SELECT name, role, added_at, provider, signed_in_at, password IS NOT NULL AS has_password,
       (SELECT count(*) FROM token WHERE person_key = person.key AND {TOKEN_WORKS}) AS tokens
FROM person
"""


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    role: Role
    scope: Scope = Scope.FULL
    expires: bool = False

    @property
    def key(self) -> str:
        return self.name.casefold()

    def is_named_in(self, users: list[str]) -> bool:
        return self.key in map(str.casefold, users)


class Person(View):
    name: str
    role: Role
    provider: str | None
    has_password: bool
    tokens: int
    added_at: Instant
    signed_in_at: Instant | None


def digest_of(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


async def caller_of(db: AsyncConnection, token: str, *, acting: bool = False) -> Caller | None:
    """The role is what the token's scope leaves of it, so every check of a role heeds the scope."""
    row = await fetch_one(
        db,
        f"""SELECT name, role, scope, expires_at FROM token JOIN person ON person.key = token.person_key
            WHERE digest = :digest AND {TOKEN_WORKS}""",
        digest=digest_of(token),
    )
    if row is None:
        return None
    scope = Scope(row.scope)
    return Caller(row.name, scope.narrow(Role(row.role), acting=acting), scope, row.expires_at is not None)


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
    await execute(
        db,
        """INSERT INTO token (person_key, label, digest, issued_at)
           SELECT key, 'QJS_TOKEN of the console', :digest, qjs_now() FROM person
           WHERE role = 'admin' AND provider IS NULL ORDER BY added_at LIMIT 1 ON CONFLICT DO NOTHING""",
        digest=digest_of(token),
    )


async def read_person(db: AsyncConnection, name: str) -> Person:
    if (row := await fetch_one(db, f"{_PEOPLE} WHERE key = :key", key=name.casefold())) is None:
        raise Unknown("user", name, await fetch_column(db, "SELECT name FROM person LIMIT 1000"))
    return Person.model_validate(row)


async def find_person(db: AsyncConnection, name: str) -> str:
    return (await read_person(db, name)).name.casefold()


async def list_people(db: AsyncConnection, *, like: str = "", after: str = "", limit: int) -> list[Person]:
    sql = f"{_PEOPLE} WHERE key > :after AND strpos(key, :like) > 0 ORDER BY key LIMIT :limit"
    rows = await fetch(db, sql, after=after.casefold(), like=like.casefold(), limit=limit)
    return [Person.model_validate(row) for row in rows]


async def keep_an_admin(db: AsyncConnection) -> None:
    """`db` comes from `editing`. One who depends on a provider does not count, since it may fail, or demote them."""
    if not await fetch_value(
        db,
        """SELECT count(*) FROM person WHERE role = 'admin' AND provider IS NULL AND (password IS NOT NULL OR EXISTS (
               SELECT FROM token WHERE person_key = key AND scope = 'full' AND revoked_at IS NULL AND expires_at IS NULL))""",
    ):
        raise Refused("that would leave no administrator with a password or a lasting token. Set up another one first.")


async def end_sessions(db: AsyncConnection, key: str, *, but: str = "") -> None:
    """Their unused links too."""
    await execute(db, "DELETE FROM session WHERE person_key = :key AND digest <> :but", key=key, but=digest_of(but))


async def forget_sign_in(db: AsyncConnection, key: str) -> None:
    """Their password, which account at a provider is theirs, and their sessions."""
    await execute(db, "UPDATE person SET password = NULL, subject = NULL WHERE key = :key", key=key)
    await end_sessions(db, key)
    await keep_an_admin(db)


async def _provider_called(db: AsyncConnection, name: str) -> str:
    known = (await read_state(db)).configuration.identity_providers
    if (found := next((one for one in known if one.casefold() == name.casefold()), None)) is None:
        raise Unknown("identity provider", name, known)
    return found


async def set_person(
    db: AsyncConnection, actor: str, name: str, role: Role | None, provider: str | None, *, new: bool = False
) -> str:
    """`db` comes from `editing`. None leaves a part as it is, and an empty `provider` means none."""
    key = name.casefold()
    before = await fetch_one(db, "SELECT name, role, provider FROM person WHERE key = :key", key=key)
    if before and new:
        raise Conflict(f'a user is already called "{before.name}".')
    name, old_role, old_provider = before or (name, Role.USER, None)
    role, provider = role or old_role, old_provider if provider is None else provider or None
    if provider and provider != old_provider:
        provider = await _provider_called(db, provider)
    await execute(
        db,
        """INSERT INTO person (key, name, role, provider, added_at) VALUES (:key, :name, :role, :provider, qjs_now())
           ON CONFLICT (key) DO UPDATE SET role = excluded.role, provider = excluded.provider""",
        key=key,
        name=name,
        role=role,
        provider=provider,
    )
    if provider != old_provider:
        await forget_sign_in(db, key)
    await keep_an_admin(db)
    detail = f"{name} has the role {role}"
    if provider or old_provider:
        detail += f", and signs in with {provider or 'a password'}"
    await log_event(db, Event.USER_CHANGED, actor=actor, detail=detail)
    return detail


async def remove_person(db: AsyncConnection, caller: Caller, name: str) -> None:
    key = await find_person(db, name)
    await execute(db, "DELETE FROM person WHERE key = :key", key=key)
    await execute(db, "DELETE FROM lan_mail WHERE user_key = :key", key=key)
    await keep_an_admin(db)
    await log_event(db, Event.USER_CHANGED, actor=caller.name, detail=f"{name} was removed")
