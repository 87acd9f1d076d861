"""Messages between an executor and its slots: marshalled values, each led by its length."""

import marshal
from typing import Any


def pack(message: Any) -> bytes:
    body = marshal.dumps(message)
    return len(body).to_bytes(4) + body


class Unpacker:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[Any]:
        """The messages that are now complete."""
        buffer, messages = self._buffer, []
        buffer += data
        while len(buffer) >= 4 and len(buffer) >= (end := 4 + int.from_bytes(buffer[:4])):
            messages.append(marshal.loads(buffer[4:end]))
            del buffer[:end]
        return messages
