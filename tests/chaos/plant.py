"""The servers and services under test, on a copy of the source, each restarted when it dies."""

import asyncio
import os
import secrets
import shutil
import signal
import sys
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import asyncpg
import httpx
import psutil

from qjs_executor.process_tree import adopt_orphans, end_descendants, reap
from qjs_infra.embedded.packages import install_servers
from qjs_infra.embedded.postgres import database_url, postgres
from qjs_infra.embedded.programs import Program, accepts, free_port
from qjs_infra.embedded.rabbitmq import broker_url, rabbitmq
from tests.chaos.disk import Disk
from tests.chaos.links import Link

ROOT = Path(__file__).parents[2]
LEASE, SLOTS = 6, 4
PATIENCE = 180
"""How long anything may take to come right by itself. It allows for a very busy computer."""

EXECUTORS = {"executor-a1": "A", "executor-a2": "A", "executor-b1": "B"}
DISPATCHERS = ["dispatcher-1", "dispatcher-2"]
SERVICES = [*DISPATCHERS, *EXECUTORS, "notifier-1", "notifier-2", "qfilestep-1", "qfilestep-2", "console"]
SERVERS = ["postgres", "rabbitmq", "mail"]
OUTAGES = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

_CLOCK = """
CREATE TABLE chaos_clock AS SELECT interval '0' AS ahead;
CREATE OR REPLACE FUNCTION qjs_now() RETURNS timestamptz LANGUAGE sql SECURITY DEFINER
    AS 'SELECT clock_timestamp() + ahead FROM public.chaos_clock'
"""


async def eventually(condition, seconds=PATIENCE, every=0.2):
    """Whether `condition`, which may be a coroutine function, became true in time."""
    deadline = time.monotonic() + seconds
    while True:
        found = condition()
        if await found if asyncio.iscoroutine(found) else found:
            return True
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(every)


def copy_source(folder):
    for package in (*ROOT.glob("[!.]*/qjs_*/"), *ROOT.glob("services/*/qjs_*/")):
        shutil.copytree(package, folder / package.name)


class Part:
    def __init__(self, program, log, probes=None):
        self.program, self.log, self.probes = program, log, probes
        self.process, self.kept_down, self.may_die, self.start_at = None, False, False, 0

    def family(self):
        with suppress(psutil.Error):
            if self.process:
                return [head := psutil.Process(self.process.pid), *head.children(recursive=True)]
        return []


def signal_all(processes, number):
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


class Plant:
    def __init__(self, folder, disk):
        self.folder, self.disk, self.parts, self.links, self.crashes = folder, disk, {}, {}, []
        self.password, self.token = secrets.token_hex(12), f"qjs_{secrets.token_hex(24)}"
        self.ports = {name: free_port() for name in (*SERVERS, "console")}
        self.broker_url = broker_url(self.ports["rabbitmq"], self.password)
        self.http = httpx.AsyncClient(headers={"Authorization": f"Bearer {self.token}"}, trust_env=False, timeout=20)

    def url(self, database="qjs", port=None):
        return f"{database_url(port or self.ports['postgres'], self.password).rpartition('/')[0]}/{database}"

    @asynccontextmanager
    async def connection(self, database="qjs"):
        """The harness's own, which no link carries."""
        connection = await asyncpg.connect(self.url(database), timeout=20, command_timeout=60)
        try:
            yield connection
        finally:
            connection.terminate()

    async def sql(self, statement, *values, database="qjs"):
        """Waits out an outage, so the statement must be safe to repeat."""
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                async with self.connection(database) as connection:
                    return await connection.fetch(statement, *values)
            except OUTAGES as error:
                if isinstance(error, asyncpg.SyntaxOrAccessError) or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.3)

    async def api(self, method, path, body=None, key=None):
        """As a patient client would: again, with the same key, until there is an answer."""
        url, headers = f"http://127.0.0.1:{self.links['client>console'].port}/api/v1/{path}", {"Idempotency-Key": key}
        deadline = time.monotonic() + PATIENCE
        while True:
            with suppress(httpx.TransportError):
                answer = await self.http.request(method, url, json=body, headers=headers if key else {})
                if not answer.is_server_error:
                    assert answer.is_success, answer.text
                    return answer.json()
            assert time.monotonic() < deadline, f"the console never answered {method} {path}"
            await asyncio.sleep(0.5)

    async def is_well(self, name):
        part = self.parts[name]
        if not (part.process and part.probes):
            return bool(part.process) and part.program.is_ready()
        with suppress(httpx.TransportError):
            return (await self.http.get(f"http://127.0.0.1:{part.probes}/health", timeout=5)).is_success
        return False

    async def unwell(self):
        return [name for name in self.parts if not await self.is_well(name)]

    def _add(self, program, probes=None):
        self.parts[program.name] = Part(program, self.folder / "logs" / f"{program.name}.log", probes)

    def _add_servers(self):
        prefix, ports = install_servers(), self.ports
        self._erlang = str(prefix / "lib/erlang")
        database = postgres(prefix, self.disk.path / "postgres", ports["postgres"], self.password)
        self._add(replace(database, arguments=[*database.arguments, "--max_wal_size=64MB", "--min_wal_size=32MB"]))
        self._add(rabbitmq(prefix, self.folder / "rabbitmq", ports["rabbitmq"], self.password))
        mail = [sys.executable, "-P", str(Path(__file__).with_name("mail_server.py")), str(ports["mail"])]
        self._add(Program("mail", [*mail, str(self.folder / "mail")], {}, partial(accepts, ports["mail"])))

    async def _add_services(self, stack):
        async def link(client, server):
            made = self.links[f"{client}>{server}"] = await stack.enter_async_context(Link(self.ports[server]))
            return made.port

        for ends in (("firm", "postgres"), ("notifiers", "mail"), ("client", "console")):
            await link(*ends)
        (temporary := self.disk.path / "tmp").mkdir()
        shared = {"PATH": os.defpath, "PYTHONPATH": self.folder / "source", "TMPDIR": temporary, "HOME": self.folder}
        shared |= {"QJS_SECRET_KEY": secrets.token_hex(24), "QJS_TOKEN": self.token, "QJS_LEASE_SECONDS": LEASE}
        for name in SERVICES:
            service, probes = name.partition("-")[0], free_port()
            options = {
                "executor": ["--machine", EXECUTORS.get(name), "--slots", SLOTS],
                "console": ["--port", self.ports["console"]],
            }
            own = {
                "QJS_DATABASE_URL": self.url(port=await link(name, "postgres")),
                "QJS_BROKER_URL": broker_url(await link(name, "rabbitmq"), self.password),
                "QJS_METRICS_PORT": probes,
            }
            command = [sys.executable, "-P", "-m", "qjs_cli", "serve", service, *map(str, options.get(service, []))]
            environment = {key: str(value) for key, value in (shared | own).items()}
            self._add(Program(name, command, environment, partial(accepts, probes)), probes)

    def _bury(self):
        """Orphans come to this process too, so that none can hide."""
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                for name, part in self.parts.items():
                    if part.process and part.process.pid == ended[0]:
                        code = part.process.returncode = os.waitstatus_to_exitcode(ended[1])
                        if not part.may_die and name not in SERVERS:
                            self.crashes.append(f"{name} ended by itself, with status {code}")
                        part.process, part.may_die, part.start_at = None, False, time.monotonic() + 0.3

    async def _supervise(self):
        while True:
            self._bury()
            for part in self.parts.values():
                if not (part.process or part.kept_down) and time.monotonic() >= part.start_at:
                    part.process = part.program.start(part.log)
            await asyncio.sleep(0.1)

    @asynccontextmanager
    async def killed(self, name, depth=0):
        """It stays dead inside the block. `depth` 1 takes its children with it."""
        part = self.parts[name]
        await eventually(lambda: part.process)
        head = psutil.Process(part.process.pid)
        part.kept_down = part.may_die = True
        doomed = [head, *(head.children() if depth else [])]
        for number in (signal.SIGSTOP, signal.SIGKILL):  # so that none of them sees another die
            signal_all(doomed, number)
        try:
            await eventually(lambda: not part.process, every=0.02)
            yield
        finally:
            part.kept_down = False

    async def wipe_broker(self):
        async with self.killed("rabbitmq", depth=1):
            shutil.rmtree(self.folder / "rabbitmq" / "data")

    def strays(self):
        """Whatever lives and is neither a server, a service nor a slot. To be asked when no job is running."""
        known = {one for name in SERVERS for one in self.parts[name].family()}
        for name in SERVICES:
            for head in self.parts[name].family()[:1]:
                known |= {head, *(one for one in head.children() if "qjs_executor.slot" in _command(one))}
        commands = [_command(one) for one in psutil.Process().children(True) if one not in known]
        # RabbitMQ starts a short-lived daemon of its own every minute.
        return [command for command in commands if command and not command.startswith(self._erlang)]

    async def stop(self, names):
        """Returns those that had to be killed."""
        for name in names:
            part = self.parts[name]
            part.kept_down = part.may_die = True
            signal_all(part.family()[:1], part.program.stop_signal)
        await eventually(lambda: not any(self.parts[name].process for name in names), 60)
        return [name for name in names if self.parts[name].process]

    async def _start(self):
        async def all_well():
            return not await self.unwell() or self.crashes

        assert await eventually(all_well, every=0.5), f"{await self.unwell()} did not start; see {self.folder}/logs"
        assert not self.crashes, f"{self.crashes[0]}; see {self.folder}/logs"
        async with self.connection() as connection:
            await connection.execute(_CLOCK)


def _command(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


@asynccontextmanager
async def running_plant(folder):
    """`folder` has the source already."""
    adopt_orphans()
    (folder / "logs").mkdir()
    async with AsyncExitStack() as stack:
        plant = Plant(folder, stack.enter_context(Disk(folder / "disk")))
        stack.callback(reap)
        stack.callback(end_descendants)
        await stack.enter_async_context(plant.http)
        plant._add_servers()
        await plant._add_services(stack)
        stack.callback(asyncio.create_task(plant._supervise()).cancel)
        stack.push_async_callback(plant.stop, ["postgres"])  # a killed one leaves its shared memory behind
        await plant._start()
        yield plant
