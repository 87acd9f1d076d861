"""Messages between an executor and its slots: marshalled values, each led by its length."""

import marshal
import socket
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


class Link:
    """A slot's end of the socket on which it gets its work."""

    def __init__(self, work: socket.socket) -> None:
        self._work, self._unpacker, self._calls = work, Unpacker(), 0

    def fileno(self) -> int:
        return self._work.fileno()

    def send(self, kind: str, facts: Any, chunks: list[Any]) -> None:
        self._work.sendall(pack((kind, facts, chunks)))

    def receive(self) -> list[Any]:
        if not (data := self._work.recv(65536)):
            raise ConnectionError("the executor has gone")
        return self._unpacker.feed(data)

    def call(self, request: dict[str, Any]) -> None:
        self._calls += 1
        self.send("call", request | {"number": self._calls}, [])

    def replies(self) -> list[Any]:
        """Leaving out the answer to a call whose step has since ended."""
        return [message for message in self.receive() if message.get("number") == self._calls]
