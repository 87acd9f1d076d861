"""Checks of the database, the broker and the services."""

import asyncio
from collections.abc import AsyncIterator

import aio_pika

from qjs_console.checks.installation import Check, Installation, clock_check, failed, passed, warned
from qjs_console.fixes import enable, resume_scheduler
from qjs_console.subscribers import list_subscribers
from qjs_contracts.wall_clock import spoken
from qjs_infra.broker import describe_broker_error
from qjs_infra.database import fetch, fetch_value
from qjs_infra.state import SCHEDULER

_BROKER_SECONDS = 5

_SERVER = """
SELECT current_setting('server_version') AS version, current_setting('transaction_read_only') = 'on' AS read_only,
       current_setting('fsync') = 'on' AS syncs, pg_size_pretty(pg_database_size(current_database())) AS size,
       CAST(current_setting('max_connections') AS int) AS most,
       (SELECT sum(numbackends) FROM pg_stat_database) AS connections
"""

_OUTBOX = """
SELECT count(*) FROM (SELECT FROM event WHERE unpublished AND at < qjs_now() - interval '5 minutes' LIMIT 100000) late
"""

_CLOCKS = """
SELECT DISTINCT ON (host) host, clock_ahead FROM process
WHERE ended_at IS NULL AND clock_ahead IS NOT NULL AND renewed_at > qjs_now() - lease ORDER BY host, abs(clock_ahead)
"""


async def database(here: Installation) -> AsyncIterator[Check]:
    (server,) = await fetch(here.db, _SERVER)
    name = f"PostgreSQL {server.version}"
    if server.read_only:
        yield failed("database", f"{name} is read-only. Connect to the primary.")
    elif server.connections > 0.9 * server.most:
        yield warned(
            "database", f"{name} has {server.connections} of {server.most} connections. Raise max_connections."
        )
    elif not server.syncs:
        yield warned("database", f"{name} runs with fsync off, so a power cut can ruin it. Turn fsync on.")
    else:
        yield passed("database", f"{name} answers, and holds {server.size}.")


async def broker_at(url: str) -> Check:
    try:
        async with asyncio.timeout(_BROKER_SECONDS), await aio_pika.connect(url):
            return passed("broker", "RabbitMQ answers.")
    except Exception as error:
        cause = describe_broker_error(error)
        return failed("broker", f"RabbitMQ cannot be used ({cause}). Jobs start late, and events wait.")


async def broker(here: Installation) -> AsyncIterator[Check]:
    if here.broker_url:
        yield await broker_at(here.broker_url)


async def outbox(here: Installation) -> AsyncIterator[Check]:
    if late := await fetch_value(here.db, _OUTBOX):
        advice = "Is a dispatcher running, and has RabbitMQ memory and disk to spare?"
        yield failed("events", f"{late:,} have waited more than 5 minutes to be published. {advice}")


async def subscribers(here: Installation) -> AsyncIterator[Check]:
    for one in await list_subscribers(here.db):
        if one.trouble:
            yield failed(f"subscriber {one.name}", f"Its queue was lost, and cannot be made again: {one.trouble}")
        elif one.dropped_since:
            yield warned(f"subscriber {one.name}", "Its queue has been full. For the way out: qjs subscriber list")


async def services(here: Installation) -> AsyncIterator[Check]:
    switches = {switch.name: switch for switch in here.status.switches}
    if "webhooks" in switches and here.configuration.webhooks:
        yield failed("webhooks", "They are disabled.").mended("Enable them with", enable("webhooks"))
    for service in ("dispatcher", "notifier", *(["qfilestep"] if here.configuration.accounts else [])):
        own = [one for one in here.status.processes if one.name == service]
        if service in switches:
            yield failed(service, "It is disabled.").mended("Enable it with", enable(service))
        elif alive := sum(one.state != "overdue" for one in own):
            yield passed(service, f"{alive} running.")
        elif own:
            yield failed(
                service, f"Process {own[-1].pid} on {own[-1].host} has died or hangs. See its log; restart it."
            )
        else:
            yield failed(service, f"None is running. Start one with: qjs serve {service}")
    if here.is_freshly_restored:
        yield warned(SCHEDULER, "It is paused after a restore. The inbox has what it missed.").mended(
            "Then", resume_scheduler()
        )
    elif pause := switches.get(SCHEDULER):
        since = spoken(pause.since, here.configuration.zone)
        yield warned(SCHEDULER, f"It was paused by {pause.by} at {since}.").mended("Resume it with", resume_scheduler())


async def clocks(here: Installation) -> AsyncIterator[Check]:
    """A host has one clock, and a slow answer looks like a late clock, so its best reading counts."""
    for host, ahead in await fetch(here.db, _CLOCKS):
        yield clock_check(f"clock of the services on {host}", ahead)
