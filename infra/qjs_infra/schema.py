"""Bringing a database up to this version: the tables through Alembic, then the routines, replaced whole."""

import hashlib
from importlib.resources import files
from typing import TYPE_CHECKING

from sqlalchemy import Connection
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_contracts.refusal import Refused
from qjs_infra.database import as_json, execute, fetch_one, fetch_value

if TYPE_CHECKING:
    from alembic.config import Config

_PACKAGE = files("qjs_infra")


def _routines() -> str:
    return "\n".join(file.read_text() for file in sorted((_PACKAGE / "routines").iterdir(), key=lambda file: file.name))


def _versions() -> list[str]:
    """Each migration's file begins with its number, which is its revision."""
    return sorted(file.name[:4] for file in (_PACKAGE / "migrations" / "versions").iterdir() if file.name[:4].isdigit())


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "qjs_infra:migrations")
    return config


def _upgrade(connection: Connection) -> None:
    from alembic import command

    command.upgrade(alembic_config(connection), "head")


async def _is_current(db: AsyncConnection, digest: str) -> bool:
    if not await fetch_value(db, "SELECT to_regclass('qjs_version') IS NOT NULL"):
        return False
    stored = await fetch_one(db, "SELECT version_num, routines FROM qjs_version, scheduler")
    if stored and stored.version_num not in _versions():
        raise Refused(f"the database was written by a newer qjs (format {stored.version_num}). Upgrade this one.")
    return stored == (_versions()[-1], digest)


async def ensure_schema(engine: AsyncEngine) -> None:
    routines = _routines()
    digest = hashlib.sha256(routines.encode()).hexdigest()
    async with engine.begin() as db:
        await execute(db, "SELECT pg_advisory_xact_lock(7171000)")
        if await _is_current(db, digest):
            return
        from tzlocal import get_localzone_name

        await db.run_sync(_upgrade)
        driver = (await db.get_raw_connection()).driver_connection
        assert driver is not None
        await driver.execute(routines)
        if not await execute(db, "UPDATE scheduler SET routines = :digest", digest=digest):
            await execute(
                db,
                "INSERT INTO scheduler (routines, configuration) VALUES (:digest, :configuration)",
                digest=digest,
                configuration=as_json({"settings": {"zone": get_localzone_name() or "UTC"}}),
            )
