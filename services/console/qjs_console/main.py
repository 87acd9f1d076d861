"""The console service."""

import asyncio
import socket
from collections.abc import Generator
from contextlib import contextmanager

import uvicorn

from qjs_console.api.app import build_app
from qjs_console.people import admit_owner
from qjs_contracts.refusal import Refused
from qjs_infra.database import Database
from qjs_infra.service import Service
from qjs_infra.settings import Environment


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Generator[None, None, None]:
        """The service handles them."""
        yield


async def serve(environment: Environment, host: str, port: int) -> None:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise Refused(f"cannot listen on {host}:{port}: {error.strerror}. Choose another port with --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    engine = Database(environment.database_url.get_secret_value(), "console", patience=600).engine(check=True)
    service = Service("console", environment, engine, on_broker=False)
    await service.reach_database()
    if environment.token:
        async with engine.begin() as db:
            await admit_owner(db, environment.token.get_secret_value())
    service.keep_lease()
    app = build_app(engine, service.vault)
    app.state.database = Database(environment.database_url.get_secret_value(), "backup")
    app.state.broker_url = environment.broker_url.get_secret_value()
    app.state.broker_api_url = environment.broker_api_url and environment.broker_api_url.get_secret_value()
    server = _Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=5))
    async with service.running():
        serving = asyncio.create_task(server.serve([listener]))
        serving.add_done_callback(lambda _: service.stopping.set())
        await service.stopping.wait()
        server.should_exit = True
        await serving
