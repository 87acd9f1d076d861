import asyncio
import json
import secrets

import aio_pika
import pytest

from qjs_dispatcher.relay import _IN_A_BURST, _TAKE, relay
from qjs_infra.broker import Broker
from qjs_infra.database import execute, fetch, fetch_value
from qjs_notifier.notice import _TAKE as UNNOTICED


@pytest.fixture
async def broker(servers):
    broker = Broker(servers.broker_url, "tests")
    await broker.connect(lambda: None)
    yield broker
    await broker.close()


@pytest.fixture
async def subscriber(servers, broker):
    """A machine name of this test's own, and a function that waits for so many of its events."""
    machine = f"Box.{secrets.token_hex(4)}"
    async with await aio_pika.connect(servers.broker_url) as connection:
        queue = await (await connection.channel()).declare_queue(exclusive=True)
        await queue.bind("qjs.events", f"job.*.{machine.lower().replace('.', '-')}")
        arrived = asyncio.Queue()
        await queue.consume(arrived.put, no_ack=True)

        async def take(count):
            return [await asyncio.wait_for(arrived.get(), 30) for _ in range(count)]

        yield machine, take


async def test_a_runs_events_reach_subscribers_as_persistent_cloud_events(office, broker, subscriber):
    machine, take = subscriber
    hand = await office.hire(machine)
    await office.apply({"backup": {"machine": machine}})
    run = await office.request("backup")
    await office.work(hand, failing=["backup"])
    await relay(office.engine, broker)
    messages = await take(6)
    assert [message.routing_key.split(".")[1] for message in messages] == [
        "created",
        "requested",
        "due",
        "started",
        "failed",
        "held",
    ]
    failed, event = messages[4], json.loads(messages[4].body)
    assert (failed.delivery_mode, failed.message_id) == (2, event["id"])
    assert (event["specversion"], event["type"]) == ("1.0", "qjs.JobFailed")
    assert event["data"].items() >= {"job": "backup", "run": run, "machine": machine, "cause": "exit"}.items()
    assert json.loads(messages[5].body)["data"]["run"] == run
    assert await office.sql("SELECT id FROM event WHERE unpublished") == []


async def test_an_event_stays_in_the_outbox_until_the_broker_confirms_it(office, servers, broker, subscriber):
    machine, take = subscriber
    await office.apply({"backup": {"machine": machine}})
    with pytest.raises(ConnectionError):
        await relay(office.engine, Broker(servers.broker_url, "unconnected"))
    await relay(office.engine, broker)
    assert json.loads((await take(1))[0].body)["type"] == "qjs.JobCreated"


async def test_an_event_that_commits_late_is_not_passed_over(office, broker, subscriber):
    machine, take = subscriber
    async with office.console_engine.begin() as slow:
        await execute(slow, "SELECT qjs_log('JobLate', NULL, :machine, NULL, '{}', false)", machine=machine)
        await office.apply({"backup": {"machine": machine}})
        await relay(office.engine, broker)
    await relay(office.engine, broker)
    assert [json.loads(message.body)["type"] for message in await take(2)] == ["qjs.JobCreated", "qjs.JobLate"]


@pytest.mark.parametrize("statement", [_IN_A_BURST, _TAKE, UNNOTICED], ids=["burst", "relay", "notifier"])
async def test_finding_new_events_reads_no_history_whatever_the_statistics_say(office, statement):
    await office.sql(
        "INSERT INTO event (type, at, data, unnoticed) SELECT 'JobDue', now(), '{}', true FROM generate_series(1, 5000)"
    )
    await office.sql("ANALYZE event")
    await office.sql("UPDATE event SET unpublished = false, unnoticed = false")
    read = "SELECT pg_stat_get_xact_tuples_returned('event_pkey'::regclass)"
    async with office.engine.begin() as db:
        before = await fetch_value(db, read)
        await fetch(db, statement, most=10, most_plain=10)
        assert await fetch_value(db, read) - before < 100
