"""Where the console listens, and with which certificate."""

import socket
from dataclasses import dataclass
from typing import Any

from qjs_contracts.refusal import Refused
from qjs_infra.certificates import serving


@dataclass(frozen=True)
class Door:
    host: str
    port: int
    tls_cert: str | None = None
    tls_key: str | None = None

    def open(self) -> socket.socket:
        try:
            listener = socket.create_server(
                (self.host, self.port), family=socket.AF_INET6 if ":" in self.host else socket.AF_INET
            )
        except OSError as error:
            raise Refused(
                f"cannot listen on {self.host}:{self.port}: {error.strerror}. Choose another with --host or --port."
            ) from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener

    def tls_options(self) -> dict[str, Any]:
        """As uvicorn takes it. Its own choice of ciphers is older than Python's."""
        if not (self.tls_cert or self.tls_key):
            return {}
        context = serving(self.tls_cert, self.tls_key)
        ciphers = ":".join(cipher["name"] for cipher in context.get_ciphers())
        return {"ssl_certfile": self.tls_cert, "ssl_keyfile": self.tls_key, "ssl_ciphers": ciphers}
