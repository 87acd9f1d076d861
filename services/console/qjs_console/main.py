"""The console service."""

import asyncio
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

import uvicorn

from qjs_console.api.app import build_app
from qjs_console.gateway.access import Gateway
from qjs_console.gateway.app import with_gateway
from qjs_console.people import admit_owner
from qjs_infra.database import Database
from qjs_infra.listening import Door
from qjs_infra.service import Service
from qjs_infra.settings import Environment


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Generator[None, None, None]:
        """The service handles them."""
        yield


async def serve(environment: Environment, doors: list[Door]) -> None:
    opened = [(door.tls_options(), door.open()) for door in doors]
    database = Database(environment.database_url.get_secret_value(), "console", patience=600)
    engine = database.engine(check=True)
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
    whole = with_gateway(app, gateway := Gateway(database, service.vault))
    options: dict[str, Any] = {"log_config": None, "access_log": False, "ws": "none", "timeout_graceful_shutdown": 5}
    servers = {
        _Server(uvicorn.Config(whole, lifespan="off" if number else "auto", **options, **tls)): listener
        for number, (tls, listener) in enumerate(opened)
    }
    async with service.running():
        serving = [asyncio.create_task(server.serve([listener])) for server, listener in servers.items()]
        for task in serving:
            task.add_done_callback(lambda _: service.stopping.set())
        await service.stopping.wait()
        await gateway.news.close()
        for server in servers:
            server.should_exit = True
        await asyncio.gather(*serving)
        await gateway.close()
