"""Fitting a mail's files into what the server takes: as they are, zipped, or as links."""

import asyncio
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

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
    path: Path
    size: int
    own_name: str


def _zip(source: Path, name: str, target: Path) -> None:
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(source, name)
    source.unlink()


class Attachments:
    """The files of one mail are kept in `folder` until another needs others, since its recipients come in a row."""

    def __init__(
        self, engine: AsyncEngine, vault: Vault, connection: Connection, public_url: str | None, folder: Path
    ) -> None:
        self._engine, self._vault, self._connection, self._folder = engine, vault, connection, folder
        self.public_url = public_url
        self._ready: dict[int, Attachment] = {}

    async def _prepare(self, file_id: int, stored_name: str, size: int) -> Attachment:
        name, path, extension = (
            PurePosixPath(stored_name).name,
            self._folder / str(file_id),
            self._connection.zip_extension,
        )
        with path.open("wb") as file:
            async for piece in read_file(self._engine, file_id):
                file.write(piece)
        if not extension or size <= self._connection.zip_over_mb * 2**20 or name.lower().endswith(_COMPRESSED):
            return Attachment(file_id, name, path, size, name)
        await asyncio.to_thread(_zip, path, name, zipped := path.with_suffix(".zip"))
        return Attachment(file_id, f"{name}.{extension}", zipped, zipped.stat().st_size, name)

    async def fit(self, file_ids: Sequence[int], room: float) -> tuple[list[Attachment], dict[str, str]]:
        """Those to attach, and links by name for the largest, if not all fit into `room` bytes."""
        if self._ready.keys() != set(file_ids):
            for earlier in self._ready.values():
                earlier.path.unlink()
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
