from datetime import timedelta

from qjs_dispatcher.prune import prune_old, prune_uneventful
from tests.support.office import on

HOURLY = {"schedule": {"every": "1h"}}


async def started(office, hand, name, job):
    await office.apply({name: job})
    await office.wait(60)
    run = await office.request(name)
    await office.tick()
    assert await hand.claim() == [name]
    return run


async def test_an_error_holds_the_job_unless_it_says_to_continue(office, hand):
    await office.apply({"strict": HOURLY, "lenient": HOURLY | {"on_failure": "continue"}})
    for clock in ("01:00", "02:00"):
        await office.wait_until(on(clock))
        await office.work(hand, failing=["strict", "lenient"])
    assert await office.story("strict") == ["ERROR exit", "SKIPPED held"]
    assert await office.story("lenient") == ["ERROR exit", "ERROR exit"]
    strict = await office.job("strict")
    assert (strict["hold"]["reason"], strict["last_status"]) == ("ERROR", "ERROR")


async def test_a_one_time_job_holds_itself_after_its_run(office, hand):
    await office.apply({"once": HOURLY | {"one_time": True}})
    for clock in ("01:00", "02:00"):
        await office.wait_until(on(clock))
        await office.work(hand)
    assert await office.story("once") == ["SUCCESS", "SKIPPED held"]
    assert (await office.job("once"))["hold"]["reason"] == "ONE-TIME"


async def test_retries_back_off_and_only_the_last_failure_holds(office, hand):
    await started(office, hand, "flaky", {"retries": {"count": 2, "delay": "10s"}})
    for delay in (10, 20):
        await hand.finish("flaky", "exit")
        await office.wait(delay - 1)
        assert await hand.claim() == []
        assert (await office.job("flaky"))["hold"] is None
        assert "it failed (it broke) and attempt" in (await office.why("flaky"))["sentence"]
        await office.wait(1)
        assert await hand.claim() == ["flaky"]
    await hand.finish("flaky", "exit")
    (run,) = await office.runs("flaky")
    assert (run["status"], run["attempt"], (await office.job("flaky"))["hold"]["reason"]) == ("ERROR", 3, "ERROR")


async def test_a_hold_ends_the_retries(office, hand):
    await office.apply({"flaky": HOURLY | {"retries": 3}})
    await office.wait_until(on("01:00"))
    await office.work(hand, failing=["flaky"])
    await office.post("jobs/flaky/hold")
    await office.wait(600)
    assert await hand.claim() == []
    (run,) = await office.runs("flaky")
    assert (run["status"], run["cause"], run["attempt"]) == ("ERROR", "exit", 1)


async def test_a_terminated_run_is_not_retried(office, hand):
    await started(office, hand, "flaky", {"retries": 3})
    await hand.finish("flaky", "terminated")
    assert await office.story("flaky") == ["ERROR terminated"]


async def test_a_silent_executors_run_is_lost_its_locks_are_freed_and_its_late_word_changes_nothing(office, hand):
    await started(office, hand, "backup", {"exclusive": "DISK"})
    hand.silent = True
    await office.wait(29)
    assert await office.story("backup") == ["SPAWNED"]
    await office.wait(2)
    await hand.finish("backup")
    assert await office.story("backup") == ["ERROR lost"]
    assert (await office.job("backup"))["hold"]["reason"] == "ERROR-ONRE"
    assert await office.sql("SELECT * FROM lock") == []
    assert await hand.store.renew() is None


async def test_a_lost_run_is_retried_where_asked_and_the_old_attempt_cannot_finish_the_new(office, hand):
    await started(office, hand, "backup", {"retries": 1})
    hand.silent = True
    successor = await office.hire()
    await office.wait(31)
    await office.wait(5)
    assert await successor.claim() == ["backup"]
    await hand.finish("backup", "exit")
    await successor.finish("backup")
    assert await office.story("backup") == ["SUCCESS"]


async def test_after_an_outage_executors_get_a_whole_lease_to_report(office, hand):
    await started(office, hand, "backup", {})
    hand.silent = True
    await office.be_down_until(office.now + timedelta(hours=1))
    await office.wait(20)
    await hand.finish("backup")
    assert await office.story("backup") == ["SUCCESS"]


async def test_a_claim_whose_answer_was_lost_is_handed_over_again_and_no_other(office, hand):
    run = await started(office, hand, "backup", {})
    assert [one["run"] for one in await hand.store.exchange([], [], [], [1, 2], [])] == [run]
    assert await hand.store.exchange([], [], [], [2], [run]) == []


async def test_a_run_is_pinned_to_the_revision_it_started_with(office, hand):
    await started(office, hand, "backup", {"on_failure": "continue"})
    await office.apply({"backup": {}})
    await hand.finish("backup", "exit")
    assert ((await office.runs("backup"))[0]["revision"], (await office.job("backup"))["hold"]) == (1, None)


async def published(office):
    await office.notify()
    await office.sql("UPDATE event SET unpublished = false")


async def test_old_history_is_pruned_but_not_what_dependants_go_by(office, hand):
    await office.apply({"monthly": {"on_failure": "continue"}, "often": {}}, settings={"keep_history": "2d"})
    for name, failing in [("monthly", []), ("monthly", []), ("monthly", ["monthly"]), ("often", [])]:
        await office.request(name)
        await office.work(hand, failing=failing)
    await office.wait_until(on("00:00", day=4))
    recent = await office.request("often")
    await office.work(hand)
    await published(office)
    await prune_old(office.engine)
    assert await office.story("monthly") == ["SUCCESS", "ERROR exit"]
    assert [run["id"] for run in await office.runs("often")] == [recent]
    assert len(await office.events("JobSucceeded")) == 2
    assert len(await office.events("JobRequested")) == 5


async def test_the_run_that_an_incremental_file_goes_by_is_kept(office, hand):
    await office.apply({"export": {}}, settings={"keep_history": "2d"})
    runs = []
    for _ in range(3):
        runs.append(await office.request("export"))
        await office.work(hand)
    mark = "INSERT INTO mark SELECT job_id, 'export', jsonb_build_object('work', id) FROM run WHERE id = :run"
    await office.sql(mark, run=runs[0])
    await office.wait_until(on("00:00", day=4))
    await published(office)
    await prune_old(office.engine)
    assert {run["id"] for run in await office.runs("export")} == {runs[0], runs[2]}


async def test_a_clock_set_years_ahead_prunes_nothing(office, hand):
    await office.apply({"often": {}})
    for _ in range(2):
        await office.request("often")
        await office.work(hand)
    await office.set_clock(on("00:00", day=4000))
    await office.tick()
    await published(office)
    await prune_old(office.engine)
    assert len(await office.runs("often")) == 2


async def test_a_frequent_job_can_keep_only_its_notable_runs(office, hand):
    await office.apply({"poll": {"schedule": {"every": "1m"}, "history": "notable", "on_failure": "continue"}})
    for minute in range(1, 8):
        await office.wait_until(on(f"00:0{minute}"))
        await office.work(hand, failing=["poll"] if minute == 3 else [])
    await office.apply({"poll": {"history": "notable"}})
    await office.wait(120)
    await published(office)
    await prune_uneventful(office.engine)
    assert await office.story("poll") == ["ERROR exit", "SUCCESS"]
