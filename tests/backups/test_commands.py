"""Backup, restore and doctor, and two faults that others have had, on a running installation."""

import asyncio
import json
import os
from dataclasses import replace

import aio_pika
import psycopg
import pytest

from qjs_infra.embedded.packages import install_servers
from qjs_infra.embedded.programs import free_port
from qjs_infra.embedded.rabbitmq import broker_url, rabbitmq
from tests.support.firm import QJS, qjs, running_firm
from tests.support.servers import sql, until

TOUCH = {"trigger": "SYSTEM.TOUCH", "actions": [{"set": {"debt.touches": "debt.touches + 1"}}]}


@pytest.fixture(scope="module")
def firm(servers, tmp_path_factory):
    """On a broker that takes a message back if it is not acknowledged within a second."""
    folder, port = tmp_path_factory.mktemp("firm"), free_port()
    program = rabbitmq(install_servers(), folder / "rabbitmq", port, "impatient")
    (folder / "rabbitmq/advanced.config").write_text(
        "[{rabbit, [{consumer_timeout, 1000}, {channel_tick_interval, 200}]}]."
    )
    broker = program.start(folder / "rabbitmq.log")
    try:
        until(program.is_ready, 120)
        with running_firm(folder, servers=replace(servers, broker_url=broker_url(port, "impatient"))) as firm:
            yield firm
    finally:
        broker.kill()
        broker.wait()


def troubles(done):
    checks = json.loads(done.stdout)
    assert done.returncode == (not all(one["ok"] for one in checks)), done.stderr
    return {one["name"]: one["detail"] for one in checks if not one["ok"]}


async def outlast_the_brokers_patience(url):
    async with await aio_pika.connect(url) as connection:
        channel, closed = await connection.channel(), asyncio.Event()
        channel.close_callbacks.add(lambda *_: closed.set())
        queue = await channel.declare_queue(exclusive=True)
        await queue.consume(lambda message: asyncio.sleep(0))
        await channel.default_exchange.publish(aio_pika.Message(b""), queue.name)
        await asyncio.wait_for(closed.wait(), 50)


def test_a_job_that_outlasts_the_brokers_acknowledgement_timeout_runs_once(firm, tmp_path):
    second, first = firm.serve("executor", "--machine", "M1"), firm.pid("executor")
    script = "echo started >> marks; until [ -e go ]; do sleep 0.1; done; echo ended >> marks"
    firm.apply({"long": {"workdir": str(tmp_path), "steps": [{"shell": script}]}})
    firm.wait_for(run := firm.request("long"), "RUNNING")
    for _ in range(2):
        asyncio.run(outlast_the_brokers_patience(firm.joining["QJS_BROKER_URL"]))
    (tmp_path / "go").touch()
    assert firm.wait_for(run)["status"] == "SUCCESS"
    assert (tmp_path / "marks").read_text() == "started\nended\n"
    assert (second.poll(), firm.pid("executor")) == (None, first)
    second.terminate()
    second.wait()


def test_a_nul_in_output_and_in_a_returned_value_still_ends_the_run_and_frees_its_slot(firm, tmp_path):
    (tmp_path / "empty.db").touch()
    firm.apply(connections={"lite": {"url": f"sqlite://{tmp_path}/empty.db"}})
    row = {"name": "nul", "connection": "lite", "query": "SELECT 'a' || char(0) AS v", "key": "v", "publish": True}
    steps = {"printed": {"shell": r"printf 'a\0b\n' >&2; exit 3"}, "returned": {"events": row}}
    runs = [firm.run(name, {"steps": [step]}) for name, step in steps.items()]
    assert (runs[0]["cause"], firm.output(runs[0])[:4]) == ("exit", b"a\0b\n")
    assert runs[1]["status"] == "SUCCESS", runs[1]["detail"]
    assert not any(one["running"] for one in firm.get("status")["processes"])


def test_the_doctor_sees_what_each_machine_and_the_notifier_see(firm, tmp_path, mailbox):
    nowhere = f"127.0.0.1:{free_port()}"
    jobs = {
        "mailer": {"steps": [{"attach": "gone/{dtos(date())}.txt"}, {"attach": "there/a.txt"}]},
        "caller": {"steps": [{"command": ["/no/such/program"]}, {"sql": {"connection": "erp", "script": "SELECT 1"}}]},
        "typo": {"machine": "M11", "env": {"A": "${secret:unset}"}},
    }
    firm.apply(
        jobs,
        folders={"gone": str(tmp_path / "gone"), "there": str(tmp_path), "unused": "/no/such/folder"},
        connections={"erp": {"url": f"postgresql://{nowhere}/erp"}} | mailbox.connection(url=f"smtp://{nowhere}"),
    )
    found = troubles(firm.try_qjs("doctor", "--json"))
    assert list(found) == [
        "machine M11",
        "folder gone on M1",
        "program /no/such/program on M1",
        "server erp on M1",
        "mail",
        "secrets",
    ]
    assert 'Did you mean "M1"?' in found["machine M11"]
    assert "no such file or directory, for mailer" in found["folder gone on M1"]
    assert "connection refused, for caller" in found["server erp on M1"]
    assert "mail server: connection: " in found["mail"]

    (tmp_path / "gone").mkdir()
    firm.apply({name: jobs[name] | {"active": False} for name in ("caller", "typo")}, connections=mailbox.connection())
    checks = {one["name"]: one["ok"] for one in firm.get("checks")}
    assert all(checks.values())
    assert {"folder gone on M1", "folder there on M1", "clock on M1", "mail"} <= checks.keys()
    assert mailbox.messages == []
    firm.apply(connections=mailbox.connection(url=f"smtp://{nowhere}"))


def test_the_doctor_finds_a_wrong_clock_here_and_on_a_machine(firm, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import time\nreal = time.time\ntime.time = lambda: real() + 600\n")
    fast = {"PYTHONPATH": str(tmp_path)}
    executor = firm.serve("executor", "--machine", "FAST", env=fast)
    found = troubles(qjs("doctor", "--json", env=firm.env | fast))
    executor.terminate()
    executor.wait()
    assert [name for name in found if "clock" in name] == ["clock on FAST", "clock of this computer"]
    assert "s ahead of the database's" in found["clock on FAST"]


def test_without_a_console_or_a_database_the_doctor_looks_for_itself(firm):
    no_console = firm.joining | {"QJS_URL": f"http://127.0.0.1:{free_port()}", "QJS_HOME": "/no/such/home"}
    checks = {one["name"]: one["ok"] for one in json.loads(qjs("doctor", "--json", env=no_console).stdout)}
    assert [checks[name] for name in ("console", "database", "broker", "clock on M1")] == [False, True, True, True]
    done = qjs(
        "doctor", "--json", env=no_console | {"QJS_DATABASE_URL": f"postgresql://u:hunter2@127.0.0.1:{free_port()}/d"}
    )
    assert list(troubles(done)) == ["console", "database"]
    assert "RabbitMQ answers" in done.stdout
    assert "hunter2" not in done.stdout + done.stderr


def test_a_job_makes_a_backup_and_it_is_restored_under_the_running_services(firm, books, tmp_path):
    file = tmp_path / "qjs.backup"
    firm.http.put("secrets/backup-token", json={"value": firm.joining["QJS_TOKEN"]}).raise_for_status()
    touch = {"steps": [], "run": 'do qfilestep with "TOUCH"'}
    firm.apply({"midway": touch, "touch": touch}, rules={"touch": TOUCH})
    job = {
        "steps": [{"command": [str(QJS), "backup", str(file)]}],
        "env": {"QJS_URL": firm.joining["QJS_URL"], "QJS_TOKEN": "${secret:backup-token}"},
        "on_failure": "continue",
    }
    with psycopg.connect(books.url) as clerk:
        clerk.execute("SELECT FROM debt WHERE ourfile = '000005' FOR UPDATE")
        midway = firm.request("midway")
        until(lambda: any(batch["status"] == "applying" for batch in firm.get("batches")))
        assert firm.run("backup", job)["status"] == "SUCCESS"
    assert firm.wait_for(midway)["status"] == "SUCCESS"
    assert (os.listdir(tmp_path), file.stat().st_mode & 0o777) == (["qjs.backup"], 0o600)  # noqa: PTH208

    books.sql("UPDATE debt SET touches = 9999 WHERE ourfile = '000003'")
    assert firm.wait_for(firm.request("touch"))["status"] == "ERROR"
    news = firm.qjs("restore", "-", "--yes", given=file.read_bytes(), text=False).decode()
    assert "batch 2 of touch: 9 of 10 accounts done; the job is on hold" in news
    until(lambda: len(firm.get("status")["processes"]) == 5)
    assert "qjs batch resume 1" in news
    before = books.everything()
    firm.post("batches/1/resume")
    assert firm.wait_for(firm.get("runs", job="midway")[0]["id"])["status"] == "SUCCESS"
    assert books.everything() == before

    books.sql("ALTER TABLE debt RENAME touches TO calls")
    checks = {one["name"]: one["detail"] for one in firm.get("checks")}
    assert "paused after a restore" in checks["scheduler"]
    assert "2 of touch (9 of 10 done)" in checks["ledger"]
    assert "touches" in checks["rule touch"]


def test_a_backup_makes_a_new_installation_which_can_be_backed_up_while_it_is_down(firm, tmp_path):
    file, new = tmp_path / "qjs.backup", {"QJS_HOME": str(tmp_path / "new")}
    file.write_bytes(firm.qjs("backup", "-", text=False))
    done = qjs("restore", file, env=new | {"QJS_BACKUP_KEY": firm.joining["QJS_SECRET_KEY"]})
    assert "The scheduler is paused" in done.stdout, done.stderr
    assert qjs("backup", file, env=new).returncode == 0
    assert "qjs up" in troubles(qjs("doctor", "--json", env=new))
    assert not (tmp_path / "new/postgres/data/postmaster.pid").exists()


def test_a_backup_that_fails_leaves_the_last_one_as_it_was(firm, tmp_path):
    (file := tmp_path / "qjs.backup").write_bytes(b"yesterday's")
    url = firm.joining["QJS_DATABASE_URL"]
    sql(url, "ALTER TABLE transferred RENAME draft TO hidden")
    done = firm.try_qjs("backup", file)
    sql(url, "ALTER TABLE transferred RENAME hidden TO draft")
    assert done.returncode == 1
    assert [one.read_bytes() for one in tmp_path.iterdir()] == [b"yesterday's"]
