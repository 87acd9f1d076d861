"""The files that runs produce, kept in the database so that any machine can show them."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from datetime import timedelta
from pathlib import Path

from isal import isal_zlib as zlib
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_infra.database import Record, execute, fetch, fetch_value
from qjs_infra.vault import Vault

PIECE_BYTES = 1024 * 1024
LINK_DAYS = 30
_LINK = "file link "


def link_to(vault: Vault, public_url: str, file_id: int) -> str:
    """Whoever has the link can fetch that one file, with no token."""
    return f"{public_url.rstrip('/')}/files/{vault.seal(f'{_LINK}{file_id}').rstrip('=')}"


def linked_file(vault: Vault, link: str) -> int | None:
    opened = vault.open_if_fresh(link + "=" * (-len(link) % 4), timedelta(days=LINK_DAYS)) or ""
    return int(opened.removeprefix(_LINK)) if opened.startswith(_LINK) else None


# PostgreSQL tries to compress each piece again, and its default method takes longest to find that it cannot.
_CHEAP_TOAST = """
SELECT set_config(name, 'lz4', true) FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)
"""


async def keep_file(
    db: AsyncConnection, run_id: int, name: str, path: Path, role: str = "private", record: Sequence[str] | None = None
) -> int:
    """It replaces a file of that name, and appears whole when the transaction commits."""
    await execute(db, "DELETE FROM file WHERE run_id = :run AND name = :name", run=run_id, name=name)
    await execute(db, "SET LOCAL idle_in_transaction_session_timeout = '2min'")
    if path.stat().st_size > PIECE_BYTES:
        await execute(db, _CHEAP_TOAST)
    file_id: int = await fetch_value(
        db,
        """INSERT INTO file (run_id, name, size, role, record_type, record_id, made_at)
           VALUES (:run, :name, 0, :role, lower(:type), :record, qjs_now()) RETURNING id""",
        run=run_id,
        name=name,
        role=role,
        type=record and record[0],
        record=record and record[1],
    )
    with path.open("rb") as file:

        def next_piece() -> bytes:
            return (piece := file.read(PIECE_BYTES)) and zlib.compress(piece, 1)

        number, piece = 0, await asyncio.to_thread(next_piece)
        while piece:
            following = asyncio.get_running_loop().run_in_executor(None, next_piece)  # while this one is stored
            try:
                sql = "INSERT INTO file_piece (file_id, number, deflated) VALUES (:file, :number, :deflated)"
                await execute(db, sql, file=file_id, number=number, deflated=piece)
            finally:
                number, piece = number + 1, await following
        # Measured last, since a log may grow while it is read.
        await execute(db, "UPDATE file SET size = :size WHERE id = :file", size=file.tell(), file=file_id)
    return file_id


async def files_of(db: AsyncConnection, lineage: Sequence[int]) -> Sequence[Record]:
    """The files of a run and of those that it resumes: the latest of each name, in the order that they were made."""
    return await fetch(
        db,
        """SELECT * FROM (
               SELECT DISTINCT ON (name) id, name, role, size FROM file WHERE run_id = ANY (:runs) ORDER BY name, id DESC
           ) latest ORDER BY id""",
        runs=lineage,
    )


async def read_file(engine: AsyncEngine, file_id: int) -> AsyncIterator[bytes]:
    """No connection is held between pieces, so a slow reader holds nothing up."""
    number = 0
    while True:
        async with engine.connect() as db:
            sql = "SELECT deflated FROM file_piece WHERE file_id = :file AND number = :number"
            piece = await fetch_value(db, sql, file=file_id, number=number)
        if piece is None:
            return
        yield zlib.decompress(piece)
        number += 1
