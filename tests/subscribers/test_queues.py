"""A subscriber's queue on a real broker, with the dispatcher's steps called one at a time."""

import asyncio
import io
import secrets
from datetime import timedelta
from functools import partial

import aio_pika
import httpx
import pytest
from aiormq import AMQPConnectionError, ChannelAccessRefused

from qjs_cli.restoring.replacing import Target, restore
from qjs_contracts.events import Event
from qjs_dispatcher.relay import relay
from qjs_dispatcher.subscribers import keep_subscribers, past_events
from qjs_infra.backup_file import BackupReader
from qjs_infra.broker import Broker
from qjs_infra.broker_admin import BrokerAdmin, broker_admin
from qjs_infra.database import Database, fetch_value
from qjs_infra.embedded.programs import free_port
from qjs_infra.replays import replay_some
from qjs_infra.subscribers import take_off_broker
from qjs_infra.transitions import log_event
from qjs_infra.vault import Vault
from tests.support.office import KEY, TOKEN, on
from tests.support.people import Visitor, visitor_of
from tests.support.subscribing import assert_as_described, drain


class Post:
    """The broker of an office."""

    def __init__(self, office, servers):
        self.office, self.broker = office, Broker(servers.broker_url, "tests")
        self.admin = partial(broker_admin, servers.broker_url, servers.broker_api_url)
        office.app.state.broker_url, office.app.state.broker_api_url = servers.broker_url, servers.broker_api_url

    async def subscribe(self, *events, **options):
        await self.relay()
        return await self.office.post("subscribers", {"name": secrets.token_hex(4), "events": events, **options})

    async def relay(self):
        while await relay(self.office.engine, self.broker) is not None:
            pass

    async def look(self, admin=None):
        await keep_subscribers(self.office.engine, self.broker, admin or self.admin)
        return (await self.office.get("subscribers"))[0]

    async def replay_step(self):
        return await replay_some(self.office.engine, self.broker, "event", past_events)

    async def read_replay(self, subscription):
        found = []
        while await self.replay_step() is not None:
            found += await drain(subscription)
        return found

    async def create(self, *jobs):
        await self.office.apply({name: {} for name in jobs})
        await self.relay()


@pytest.fixture
async def post(office, servers):
    post = Post(office, servers)
    await post.broker.connect(lambda: None)
    yield post
    await post.broker.close()
    office.app.state.broker_api_url = servers.broker_api_url
    for subscriber in await office.get("subscribers"):
        await office.ask("DELETE", f"subscribers/{subscriber['name']}")


def jobs_in(messages):
    return [event["data"]["job"] for _, event in messages]


async def test_the_credentials_read_their_own_queue_and_do_nothing_else(post, servers):
    own, other = await post.subscribe("JobCreated"), await post.subscribe()
    await post.create("backup")
    assert jobs_in(await drain(own)) == ["backup"]

    for attempt in [
        lambda channel: channel.basic_publish(b"{}", exchange="qjs.events", routing_key="job.due.m1"),
        lambda channel: channel.basic_publish(b"{}", exchange="qjs.accounts", routing_key="account.triggered.x"),
        lambda channel: channel.basic_publish(b"{}", exchange="", routing_key=own["queue"]),
        lambda channel: channel.basic_publish(b"{}", exchange=f"qjs.replay.{own['name']}"),
        lambda channel: channel.basic_get(other["queue"]),
        lambda channel: channel.queue_bind(own["queue"], "qjs.events", "#"),
        lambda channel: channel.queue_declare("", exclusive=True),
        lambda channel: channel.queue_delete(own["queue"]),
    ]:
        async with await aio_pika.connect(own["url"]) as connection:
            channel = await (await connection.channel()).get_underlay_channel()
            with pytest.raises(ChannelAccessRefused):
                await attempt(channel)
    api = httpx.get(f"{servers.broker_api_url}/api/queues", auth=(own["user"], own["password"]), trust_env=False)
    assert api.status_code == 401
    assert own["password"] not in str(await post.office.sql("SELECT * FROM subscriber, event"))


async def test_on_a_cluster_a_queue_is_replicated_and_keeps_an_event_however_often_it_comes_back(post, monkeypatch):
    async def is_cluster(_):
        return True

    from_before = await post.subscribe("JobCreated")
    monkeypatch.setattr(BrokerAdmin, "is_cluster", is_cluster)
    await post.office.sql("UPDATE subscriber SET on_broker = false")
    assert (await post.look())["on_broker"]

    replicated = await post.subscribe("JobCreated")
    await post.create("backup")
    async with await aio_pika.connect(replicated["url"]) as connection:
        queue = await (await connection.channel()).get_queue(replicated["queue"])
        async with queue.iterator(timeout=30) as messages:
            for _ in range(25):
                await (message := await anext(messages)).reject(requeue=True)
            await (message := await anext(messages)).ack()
    assert message.headers["x-delivery-count"] == 25  # only a quorum queue counts
    assert jobs_in(await drain(from_before)) == ["backup"]


async def test_a_new_password_keeps_the_queue_and_removal_takes_everything(post, office):
    old, cut_off = await post.subscribe("JobCreated"), asyncio.Event()
    await post.create("backup")
    async with await aio_pika.connect(old["url"]) as reading:
        reading.close_callbacks.add(lambda *_: cut_off.set())
        new = await office.post(f"subscribers/{old['name']}/password")
        await asyncio.wait_for(cut_off.wait(), 60)
    assert jobs_in(await drain(new)) == ["backup"]
    with pytest.raises(AMQPConnectionError):
        await drain(old)
    await office.sql("DELETE FROM subscriber")  # as a restore of an older backup would
    await office.ask("DELETE", f"subscribers/{old['name']}")
    with pytest.raises(AMQPConnectionError):
        await drain(new)
    assert await post.broker.depth(old["queue"]) is None
    assert (await office.call("DELETE", f"subscribers/{old['name']}")).status_code == 404


async def test_a_refused_subscriber_leaves_nothing_behind(post, office):
    async def refusal(**body):
        answer = await office.call("POST", "subscribers", {"name": "refused", **body})
        return f"{answer.status_code} {answer.json()['detail']}"

    first = await post.subscribe()
    assert "exists already" in await refusal(name=first["name"].upper())
    assert "cannot be called" in await refusal(name="a.*")
    assert 'Did you mean "JobFailed"?' in await refusal(events=["JobFaild"])
    assert (
        "still to come"
        in (await office.call("POST", f"subscribers/{first['name']}/replay", {"since": "2999-01-01"})).text
    )
    office.app.state.broker_api_url = f"http://127.0.0.1:{free_port()}"
    assert (await refusal()).startswith("503 RabbitMQ's management API at 127.0.0.1")
    office.app.state.broker_api_url = None
    assert "QJS_BROKER_API_URL" in await refusal()
    assert [one["name"] for one in await office.get("subscribers")] == [first["name"]]
    assert await post.broker.depth("qjs.subscriber.refused") is None
    await post.create("backup")
    assert (await drain(first))[-1][0] == "job.created.m1"


async def test_one_that_never_reads_holds_up_nobody_and_a_replay_makes_good_what_was_dropped(post, office, hand):
    asleep, awake = await post.subscribe("JobSucceeded", max_messages=10), await post.subscribe("JobSucceeded")
    names = [f"job{number:02}" for number in range(30)]
    await office.apply({name: {"schedule": {"daily": "00:01"}} for name in names})
    await office.wait_until(on("00:01"))
    await office.work(hand)
    await post.relay()
    everything = await drain(awake)
    assert sorted(jobs_in(everything)) == names
    await office.ask("DELETE", f"subscribers/{awake['name']}")
    listed = await post.look()
    assert listed["waiting"] == 10

    await office.post(f"subscribers/{asleep['name']}/replay", {"since": listed["dropped_since"]})
    for _ in range(5):
        await post.replay_step()
    assert (await post.look())["dropped_since"] is None
    assert await drain(asleep) == everything[-10:]
    for _ in range(30):  # enough to overrun the queue, were it not paced
        await post.replay_step()
    assert await drain(asleep) + await post.read_replay(asleep) == everything
    assert (await post.look())["replaying_since"] is None


async def test_a_replay_brings_one_subscriber_its_own_events_from_that_time_on(post, office):
    await post.create("too-early")
    await office.wait_until(on("01:00"))
    await office.apply({"wanted": {}, "elsewhere": {"machine": "M2"}})
    await office.post("jobs/wanted/hold")
    await office.sql("SELECT setval(pg_get_serial_sequence('event', 'id'), 1000000000)")
    await post.create("after-pruned-history")
    late, other = await post.subscribe("*.created.m1"), await post.subscribe("JobCreated")
    await office.wait(60)
    await office.post(f"subscribers/{late['name']}/replay", {"since": "30m"})
    replayed = await post.read_replay(late)
    assert jobs_in(replayed) == ["wanted", "after-pruned-history"]
    assert {key for key, _ in replayed} == {"job.created.m1"}
    assert await drain(other) == []


async def test_a_lost_queue_comes_back_with_all_that_had_not_been_read(post, office, servers):
    subscription = await post.subscribe("JobCreated")
    await post.create("read")
    assert jobs_in(await drain(subscription)) == ["read"]
    await office.wait(600)
    await office.apply({"in-the-outbox": {}})
    await office.wait(600)
    await post.look()
    await post.create("unread")
    await office.wait(600)
    await post.look()
    async with post.admin() as admin:
        await take_off_broker(admin, subscription["name"], subscription["user"])
    await post.create("meanwhile")

    await post.look()
    without_api = await post.look(partial(broker_admin, servers.broker_url, None))
    assert (without_api["on_broker"], "QJS_BROKER_API_URL" in without_api["trouble"]) == (False, True)
    assert (await post.look())["trouble"] is None
    assert jobs_in(await post.read_replay(subscription)) == ["in-the-outbox", "unread", "meanwhile"]


async def test_nothing_counts_as_read_since_a_change_began_that_has_yet_to_commit(post, office):
    async def unread_for():
        await post.look()
        return (await office.sql("SELECT qjs_now() - read_up_to FROM subscriber"))[0][0]

    await post.subscribe("JobCreated")
    await post.relay()
    await office.wait(600)
    async with office.engine.begin() as slow:
        await log_event(slow, Event.CONFIGURATION_CHANGED, detail="slow")
        age = await fetch_value(slow, "SELECT clock_timestamp() - now()")
        held_back = await unread_for()
        await slow.rollback()
    assert held_back >= await unread_for() + age


async def test_a_restore_leaves_subscribers_as_the_broker_has_them(post, office):
    rekeyed, removed = await post.subscribe("JobCreated"), await post.subscribe()
    backup = (await office.call("GET", "backup")).content
    await office.post(f"subscribers/{rekeyed['name']}/password")
    await office.ask("DELETE", f"subscribers/{removed['name']}")
    added = await post.subscribe("JobFailed")
    sql = "SELECT name, password_hash, patterns FROM subscriber ORDER BY added_at, name"
    before, target = await office.sql(sql), Target(Database(office.url, "restore"), Vault(KEY), TOKEN)
    assert {row[0] for row in before} == {rekeyed["name"], added["name"]}
    for _ in range(2):
        news = await restore(BackupReader("backup", io.BytesIO(backup)), target, lambda question: None)
        assert await office.sql(sql) == before
        assert f"Subscribers that were removed since, and stay so: {removed['name']}." in news
    await post.relay()
    restored = await post.subscribe("SchedulerRestored")
    await office.post(f"subscribers/{restored['name']}/replay", {"since": "1h"})
    ((key, event),) = await post.read_replay(restored)
    assert_as_described(key, event)


async def test_the_events_of_runs_jobs_machines_and_people_are_as_described(post, office, mailbox):
    subscription = await post.subscribe()
    hand, silent = await office.hire(), await office.hire("Box.2")
    jobs = {
        "fails": {"retries": 1},
        "mails": {"report": {"to": "a@example.com"}, "one_time": True},
        "slow": {},
        "lost": {"machine": "Box.2"},
        "nowhere": {"machine": ["M8", "M9"], "late_after": "30s"},
    }
    await office.apply(jobs, connections=mailbox.connection())
    runs = {name: await office.request(name) for name in jobs}
    await office.tick()
    await hand.claim(), await silent.claim()
    await hand.finish("fails", "exit"), await hand.finish("mails")
    await office.notify()
    silent.silent = True
    await office.wait(120)
    await office.work(hand, failing=["fails"])
    await office.apply({"slow": {"description": "changed"}})
    await office.ask("PUT", "secrets/key", {"value": "hunter2"})
    await office.ask("PUT", "users/night", {"role": "viewer"})
    await office.post("deliveries/resend", {"delivery": 1})
    for path in [
        *(f"runs/{runs[name]}/terminate" for name in ("slow", "nowhere")),
        *("jobs/lost/release", "jobs/lost/hold", "users/night/tokens", "services/mail/disable"),
        *("scheduler/pause", "scheduler/resume", "scheduler/reset"),
    ]:
        await office.post(path)
    await office.post("executors/pause", {"target": "M1"})
    await office.post("machines/M7/credentials")
    await office.call("GET", "backup")
    await Visitor(office.app).sign_in("night", "not the password")
    await (await visitor_of(office, "day", "viewer")).call("DELETE", "session")
    await office.ask("DELETE", "jobs/nowhere")
    await hand.store.leave()
    await office.be_down_until(on("09:00"))
    await office.tick()
    await office.set_clock(office.now - timedelta(hours=1))
    await office.tick()
    await post.relay()

    own = await drain(subscription)
    for key, event in own:
        assert_as_described(key, event)
    assert len({event["type"] for _, event in own}) >= 37
