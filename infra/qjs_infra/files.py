"""The files that runs produce, kept in the database so that any machine can show them."""

import asyncio
import zlib
from collections.abc import AsyncIterator
from pathlib import Path

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_infra.database import execute, fetch_value

PIECE_BYTES = 1024 * 1024


async def keep_file(db: AsyncConnection, run_id: int, name: str, path: Path) -> None:
    """It replaces a file of that name, and appears whole when the transaction commits."""
    await execute(db, "DELETE FROM file WHERE run_id = :run AND name = :name", run=run_id, name=name)
    file_id = await fetch_value(
        db,
        "INSERT INTO file (run_id, name, size, made_at) VALUES (:run, :name, :size, qjs_now()) RETURNING id",
        run=run_id,
        name=name,
        size=path.stat().st_size,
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
