"""Servers that speak nothing but TLS, with certificates from a private authority."""

import asyncio
import os
import ssl
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import trustme
from structlog.testing import capture_logs

from qjs_console.checks.servers import broker_at
from qjs_contracts.accounts import Accounts
from qjs_contracts.configuration import Configuration
from qjs_contracts.refusal import Refused
from qjs_infra.broker import Broker
from qjs_infra.embedded.packages import install_servers
from qjs_infra.embedded.postgres import postgres
from qjs_infra.embedded.programs import accepts, free_port
from qjs_infra.embedded.rabbitmq import rabbitmq
from qjs_infra.trust import check_broker_url, check_database_url
from qjs_qfilestep.firm import Firms
from tests.support.firm import qjs, running_firm
from tests.support.servers import sql, until

PASSWORD = "never-in-the-clear"


@dataclass
class Secured:
    folder: Path
    database_port: int
    broker_port: int

    def urls(self, host="127.0.0.1", authority="ours"):
        file, login = self.folder / f"{authority}.pem", f"qjs:{PASSWORD}@{host}"
        return {
            "QJS_DATABASE_URL": f"postgresql://{login}:{self.database_port}/qjs?sslmode=verify-full&sslrootcert={file}",
            "QJS_BROKER_URL": f"amqps://{login}:{self.broker_port}/?cafile={file}",
        }


@pytest.fixture(scope="module")
def secured():
    with TemporaryDirectory(prefix="qjs-tls-") as name, ExitStack() as stack:
        secured = Secured(folder := Path(name), free_port(), free_port())
        authority, prefix = trustme.CA(), install_servers()
        authority.cert_pem.write_to_path(folder / "ours.pem")
        trustme.CA().cert_pem.write_to_path(folder / "another.pem")

        database = postgres(prefix, folder / "postgres", secured.database_port, PASSWORD)
        data = folder / "postgres/data"
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := data / "server.pem")
        pem.chmod(0o600)
        os.chown(pem, data.stat().st_uid, data.stat().st_gid)
        (data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
        tls = ["--ssl=on", f"--ssl_cert_file={pem.name}", f"--ssl_key_file={pem.name}"]
        database = replace(database, arguments=database.arguments + tls)

        broker = rabbitmq(prefix, folder / "rabbitmq", secured.broker_port, PASSWORD)
        conf = folder / "rabbitmq/rabbitmq.conf"
        tls = f"listeners.tcp = none\nssl_options.certfile = {pem}\nssl_options.keyfile = {pem}\n"
        conf.write_text(
            f"{tls}ssl_options.verify = verify_none\n{conf.read_text().replace('listeners.tcp', 'listeners.ssl')}"
        )

        for program in (database, broker):
            process = program.start(folder / f"{program.name}.log")
            stack.callback(process.wait)
            stack.callback(process.send_signal, program.stop_signal)
        until(lambda: database.is_ready() and accepts(secured.broker_port), 120)
        yield secured


def test_every_service_works_over_tls_to_both_servers(secured, tmp_path):
    """`up` returns only when each service is healthy, which takes its connection to the broker."""
    urls = secured.urls()
    with running_firm(tmp_path, env=urls) as firm:
        assert firm.run("secured", {"notify": {"lan": "admin"}})["status"] == "SUCCESS"
        until(lambda: not sql(urls["QJS_DATABASE_URL"], "SELECT 1 FROM event WHERE unpublished"))
        assert next(check["ok"] for check in firm.get("checks") if check["name"] == "broker")
        sessions = sql(
            urls["QJS_DATABASE_URL"],
            """SELECT split_part(application_name, ' ', 2), bool_and(ssl)
               FROM pg_stat_activity JOIN pg_stat_ssl USING (pid) WHERE application_name LIKE 'qjs %' GROUP BY 1""",
        )
        assert dict(sessions) == dict.fromkeys(("console", "dispatcher", "executor", "notifier", "qfilestep"), True)


async def test_rules_trust_the_authority_that_the_firms_connection_names(secured):
    url, _, ca_file = secured.urls()["QJS_DATABASE_URL"].partition("&sslrootcert=")
    accounts = Accounts(connection="books", table="debt", key="ourfile")

    def firm(authority):
        return Firms().of(accounts, Configuration(connections={"books": {"url": url, "ca_file": authority}}), {})

    await (await firm(ca_file).connect()).close()
    with pytest.raises(ssl.SSLCertVerificationError):
        await firm(str(secured.folder / "another.pem")).connect()


WRONG = pytest.mark.parametrize(
    ("wrong", "cause"),
    [({"authority": "another"}, "unable to get local issuer certificate"), ({"host": "localhost"}, "mismatch")],
)


@WRONG
def test_a_database_with_the_wrong_certificate_is_not_used(secured, wrong, cause):
    done = qjs("migrate", env=secured.urls(**wrong))
    assert done.returncode == 1
    assert cause in done.stderr
    assert PASSWORD not in done.stderr


@WRONG
async def test_a_broker_with_the_wrong_certificate_is_not_used_and_the_log_says_why(secured, wrong, cause):
    broker = Broker(secured.urls(**wrong)["QJS_BROKER_URL"], "tests")
    with capture_logs() as lines:
        trying = asyncio.create_task(broker.connect(lambda: None))
        await asyncio.to_thread(until, lambda: lines or trying.done())
    trying.cancel()
    await broker.close()
    assert not broker.connected
    doctor = await broker_at(secured.urls(**wrong)["QJS_BROKER_URL"])
    assert cause in lines[0]["error"]
    assert cause in doctor.detail
    assert PASSWORD not in f"{lines} {doctor}"


@pytest.mark.parametrize(
    ("check", "url", "cause"),
    [
        (check_database_url, "postgresql://db/qjs?sslrootcert=/ca.pem", "sslmode=prefer does not use sslrootcert"),
        (check_database_url, "postgresql://db/qjs?sslmode=verify", 'no sslmode is called "verify"'),
        (check_database_url, "postgresql://db/qjs?sslmode=verify-full&sslrootcert=/none", "/none: No such file"),
        (check_database_url, "postgresql://qjs:pass/word@db/qjs", "port cannot be read"),
        (check_database_url, "db/qjs", "must begin with postgresql://"),
        (check_broker_url, "amqp://mq/?cafile=/ca.pem", "begin with amqps://"),
        (check_broker_url, f"amqps://mq/?cafile={__file__}", "holds no certificate"),
    ],
)
def test_a_url_that_would_not_do_what_it_seems_to_is_refused(check, url, cause):
    with pytest.raises(Refused, match=cause):
        check(url)


def test_a_service_does_not_start_in_the_clear_when_it_was_given_an_authority(secured):
    urls = secured.urls()
    urls["QJS_BROKER_URL"] = urls["QJS_BROKER_URL"].replace("amqps", "amqp")
    done = qjs("serve", "dispatcher", env=urls | {"QJS_SECRET_KEY": "k" * 32})
    assert (done.returncode, "QJS_BROKER_URL" in done.stderr) == (2, True)
