"""A run's output on its way to the database: masked, compressed, and past its cap cut down to its start and end."""

import time
import zlib
from binascii import b2a_base64
from collections import deque
from typing import Any

from qjs_contracts.masking import Masker

CHUNK_BYTES = 128 * 1024
FLUSH_SECONDS = 0.2
_FLUSH_SECONDS_PAST_CAP = 1

Chunk = dict[str, Any]


class Spool:
    def __init__(self, masker: Masker, cap: int) -> None:
        self._masker, self._half = masker, cap // 2
        self._head = bytearray()
        self._tail: deque[bytes] = deque()
        self._tail_size = self.total = 0
        self._flushed_at = time.monotonic()
        self._ends_a_line = True

    def write(self, data: bytes) -> None:
        self._keep(self._masker.feed(data))

    def note(self, text: str) -> None:
        """A line of qjs's own."""
        self._keep(self._masker.flush())
        self._keep(b"\n"[self._ends_a_line :] + f"[qjs: {self._masker.text(text)}]\n".encode())

    def _keep(self, data: bytes) -> None:
        if not data:
            return
        self._ends_a_line = data[-1] == ord("\n")
        room = max(self._half - self.total, 0)
        self.total += len(data)
        if room:
            self._head += data[:room]
            data = data[room:]
        if data:
            self._tail.append(data)
            self._tail_size += len(data)
            while self._tail_size - len(self._tail[0]) >= self._half:
                self._tail_size -= len(self._tail.popleft())

    @property
    def pending(self) -> bool:
        return bool(self._head or self._tail)

    def is_due(self) -> bool:
        waited = time.monotonic() - self._flushed_at
        return self.pending and waited >= (FLUSH_SECONDS if self._head else _FLUSH_SECONDS_PAST_CAP)

    def take(self, *, last: bool = False) -> list[Chunk]:
        if last:
            self._keep(self._masker.flush())
        if not self.pending:
            return []
        chunks = self._chunks(bytes(self._head), min(self.total, self._half), past_cap=False)
        chunks += self._chunks(b"".join(self._tail), self.total, past_cap=True)
        self._head.clear()
        self._tail.clear()
        self._tail_size, self._flushed_at = 0, time.monotonic()
        return chunks

    def _chunks(self, data: bytes, end: int, *, past_cap: bool) -> list[Chunk]:
        return [
            {
                "start": end - len(data) + offset,
                "size": len(piece := data[offset : offset + CHUNK_BYTES]),
                "past_cap": past_cap,
                "keep_from": self.total - self._half,
                "deflated": b2a_base64(zlib.compress(piece, 1), newline=False).decode(),
            }
            for offset in range(0, len(data), CHUNK_BYTES)
        ]
