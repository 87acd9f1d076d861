"""Real PostgreSQL and RabbitMQ for the tests: containers where Docker answers, the embedded servers elsewhere."""

import asyncio
import secrets
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg

from qjs_infra.embedded.packages import install_servers
from qjs_infra.embedded.postgres import database_url, postgres
from qjs_infra.embedded.programs import free_port
from qjs_infra.embedded.rabbitmq import api_url, broker_url, rabbitmq


def until(condition, seconds=60, every=0.05):
    """Wait until `condition` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting after {seconds} s"
        time.sleep(every)
    return found


def _apart(work):
    with ThreadPoolExecutor(1) as apart:  # a browser keeps this thread's event loop for itself
        return apart.submit(asyncio.run, work).result()


def sql(url, statement, *arguments):
    async def ask():
        connection = await asyncpg.connect(url)
        try:
            return await connection.fetch(statement, *arguments)
        finally:
            await connection.close()

    return _apart(ask())


@dataclass
class Servers:
    database_url: str
    broker_url: str
    broker_api_url: str = ""

    @contextmanager
    def database(self, template="template0"):
        name = f"test_{secrets.token_hex(6)}"
        sql(self.database_url, f"CREATE DATABASE {name} TEMPLATE {template}")
        try:
            yield urlsplit(self.database_url)._replace(path=f"/{name}").geturl()
        finally:
            sql(self.database_url, f"DROP DATABASE {name} WITH (FORCE)")


def docker_answers():
    import docker

    try:
        return docker.from_env(timeout=3).ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def containers():
    from testcontainers.postgres import PostgresContainer
    from testcontainers.rabbitmq import RabbitMqContainer

    managed = RabbitMqContainer("rabbitmq:4.2-management").with_exposed_ports(15672)
    with PostgresContainer("postgres:18", driver=None) as database, managed as broker:
        address, api = (
            f"{broker.get_container_host_ip()}:{broker.get_exposed_port(one)}" for one in (broker.port, 15672)
        )
        url = f"amqp://{broker.username}:{broker.password}@{address}/"
        yield Servers(database.get_connection_url(), url, f"http://{api}")


@contextmanager
def embedded():
    prefix, password, ports = install_servers(), secrets.token_hex(12), (free_port(), free_port())
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="qjs-servers-")))
        programs = [
            postgres(prefix, folder / "postgres", ports[0], password),
            rabbitmq(prefix, folder / "rabbitmq", ports[1], password, api_port := free_port()),
        ]
        for program in programs:
            process = program.start(folder / f"{program.name}.log")
            stack.callback(process.wait)
            stack.callback(process.send_signal, program.stop_signal)
        until(lambda: all(program.is_ready() for program in programs), 120)
        yield Servers(database_url(ports[0], password), broker_url(ports[1], password), api_url(api_port))


def script(url, statements):
    async def run():
        connection = await asyncpg.connect(url)
        await connection.execute(statements)
        await connection.close()

    _apart(run())
