import asyncio
import ssl

import pytest
import trustme
from aiosmtpd.smtp import AuthResult

from qjs_notifier.channels import smtp
from tests.support.mailbox import Mailbox

pytestmark = pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")


async def send(office, hand, connections, to=("ops@example.com",), key="notify", **sections):
    job = {"notify": {"on_run": list(to)}} if key == "notify" else {"report": {"to": list(to)}}
    await office.apply({"backup": job}, connections=connections, **sections)
    await office.request("backup")
    await office.work(hand)
    return await office.notify()


async def outcomes(office):
    return [(one["status"], one["answer"]) for one in await office.get("deliveries")][::-1]


async def test_mail_waits_out_an_outage_and_the_run_does_not(office, hand, mailbox):
    mailbox.stop()
    await send(office, hand, mailbox.connection(), ["a@example.com", "b@example.com"])
    assert await office.story("backup") == ["SUCCESS"]
    assert [status for status, _ in await outcomes(office)] == ["pending", "pending"]
    mailbox.start()
    for _ in range(2):
        await office.wait(60)
        await office.notify()
    assert [message["To"] for message in mailbox.messages] == ["a@example.com", "b@example.com"]


async def test_a_mail_that_is_sent_again_after_a_crash_has_the_same_message_id(office, hand, mailbox):
    await send(office, hand, mailbox.connection())
    await office.sql("UPDATE delivery SET status = 'pending'")
    await office.wait(120)
    await office.notify()
    first, second = mailbox.messages
    assert first["Message-ID"] == second["Message-ID"]


async def test_one_refused_recipient_stops_no_other_and_one_put_off_is_tried_again(office, hand, mailbox):
    mailbox.refusals = {"gone@example.com": "550 No such user", "grey@example.com": "451 Try later"}
    await send(
        office, hand, mailbox.connection(), ["gone@example.com", "grey@example.com", "ops@example.com"], "report"
    )
    assert await outcomes(office) == [("failed", "550 No such user"), ("pending", "451 Try later"), ("sent", "Taken")]
    assert await office.story("backup") == ["SUCCESS"]
    mailbox.refusals = {}
    await office.wait(5)
    await office.notify()
    assert [message["To"] for message in mailbox.messages] == ["ops@example.com", "grey@example.com"]
    assert [mail["subject"] for mail in await office.get("inbox")] == ["Something could not be delivered"]


async def test_a_report_that_all_refuse_is_an_error_and_a_hold_and_no_rerun(office, hand, mailbox):
    mailbox.refusals = {"ops@example.com": "550 No such user"}
    await send(office, hand, mailbox.connection(), key="report")
    assert (await office.story("backup"), await office.work(hand)) == (["ERROR mail"], [])
    assert (await office.job("backup"))["hold"]["reason"] == "ERROR"


async def test_a_report_that_has_reached_nobody_after_a_day_is_an_error(office, hand, mailbox):
    mailbox.stop()
    await send(office, hand, mailbox.connection(), key="report")
    stories = []
    for _ in range(13):
        await office.wait(7000)
        await office.notify()
        stories += await office.story("backup")
    assert stories == ["RAN"] * 12 + ["ERROR mail"]


async def test_no_more_is_sent_than_the_rate_allows(office, hand, mailbox):
    assert await send(office, hand, mailbox.connection(rate="2/minute"), [f"u{n}@example.com" for n in range(5)]) == 60
    counts = []
    for seconds in (59, 1, 60):
        await office.wait(seconds)
        await office.notify()
        counts.append(len(mailbox.messages))
    assert counts == [2, 4, 5]


@pytest.mark.parametrize("service", ["mail", "notifier"])
async def test_mail_waits_while_disabled_and_through_quiet_hours(office, hand, mailbox, service):
    await send(office, hand, mailbox.connection(), services={service: {"quiet_hours": "00:00-01:00"}})
    await office.post(f"services/{service}/disable")
    await office.wait(3600)
    await office.notify()
    assert mailbox.messages == []
    await office.post(f"services/{service}/enable")
    await office.notify()
    assert len(mailbox.messages) == 1


async def assert_cancelled_until_resent(office, mailbox, mails):
    await office.notify()
    assert (mailbox.messages, await office.story("backup")) == ([], ["ERROR mail"])
    assert await outcomes(office) == [("cancelled", "it was cancelled by admin")] * mails
    await office.post("deliveries/resend", {"run": 1})
    await office.notify()
    assert len(mailbox.messages) == mails


async def test_a_runs_waiting_mail_can_be_cancelled_and_sent_after_all(office, hand, mailbox):
    await office.post("services/mail/disable")
    await send(office, hand, mailbox.connection(), ["a@example.com", "b@example.com", "c@example.com"], "report")
    assert "qjs cancel --run 1" in (await office.call("POST", "runs/1/terminate")).text
    assert (await office.post("deliveries/cancel", {"delivery": 1}))["messages"] == ["Cancelled: delivery 1."]
    assert (await office.post("deliveries/cancel", {"run": 1}))["messages"] == ["Cancelled: 2 mails of run 1."]
    for which, words in [({"delivery": 1}, "cancelled already"), ({"run": 1}, "no mail of"), ({"run": 2}, "no run")]:
        assert words in (await office.call("POST", "deliveries/cancel", which)).text
    await office.post("services/mail/enable")
    await assert_cancelled_until_resent(office, mailbox, 3)


async def test_a_report_can_be_cancelled_before_the_notifier_has_written_it(office, hand, mailbox):
    await office.post("services/notifier/disable")
    await send(office, hand, mailbox.connection(), ["a@example.com", "b@example.com"], "report")
    assert (await office.post("deliveries/cancel", {"run": 1}))["messages"] == ["Cancelled: the report of run 1."]
    assert "no mail of" in (await office.call("POST", "deliveries/cancel", {"run": 1})).text
    await office.post("services/notifier/enable")
    await assert_cancelled_until_resent(office, mailbox, 2)


@pytest.mark.parametrize(("path", "body"), [("deliveries/cancel", {"run": 1}), ("services/mail/disable", None)])
async def test_a_mailing_that_is_stopped_halfway_sends_not_one_more(office, hand, path, body):
    loop = asyncio.get_running_loop()

    class Interrupting(Mailbox):
        async def handle_DATA(self, *arguments):
            if len(self.messages) == 1:
                await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(office.post(path, body), loop))
            return await super().handle_DATA(*arguments)

    with Interrupting() as mailbox:
        await send(office, hand, mailbox.connection(), [f"u{n}@example.com" for n in range(6)], "report")
    assert len(mailbox.messages) == 2
    assert [status for status, _ in await outcomes(office)] == ["sent"] * 2 + ["cancelled" if body else "pending"] * 4


def accepts_hunter2(server, session, envelope, mechanism, given):
    return AuthResult(success=(given.login, given.password) == (b"scheduler", b"hunter2"), handled=False)


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
@pytest.mark.parametrize(("trusted", "name"), [(True, "127.0.0.1"), (False, "127.0.0.1"), (True, "other.example.com")])
async def test_tls_is_used_and_the_certificate_is_checked(office, hand, tmp_path, scheme, trusted, name):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(context)
    (authority if trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    tls = (
        {"tls_context": context, "require_starttls": True}
        if scheme == "smtp"
        else {"ssl_context": context, "auth_require_tls": False}
    )
    with Mailbox(authenticator=accepts_hunter2, auth_required=True, **tls) as mailbox:
        await send(
            office,
            hand,
            mailbox.connection(scheme, user="scheduler", password="hunter2", ca_file=str(tmp_path / "ca.pem")),
        )
    ((status, answer),) = await outcomes(office)
    sound = trusted and name == "127.0.0.1"
    assert (status, "CERTIFICATE_VERIFY_FAILED" in answer) == ("sent" if sound else "pending", not sound)


async def test_a_server_beyond_this_computer_that_offers_no_tls_gets_nothing(office, hand, mailbox, monkeypatch):
    monkeypatch.setattr(smtp, "is_loopback", lambda host: False)
    await send(office, hand, mailbox.connection())
    assert mailbox.messages == []
    assert "STARTTLS" in (await outcomes(office))[0][1]
    await office.apply(connections=mailbox.connection(tls="off"))
    await office.wait(60)
    await office.notify()
    assert len(mailbox.messages) == 1
