"""Bringing a database up to this version: the tables through Alembic, then the routines, replaced whole."""

import hashlib
import re
from importlib.metadata import version
from importlib.resources import files
from typing import TYPE_CHECKING

from sqlalchemy import Connection
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_contracts.advisory_locks import Advisory
from qjs_contracts.refusal import Refused
from qjs_infra.database import as_json, execute, fetch_value

if TYPE_CHECKING:
    from alembic.config import Config

_PACKAGE = files("qjs_infra")

# A routine cannot be replaced by one with another result, and one with other arguments would stand beside it.
_DROP_ROUTINES = """
DO $$ DECLARE old regprocedure; BEGIN
    FOR old IN SELECT oid FROM pg_proc WHERE pronamespace = current_schema()::regnamespace
                   AND proname = ANY ('{%s}') AND prorettype <> 'trigger'::regtype
    LOOP EXECUTE 'DROP FUNCTION ' || old; END LOOP;
END $$;
"""


def _routines() -> str:
    return "\n".join(file.read_text() for file in sorted((_PACKAGE / "routines").iterdir(), key=lambda file: file.name))


def formats() -> list[str]:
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


def _release(stamp: str) -> list[int]:
    """The numbers of the release that a stamp begins with."""
    found = re.match(r"\d+(\.\d+)+", stamp)
    return [int(number) for number in found[0].split(".")] if found else []


async def _is_current(db: AsyncConnection, stamp: str) -> bool:
    if not await fetch_value(db, "SELECT to_regclass('qjs_version') IS NOT NULL"):
        return False
    # Asked first and alone, since in a newer format any other table may have changed.
    tables = await fetch_value(db, "SELECT version_num FROM qjs_version")
    if tables and tables not in formats():
        raise Refused(f"the database was written by a newer qjs (format {tables}). Upgrade this one.")
    # A release may change the routines alone, and a machine that was left behind must not put the old ones back.
    stored = await fetch_value(db, "SELECT routines FROM scheduler") or ""
    if _release(stored) > _release(stamp):
        raise Refused(f"the database was written by a newer qjs ({stored.split()[0]}). Upgrade this one.")
    return (tables, stored) == (formats()[-1], stamp)


async def ensure_schema(engine: AsyncEngine) -> bool:
    """Returns whether there was anything to do."""
    routines = _routines()
    stamp = f"{version('qjs')} {hashlib.sha256(routines.encode()).hexdigest()}"
    async with engine.begin() as db:
        await execute(db, f"SELECT pg_advisory_xact_lock({Advisory.SCHEMA})")
        if await _is_current(db, stamp):
            return False
        from tzlocal import get_localzone_name

        await execute(db, "SET LOCAL idle_in_transaction_session_timeout = '5min'")  # Alembic is slow to load
        await db.run_sync(_upgrade)
        driver = (await db.get_raw_connection()).driver_connection
        assert driver is not None
        await driver.execute(_DROP_ROUTINES % ",".join(re.findall(r"OR REPLACE FUNCTION (\w+)", routines)) + routines)
        if not await execute(db, "UPDATE scheduler SET routines = :stamp", stamp=stamp):
            await execute(
                db,
                "INSERT INTO scheduler (routines, configuration) VALUES (:stamp, :configuration)",
                stamp=stamp,
                configuration=as_json({"settings": {"zone": get_localzone_name() or "UTC"}}),
            )
    return True
