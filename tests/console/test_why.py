import shlex

import pytest

from tests.support.office import on

HOURLY = {"schedule": {"every": "1h"}}


async def said(office, job="report"):
    why = await office.why(job)
    return why["sentence"], why["fix"]


@pytest.mark.parametrize(
    ("job", "sentence", "fix"),
    [
        (HOURLY, "report is not due until 2027-03-01 01:00:00 UTC.", "qjs run report"),
        ({}, "report has no schedule, and runs only on request.", "qjs run report"),
        (HOURLY | {"active": False}, "report is inactive.", "qjs activate report"),
        (
            HOURLY | {"expires": "2027-02-01"},
            "report has no time left in its schedule, which has expired.",
            "qjs run report",
        ),
        (
            HOURLY | {"hold": True},
            "report is on hold (INIT-SETUP, by admin, since 2027-03-01 00:00:00 UTC).",
            "qjs release report",
        ),
        (
            HOURLY | {"machine": "ATTIC"},
            "report cannot start while machine ATTIC is offline and has never connected.",
            "qjs serve executor --machine ATTIC",
        ),
    ],
)
async def test_a_job_with_no_run_says_what_stands_in_its_way(office, hand, job, sentence, fix):
    await office.apply({"report": job})
    assert await said(office) == (sentence, fix)


async def test_the_answer_follows_a_run_through_its_life(office):
    hand = await office.hire(slots=1)
    await office.apply({"first": HOURLY | {"run_order": 1}, "report": HOURLY})
    await office.post("scheduler/pause")
    await office.wait_until(on("01:00"))
    assert await said(office) == ("report is waiting, because the scheduler is paused.", "qjs resume")
    await office.post("executors/pause", {"target": "m1"})
    await office.post("scheduler/resume")
    await office.tick()
    assert await said(office) == (
        "report is waiting, because every executor of machine M1 is paused or ended.",
        "qjs executor resume M1",
    )
    await office.post("executors/resume", {"target": "M1/1"})
    await office.tick()
    await hand.claim()
    assert (await said(office))[0] == "report is waiting for a slot, because every slot of M1 is busy (running: first)."
    await hand.finish("first")
    await hand.claim()
    assert await said(office) == (
        "report is running now (run 2, on M1 since 2027-03-01 01:00:00 UTC).",
        "qjs logs --follow 2",
    )
    await hand.finish("report", "exit")
    sentence, fix = await said(office)
    assert (sentence.endswith("because run 2 failed: it broke."), fix) == (True, "qjs run report --release")


async def test_the_command_after_a_failure_keeps_the_runs_parameters(office, hand):
    await office.apply({"report": {"params": {"desk": "D1"}}})
    await office.request("report", params={"desk": "the night's"})
    await office.work(hand, failing=["report"])
    assert shlex.split((await said(office))[1]) == ["qjs", "run", "report", "--release", "--param=desk=the night's"]


async def test_a_night_on_which_nothing_arrived_is_named_all_down_the_chain(office, hand):
    await office.apply({"download": {}, "load": {"run_if_done": "download"}, "report": {"run_if_done": "load"}})
    await office.request("download")
    assert await office.work(hand) == ["download", "load", "report"]
    assert await said(office) == ("report is waiting for load to succeed anew.", "qjs why load")
    run = await office.request("download")
    await office.tick()
    await hand.claim()
    result = {"run": run, "attempt": 1, "exit_code": 0, "needs_turn": True, "quiet": True}
    await hand.store.exchange([result], [], [], [], None)
    await office.tick()
    for job in ("load", "report"):
        sentence, fix = await said(office, job)
        assert ("The last run of download found nothing to do" in sentence, fix) == (True, f"qjs logs {run}")


async def test_a_report_that_waits_is_not_mistaken_for_work_to_do(office, hand):
    await office.apply({"report": {"report": {"to": "desk@example.com"}}})
    await office.post("services/mail/disable")
    await office.request("report")
    await office.work(hand)
    assert (await said(office))[1] == "qjs enable mail"


async def test_a_jobs_name_stands_for_its_running_run_whatever_its_backlog(office, hand):
    await office.apply({"report": {}})
    runs = [await office.request("report") for _ in range(3)]
    await office.tick()
    await hand.claim()
    assert (await office.get("jobs/report/current-run", waiting=True))["id"] == runs[0]


async def test_a_missing_dispatcher_is_named(office, hand):
    await office.apply({"report": HOURLY})
    assert (await office.get("jobs/report/why"))["fix"] == "qjs serve dispatcher"


async def test_a_skipped_last_time_is_mentioned(office, hand):
    await office.apply({"report": HOURLY | {"missed": "skip"}})
    await office.be_down_until(on("01:30"))
    await office.tick()
    assert "was skipped (missed: the scheduler was not running at that time)" in (await said(office))[0]


async def test_the_log_holds_each_decision_once(office):
    await office.apply({"report": HOURLY})
    await office.wait_until(on("01:00"))
    await office.hire("OTHER")
    await office.work(await office.hire())
    kinds = [event["type"] for event in await office.get("events", job="report")]
    assert kinds == ["JobCreated", "JobWaiting", "JobDue", "JobStarted", "JobSucceeded"]


async def test_the_end_of_a_chain_of_waiting_runs_names_the_failure_at_its_head(office, hand):
    await office.apply({"j0": HOURLY} | {f"j{n}": HOURLY | {"run_if_done": f"j{n - 1}"} for n in range(1, 5)})
    await office.wait_until(on("01:00"))
    await office.work(hand, failing=["j0"])
    sentence, fix = await said(office, "j4")
    assert sentence.startswith('j4 is waiting, because its parent "j3" has not finished (run ')
    assert '; up the chain, j1 waits because its parent "j0" failed (run ' in sentence
    assert fix == "qjs why j0"
    assert "chain" not in (await said(office, "j1"))[0]
