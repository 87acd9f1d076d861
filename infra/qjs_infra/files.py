"""The files that runs produce, kept in the database so that any machine can show them."""

import asyncio
import zlib
from collections.abc import AsyncIterator, Sequence
from datetime import timedelta
from pathlib import Path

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


async def keep_file(
    db: AsyncConnection, run_id: int, name: str, path: Path, role: str = "private", record: Sequence[str] | None = None
) -> int:
    """It replaces a file of that name, and appears whole when the transaction commits."""
    await execute(db, "DELETE FROM file WHERE run_id = :run AND name = :name", run=run_id, name=name)
    await execute(db, "SET LOCAL idle_in_transaction_session_timeout = '2min'")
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
        for number, piece in enumerate(iter(lambda: file.read(PIECE_BYTES), b"")):
            await execute(
                db,
                "INSERT INTO file_piece (file_id, number, deflated) VALUES (:file, :number, :deflated)",
                file=file_id,
                number=number,
                deflated=await asyncio.to_thread(zlib.compress, piece, 1),
            )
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
