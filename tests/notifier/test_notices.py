import asyncio

from qjs_contracts.masking import Masker
from qjs_executor.spool import Spool
from qjs_notifier.notice import notice
from qjs_notifier.outages import check_dispatchers
from tests.support.office import on

OPS = {"notify": {"on_error": "ops@example.com"}}


def printed(data):
    spool = Spool(Masker([]), 1 << 20)
    spool.write(data)
    return spool.take(last=True)


async def inbox(office, **query):
    await office.notify()
    return [mail["subject"] for mail in await office.get("inbox", **query)][::-1]


async def test_an_error_is_mailed_with_the_end_of_its_output_and_no_secret(office, hand, mailbox):
    await office.ask("PUT", "secrets/vendor", {"value": "hunter2"})
    await office.apply({"download": OPS}, connections=mailbox.connection())
    await office.request("download")
    await office.tick()
    await hand.claim()
    run = await hand.finish(
        "download", "exit", printed(b"early\n" + b"filler\n" * 5000 + b"login hunter2 refused \0\xff\n")
    )
    await office.notify()
    (message,) = mailbox.messages
    body = message.get_content()
    assert (message["To"], message["Subject"]) == ("ops@example.com", "[qjs] download failed on M1")
    assert all(words in body for words in ("it broke", "qjs release download", "login *** refused"))
    assert "early" not in body
    assert b"hunter2" not in (await office.call("GET", f"runs/{run}/output")).content


async def test_lan_mail_and_mail_on_run_reach_each_person_once(office, hand, mailbox):
    await office.ask("PUT", "users/Clerk", {"role": "user"})
    notify = {"lan": ["clerk", "CLERK"], "on_run": "a@example.com; Desk <A@example.com>", "on_error": "ops@example.com"}
    await office.apply({"backup": {"notify": notify}}, connections=mailbox.connection())
    await office.request("backup")
    await office.work(hand)
    await asyncio.gather(*(notice(office.console_engine, office.vault) for _ in range(3)))
    assert (await inbox(office, user="clerk"), await inbox(office)) == (["backup succeeded"], [])
    assert mailbox.subjects == ["[qjs] backup succeeded"]


async def test_a_failure_that_names_nobody_goes_to_the_administrators(office, hand):
    await office.apply({"backup": {}})
    await office.request("backup")
    await office.work(hand, failing=["backup"])
    assert await inbox(office, unread=True) == ["backup failed on M1"]
    assert "it broke" in (await office.post("inbox/1/read"))["body"]
    assert await inbox(office, unread=True) == []


async def test_a_job_that_keeps_failing_sends_one_alert_bounded_reminders_and_one_recovery(office, hand, mailbox):
    job = OPS | {"schedule": {"every": "2m"}, "on_failure": "continue"}
    await office.apply({"poll": job}, connections=mailbox.connection())
    for turn in range(95):
        await office.wait_until(on(f"{(turn + 1) // 30:02}:{(turn + 1) % 30 * 2:02}"))
        await office.work(hand, failing=["poll"] if turn < 90 else [])
        await office.notify()
    assert mailbox.subjects == [
        "[qjs] poll failed on M1",
        "[qjs] poll is still failing on M1",
        "[qjs] poll has recovered",
    ]
    assert "after failing 90 times" in mailbox.messages[-1].get_content()


async def test_every_failure_that_puts_a_job_on_hold_is_told(office, hand):
    await office.apply({"poll": {"schedule": {"every": "10m"}}})
    for _ in range(2):
        await office.post("jobs/poll/release")
        await office.wait(600)
        await office.work(hand, failing=["poll"])
        told = await inbox(office)
    assert told == ["poll failed on M1", "poll is still failing on M1"]


async def test_a_slow_run_is_logged_at_a_minute_and_mailed_where_asked(office, hand, mailbox):
    asked = {"slow_after": "2m", "notify": {"on_slow": "ops@example.com"}}
    await office.apply({"plain": {}, "watched": asked}, connections=mailbox.connection())
    await office.request("plain")
    await office.request("watched")
    await office.tick()
    await hand.claim()
    slow = []
    for seconds in (59, 1, 60, 600):
        await office.wait(seconds)
        slow.append([event["job"] for event in await office.events("JobSlow")])
    assert slow == [[], ["plain"], ["plain", "watched"], ["plain", "watched"]]
    assert (await inbox(office), mailbox.subjects) == ([], ["[qjs] watched is slow on M1"])


async def test_a_frequent_job_that_cannot_start_raises_one_alert_with_the_reason(office, mailbox):
    await office.apply({"poll": OPS | {"schedule": {"every": "5m"}}}, connections=mailbox.connection())
    for _ in range(12):
        await office.wait(300)
        await office.notify()
    assert mailbox.subjects == ["[qjs] poll has not started"]
    assert "machine M1 is offline" in mailbox.messages[0].get_content()


async def test_a_silent_machine_and_its_return_are_told_and_a_clean_stop_is_not(office, hand, mailbox):
    await office.apply(connections=mailbox.connection(), settings={"alerts": {"mail": "it@example.com"}})
    await (await office.hire("M2")).store.leave()
    hand.silent = True
    await office.wait(31)
    await office.hire()
    await office.notify()
    assert mailbox.subjects == ["[qjs] Machine M1 has gone silent", "[qjs] Machine M1 is back"]


async def test_due_jobs_with_no_dispatcher_raise_one_alert_at_the_second_look(office):
    await office.apply({"backup": {"schedule": {"daily": "01:00"}}})
    told, silent = [], False
    for clock in ("00:59", "01:03", "01:04", "01:05"):
        await office.be_down_until(on(clock))
        silent = await check_dispatchers(office.console_engine, silent)
        told.append(len(await inbox(office)))
    assert told == [0, 0, 1, 1]


async def test_an_event_that_cannot_be_told_is_parked_and_the_rest_go_on(office, hand):
    await office.apply({"a": {}, "b": {}})
    for name in "ab":
        await office.request(name)
    await office.work(hand, failing="ab")
    await office.sql("UPDATE revision SET definition = '{}' WHERE name = 'a'")
    assert await inbox(office) == ["b failed on M1", "Something could not be delivered"]


async def test_a_report_carries_the_output_and_frees_dependants_before_it_has_gone(office, hand, mailbox):
    report = {"report": {"to": "'Desk', 'desk@example.com'", "subject": "Totals\nBcc: x@example.com"}}
    await office.apply({"totals": report, "next": {"run_if_done": "totals"}}, connections=mailbox.connection())
    await office.request("totals")
    await office.tick()
    await hand.claim()
    await hand.finish("totals", chunks=printed("total: 12 \u20ac\n".encode()))
    assert (await office.work(hand), await office.story("totals")) == (["next"], ["RAN"])
    await office.notify()
    (message,) = mailbox.messages
    assert (message["Bcc"], message.get_body(["plain"]).get_content().strip()) == (None, "total: 12 \u20ac")
    assert await office.story("totals") == ["SUCCESS"]
