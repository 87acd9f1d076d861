"""Being signed in with a browser, and the one-time links that lead there."""

import hmac
import secrets
from datetime import timedelta

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.people import Caller, digest_of, find_person
from qjs_contracts.events import Event
from qjs_contracts.refusal import Forbidden
from qjs_contracts.statuses import Role
from qjs_infra.database import execute, fetch_one, fetch_value
from qjs_infra.transitions import log_event

SESSION_LASTS = timedelta(hours=24)
LINK_LASTS = timedelta(minutes=30)


def proof_of(session: str) -> str:
    """What a page sends with each action. Another site can have the cookie sent, but cannot read this."""
    return hmac.new(session.encode(errors="replace"), b"csrf", "sha256").hexdigest()


async def _open(db: AsyncConnection, key: str, *, is_link: bool) -> str:
    code = secrets.token_urlsafe(32)
    lapsed = "SELECT digest FROM session WHERE expires_at < qjs_now() FOR UPDATE SKIP LOCKED"
    await execute(db, f"DELETE FROM session WHERE digest IN ({lapsed})")
    await execute(
        db,
        "INSERT INTO session (digest, person_key, is_link, expires_at) VALUES (:digest, :key, :is_link, qjs_now() + :lasts)",
        digest=digest_of(code),
        key=key,
        is_link=is_link,
        lasts=LINK_LASTS if is_link else SESSION_LASTS,
    )
    return code


async def issue_link(db: AsyncConnection, caller: Caller, user: str) -> str:
    code = await _open(db, await find_person(db, user), is_link=True)
    await log_event(db, Event.USER_CHANGED, actor=caller.name, detail=f"a sign-in link was made for {user}")
    return code


async def sign_in(db: AsyncConnection, key: str, how: str) -> str:
    """A new session for someone who has shown who they are."""
    name = await fetch_value(db, "UPDATE person SET signed_in_at = qjs_now() WHERE key = :key RETURNING name", key=key)
    await log_event(db, Event.USER_SIGNED_IN, actor=name, detail=how)
    return await _open(db, key, is_link=False)


async def log_refusal(db: AsyncConnection, detail: str) -> None:
    """No user's name has brackets, so this is laid at nobody's door."""
    await log_event(db, Event.SIGN_IN_REFUSED, actor="(someone)", detail=detail)


async def sign_in_by_link(db: AsyncConnection, code: str) -> tuple[str, str]:
    """Whose it is, and their new session."""
    key = await fetch_value(
        db,
        "DELETE FROM session WHERE digest = :digest AND is_link AND expires_at > qjs_now() RETURNING person_key",
        digest=digest_of(code),
    )
    if key is None:
        raise Forbidden("this link has been used, or has expired. Ask an administrator for a new one.")
    return key, await sign_in(db, key, "with a one-time link")


async def sign_out(db: AsyncConnection, caller: Caller, session: str) -> None:
    if await execute(db, "DELETE FROM session WHERE digest = :digest", digest=digest_of(session)):
        await log_event(db, Event.USER_SIGNED_OUT, actor=caller.name)


async def caller_in(db: AsyncConnection, session: str) -> Caller | None:
    row = await fetch_one(
        db,
        """SELECT name, role FROM session JOIN person ON person.key = session.person_key
           WHERE digest = :digest AND NOT is_link AND expires_at > qjs_now()""",
        digest=digest_of(session),
    )
    return Caller(row.name, Role(row.role)) if row else None
