"""A step's call, or its answer, on its way through HTTP: a line of JSON, and then the files that this lists.

Neither end holds a file in memory, and a call arrives together with its files or not at all.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any

from qjs_contracts.refusal import Refused

_PIECE_BYTES = 1024 * 1024
MOST_HEAD_BYTES = 128 * 1024 * 1024


def _unreadable(path: Path, cause: str | None) -> Refused:
    return Refused(f"{path.name} cannot be read: {cause}")


def pack(head: Mapping[str, Any], files: Mapping[str, Path]) -> tuple[int, AsyncIterator[bytes]]:
    """Its length, and its bytes. A file that grows meanwhile goes as long as it was at first."""
    sizes = {}
    for name, path in files.items():
        try:
            sizes[name] = path.stat().st_size
        except OSError as error:
            raise _unreadable(path, error.strerror) from None
    line = json.dumps({**head, "files": sizes}).encode() + b"\n"

    async def pieces() -> AsyncIterator[bytes]:
        yield line
        for name, left in sizes.items():
            try:
                with files[name].open("rb") as file:
                    while left and (piece := await asyncio.to_thread(file.read, min(left, _PIECE_BYTES))):
                        left -= len(piece)
                        yield piece
            except OSError as error:
                raise _unreadable(files[name], error.strerror) from None
            if left:
                raise _unreadable(files[name], "it became shorter meanwhile")

    return len(line) + sum(sizes.values()), pieces()


class Arriving:
    def __init__(self, stream: AsyncIterator[bytes]) -> None:
        self._stream, self._rest = stream, b""

    async def _next(self) -> bytes:
        piece, self._rest = self._rest, b""
        try:
            return piece or await anext(self._stream)
        except StopAsyncIteration:
            raise ConnectionError("the message was cut short") from None

    async def head(self) -> bytes:
        line = bytearray()
        while len(line) <= MOST_HEAD_BYTES:
            part, end, self._rest = (await self._next()).partition(b"\n")
            line += part
            if end:
                return bytes(line)
        raise Refused(f"a call may hold {MOST_HEAD_BYTES >> 20} MB at most, apart from its files")

    async def save(self, sizes: Mapping[str, int], place: Callable[[str], Path]) -> None:
        for name, left in sizes.items():
            with place(name).open("wb") as file:
                while left:
                    piece = await self._next()
                    piece, self._rest = piece[:left], piece[left:]
                    left -= file.write(piece)

    async def finish(self) -> None:
        """A connection can be used again only once its answer has been read to the end."""
        async for _ in self._stream:
            pass
