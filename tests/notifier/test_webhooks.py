import asyncio
import base64
import socket

import standardwebhooks

from qjs_notifier.channels import webhooks
from tests.support.endpoint import Endpoint
from tests.support.office import TOKEN

KEY = f"whsec_{base64.b64encode(b'a key for the tests alone').decode()}"


def hook(url, *events, **more):
    return {"url": url, "secret": KEY, "events": list(events), **more}


async def sent(office, name):
    await office.notify()
    await asyncio.gather(*(task for own, task in office.webhooks.sending.items() if own == name))


async def test_chosen_events_are_signed_and_tried_again_with_the_same_id(office, hand):
    statuses = iter([503, 200, 200])
    with Endpoint(lambda request: (next(statuses), b"")) as endpoint:
        await office.apply(
            {"watched": {}, "other": {}}, webhooks={"ops": hook(endpoint.url, "job.failed", jobs="Watched")}
        )
        for name in ("watched", "other"):
            await office.request(name)
        await office.work(hand, failing=["watched", "other"])
        for _ in range(3):
            await sent(office, "ops")
            await office.wait(5)
        (delivery,) = await office.get("deliveries")
        assert (delivery["status"], delivery["tries"], delivery["answer"]) == ("sent", 2, "200 OK")
        elsewhere = await office.call("POST", "deliveries/resend", {"delivery": delivery["id"], "to": "a@example.com"})
        assert "goes only to that webhook" in elsewhere.text
        await office.post("deliveries/resend", {"delivery": delivery["id"]})
        await sent(office, "ops")
    events = [standardwebhooks.Webhook(KEY).verify(one.body, one.headers) for one in endpoint.requests]
    assert events == [events[0]] * 3
    assert (events[0]["type"], events[0]["data"]["job"], events[0]["id"]) == (
        "qjs.JobFailed",
        "watched",
        endpoint.requests[1].headers["webhook-id"],
    )
    assert KEY not in (await office.call("GET", "definitions")).text


async def test_webhooks_wait_while_disabled_and_through_quiet_hours_and_mail_does_not(office, hand, mailbox):
    with Endpoint() as endpoint:
        await office.apply(
            {"a": {"notify": {"on_run": "ops@example.com"}}},
            webhooks={"ops": hook(endpoint.url, "JobSucceeded")},
            connections=mailbox.connection(),
            services={"webhooks": {"quiet_hours": "00:00-01:00"}},
        )
        await office.request("a")
        await office.work(hand)
        await sent(office, "ops")
        await office.post("services/webhooks/disable")
        await office.wait(3600)
        await sent(office, "ops")
        assert (len(endpoint.requests), len(mailbox.messages)) == (0, 1)
        await office.post("services/webhooks/enable")
        await sent(office, "ops")
    assert len(endpoint.requests) == 1


async def test_an_endpoint_that_never_answers_delays_no_run_mail_or_other_webhook(office, hand, mailbox, monkeypatch):
    with Endpoint() as alive, socket.create_server(("127.0.0.1", 0)) as deaf:
        hooks = {
            "dead": hook(f"http://127.0.0.1:{deaf.getsockname()[1]}", "JobSucceeded", "JobSkipped"),
            "alive": hook(alive.url, "JobSucceeded"),
        }
        await office.apply(
            {"a": {"notify": {"on_run": "ops@example.com"}}}, webhooks=hooks, connections=mailbox.connection()
        )
        await office.request("a")
        await office.work(hand)
        await office.post(f"runs/{await office.request('a')}/terminate")
        await sent(office, "alive")
        assert (await office.story("a"), len(alive.requests), len(mailbox.messages)) == (
            ["SUCCESS", "SKIPPED terminated"],
            1,
            1,
        )
        assert not office.webhooks.sending["dead"].done()

        await office.webhooks.stop()
        monkeypatch.setattr(webhooks, "PATIENCE_SECONDS", 0.1)
        await sent(office, "dead")
    dead = [(one["status"], one["answer"]) for one in await office.get("deliveries") if one["recipient"] == "dead"]
    assert dead == [("pending", "no answer in 0.1 seconds")] * 2


async def test_a_webhook_whose_ca_file_is_missing_says_so_on_its_deliveries(office, hand, tmp_path):
    with Endpoint() as endpoint:
        ops = hook(endpoint.url, "JobSucceeded", ca_file=str(tmp_path / "gone.pem"))
        await office.apply({"a": {}}, webhooks={"ops": ops})
        await office.request("a")
        await office.work(hand)
        await sent(office, "ops")
    (delivery,) = await office.get("deliveries")
    assert (delivery["status"], delivery["tries"], endpoint.requests) == ("pending", 1, [])
    assert "gone.pem, cannot be read" in delivery["answer"]


async def test_a_request_with_an_idempotency_key_makes_one_run(office):
    await office.apply({"a": {"params": {"day": "mon"}}})

    def ask(day):
        return office.http.post(
            "jobs/a/runs",
            json={"params": {"day": day}},
            headers={"Authorization": f"Bearer {TOKEN}", "Idempotency-Key": "k1"},
        )

    assert len({answer.json()["id"] for answer in await asyncio.gather(*(ask("tue") for _ in range(4)))}) == 1
    assert "other parameters" in (await ask("wed")).text
    assert len(await office.runs("a")) == 1


async def test_a_job_starts_for_each_final_failure_of_another(office, hand):
    flaky = {"on_failure": "continue", "retries": {"count": 1, "delay": "0s"}}
    await office.apply({"a": flaky, "repair": {"run_if_failed": "a"}, "held": {"run_if_failed": "A", "hold": True}})
    await office.post("jobs/a/rename", {"to": "b"})
    for failing, started in [([], ["b"]), (["b"], ["b", "b", "repair"])]:
        await office.request("b")
        assert await office.work(hand, failing=failing) == started
    assert (await office.story("held"), (await office.job("repair"))["schedule"]) == (
        ["SKIPPED held"],
        "whenever b has failed",
    )
    assert (
        "a cycle"
        in (await office.try_apply("jobs: {b: {machine: M1, run_if_failed: repair, steps: {command: date}}}")).text
    )
