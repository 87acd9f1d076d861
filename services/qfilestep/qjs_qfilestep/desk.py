"""What each part of the service works with: the scheduler's database, and the way to the firm's."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from sqlalchemy.ext.asyncio import AsyncEngine

from qjs_contracts.accounts import Accounts
from qjs_contracts.configuration import Configuration
from qjs_infra.database import Database
from qjs_infra.state import read_state
from qjs_infra.vault import Vault
from qjs_qfilestep.firm import Firm, Firms

BATCHES, ERRANDS = 7171011, 7171012


@dataclass(frozen=True)
class Desk:
    database: Database
    engine: AsyncEngine
    vault: Vault
    firms: Firms = field(default_factory=Firms)

    async def firm(
        self, accounts: Accounts, configuration: Configuration | None = None, sealed: Mapping[str, str] | None = None
    ) -> Firm:
        """By the connection as it is defined now, unless definitions that are not yet applied are given."""
        async with self.engine.connect() as db:
            configuration = configuration or (await read_state(db)).configuration
            secrets = await self.vault.read_all(db)
        secrets |= {name: self.vault.open(name, value) for name, value in (sealed or {}).items()}
        return self.firms.of(accounts, configuration, secrets)

    @asynccontextmanager
    async def exclusively(self, kind: int, number: int) -> AsyncIterator[bool]:
        """Whether this service, and no other, has the thing. It is free again once the service dies or freezes."""
        connection = await self.database.connect()

        async def show_life() -> None:
            while True:
                await asyncio.sleep(3)
                await connection.execute("SELECT 1")

        pulse = asyncio.create_task(show_life())
        try:
            await connection.execute("SET idle_session_timeout = '20s'")
            yield await connection.fetchval("SELECT pg_try_advisory_lock($1, $2)", kind, number % 2**31)
        finally:
            pulse.cancel()
            await asyncio.gather(pulse, connection.close(timeout=2), return_exceptions=True)
