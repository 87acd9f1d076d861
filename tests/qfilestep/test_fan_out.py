"""Large batches on several services, with clerks at work and parts being killed."""

import asyncio
import json
import os
import signal
from contextlib import contextmanager

import aio_pika
import asyncpg
import pytest

from tests.support.firm import running_firm
from tests.support.servers import Servers, script, sql, until

SIZE = 30_000
RULE = {"trigger": "QFS", "actions": [{"set": {"debt.touches": "debt.touches + 1"}}, {"note": "once"}]}


@pytest.fixture(scope="module")
def firm(tmp_path_factory):
    with running_firm(tmp_path_factory.mktemp("fan-out")) as firm:
        yield firm


@pytest.fixture(scope="module")
def books_url(firm):
    with Servers(firm.joining["QJS_DATABASE_URL"], "").database() as url:
        yield url


@pytest.fixture
def large(firm, books):
    books.renew(SIZE)
    firm.apply({"scan": {"steps": [], "run": 'do qfilestep with "QFS"'}}, rules={"touch": RULE})
    return books


def slowed(books):
    """Each statement that adds notes takes a while, so that a batch is caught in the middle."""
    script(
        books.url,
        """CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
           AS 'BEGIN PERFORM pg_sleep(0.0003 * count(*)) FROM added; RETURN NULL; END';
           CREATE TRIGGER dawdle AFTER INSERT ON dnote REFERENCING NEW TABLE AS added EXECUTE FUNCTION dawdle()""",
    )


def changed(books):
    return books.value("SELECT count(*) FROM debt WHERE touches > 0")


def assert_each_once(books):
    assert books.sql("SELECT touches, count(*) FROM debt GROUP BY 1") == [(1, SIZE)]
    assert books.sql("SELECT count(*), count(DISTINCT ourfile) FROM dnote") == [(SIZE, SIZE)]


@contextmanager
def clerk(books, statement):
    """A transaction that stays open until the block ends."""
    with asyncio.Runner() as runner:
        connection = runner.run(asyncpg.connect(books.url))
        runner.run(connection.execute(f"BEGIN; {statement}"))
        yield
        runner.run(connection.execute("COMMIT"))
        runner.run(connection.close())


def test_a_batch_rests_in_quiet_hours_and_while_qfilestep_is_disabled(firm, large):
    def until_it_says(words):
        until(lambda: words in firm.output({"id": run}))
        assert words.decode() in firm.get("jobs/scan/why")["sentence"]

    slowed(large)
    firm.apply(services={"qfilestep": {"quiet_hours": "mon-sun"}})
    run = firm.request("scan")
    until_it_says(b"the quiet hours of qfilestep last until")
    assert firm.get("batches")[0]["matches"] is None
    firm.apply(services={"qfilestep": {}})
    until(lambda: changed(large))
    firm.qjs("disable", "qfilestep")
    until_it_says(b"qfilestep is disabled")
    until(lambda: firm.get("batches")[0]["done"] == changed(large))
    script(large.url, "DROP TRIGGER dawdle ON dnote")
    assert firm.post("previews", {"job": "scan", "account": "000001"})
    assert firm.get("batches")[0]["done"] == changed(large) < SIZE
    firm.qjs("enable", "qfilestep")
    assert firm.wait_for(run)["status"] == "SUCCESS"
    assert_each_once(large)


def test_each_match_is_applied_once_and_announced_whatever_is_killed(firm, large):
    async def queue():
        connection = await aio_pika.connect(firm.joining["QJS_BROKER_URL"])
        declared = await (await connection.channel()).declare_queue("subscriber", durable=True)
        await declared.bind("qjs.accounts", "account.triggered.qfs")
        return connection, declared

    async def events(count):
        connection, declared = await queue()
        seen = {}
        async with connection, asyncio.timeout(120), declared.iterator(no_ack=True) as messages:
            while len(seen) < count:
                event = json.loads((await anext(messages)).body)
                assert seen.setdefault(event["id"], event) == event
        return list(seen.values())

    asyncio.run(events(0))
    slowed(large)
    second = firm.serve("qfilestep")
    run = firm.request("scan")
    for victim in ("qfilestep", "postgres", "rabbitmq", None):

        def progress():
            try:
                return changed(large)
            except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError):
                return 0

        before = progress()
        until(lambda before=before: progress() > before or progress() == SIZE)
        os.kill(firm.pid(victim) if victim else second.pid, signal.SIGKILL)
    assert firm.wait_for(run)["status"] == "SUCCESS"
    assert_each_once(large)
    until(lambda: firm.get("batches")[0]["published"], 120)
    found = asyncio.run(events(SIZE))
    assert len({event["data"]["account"] for event in found}) == SIZE
    assert (found[0]["type"], found[0]["data"]["trigger"], found[0]["data"]["batch"]) == (
        "qjs.AccountTriggered",
        "QFS",
        firm.get("batches")[0]["id"],
    )


def test_a_clerks_open_edit_holds_up_only_that_account_and_is_not_lost(firm, large):
    with clerk(large, "UPDATE debt SET touches = 100 WHERE ourfile = '001234'"):
        run = firm.request("scan")
        until(lambda: any(batch["run"] == run and batch["done"] == SIZE - 1 for batch in firm.get("batches")))
        assert "29,999 of 30,000 done" in firm.qjs("batches", "-n", 1)
    assert firm.wait_for(run)["status"] == "SUCCESS"
    assert large.sql("SELECT touches, count(*) FROM debt GROUP BY 1 ORDER BY 1") == [(1, SIZE - 1), (101, 1)]


def test_clerks_who_edit_all_through_a_batch_lose_nothing(firm, large):
    run, edits = firm.request("scan"), 0
    while not firm.get(f"runs/{run}")["finished_at"]:
        edits += len(
            large.sql(
                "UPDATE debt SET touches = touches + 2 WHERE ourfile = lpad((1 + $1 * 7919 % 30000)::text, 6, '0') RETURNING 1",
                edits,
            )
        )
    assert large.sql("SELECT sum(touches), count(*) FILTER (WHERE touches % 2 = 1) FROM debt") == [
        (SIZE + 2 * edits, SIZE)
    ]


def test_nothing_changes_after_a_terminated_run_has_ended_and_a_resume_does_the_rest(firm, large):
    slowed(large)
    with clerk(large, "SELECT FROM debt WHERE ourfile = '029999' FOR UPDATE"):
        run = firm.request("scan")
        until(lambda: changed(large))
        assert "ERROR (terminated)" in firm.qjs("terminate", run)
        at_the_end = changed(large)
    batch = until(lambda: (found := firm.get("batches")[0])["status"] == "stopped" and found)
    assert batch["done"] == at_the_end == changed(large) < SIZE
    large.sql("DROP TRIGGER dawdle ON dnote")
    firm.qjs("run", "scan", "--resume", "--wait")
    assert_each_once(large)
    assert firm.get("batches")[0]["id"] == batch["id"]


def test_a_batch_stops_when_its_run_is_lost(firm, large):
    executor = firm.serve("executor", "--machine", "DOOMED", env={"QJS_LEASE_SECONDS": "4"})
    firm.apply({"scan": {"machine": "DOOMED", "steps": [], "run": 'do qfilestep with "QFS"'}})
    with clerk(large, "SELECT FROM debt WHERE ourfile = '029999' FOR UPDATE"):
        run = firm.request("scan")
        until(lambda: changed(large))
        executor.kill()
        assert firm.wait_for(run)["cause"] == "lost"
    until(lambda: firm.get("batches")[0]["status"] == "stopped")
    assert changed(large) < SIZE


def test_a_batch_in_which_every_account_fails_gives_up_early(firm, large):
    large.sql("UPDATE debt SET touches = 9999")
    assert "more than went through, so the others were not tried" in firm.wait_for(firm.request("scan"))["detail"]
    assert sql(large.url, "SELECT 1 FROM qjs.chunk WHERE state = 'stopped'")
