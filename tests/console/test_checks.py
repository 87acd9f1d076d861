import threading
from datetime import timedelta

import pytest

from qjs_console.checks import machines
from qjs_executor import survey
from qjs_infra import presence
from qjs_infra.surveys import Survey
from qjs_infra.vault import Vault
from tests.support.office import on


@pytest.fixture(autouse=True)
def _no_executor_answers(monkeypatch):
    monkeypatch.setattr(machines, "_ANSWER_SECONDS", 0)


async def doctor(office):
    def verdict(one):
        return "warning" if one["warning"] else "ok" if one["ok"] else "FAILED"

    return {one["name"]: f"{verdict(one)} {one['detail']}" for one in await office.get("checks")}


async def test_jobs_that_are_held_queued_or_expired_are_warnings(office, hand):
    await office.apply(
        {
            "broken": {},
            "long": {"queue": "Q"},
            "behind": {"queue": "Q"},
            "once": {"schedule": {"at": "2027-03-01T00:10:00Z"}},
        }
    )
    await office.request("broken")
    await office.work(hand, failing=["broken"])
    assert not {"waiting jobs", "expired jobs", "scheduler", "events"} & (await doctor(office)).keys()
    for job in ("long", "behind"):
        await office.request(job)
    await office.tick()
    await hand.claim()
    await office.wait_until(on("00:20"))
    await office.post("scheduler/pause")
    found = await doctor(office)
    assert found["job broken"] == "warning On hold (ERROR). Run 1 failed: it broke. Then: qjs release broken"
    assert found["waiting jobs"].startswith("warning Behind other work for over 15 minutes: behind.")
    assert found["expired jobs"].startswith("warning No time is left in the schedule of once.")
    assert found["scheduler"].startswith("warning It was paused by admin")
    assert found["events"].startswith("FAILED")
    assert found["executor M1/1"].startswith("FAILED It did not answer")
    assert await office.sql("SELECT id FROM errand") == []


async def test_a_service_with_a_wrong_clock_or_that_has_gone_quiet_is_named(office, monkeypatch):
    async with office.engine.begin() as db:
        identity = await presence.arrive(db, presence.Presence("notifier", "notifier", "", timedelta(seconds=30)))
        monkeypatch.setattr(presence, "time", type("Stopped", (), {"time": lambda: 0.0}))
        await presence.renew(db, identity)
    (clock,) = (detail for name, detail in (await doctor(office)).items() if name.startswith("clock"))
    assert clock.startswith("FAILED")
    assert "behind the database's" in clock
    await office.set_clock(on("00:00:20"))
    assert "has died or hangs" in (await doctor(office))["notifier"]


async def test_another_key_and_refused_mail_are_named(office, hand, mailbox):
    mailbox.refusals["ops@example.com"] = "550 Relaying denied"
    await office.ask("PUT", "secrets/vendor", {"value": "hunter2"})
    await office.apply({"job": {"notify": {"on_run": "ops@example.com"}}}, connections=mailbox.connection())
    assert not {"secret key", "deliveries"} & (await doctor(office)).keys()
    await office.request("job")
    await office.work(hand)
    await office.notify()
    office.app.state.vault = Vault("another-key-for-the-tests-alone-0123")
    found = await doctor(office)
    assert found["secret key"].startswith("FAILED QJS_SECRET_KEY does not open vendor.")
    assert "to ops@example.com: 550 Relaying denied" in found["deliveries"]


async def test_a_share_that_hangs_is_reported_and_takes_one_thread_however_often_it_is_asked_about(monkeypatch):
    asked, released, answers = [Survey(folders={"share": "/mnt/share"})] * 2, threading.Event(), []
    looks = []

    async def next_survey(findings):
        answers.extend(findings.troubles if findings else [])
        return asked.pop() if asked else None

    def hang(path):
        looks.append(path)
        released.wait()

    monkeypatch.setattr(survey, "_PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(survey, "_folder", hang)
    await survey.Surveyor(next_survey).answer()
    released.set()
    assert [one.trouble for one in answers] == ["it did not answer within 0.05 seconds"] * 2
    assert looks == ["/mnt/share"]


async def test_a_subscriber_that_lacks_its_queue_or_some_events_is_named(office):
    await office.sql(
        """INSERT INTO subscriber (name, login, password_hash, patterns, max_messages, added_by, added_at, read_up_to,
                                   seen_at, trouble, dropped_since)
           SELECT name, '', '', '{}', 10, '', now(), now(), now(), trouble, dropped
           FROM (VALUES ('fine', NULL, NULL), ('full', NULL, now()), ('lost', 'no API', NULL)) given (name, trouble, dropped)"""
    )
    found = {name: said.split()[0] for name, said in (await doctor(office)).items() if name.startswith("subscriber")}
    assert found == {"subscriber full": "warning", "subscriber lost": "FAILED"}
