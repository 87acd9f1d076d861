"""Single faults, each at the instant when it does most harm."""

import asyncio
import gc
import signal
import subprocess
import sys
from contextlib import AsyncExitStack
from datetime import timedelta
from urllib.parse import urlsplit

import psutil
import pytest
from sqlalchemy import ClauseElement

from qjs_contracts.accounts import Accounts
from qjs_dispatcher.clock import Vigil
from qjs_dispatcher.overdue import find_overdue
from qjs_dispatcher.tick import tick
from qjs_executor.executor import Executor
from qjs_infra.database import BY_INDEX, DATABASE_ERRORS, Database, execute
from qjs_infra.presence import Presence
from qjs_qfilestep.catalog import read_catalog
from qjs_qfilestep.firm import Firm
from tests.chaos.links import CUT, Link
from tests.chaos.plant import eventually
from tests.support.firm import is_alive
from tests.support.office import on


async def test_a_dispatcher_that_returns_second_does_not_restart_what_the_first_began(office, hand):
    await office.apply({"billing": {"schedule": {"daily": "00:01"}, "retries": 3}})
    url, vigils = urlsplit(office.url), [Vigil(), Vigil()]
    async with AsyncExitStack() as stack:
        links = [await stack.enter_async_context(Link(url.port)) for _ in vigils]
        netlocs = [f"{url.username}:{url.password}@127.0.0.1:{link.port}" for link in links]
        engines = [Database(url._replace(netloc=one).geturl(), "dispatcher", BY_INDEX).engine() for one in netlocs]

        async def dispatch(which):
            await tick(engines[which], vigils[which])
            await find_overdue(engines[which], vigils[which])

        for which, engine in enumerate(engines):
            stack.push_async_callback(engine.dispose)
            await dispatch(which)
        with links[1].failing(CUT):
            with links[0].failing(CUT):
                await office.be_down_until(on("00:02"))
                for which in (0, 1):
                    with pytest.raises(DATABASE_ERRORS):
                        await dispatch(which)
            await dispatch(0)
            assert await hand.claim() == ["billing"]
        await dispatch(1)
        assert await hand.claim() == []
        await hand.finish("billing")
        await dispatch(1)
    assert [(run["status"], run["attempt"]) for run in await office.runs("billing")] == [("SUCCESS", 1)]


async def test_a_backlog_that_came_from_a_wrong_clock_goes_when_it_is_put_right(office, hand):
    await office.apply({"meter": {"schedule": {"every": "1h"}, "missed": "all"}})
    await office.set_clock(on("00:00", day=3))
    await office.tick()
    await office.set_clock(on("00:00:07"))
    assert await office.work(hand) == []
    await office.wait_until(on("01:00"))
    assert await office.work(hand) == ["meter"]


async def test_skipped_times_that_are_withdrawn_raise_no_false_alarm(office, hand):
    await office.apply({"poll": {"schedule": {"every": "1h"}, "missed": "skip"}})
    await office.set_clock(on("05:30"))
    await office.tick()
    await office.set_clock(on("00:00:07"))
    await office.tick()
    await office.notify()
    assert await office.events("DeliveryFailed") == []


async def test_an_event_that_is_withdrawn_while_the_notifier_reaches_for_it_is_not_told(office, hand):
    await office.apply({"poll": {}})
    await office.request("poll")
    await office.work(hand, failing=["poll"])
    async with office.engine.begin() as db:
        await execute(db, "UPDATE event SET run_id = NULL, unnoticed = false")
        notifying = asyncio.create_task(office.notify())
        blocked = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
        assert await eventually(lambda: office.sql(blocked), every=0.02)
    await notifying
    assert await office.events("DeliveryFailed") == []


async def test_small_steps_of_the_clock_do_not_shorten_a_lease(office, hand):
    await office.apply({"backup": {}})
    await office.request("backup")
    await office.tick()
    await hand.claim()
    hand.silent = True
    for _ in range(3):
        await office.set_clock(office.now + timedelta(seconds=4))
        await office.wait(7)
    assert await office.story("backup") == ["SPAWNED"]
    await office.wait(10)
    assert await office.story("backup") == ["ERROR lost"]


async def test_a_report_waits_out_a_full_disk_and_is_not_parked(office, hand, mailbox):
    await office.apply({"totals": {"report": {"to": ["ops@example.com"]}}}, connections=mailbox.connection())
    await office.request("totals")
    await office.work(hand)
    await office.sql("CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'")
    await office.sql("CREATE TRIGGER no_room BEFORE INSERT ON delivery EXECUTE FUNCTION no_room()")
    with pytest.raises(DATABASE_ERRORS, match="disk_full"):
        await office.notify()
    await office.sql("DROP TRIGGER no_room ON delivery")
    await office.notify()
    assert (mailbox.subjects, await office.story("totals")) == (["totals"], ["SUCCESS"])


async def test_reading_the_firms_tables_for_batch_after_batch_keeps_nothing(office):
    await office.sql("CREATE TABLE debt (ourfile text PRIMARY KEY)")
    firm, accounts, counts = Firm({"dsn": office.url}), Accounts(connection="books", table="debt", key="ourfile"), []
    for _ in range(2):
        for _ in range(4):
            await read_catalog(firm, accounts, ["debt"])
        gc.collect()
        counts.append(sum(issubclass(type(one), ClauseElement) for one in gc.get_objects()))
    assert counts[1] <= counts[0]


@pytest.fixture
async def executor(office):
    """A real one, with one slot, whose passes the test makes."""
    store = (await office.hire(slots=1)).store
    executor = Executor(store, Presence("executor", "M1", "", timedelta(hours=1), "M1", 1))
    await executor.renew()
    assert await eventually(lambda: executor.slots[0].ready, every=0.02)
    yield executor
    executor.slots[0].assignment = None  # or the executor would end every child of this process, the servers too
    executor.slots[0].process.kill()
    await eventually(lambda: not executor.slots[0].process, every=0.02)


async def test_a_claim_that_arrives_after_its_slot_was_filled_waits_for_a_slot(office, executor, tmp_path):
    gated = {"steps": [{"shell": f"until test -e {tmp_path}/go; do sleep 0.02; done"}]}
    await office.apply({"first": gated, "second": {}})
    for name in ("first", "second"):
        await office.request(name)
    await office.tick()
    await executor.exchange()
    assert await office.hands[0].claim() == ["second"]  # as a request would that was held up on a dead connection

    async def has_ended():
        await executor.renew()
        await executor.exchange()
        return (await office.runs("second"))[0]["finished_at"]

    await has_ended()
    (tmp_path / "go").touch()
    await eventually(has_ended, every=0.02)
    assert await office.story("second") == ["SUCCESS"]


async def test_output_that_has_gathered_goes_in_parts_and_before_its_result(office, executor):
    await office.apply({"loud": {"steps": [{"command": "head -c 9000000 /dev/zero"}]}})
    await office.request("loud")
    await office.tick()
    await executor.exchange()
    await eventually(lambda: not executor.slots[0].assignment, every=0.02)
    seen = []
    for _ in range(3):
        await executor.exchange()
        seen.append((*await office.story("loud"), (await office.sql("SELECT sum(size) FROM output"))[0][0]))
    assert 0 < seen[0][1] <= 4 << 20
    assert "SUCCESS" not in (seen[0][0], seen[1][0])
    assert seen[2] == ("SUCCESS", 9_000_000)


async def test_a_claim_that_arrives_after_its_run_was_given_up_starts_nothing(office, executor, monkeypatch):
    await office.apply({"billing": {}})
    await office.request("billing")
    await office.tick()
    hand, granted, delivered = office.hands[0], asyncio.Event(), asyncio.Event()
    exchange = hand.store.exchange

    async def held_up(*request):
        answer = await exchange(*request)
        granted.set()
        await delivered.wait()
        return answer

    monkeypatch.setattr(hand.store, "exchange", held_up)
    claiming = asyncio.create_task(executor.exchange())
    await granted.wait()
    await office.sql("UPDATE process SET ended_at = qjs_now()")
    await office.wait(1)
    assert await office.story("billing") == ["ERROR lost"]
    for _ in ("learns that it was given up", "registers anew"):
        await executor.renew()
    delivered.set()
    await claiming
    assert executor.idle


A_SLOT_AT_WORK = """
import socket, sys
from qjs_executor.guard import Guard
from qjs_executor.workplace import Workplace, watch_children
control, executors_end = socket.socketpair()
guard = Guard(control)
guard.begin((1, 1), float("inf"), None)
assignment = {"job": {}, "request": None, "earlier_steps": None, "secrets": {}, "max_output": 1000, "clock_offset": 0}
workplace = Workplace(assignment, guard, watch_children(), None)
workplace.report = lambda: print(flush=True)
workplace.begin_step(1, {})
workplace.run_program({}, ["/bin/sh", "-c", "trap '' TERM HUP IO; /bin/sleep 600 & wait"], {})
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can do this")
async def test_a_job_dies_with_its_slot_when_no_executor_is_left_to_end_it():
    with subprocess.Popen([sys.executable, "-c", A_SLOT_AT_WORK], stdout=subprocess.PIPE) as slot:
        slot.stdout.readline()
        await eventually(lambda: len(psutil.Process(slot.pid).children(recursive=True)) == 2, every=0.02)
        job = psutil.Process(slot.pid).children(recursive=True)
        slot.send_signal(signal.SIGKILL)
    is_gone = await eventually(lambda: not any(is_alive(one.pid) for one in job), 20, 0.02)
    for one in [] if is_gone else job:
        one.kill()
    assert is_gone
