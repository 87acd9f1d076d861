"""`qjs run --here`: carrying out a run on this computer, while its output is shown."""

import asyncio
import logging
import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import structlog

from qjs_cli.console_client import Unavailable, address_and_token, post
from qjs_cli.printing import tell
from qjs_contracts.console_address import check_way
from qjs_executor.here import run_here
from qjs_infra.settings import WayToConsole, read_settings

_LAST_OUTPUT_SECONDS = 10


def _only_outages(_: Any, __: str, entry: Any) -> Any:
    """The executor's log, for a person."""
    if entry.get("loop") == "lease":
        tell(f"Note: {entry['error'].rstrip('.')}. Trying again." if "error" in entry else "The console answers again.")
    raise structlog.DropEvent


def run_on_this_computer(job: str, request: dict[str, Any], follow: Callable[[int], None]) -> int:
    """`follow` shows a run until its work is over. Returns the run's number."""
    way = read_settings(WayToConsole, url=address_and_token()[0])
    check_way(way.url, way.private_network)
    structlog.configure(processors=[_only_outages])
    logging.disable()
    host = re.sub(r"^[\W_]+|[^\w-]", "", os.uname().nodename.partition(".")[0], flags=re.ASCII) or "computer"
    body = {"request": request, "host": host, "pid": os.getpid(), "lease_seconds": way.lease_seconds}
    ticket = post("jobs", job, "here", body=body)
    run, followed = ticket["run"], Future[None]()
    tell(*run["messages"])

    def show() -> None:
        try:
            follow(run["id"])
            followed.set_result(None)
        except BaseException as error:
            followed.set_exception(error)

    async def until_over() -> None:
        followed.set_running_or_notify_cancel()
        threading.Thread(target=show, daemon=True).start()
        await asyncio.wrap_future(followed)

    is_reported = asyncio.run(run_here(way, ticket["token"], ticket["identity"], run["machine"], until_over()))
    try:
        followed.result(None if is_reported else _LAST_OUTPUT_SECONDS)
    except TimeoutError:
        raise Unavailable(
            f"run {run['id']} has been stopped here, but the console could not be told. It will count as lost."
        ) from None
    return int(run["id"])
