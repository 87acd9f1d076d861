"""A URL that names a primary and its standbys."""

import asyncio
import socket
from contextlib import contextmanager

import pytest

from qjs_contracts.refusal import Refused
from qjs_infra.database import Database
from qjs_infra.embedded.packages import install_servers
from qjs_infra.embedded.postgres import postgres
from qjs_infra.embedded.programs import free_port
from qjs_infra.trust import check_broker_url
from tests.support.servers import sql, until


def url_of(*ports):
    return f"postgresql://qjs:secret@{','.join(f'127.0.0.1:{port}' for port in ports)}/qjs"


@contextmanager
def standby(folder):
    program = postgres(install_servers(), folder / "postgres", port := free_port(), "secret")
    (folder / "postgres/data/standby.signal").touch()
    process = program.start(folder / "log")
    try:
        until(program.is_ready)
        yield port
    finally:
        process.send_signal(program.stop_signal)
        process.wait()


async def test_a_service_waits_for_a_primary_and_passes_over_a_host_that_is_silent(tmp_path):
    with standby(tmp_path) as port, socket.create_server(("127.0.0.1", 0)) as silent:
        with pytest.raises(ConnectionError, match=f"127.0.0.1:{port}: it is a standby"):
            await Database(url_of(port, free_port()), "tests").connect()

        sql(url_of(port), "SELECT pg_promote()")
        database = Database(url_of(silent.getsockname()[1], port), "tests")
        with pytest.raises(TimeoutError):  # as an executor gives up on a renewal
            await asyncio.wait_for(database.connect(), 0.1)
        for _ in range(2):
            await (connection := await database.connect()).execute("CREATE TEMPORARY TABLE written ()")
            await connection.close()

        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):  # it was not tried again
            silent.accept()


def test_a_brokers_url_with_several_hosts_is_refused():
    with pytest.raises(Refused, match="it names one host"):
        check_broker_url("amqp://qjs:secret@mq1,mq2/")
    check_broker_url("amqp://qjs:se,cret@mq/")
