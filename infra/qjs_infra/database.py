"""Connections to PostgreSQL, and running SQL on them."""

import asyncio
import os
import re
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from typing import Any
from urllib.parse import urlsplit

import asyncpg
from pydantic_core import from_json, to_json
from sqlalchemy import Row, TextClause, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

Record = Row[*tuple[Any, ...]]

Holder = Callable[..., Awaitable[Any]]
"""Runs a statement on the connection that holds a lock, so it fails if the lock has been lost."""

DATABASE_ERRORS = (OSError, DBAPIError, PoolTimeout, asyncpg.PostgresError, asyncpg.InterfaceError)

_MOST_IN_USE = 15

# A process that freezes inside a transaction must not keep the others from their turn.
_SESSION = {"idle_in_transaction_session_timeout": "10s", "jit": "off", "timezone": "UTC"}

# The queue tables swing from empty to thousands of rows and back faster than their statistics follow, so the
# services' statements are planned once, and on their indexes.
BY_INDEX = {
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
}


def as_json(value: Any) -> str:
    return to_json(value).decode()


def session_name(service: str) -> str:
    """The application_name of this process's connections, by which others can see that it is still there."""
    return f"qjs {service} {os.getpid()}@{socket.gethostname()}"[:63]


@cache
def _servers(url: str) -> list[tuple[str, str]]:
    """Each host of a URL, with a URL of its own. One that has failed this process goes to the end."""
    parts = urlsplit(url)
    user, at, addresses = parts.netloc.rpartition("@")
    return [(address, parts._replace(netloc=user + at + address).geturl()) for address in addresses.split(",")]


@dataclass(frozen=True)
class Database:
    url: str = field(repr=False)
    service: str
    session: Mapping[str, str] = field(default_factory=dict)
    patience: float = 60
    kept: int = 5
    """Connections that an engine keeps open while it has no use for them."""

    async def connect(self) -> "asyncpg.Connection[Any]":
        settings = {**_SESSION, **self.session, "application_name": session_name(self.service)}
        connect = partial(asyncpg.connect, server_settings=settings, timeout=5, command_timeout=self.patience)
        if len(servers := _servers(self.url)) == 1:
            return await connect(self.url)
        # Given them all, the driver would settle for a standby, and spend its whole time on one that is silent.
        troubles = {}
        for address, url in list(servers):
            try:
                return await connect(url, target_session_attrs="primary")
            except BaseException as error:
                servers.sort(key=lambda server: server[0] == address)  # also when the caller has lost patience
                if not isinstance(error, (*DATABASE_ERRORS, asyncpg.TargetServerAttributeNotMatched)):
                    raise
                is_standby = isinstance(error, asyncpg.TargetServerAttributeNotMatched)
                troubles[address] = "it is a standby" if is_standby else describe(error)
        raise ConnectionError("; ".join(f"{address}: {trouble}" for address, trouble in sorted(troubles.items())))

    def engine(self, *, check: bool = False) -> AsyncEngine:
        """`check` tests each connection before use; a loop needs no such test, since it tries again."""
        return create_async_engine(
            "postgresql+asyncpg://",
            async_creator=self.connect,
            json_serializer=as_json,
            # Values in the parser's cache would outlive a large read, and each keep a megabyte from being given back.
            json_deserializer=partial(from_json, cache_strings="keys"),
            pool_size=self.kept,
            max_overflow=_MOST_IN_USE - self.kept,
            pool_pre_ping=check,
            pool_use_lifo=True,
            hide_parameters=True,
        )

    @asynccontextmanager
    async def exclusively(self, kind: int, number: int) -> AsyncIterator[Holder | None]:
        """None if another process has the thing. It is free again once this one dies or freezes."""
        connection, one_at_a_time = await self.connect(), asyncio.Lock()

        async def holder(sql: str, *values: Any) -> Any:
            async with one_at_a_time:
                return await connection.fetchval(sql, *values)

        async def show_life() -> None:
            while True:
                await asyncio.sleep(3)
                await holder("SELECT 1")

        pulse = asyncio.create_task(show_life())
        try:
            await holder("SET idle_session_timeout = '20s'")
            yield holder if await holder("SELECT pg_try_advisory_lock($1, $2)", kind, number % 2**31) else None
        finally:
            pulse.cancel()
            await asyncio.gather(pulse, return_exceptions=True)
            with suppress(*DATABASE_ERRORS):
                await connection.execute("SELECT pg_advisory_unlock_all()", timeout=2)
            connection.terminate()

    async def listen(self, wakers: Mapping[str, Callable[[], None]]) -> None:
        """Call a channel's waker on each notification, and on each reconnection, since some may have been missed."""
        closed = asyncio.Event()
        while True:
            with suppress(*DATABASE_ERRORS):
                connection = await self.connect()
                try:
                    closed.clear()
                    connection.add_termination_listener(lambda _: closed.set())
                    for channel, wake in wakers.items():
                        await connection.add_listener(channel, lambda *news: wakers[news[2]]())
                        wake()
                    while not closed.is_set():
                        with suppress(TimeoutError):
                            await asyncio.wait_for(closed.wait(), 30)
                        await connection.execute("SELECT 1", timeout=10)
                finally:
                    connection.terminate()
            await asyncio.sleep(0.5)


@cache
def _statement(sql: str) -> TextClause:
    return text(sql)


async def fetch(db: AsyncConnection, sql: str, /, **params: Any) -> Sequence[Record]:
    return (await db.execute(_statement(sql), params)).all()


async def fetch_one(db: AsyncConnection, sql: str, /, **params: Any) -> Record | None:
    return (await db.execute(_statement(sql), params)).first()


async def fetch_value(db: AsyncConnection, sql: str, /, **params: Any) -> Any:
    return (await db.execute(_statement(sql), params)).scalar()


async def fetch_column(db: AsyncConnection, sql: str, /, **params: Any) -> list[Any]:
    return list((await db.execute(_statement(sql), params)).scalars())


async def execute(db: AsyncConnection, sql: str, /, **params: Any) -> int:
    return (await db.execute(_statement(sql), params)).rowcount


async def database_time(db: AsyncConnection) -> datetime:
    now: datetime = await fetch_value(db, "SELECT qjs_now()")
    return now


async def take_turn(db: AsyncConnection) -> None:
    await execute(db, "SELECT qjs_take_turn()")


@asynccontextmanager
async def turn(engine: AsyncEngine) -> AsyncIterator[AsyncConnection]:
    """A transaction in which no tick, hold, release or change of definitions runs beside this one."""
    async with engine.begin() as db:
        await take_turn(db)
        yield db


def describe(error: BaseException) -> str:
    """An error in one line, without the statement that met it."""
    cause = getattr(error, "orig", None) or error
    line = str(cause).partition("\n")[0]
    # An expression's SQL has no other way to raise an error of its own than to misread a sentence.
    own = re.fullmatch(r'invalid input syntax for type boolean: "(.*)\."', line)
    return own[1] if own else line or type(cause).__name__


def _cause(error: BaseException) -> BaseException:
    return error.orig.__cause__ if isinstance(error, DBAPIError) and error.orig and error.orig.__cause__ else error


def is_outage(error: BaseException) -> bool:
    """The server or the way to it is gone, or short of something; trying again later may do."""
    if isinstance(error := _cause(error), asyncpg.PostgresError):
        return getattr(error, "sqlstate", "").startswith(("08", "53", "57P", "58", "25P03", "25P04"))
    gone = OSError | PoolTimeout | asyncpg.InterfaceError | asyncpg.InternalClientError
    return isinstance(error, gone) and not isinstance(error, ValueError)


def is_contention(error: BaseException) -> bool:
    """Someone else has, or has just changed, one of the rows."""
    return isinstance(_cause(error), asyncpg.TransactionRollbackError | asyncpg.LockNotAvailableError)
