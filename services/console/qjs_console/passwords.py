"""Passwords. No connection to the database is held while one is hashed."""

import asyncio
import hmac
import secrets
import unicodedata
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import BoundedSemaphore
from typing import TypeVar

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_console import guesses, sessions
from qjs_console.people import Caller, end_sessions, forget_sign_in, read_person
from qjs_contracts.events import Event
from qjs_contracts.refusal import Conflict, Forbidden, Refused, TooMany
from qjs_infra.database import execute, fetch_value
from qjs_infra.transitions import log_event

T = TypeVar("T")
SHORTEST, LONGEST = 12, 200
_STORED = "SELECT password FROM person WHERE key = :key"

# A hash takes 64 MB, so two are worked out at a time, and the line for them is short.
_WORKERS = ThreadPoolExecutor(2, "passwords")
_PLACES = BoundedSemaphore(32)


async def _in_turn(work: Callable[[], T]) -> T:
    if not _PLACES.acquire(blocking=False):
        raise TooMany("too many people are signing in at once. Try again in a moment.")
    job = _WORKERS.submit(work)
    job.add_done_callback(lambda _: _PLACES.release())
    return await asyncio.wrap_future(job)


def _typed(password: str) -> bytes:
    """Keyboards differ in how they write an accent."""
    return unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")


def _hash(password: str) -> str:
    from argon2 import PasswordHasher

    return PasswordHasher().hash(_typed(password))


def _matches(stored: str | None, password: str) -> bool:
    from argon2 import PasswordHasher, exceptions

    if stored is None:
        _hash(password)  # so that a name which nobody has takes as long
        return False
    try:
        return PasswordHasher().verify(stored, _typed(password))
    except exceptions.VerifyMismatchError:
        return False


def _mark(stored: str, nonce: str | None = None) -> str:
    """What a browser keeps to show that it once had this password right. A new password voids it."""
    nonce = nonce or secrets.token_urlsafe(12)
    return f"{nonce}.{hmac.new(stored.encode(), _typed(nonce), 'sha256').hexdigest()}"


async def _is_right(engine: AsyncEngine, stored: str | None, password: str, tallies: guesses.Tallies) -> bool:
    async with engine.connect() as db:
        await guesses.count_guess(db, tallies)
    if right := await _in_turn(lambda: _matches(stored, password)):
        async with engine.begin() as db:
            await guesses.uncount_guess(db, tallies)
    return right


async def sign_in(engine: AsyncEngine, name: str, password: str, address: str, mark: str) -> tuple[str, str]:
    """A new session, and the browser's new mark."""
    key = name.strip().casefold()
    async with engine.connect() as db:
        stored = await fetch_value(db, _STORED, key=key)
    known = stored and hmac.compare_digest(_typed(mark), _typed(_mark(stored, mark.partition(".")[0])))
    tallies = guesses.of_known(mark.partition(".")[0]) if known else guesses.of_strangers(key, address)
    right = await _is_right(engine, stored, password, tallies)
    async with engine.begin() as db:
        # A password that was changed meanwhile must not leave a session behind.
        if right and stored == await fetch_value(db, f"{_STORED} FOR NO KEY UPDATE", key=key):
            return await sessions.sign_in(db, key, f"with a password, from {address}"), _mark(stored)
        # What was typed as a name may be a password, so it is written down only if it is a name.
        whose = await fetch_value(db, "SELECT name FROM person WHERE key = :key", key=key) or "an unknown name"
        await sessions.log_refusal(db, f"a wrong password for {whose}, from {address}")
    raise Forbidden("the name or the password is wrong.")


def _check_new(name: str, password: str) -> None:
    if len(password) < SHORTEST:
        raise Refused(f"a password needs {SHORTEST} characters or more. A few unrelated words make a good one.")
    if len(set(password.casefold().replace(name.casefold(), ""))) < 5:
        raise Refused("that password is too easy to guess: it is mostly your name, or a few characters repeated.")


async def change(engine: AsyncEngine, caller: Caller, current: str, password: str, session: str) -> str:
    """Ends every session of theirs but this one. Returns the browser's new mark."""
    async with engine.connect() as db:
        provider = (await read_person(db, caller.name)).provider
        stored = await fetch_value(db, _STORED, key=caller.key)
    if provider:
        raise Refused(f"you sign in with {provider}, so you have no password here.")
    _check_new(caller.name, password)
    if stored and not await _is_right(engine, stored, current, guesses.of_known(f"as {caller.key}")):
        async with engine.begin() as db:
            await sessions.log_refusal(db, f"a wrong password for {caller.name}, given to change it")
        raise Forbidden("the current password is wrong. If it is forgotten, an administrator can reset it.")
    hashed = await _in_turn(lambda: _hash(password))
    async with engine.begin() as db:
        if not await execute(
            db,
            "UPDATE person SET password = :new WHERE key = :key AND password IS NOT DISTINCT FROM :old AND provider IS NULL",
            new=hashed,
            old=stored,
            key=caller.key,
        ):
            raise Conflict("your password has just been changed elsewhere. Nothing was saved.")
        await end_sessions(db, caller.key, but=session)
        await log_event(db, Event.USER_CHANGED, actor=caller.name, detail=f"{caller.name} set a new password")
    return _mark(hashed)


async def reset(db: AsyncConnection, caller: Caller, user: str) -> str:
    """`db` comes from `editing`. Returns the code of a link, after which they need no password to set one."""
    person = await read_person(db, user)
    await forget_sign_in(db, person.name.casefold())
    await log_event(db, Event.USER_CHANGED, actor=caller.name, detail=f"the sign-in of {person.name} was reset")
    return await sessions.issue_link(db, caller, person.name)
