"""Backing up the scheduler's database while it is in use, and the pause in which a restored one begins."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from importlib.metadata import version
from typing import Any

import asyncpg
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.refusal import Refused
from qjs_infra.backup_file import END_OF_TABLE, FIRST_LINE, Manifest, frames
from qjs_infra.database import Database, fetch_value
from qjs_infra.schema import formats
from qjs_infra.state import SCHEDULER

RESTORE = "(restore)"
"""Who has paused a restored scheduler. No user can have this name."""

# A sign-in that has been ended must not come back, and whoever asked for an errand has gone.
_NOT_KEPT = ("session", "errand")
_A_DAY = 86_400
_SESSION = {"idle_in_transaction_session_timeout": "10min", "statement_timeout": "0"}


async def is_freshly_restored(db: AsyncConnection) -> bool:
    """Nobody has resumed it since the restore."""
    return bool(await fetch_value(db, "SELECT actor = :by FROM switch WHERE name = :name", by=RESTORE, name=SCHEDULER))


def stored_columns() -> dict[str, list[str]]:
    """By table, each after those that it refers to."""
    from qjs_infra.tables import metadata

    return {
        table.name: [column.name for column in table.columns if column.computed is None]
        for table in metadata.sorted_tables
    }


def numbered_tables() -> list[str]:
    from qjs_infra.tables import metadata

    return [name for name, table in metadata.tables.items() if "id" in table.c and table.c.id.identity is not None]


def for_copying(database: Database) -> Database:
    return Database(database.url, database.service, _SESSION, _A_DAY)


async def _write(connection: "asyncpg.Connection[Any]", write: Callable[[bytes], Awaitable[None]]) -> None:
    async def framed(data: bytes) -> None:
        for frame in frames(data):
            await write(frame)

    tables = {name: columns for name, columns in stored_columns().items() if name not in _NOT_KEPT}
    if not await connection.fetchval("SELECT to_regclass('qjs_version') IS NOT NULL"):
        raise Refused("this database holds no installation of qjs.")
    if (found := await connection.fetchval("SELECT version_num FROM qjs_version")) != formats()[-1]:
        raise Refused(
            f"the database has format {found}, and this qjs has {formats()[-1]}. Use the qjs that runs on it."
        )
    await connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    # Before the snapshot is taken, which would find a table empty if a restore came in between.
    await connection.execute(f"""LOCK "{'", "'.join(tables)}" IN ACCESS SHARE MODE""")
    installation, now = await connection.fetchval("SELECT (installation, qjs_now()) FROM scheduler")
    last_ids = await connection.fetch(
        "SELECT name, coalesce(pg_sequence_last_value(pg_get_serial_sequence(name, 'id')), 0) FROM unnest($1::text[]) name",
        numbered_tables(),
    )
    manifest = Manifest(
        installation=installation,
        made_at=now,
        release=version("qjs"),
        format=found,
        tables=tables,
        last_ids={row[0]: row[1] for row in last_ids},
    )
    await write(FIRST_LINE)
    await framed(manifest.model_dump_json().encode())
    for name, columns in tables.items():
        await connection.copy_from_table(name, columns=columns, output=framed, format="binary")
        await write(END_OF_TABLE)


async def backup_stream(database: Database) -> AsyncGenerator[bytes, None]:
    """Every table as it stood at one instant. It goes at its reader's pace, and one that fails never gets its end."""
    from isal import isal_zlib

    packer, ready = isal_zlib.compressobj(1, wbits=31), asyncio.Queue[bytes | Exception | None](4)

    async def write(data: bytes) -> None:
        if packed := packer.compress(data):
            await ready.put(packed)

    async def copy() -> None:
        try:
            await _write(connection, write)
        except Exception as error:
            await ready.put(error)
        else:
            await ready.put(None)

    connection = await for_copying(database).connect()
    copying = asyncio.create_task(copy())
    try:
        while (part := await ready.get()) is not None:
            if isinstance(part, Exception):
                raise part
            yield part
        yield packer.flush()
    finally:
        copying.cancel()
        connection.terminate()
