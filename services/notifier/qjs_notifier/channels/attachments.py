"""Fitting a mail's files into what the server takes: as they are, zipped, or as links."""

import asyncio
import os
import shutil
import tempfile
import time
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO

from sqlalchemy.ext.asyncio import AsyncEngine

from qjs_contracts.connections import Connection
from qjs_contracts.refusal import Refused
from qjs_infra.database import fetch
from qjs_infra.files import link_to, read_file
from qjs_infra.vault import Vault

_COMPRESSED = (".zip", ".gz", ".xz", ".7z", ".xlsx", ".docx", ".jpg", ".jpeg", ".png")
_BASE64_GROWTH = 1.37
_HEADERS = 400


@dataclass(frozen=True, slots=True)
class Attachment:
    file_id: int
    name: str
    own_name: str
    spool: IO[bytes]
    start: int
    size: int

    def read(self) -> bytes:
        self.spool.seek(self.start)
        return self.spool.read(self.size)


def _zip_the_end(spool: IO[bytes], start: int, name: str) -> None:
    with tempfile.TemporaryFile() as zipped:
        entry = zipfile.ZipInfo(name, time.localtime()[:6])
        entry.compress_type, entry.file_size = zipfile.ZIP_DEFLATED, spool.seek(0, os.SEEK_END) - start
        spool.seek(start)
        with zipfile.ZipFile(zipped, "w") as archive, archive.open(entry, "w") as member:
            shutil.copyfileobj(spool, member)
        zipped.seek(0)
        spool.truncate(spool.seek(start))
        shutil.copyfileobj(zipped, spool)


class Attachments:
    """The files of one mail are kept in `spool` until another needs others, since its recipients come in a row."""

    def __init__(
        self, engine: AsyncEngine, vault: Vault, connection: Connection, public_url: str | None, spool: IO[bytes]
    ) -> None:
        self._engine, self._vault, self._connection, self._spool = engine, vault, connection, spool
        self.public_url = public_url
        self._ready: dict[int, Attachment] = {}

    async def _prepare(self, file_id: int, stored_name: str, size: int) -> Attachment:
        name = own_name = PurePosixPath(stored_name).name
        spool, extension = self._spool, self._connection.zip_extension
        start = spool.tell()
        async for piece in read_file(self._engine, file_id):
            spool.write(piece)
        if extension and size > self._connection.zip_over_mb * 2**20 and not name.lower().endswith(_COMPRESSED):
            await asyncio.to_thread(_zip_the_end, spool, start, name)
            name = f"{name}.{extension}"
        return Attachment(file_id, name, own_name, spool, start, spool.tell() - start)

    async def fit(self, file_ids: Sequence[int], room: float) -> tuple[list[Attachment], dict[str, str]]:
        """Those to attach, and links by name for the largest, if not all fit into `room` bytes."""
        if self._ready.keys() != set(file_ids):
            self._spool.truncate(self._spool.seek(0))
            self._ready = {}
            async with self._engine.connect() as db:
                files = await fetch(
                    db, "SELECT id, name, size FROM file WHERE id = ANY (:ids) ORDER BY id", ids=file_ids
                )
            if len(files) < len(file_ids):
                raise Refused("its attachment is no longer kept")
            self._ready = {file.id: await self._prepare(*file) for file in files}
        attached, links = list(self._ready.values()), dict[str, str]()
        while attached and sum(one.size * _BASE64_GROWTH + _HEADERS for one in attached) > room:
            largest = max(attached, key=lambda one: one.size)
            if not self.public_url:
                raise Refused(
                    f"{largest.name} is {largest.size / 2**20:,.1f} MB, which makes the mail larger than the server takes. "
                    "With settings.public_url, a link would go in its place"
                )
            attached.remove(largest)
            links[largest.own_name] = link_to(self._vault, self.public_url, largest.file_id)
        return attached, links
