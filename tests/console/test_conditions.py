import asyncio
from datetime import timedelta

import pytest

from qjs_infra import complaints
from qjs_infra.presence import Presence, arrive
from qjs_notifier.outages import Outages
from tests.support.office import on


@pytest.fixture(autouse=True)
def nothing_overheard():
    complaints._unwritten.clear()


async def start(office, service, lease=timedelta(days=1)):
    async with office.engine.begin() as db:
        await arrive(db, Presence(service, service, service, lease))


async def complain(office, metrics_url, **troubles):
    ((identity,),) = await office.sql("SELECT max(id) FROM process WHERE metrics_url = :url", url=metrics_url)
    async with office.engine.begin() as db:
        await complaints.write_down(db, office.vault, identity, troubles, [line for _, line in complaints._unwritten])
    complaints._unwritten.clear()


async def words(office, *names):
    found = {one["name"]: one["state"] for one in await office.get("conditions")}
    return [found[name] for name in names]


async def inboxes(office):
    await office.notify()
    return [tuple(row) for row in await office.sql("SELECT user_key, subject FROM lan_mail ORDER BY id")]


async def test_a_machine_and_its_executors_are_each_in_one_of_five_states(office, hand):
    await office.apply({"backup": {}})
    assert await words(office, "M1", "M1/1") == ["sleeping", "sleeping"]
    await office.request("backup")
    await office.tick()
    await hand.claim()
    assert await words(office, "M1", "M1/1") == ["active", "active"]
    await complain(office, "http://nowhere/metrics", exchange="disk full")
    assert await words(office, "M1", "M1/1") == ["error", "error"]
    assert [(one["state"], one["detail"]) for one in (await office.get("status"))["processes"]] == [
        ("error", "exchange: disk full")
    ]
    await complain(office, "http://nowhere/metrics")
    await office.post("executors/pause", {"target": "M1"})
    assert await words(office, "M1", "M1/1") == ["disabled", "disabled"]
    hand.silent = True
    await office.wait(20)
    assert await words(office, "M1", "M1/1") == ["overdue", "overdue"]
    await office.wait(60)
    assert await words(office, "M1", "M1/1") == ["overdue", "disabled"]
    await (await office.hire("M2")).store.leave()
    assert await words(office, "M2") == ["disabled"]


async def test_a_service_is_overdue_only_when_none_of_its_processes_answers(office):
    assert await words(office, "dispatcher", "mail", "qfilestep") == ["overdue", "overdue", "disabled"]
    await start(office, "notifier", timedelta(seconds=30))
    await office.wait(20)
    assert await words(office, "notifier") == ["overdue"]
    await start(office, "notifier")
    await office.post("services/mail/disable")
    assert await words(office, "notifier", "mail") == ["sleeping", "disabled"]


async def test_a_log_has_its_own_events_and_complaints_without_secrets_and_keeps_the_latest(office, monkeypatch):
    monkeypatch.setattr(complaints, "MOST_KEPT", 2)
    await start(office, "notifier")
    await office.ask("PUT", "secrets/smtp", {"value": "hunter2"})
    await office.post("services/mail/disable")
    await office.wait(5)
    for line in (
        *({"event": f"trouble {number}", "level": "warning"} for number in range(3)),
        {"event": "unanswered", "level": "warning", "delivery": 7, "kind": "webhook"},
        {"event": "all is well", "level": "info"},
        {"event": "failed", "level": "error", "loop": "mail", "exc_info": OSError("bad password hunter2\0")},
    ):
        complaints.overhear(None, "", line)
    await complain(office, "notifier")

    async def log(name):
        return [line["message"] for line in await office.get("conditions/service/log", name=name)]

    assert await log("notifier") == ["trouble 2", "trouble 1"]
    assert await log("mail") == ["failed (loop: mail, error: bad password ***)", "mail is disabled"]
    assert await log("webhooks") == ["unanswered (delivery: 7, kind: webhook)"]
    assert (await office.call("GET", "conditions/machine/log", name="mail")).status_code == 404


async def test_a_service_writes_down_a_trouble_that_lasts_and_its_end(office, monkeypatch):
    monkeypatch.setattr(complaints, "_EVERY_SECONDS", 0)
    await start(office, "dispatcher")
    passes = [{"tick": "starting"}, {"tick": "starting"}, {"relay": "once"}, {"broker": "gone"}, {"broker": "gone"}, {}]
    written, write_down = [], complaints.write_down

    async def watched(db, vault, identity, troubles, lines):
        written.append(troubles)
        return await write_down(db, vault, identity, troubles, lines)

    monkeypatch.setattr(complaints, "write_down", watched)
    with pytest.raises(IndexError):
        await asyncio.wait_for(
            complaints.keep_written(office.engine, office.vault, "dispatcher", lambda: passes.pop(0)), 60
        )
    assert written == [{"broker": "gone"}, {}]
    assert await words(office, "dispatcher") == ["sleeping"]


async def test_an_executor_that_goes_through_the_console_has_its_errors_shown_too(office, monkeypatch):
    monkeypatch.setattr(complaints, "_EVERY_SECONDS", 0)
    await office.ask("PUT", "secrets/share", {"value": "hunter2"})
    branch = await office.hire("M2", token=(await office.post("machines/M2/credentials"))["token"])
    await office.wait(5)
    complaints.overhear(None, "", {"event": f"the share refuses hunter2{'!' * 20_000}", "level": "warning"})
    passes = [{"watch": "hunter2 is wrong"}] * 2
    with pytest.raises(IndexError):
        await complaints.keep_reported(branch.store.complain, lambda: passes.pop())
    (machine,) = (one for one in await office.get("conditions") if one["name"] == "M2")
    assert (machine["state"], machine["detail"]) == ("error", "M2/1: watch: *** is wrong")
    log = await office.get("conditions/executor/log", name="M2/1")
    assert [line["message"].rstrip("!") for line in log if line["level"] == "warning"] == ["the share refuses ***"]


async def test_those_named_for_a_service_or_a_machine_are_told_once_that_it_has_failed(office, hand, mailbox):
    await office.apply(
        connections=mailbox.connection(),
        machines={"M1": {"alerts": {"lan": "keeper"}}},
        services={"qfilestep": {"alerts": {"lan": "clerk", "mail": "ops@example.com"}}},
    )
    for service in ("notifier", "qfilestep", "console"):
        await start(office, service)
    watch = Outages(office.console_engine)
    await complain(office, "qfilestep", batches="no room")
    for seconds, told in ((0, 0), (30, 0), (31, 1), (60, 1)):
        await office.wait(seconds)
        await watch.look()
        assert await inboxes(office) == [("clerk", "qfilestep is not working")] * told
    sent = await office.get("deliveries")
    assert [(one["recipient"], one["status"]) for one in sent] == [("ops@example.com", "sent")]

    await complain(office, "qfilestep")
    await watch.look()
    hand.silent = True
    await office.wait(60)
    assert (await inboxes(office))[1:] == [("clerk", "qfilestep works again"), ("keeper", "Machine M1 has gone silent")]


async def test_mail_that_does_not_go_is_an_error_which_is_told_without_mail(office, hand):
    await office.apply(
        {"daily": {"notify": {"on_run": "ops@example.com"}}}, services={"mail": {"alerts": {"mail": "it@example.com"}}}
    )
    for service in ("notifier", "console"):
        await start(office, service)
    await office.request("daily")
    await office.work(hand)
    await office.notify()
    assert await words(office, "notifier", "mail") == ["active", "error"]
    watch = Outages(office.console_engine)
    await watch.look()
    await office.wait_until(on("00:02"))
    await watch.look()
    assert await inboxes(office) == [("admin", "mail is not working")]


async def test_quiet_hours_are_refused_for_a_service_that_would_not_keep_them(office):
    refusal = await office.try_apply("services: {console: {quiet_hours: sun}}")
    assert "console has no quiet hours" in refusal.json()["detail"]
