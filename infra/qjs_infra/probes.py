"""The /health and /metrics endpoints of a service, and its sign of life to systemd."""

import asyncio
import json
import os
import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from threading import Thread
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer


class _Quiet(WSGIRequestHandler):
    timeout = 10

    def log_message(self, format: str, *args: Any) -> None:
        """A line for every scrape would bury the service's own log."""


def serve_probes(host: str, port: int, troubles: Callable[[], dict[str, str]]) -> int:
    """Serve in a thread, and return the port. /health is 503, with the causes, while `troubles` gives any."""
    metrics = make_wsgi_app()

    def application(environ: dict[str, Any], respond: Any) -> Iterable[bytes]:
        if environ["PATH_INFO"] != "/health":
            page: Iterable[bytes] = metrics(environ, respond)
            return page
        found = troubles()
        respond("503 Service Unavailable" if found else "200 OK", [("Content-Type", "application/json")])
        return [json.dumps({"healthy": not found, "troubles": found}).encode()]

    server = make_server(host, port, application, ThreadingWSGIServer, _Quiet)
    Thread(target=server.serve_forever, args=(3600,), daemon=True).start()
    return server.server_port


async def answer_watchdog() -> None:
    """Show systemd, if it asks, that the event loop turns. Whether the servers answer is no reason for a restart."""
    address, microseconds = os.environ.get("NOTIFY_SOCKET"), os.environ.get("WATCHDOG_USEC")
    if not address or not microseconds or int(os.environ.get("WATCHDOG_PID") or os.getpid()) != os.getpid():
        return
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.setblocking(False)
        while True:
            with suppress(OSError):
                systemd.sendto(b"WATCHDOG=1", f"\0{address[1:]}" if address.startswith("@") else address)
            await asyncio.sleep(int(microseconds) / 4e6)
