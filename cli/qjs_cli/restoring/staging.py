"""Reading a backup into temporary tables, where it is checked and upgraded while the installation is untouched."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from datetime import datetime
from importlib.metadata import version

import asyncpg
from sqlalchemy import Connection, Text
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.refusal import Refused
from qjs_infra.backup_file import BackupReader
from qjs_infra.backups import stored_columns
from qjs_infra.database import describe, execute, fetch_column, fetch_value, is_outage
from qjs_infra.schema import alembic_config, formats
from qjs_infra.tables import metadata
from qjs_infra.vault import Vault


def check_format(backup: BackupReader) -> None:
    theirs, own = (
        [int(part) for part in re.findall(r"\d+", one)[:3]] for one in (backup.manifest.release, version("qjs"))
    )
    if theirs > own or backup.manifest.format not in formats():
        raise Refused(f"{backup.name} was made by a newer qjs ({backup.manifest.release}). Upgrade this one.")


def _migrate(connection: Connection, to: str) -> None:
    from alembic import command

    command.upgrade(alembic_config(connection), to)


async def stage(db: AsyncConnection, backup: BackupReader) -> None:
    """Afterwards a table's bare name means the backup's copy, until the transaction ends or `unstage`."""

    async def rows() -> AsyncIterator[bytes]:
        for frame in backup.next_table():
            yield frame

    await execute(db, "SET LOCAL search_path = pg_temp")
    await db.run_sync(_migrate, backup.manifest.format)
    driver = (await db.get_raw_connection()).driver_connection
    assert driver is not None
    for name, columns in backup.manifest.tables.items():
        try:
            await driver.copy_to_table(name, schema_name="pg_temp", columns=columns, source=rows(), format="binary")
        except asyncpg.PostgresError as error:
            raise error if is_outage(error) else backup.damaged(f"the table {name}: {describe(error)}") from None
    backup.finish()
    if await fetch_value(db, "SELECT count(*) FROM scheduler") != 1:
        raise backup.damaged("it holds no installation")
    await db.run_sync(_migrate, "head")
    await execute(db, "SET LOCAL search_path TO DEFAULT")  # temporary tables come first on any path


async def unstage(db: AsyncConnection) -> None:
    await execute(
        db, f"DROP TABLE {', '.join(f'pg_temp.{name}' for name in [*metadata.tables, 'qjs_version'])} CASCADE"
    )


def _opened(sealed: str, vaults: Sequence[Vault]) -> str | None:
    for vault in vaults:
        with suppress(Refused):
            return vault.open("", sealed)
    return None


async def reseal(db: AsyncConnection, own: Vault | None, earlier: Sequence[Vault]) -> list[str]:
    """Encrypt the secrets with this installation's key. Those that no key opens are removed, and their names returned."""
    lost = []
    for table in metadata.sorted_tables:
        if "sealed" in table.c and isinstance(table.c.sealed.type, Text):
            for row in (await db.execute(table.select())).all():
                this = table.c.sealed == row.sealed
                if own and (value := _opened(row.sealed, [own, *earlier])) is not None:
                    await db.execute(table.update().where(this).values(sealed=own.seal(value)))
                else:
                    await db.execute(table.delete().where(this))
                    lost += [row.name] if table.name == "secret" else []
    return sorted(lost)


async def keep_revocations(db: AsyncConnection, schema: str, made_at: datetime) -> int:
    """What was revoked or replaced since the backup, or belonged to a user who was removed, must not work again."""
    revoked = 0
    for name in (name for name, table in metadata.tables.items() if {"digest", "revoked_at"} <= set(table.c.keys())):
        revoked += await execute(
            db,
            f"""UPDATE pg_temp.{name} earlier SET revoked_at = now() WHERE revoked_at IS NULL
                AND EXISTS (SELECT FROM {schema}.{name} WHERE digest = earlier.digest AND revoked_at IS NOT NULL)""",
        )
    removed = f"""|| ' was removed' IN (SELECT lower(data ->> 'detail') FROM {schema}.event
                                         WHERE actor IS NOT NULL AND type = 'UserChanged' AND at >= :made_at)"""
    no_way_in = f"UPDATE pg_temp.person SET password = NULL, provider = NULL, subject = NULL WHERE key {removed}"
    await execute(db, no_way_in, made_at=made_at)
    await execute(
        db,
        f"""UPDATE pg_temp.person earlier SET password = present.password FROM {schema}.person present
            WHERE present.key = earlier.key AND (present.password IS NOT NULL OR present.added_at = earlier.added_at)""",
    )
    return revoked + await execute(
        db,
        f"UPDATE pg_temp.token SET revoked_at = now() WHERE revoked_at IS NULL AND person_key {removed}",
        made_at=made_at,
    )


async def keep_subscribers(db: AsyncConnection, schema: str) -> list[str]:
    """The broker is not restored, so its users and queues stay as they are. Returns those that were removed since."""
    await execute(db, f"DELETE FROM pg_temp.subscriber WHERE name IN (SELECT name FROM {schema}.subscriber)")
    # Any word of one that is not here will do, since an earlier restore may have wiped the word of its removal.
    removed = await fetch_column(
        db,
        f"""DELETE FROM pg_temp.subscriber WHERE EXISTS (
                SELECT FROM {schema}.event WHERE type = 'SubscriberChanged' AND run_id IS NULL AND job_id IS NULL
                AND at >= added_at AND starts_with(data ->> 'detail', name || ' was ')) RETURNING name""",
    )
    for table in ("subscriber", "replay"):
        listed = ", ".join(stored_columns()[table])
        await execute(db, f"INSERT INTO pg_temp.{table} ({listed}) SELECT {listed} FROM {schema}.{table}")
    return sorted(removed)
