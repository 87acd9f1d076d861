import asyncio
from datetime import timedelta

import pytest

from qjs_dispatcher.clock import Vigil
from qjs_dispatcher.tick import tick
from tests.support.office import on

HOURLY = {"schedule": {"every": "1h"}}


async def test_a_job_runs_at_its_time_and_not_before(office, hand):
    await office.apply({"backup": {"schedule": {"daily": "05:30"}}})
    await office.wait_until(on("05:29:59"))
    assert await office.work(hand) == []
    await office.wait_until(on("05:30"))
    assert await office.work(hand) == ["backup"]
    (run,) = await office.runs("backup")
    assert (run["status"], run["due_at"], run["executor"], run["slot"]) == (
        "SUCCESS",
        "2027-03-01T05:30:00.000000+00:00",
        "M1/1",
        1,
    )
    assert (await office.job("backup"))["next_run"] == "2027-03-02T05:30:00.000000+00:00"


async def test_dispatchers_side_by_side_fire_once_and_admit_one_job_of_a_group(office, hand):
    await office.apply({f"job{n}": HOURLY | {"exclusive": ["WORDMERGE"] if n % 2 else []} for n in range(900)})
    await office.be_down_until(on("01:00"))
    for _ in range(3):
        await asyncio.gather(*(tick(office.engine, Vigil()) for _ in range(4)))
    counts = await office.sql("SELECT status, count(*), count(DISTINCT job_id) FROM run GROUP BY 1 ORDER BY 1")
    assert counts == [("DUE", 451, 451), ("WAITING", 449, 449)]


async def test_a_time_that_has_run_is_not_fired_again(office, hand):
    await office.apply({"billing": HOURLY})
    await office.wait_until(on("01:00"))
    await office.work(hand)
    await office.sql("UPDATE job SET next_run = :at", at=on("01:00"))
    assert await office.work(hand) == []


@pytest.mark.parametrize(
    ("policy", "story"),
    [
        ("once", ["SKIPPED missed", "SKIPPED missed", "SUCCESS"]),
        ("skip", ["SKIPPED missed"] * 3),
        ("all", ["SUCCESS"] * 3),
    ],
)
@pytest.mark.parametrize("obstacle", ["down", "paused", "offline"])
async def test_missed_times_follow_the_policy_and_are_all_recorded(office, obstacle, policy, story):
    hand = None if obstacle == "offline" else await office.hire()
    await office.apply({"report": HOURLY | {"missed": policy}})
    if obstacle == "paused":
        await office.post("scheduler/pause")
    if obstacle == "down":
        await office.be_down_until(on("03:30"))
    else:
        for clock in ("01:00", "02:00", "03:00", "03:30"):
            await office.wait_until(on(clock))
    await office.post("scheduler/resume")
    await office.work(hand or await office.hire())
    assert await office.story("report") == story
    assert [run["due_at"][11:16] for run in await office.runs("report")] == ["01:00", "02:00", "03:00"]


async def test_a_job_that_skips_missed_times_runs_when_it_is_on_time(office, hand):
    await office.apply({"report": HOURLY | {"missed": "skip"}})
    await office.wait_until(on("01:00:03"))
    assert await office.work(hand) == ["report"]


async def test_times_on_hold_are_skipped_and_release_resumes_at_the_next(office, hand):
    await office.apply({"report": HOURLY})
    await office.post("jobs/report/hold")
    assert (await office.job("report"))["hold"] == {
        "reason": "MAN-USER",
        "by": "admin",
        "since": "2027-03-01T00:00:00.000000+00:00",
    }
    await office.wait_until(on("01:00"))
    await office.be_down_until(on("02:10"))
    await office.post("jobs/report/release")
    assert await office.work(hand) == []
    await office.wait_until(on("03:00"))
    await office.work(hand)
    assert await office.story("report") == ["SKIPPED held", "SKIPPED held", "SUCCESS"]


async def test_holding_or_deactivating_skips_the_run_that_has_not_started(office, hand):
    await office.apply({"held": HOURLY, "retired": HOURLY})
    await office.wait_until(on("01:00"))
    await office.post("jobs/held/hold")
    await office.apply({"retired": HOURLY | {"active": False}})
    assert await office.work(hand) == []
    assert (await office.story("held"), await office.story("retired")) == (["SKIPPED held"], ["SKIPPED inactive"])
    assert await office.sql("SELECT * FROM lock") == []


async def test_reactivation_waits_for_the_next_time(office, hand):
    daily = {"schedule": {"daily": "17:00"}}
    await office.apply({"report": daily})
    await office.apply({"report": daily | {"active": False}})
    await office.wait_until(on("17:10"))
    await office.apply({"report": daily})
    assert await office.work(hand) == []
    assert (await office.job("report"))["next_run"].startswith("2027-03-02T17:00")


async def test_a_request_passes_pause_and_hold_and_leaves_schedule_and_hold_alone(office, hand):
    await office.apply({"report": HOURLY | {"hold": True}})
    await office.post("scheduler/pause")
    before = await office.job("report")
    answer = await office.post("jobs/report/runs")
    assert await office.work(hand) == ["report"]
    after = await office.job("report")
    assert (after["next_run"], after["hold"]["reason"]) == (before["next_run"], "INIT-SETUP")
    assert "stays on hold" in answer["messages"][0]
    assert answer["asked_by"] == "admin"


async def test_a_pause_takes_back_a_run_that_no_slot_has_claimed(office, hand):
    await office.apply({"report": HOURLY})
    await office.wait_until(on("01:00"))
    await office.post("scheduler/pause")
    assert await hand.claim() == []
    await office.tick()
    assert await office.story("report") == ["WAITING paused"]


async def test_a_startup_job_runs_when_its_machine_comes_online_and_not_for_a_second_executor(office):
    await office.apply({"mount": {"schedule": {"startup": True}}})
    await office.hire("OTHER")
    assert await office.runs("mount") == []
    first = await office.hire()
    await office.wait(1)
    await office.hire()
    assert await office.work(first) == ["mount"]


async def test_a_clock_that_jumps_ahead_and_back_brings_no_flood_and_runs_resume(office, hand):
    await office.apply({"pulse": {"schedule": {"every": "5s"}}, "nightly": {"schedule": {"daily": "00:00"}}})
    await office.set_clock(on("00:00", day=25))
    assert await office.work(hand) == ["pulse", "nightly"]
    skipped = [run for run in await office.runs("pulse") if run["status"] == "SKIPPED"]
    assert 100 <= len(skipped) <= 110
    assert "every time from then until just before 2027-03-25 00:00:00" in skipped[-1]["detail"]

    await office.set_clock(on("00:00:07"))
    await office.tick()
    await office.wait_until(on("00:00:10"))
    assert await office.work(hand) == ["pulse"]
    assert ["ahead" in one["data"]["detail"] for one in await office.events("ClockJumped")] == [True, False]
    await office.apply({"pulse": {"active": False}})
    await office.be_down_until(on("00:00", day=25))
    assert await office.work(hand) == ["nightly"]


async def test_a_clock_set_back_does_not_repeat_what_has_run(office, hand):
    await office.apply({"billing": {"schedule": {"daily": "05:00"}}})
    await office.wait_until(on("05:00"))
    await office.work(hand)
    await office.set_clock(on("04:00"))
    await office.tick()
    await office.wait_until(on("05:00"))
    assert await office.work(hand) == []


async def test_a_clock_jump_costs_no_running_job(office, hand):
    await office.apply({"backup": {}})
    await office.request("backup")
    await office.tick()
    await hand.claim()
    hand.silent = True
    await office.set_clock(office.now + timedelta(days=24))
    await office.wait(2)
    assert await office.story("backup") == ["SPAWNED"]


async def test_one_broken_job_stops_no_other(office, hand):
    await office.apply({"broken": HOURLY, "sound": HOURLY})
    await office.sql("""UPDATE revision SET definition = definition || '{"zone": "Mars/Base"}' WHERE name = 'broken'""")
    await office.wait_until(on("01:00"))
    assert await office.work(hand) == ["sound"]
    assert (await office.job("broken"))["hold"]["reason"] == "ERROR"
    await office.apply({"broken": HOURLY})
    await office.post("jobs/broken/release")
    await office.wait_until(on("02:00"))
    assert await office.work(hand) == ["broken", "sound"]


async def test_a_new_holiday_moves_the_jobs_that_keep_it(office, hand):
    await office.apply(
        {"letters": {"schedule": {"daily": "09:00", "except": "holidays"}}},
        calendars={"firm": {}},
        settings={"calendar": "firm"},
    )
    await office.apply(calendars={"firm": {"holidays": ["2027-03-01"]}})
    assert (await office.job("letters"))["next_run"].startswith("2027-03-02T09:00")


async def test_a_claim_reads_few_runs_when_a_young_installation_gets_a_crowd(office, hand):
    await office.apply({"first": {}})
    await office.request("first")
    await office.work(hand)
    await office.sql("ANALYZE")
    await office.request("first")
    await office.work(hand)
    await office.apply({f"job{n}": HOURLY for n in range(600)})
    await office.wait_until(on("01:00"))
    read = "SELECT idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'run'"
    async with (connection := hand.store._direct).transaction():
        before = await connection.fetchval(read)
        assert len(await hand.claim()) == 4
        assert await connection.fetchval(read) - before < 100
