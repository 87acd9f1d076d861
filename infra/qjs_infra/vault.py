"""Secrets, encrypted at rest with the installation's key."""

import hashlib
from base64 import urlsafe_b64encode
from contextlib import suppress
from datetime import timedelta

from cryptography.fernet import Fernet, InvalidToken
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.refusal import Refused
from qjs_infra.database import fetch

SHORTEST_KEY = 32


class Vault:
    def __init__(self, key: str) -> None:
        if len(key) < SHORTEST_KEY:
            raise Refused(f"QJS_SECRET_KEY must be {SHORTEST_KEY} or more random characters.")
        self._cipher = Fernet(urlsafe_b64encode(hashlib.sha256(key.encode()).digest()))

    def seal(self, value: str) -> str:
        return self._cipher.encrypt(value.encode()).decode()

    def open(self, name: str, sealed: str) -> str:
        try:
            return self._cipher.decrypt(sealed).decode()
        except InvalidToken:
            raise Refused(f'the secret "{name}" was stored with another QJS_SECRET_KEY than this service has') from None

    def open_if_fresh(self, sealed: str, age: timedelta) -> str | None:
        try:
            return self._cipher.decrypt(sealed, int(age.total_seconds())).decode()
        except (InvalidToken, ValueError):
            return None

    async def read_all(self, db: AsyncConnection) -> dict[str, str]:
        """Every secret that this key opens."""
        values = {}
        for name, sealed in await fetch(db, "SELECT name, sealed FROM secret"):
            with suppress(Refused):
                values[name] = self.open(name, sealed)
        return values
