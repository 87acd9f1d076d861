"""The scheduler's side of `qjs run --here`."""

import asyncio
from types import SimpleNamespace

import pytest

from qjs_executor.console_store import TurnedDown
from qjs_executor.here import mind_sleep
from tests.support.office import Hand

LOCAL = {"run_local_ok": True, "users": "clerk"}


@pytest.fixture
async def clerk(office):
    await office.ask("PUT", "users/Clerk", {"role": "user"})
    return (await office.post("users/Clerk/tokens"))["token"]


async def ask(office, token, job, **request):
    return await office.call("POST", f"jobs/{job}/here", {"host": "laptop", "pid": 1, "request": request}, token=token)


async def laptop(office, token, job, **request):
    await office.wait(0.001)
    ticket = (await ask(office, token, job, **request)).raise_for_status().json()
    store = office.through_console(ticket["token"])
    store.identity = ticket["identity"]
    office.hands.append(Hand(store, 4))
    await office.tick()
    return office.hands[-1]


async def test_it_needs_run_local_ok_and_passes_only_the_holds_that_a_request_does(office, clerk):
    await office.apply(
        {"central": {"users": "clerk"}, "hidden": {"run_local_ok": True}, "held": LOCAL | {"hold": True}, "open": LOCAL}
    )
    assert "does not have run_local_ok" in (await ask(office, clerk, "central")).text
    assert (await ask(office, clerk, "hidden")).status_code == 404
    assert "on hold (INIT-SETUP)" in (await ask(office, clerk, "held")).text
    assert (await ask(office, clerk, "open", ignore_parents=True)).status_code == 403
    assert (await office.get("runs"), await office.sql("SELECT * FROM credential")) == ([], [])


async def test_only_that_computer_gets_the_run_and_it_gets_no_other(office, hand, clerk):
    await office.apply({"letters": LOCAL, "labels": LOCAL, "anywhere": {"machine": "any"}})
    first, second = await laptop(office, clerk, "letters"), await laptop(office, clerk, "labels")
    assert (await office.why("letters"))["reason"] == "starting"
    await office.request("anywhere")
    await office.tick()
    assert [await one.claim() for one in (second, hand, first)] == [["labels"], ["anywhere"], ["letters"]]
    for asking in (first.store.machine(), first.store.watched("M1")):
        with pytest.raises(TurnedDown, match="credential of a machine"):
            await asking
    await first.finish("letters")
    (run,) = await office.runs("letters")
    assert (run["status"], run["machine"], run["asked_by"]) == ("SUCCESS", "Clerk@laptop", "Clerk")
    assert [one["name"] for one in await office.get("machines")] == ["M1"]
    await first.store.leave()
    assert (await first.store.renew(), first.store.shut_out.is_set()) == (None, True)


async def test_the_computer_is_listed_with_the_machines_for_as_long_as_it_is_there(office, clerk):
    async def computers():
        found = (one for one in await office.get("conditions") if one["kind"] == "computer")
        return [(one["name"], one["state"], one["detail"]) for one in found]

    await office.apply({"letters": LOCAL})
    own = await laptop(office, clerk, "letters")
    assert await computers() == [("Clerk@laptop", "sleeping", "it waits for letters (run 1)")]
    await own.claim()
    assert await computers() == [("Clerk@laptop", "active", "it is running letters (run 1)")]
    assert [one["state"] for one in (await office.get("status"))["processes"]] == ["active"]
    assert '<a href="/runs/1">Clerk@laptop</a>' in (await office.call("GET", "http://console/machines")).text
    await own.finish("letters")
    await own.store.leave()
    assert await computers() == []


async def test_it_waits_for_parents_and_locks_and_others_wait_for_it(office, hand, clerk):
    merge = {"exclusive": "WORDMERGE"}
    await office.apply(
        {
            "fetch": {},
            "nightly": merge,
            "letters": LOCAL | merge | {"run_if_done": "fetch", "schedule": {"daily": "23:00"}},
        }
    )
    own = await laptop(office, clerk, "letters")
    assert (await own.claim(), await office.story("letters")) == ([], ["WAITING parent"])
    for name in ("fetch", "nightly"):
        await office.request(name)
    await office.tick()
    await hand.claim()
    await hand.finish("fetch")
    await office.tick()
    assert (await own.claim(), await office.story("letters")) == ([], ["WAITING lock"])
    await hand.finish("nightly")
    await office.tick()
    assert await own.claim() == ["letters"]
    await office.request("nightly")
    await office.tick()
    assert await office.story("nightly") == ["SUCCESS", "WAITING lock"]


async def test_a_computer_that_goes_silent_loses_its_run_which_nobody_tries_again(office, hand, clerk):
    await office.apply({"letters": LOCAL | {"retries": 3, "exclusive": "W"}, "labels": LOCAL | {"exclusive": "W"}})
    running, waiting = await laptop(office, clerk, "letters"), await laptop(office, clerk, "labels")
    await running.claim()
    running.silent = waiting.silent = True
    await office.wait(45)
    assert (await office.story("letters"), await office.story("labels")) == (["ERROR lost"], ["SKIPPED lost"])
    assert ((await office.job("letters"))["hold"]["reason"], (await office.job("labels"))["hold"]) == (
        "ERROR-ONRE",
        None,
    )
    assert (await office.sql("SELECT * FROM lock"), await office.events("MachineSilent")) == ([], [])

    await office.request("letters", resume=True)
    assert await office.work(hand) == ["letters"]


async def test_a_run_that_waits_is_dropped_once_its_user_may_no_longer_have_it(office, hand, clerk):
    await office.apply(dict.fromkeys(("first", "second", "third"), LOCAL))
    computers = [await laptop(office, clerk, name) for name in ("first", "second", "third")]
    await office.apply({"first": {"users": "clerk"}, "second": {"run_local_ok": True}})
    await office.tick()
    assert [await office.story(name) for name in ("first", "second")] == [["SKIPPED start"]] * 2
    await office.ask("DELETE", "users/Clerk")
    with pytest.raises(TurnedDown, match="revoked"):
        await computers[2].claim()


async def test_the_time_that_a_computer_sleeps_is_taken_from_its_lease():
    lost, asleep = asyncio.Queue(), iter([5, 5.01, 605, 605, 665])
    minding = asyncio.create_task(mind_sleep(SimpleNamespace(lose_time=lost.put_nowait), lambda: next(asleep)))
    assert [await lost.get(), await lost.get()] == [600, 60]
    minding.cancel()
