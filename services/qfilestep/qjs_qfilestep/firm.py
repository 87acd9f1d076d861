"""The firm's own database: connections to it, and the `qjs` schema that holds the ledger."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

import asyncpg
from sqlalchemy import NullPool
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from qjs_contracts.accounts import Accounts
from qjs_contracts.advisory_locks import Advisory
from qjs_contracts.configuration import Configuration
from qjs_contracts.refusal import Refused, Unknown
from qjs_infra.database import session_name

if TYPE_CHECKING:
    Connection = asyncpg.Connection[asyncpg.Record] | asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
else:
    Connection = asyncpg.Connection

LEDGER_FORMAT = 1

# Values go through the ledger as text, so their spelling must not depend on the server's settings.
_SESSION = {"jit": "off", "datestyle": "ISO, MDY", "extra_float_digits": "3", "standard_conforming_strings": "on"}


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class Firm:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._pool: asyncpg.Pool[asyncpg.Record] | None = None
        # One for all batches: SQLAlchemy keeps half a megabyte for each engine that has reflected.
        self._engine = create_async_engine("postgresql+asyncpg://", async_creator=self.connect, poolclass=NullPool)

    async def connect(self) -> "asyncpg.Connection[asyncpg.Record]":
        """A connection of the caller's own."""
        connection: asyncpg.Connection[asyncpg.Record] = await asyncpg.connect(**self._options)
        return connection

    @asynccontextmanager
    async def acquire(self) -> AsyncIterator[Connection]:
        if self._pool is None:
            self._pool = await asyncpg.create_pool(
                min_size=0, max_size=32, max_inactive_connection_lifetime=60, **self._options
            )
        async with self._pool.acquire() as connection:
            yield connection

    @asynccontextmanager
    async def reflecting(self) -> AsyncIterator[AsyncConnection]:
        async with self._engine.connect() as db:
            yield db

    async def close(self) -> None:
        if self._pool:
            self._pool.terminate()


class Firms:
    """One `Firm` for each way of connecting that has been asked for."""

    def __init__(self) -> None:
        self._firms: dict[str, Firm] = {}

    def of(self, accounts: Accounts, configuration: Configuration, secrets: Mapping[str, str]) -> Firm:
        if accounts.connection not in configuration.connections:
            raise Unknown("connection", accounts.connection, configuration.connections)
        connection = configuration.connections[accounts.connection]
        user, password = connection.credentials(secrets)
        settings = _SESSION | {"application_name": session_name("qfilestep")}
        address = connection.address(secrets)._replace(scheme="postgresql")
        if connection.ca_file:
            query = filter(None, [address.query, urlencode({"sslrootcert": connection.ca_file})])
            address = address._replace(query="&".join(query))
        options = {
            "dsn": address.geturl(),
            "user": user or None,
            "password": password or None,
            "timeout": 10,
            "statement_cache_size": 10_000,  # a thousand rules are a few thousand statements
            "max_cacheable_statement_size": 0,
            "server_settings": settings
            | ({"search_path": f"{quoted(accounts.schema_)}, public"} if accounts.schema_ else {}),
        }
        if (way := repr(options)) not in self._firms:
            self._firms[way] = Firm(options)
        return self._firms[way]

    async def close(self) -> None:
        for firm in self._firms.values():
            await firm.close()


async def has_ledger(firm: Connection) -> bool:
    if not await firm.fetchval("SELECT to_regclass('qjs.ledger_format') IS NOT NULL"):
        return False
    if (found := await firm.fetchval("SELECT max(number) FROM qjs.ledger_format")) > LEDGER_FORMAT:
        raise Refused(f"the firm's ledger was written by a newer qjs (format {found}). Upgrade this one.")
    return True


async def ensure_ledger(firm: Connection) -> None:
    if await has_ledger(firm):
        return
    async with firm.transaction():
        await firm.execute(f"SELECT pg_advisory_xact_lock({Advisory.FIRM_SCHEMA})")
        if await firm.fetchval(
            "SELECT count(*) FROM pg_tables WHERE (schemaname, tablename) = ('qjs', 'ledger_format')"
        ):
            return
        user = quoted(await firm.fetchval("SELECT current_user"))
        try:
            await firm.execute((files("qjs_qfilestep") / "ledger.sql").read_text())
        except asyncpg.InsufficientPrivilegeError:
            raise Refused(
                f"the ledger needs a schema in the firm's database. Have its owner run: CREATE SCHEMA qjs AUTHORIZATION {user}"
            ) from None
