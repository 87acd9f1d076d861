"""Reaching an installation's database without its console."""

import os
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from qjs_cli.local.home import Home
from qjs_contracts.refusal import Refused

T = TypeVar("T")


def local_settings() -> Mapping[str, str]:
    """The settings of the installation that other commands would talk to; empty where only its console is known."""
    kept: Mapping[str, str] = {}
    with suppress(Refused):
        kept = Home().environment()
    given = {name: value for name, value in os.environ.items() if value}
    if given.get("QJS_DATABASE_URL", kept.get("QJS_DATABASE_URL")) != kept.get("QJS_DATABASE_URL"):
        return given
    return kept if given.get("QJS_URL", kept.get("QJS_URL")) == kept.get("QJS_URL") else {}


def with_database(work: Callable[[Mapping[str, str]], T], *, create: bool = False) -> T:
    """Call `work` with the settings. The embedded PostgreSQL is started for that long, if `qjs up` is not running."""
    from qjs_cli.local.layout import lay_out
    from qjs_cli.local.supervisor import Supervisor, stop_recorded, take_home

    home, settings = Home(), local_settings()
    kept = home.read("installation")
    if settings and (settings != kept.get("environment") or "QJS_DATABASE_URL" in kept.get("own", {})):
        return work(settings)
    if not settings and os.environ.get("QJS_URL"):
        raise Refused("QJS_URL names another installation. Do this on its computer, or set QJS_DATABASE_URL.")
    if not create:
        home.environment()
    if (lock := take_home(home)) is None:
        return work(home.environment())
    results: list[T] = []

    def on_ready() -> None:
        stops = {
            number: signal.signal(number, signal.default_int_handler) for number in (signal.SIGINT, signal.SIGTERM)
        }
        try:
            results.append(work(home.environment()))
        finally:
            for number, handler in stops.items():
                signal.signal(number, handler)
        signal.raise_signal(signal.SIGTERM)

    with lock:
        stop_recorded(home)
        if kept:
            os.environ.pop("QJS_SECRET_KEY", None)  # it would take the place of the key that is kept
        layout = lay_out(home, None, None, None, {})
        servers = [server for server in layout.servers if server.name == "postgres"]
        Supervisor(home, replace(layout, servers=servers, services=[])).run(on_ready)
    if not results:
        raise KeyboardInterrupt
    return results[0]
