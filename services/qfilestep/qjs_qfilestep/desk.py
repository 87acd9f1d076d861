"""What each part of the service works with: the scheduler's database, and the way to the firm's."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sqlalchemy.ext.asyncio import AsyncEngine

from qjs_contracts.accounts import Accounts
from qjs_contracts.configuration import Configuration
from qjs_infra.database import Database
from qjs_infra.state import read_state
from qjs_infra.vault import Vault
from qjs_qfilestep.firm import Firm, Firms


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
