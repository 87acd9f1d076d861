"""The form of a backup: one gzip stream of frames, whose checksum and length show any damage or cut.

After the first line comes a frame with the manifest. Then, for each table that it lists, the frames of a binary COPY,
and an empty one.
"""

import gzip
import zlib
from collections.abc import Iterator
from typing import IO
from uuid import UUID

from pydantic import AwareDatetime, BaseModel, ValidationError

from qjs_contracts.refusal import Refused

FIRST_LINE = b"qjs backup 1\n"
_LARGEST_FRAME = 1 << 20
END_OF_TABLE = bytes(4)


class Manifest(BaseModel):
    installation: UUID
    made_at: AwareDatetime
    release: str
    format: str
    """The migration that the tables stood at."""
    tables: dict[str, list[str]]
    """With their columns, each after the tables that it refers to."""
    last_ids: dict[str, int]


def frames(data: bytes) -> Iterator[bytes]:
    for start in range(0, len(data), _LARGEST_FRAME):
        part = data[start : start + _LARGEST_FRAME]
        yield len(part).to_bytes(4) + part


class BackupReader:
    """Reads forward only, so that a pipe will do."""

    def __init__(self, name: str, source: IO[bytes]) -> None:
        self.name, self._stream = name, gzip.GzipFile(fileobj=source, mode="rb")
        try:
            line = self._stream.readline(len(FIRST_LINE))
        except (OSError, EOFError, zlib.error):
            line = b""
        if line != FIRST_LINE:
            is_newer = line.startswith(FIRST_LINE[:-2])
            raise Refused(
                f"{name} {'was made by a newer qjs. Upgrade this one' if is_newer else 'is not a qjs backup'}."
            )
        try:
            self.manifest = Manifest.model_validate_json(self._frame())
        except ValidationError:
            raise self.damaged("its list of contents cannot be read") from None

    def damaged(self, cause: str) -> Refused:
        return Refused(f"{self.name} is damaged or cut short: {cause}.")

    def _read(self, size: int) -> bytes:
        try:
            return self._stream.read(size)
        except EOFError:
            raise self.damaged("it ends too soon") from None
        except (OSError, zlib.error) as error:
            raise self.damaged(str(error)) from None

    def _frame(self) -> bytes:
        head = self._read(4)
        if (size := int.from_bytes(head)) > _LARGEST_FRAME:
            raise self.damaged("a part of it is garbled")
        if len(head) < 4 or len(frame := self._read(size)) < size:
            raise self.damaged("it ends too soon")
        return frame

    def next_table(self) -> Iterator[bytes]:
        return iter(self._frame, b"")

    def finish(self) -> None:
        """Nothing that has been read is known to be sound before this returns."""
        if self._read(1):
            raise self.damaged("there is more after its end")

    def read_through(self) -> None:
        for _ in self.manifest.tables:
            for _ in self.next_table():
                pass
        self.finish()
