"""A run that is asked for once, at a later time."""

from tests.console.test_forecast import foresee
from tests.support.office import on
from tests.support.people import token_of

TWO_STEPS = {"params": {"desk": "all"}, "steps": [{"command": ["true"]}, {"name": "second", "command": ["true"]}]}


async def test_it_starts_at_its_time_with_its_own_steps_and_parameters_and_the_schedule_goes_on(office, hand):
    await office.apply({"a": TWO_STEPS | {"schedule": {"daily": ["01:00", "03:00"]}, "zone": "Europe/Paris"}})
    run = await office.request("a", at="2027-03-01 04:00", params={"desk": "D1"}, steps=["second"])
    assert await office.work(hand) == []
    said = await office.why("a")
    assert said["reason"] == "not due"
    assert f"asked for run {run} to start at 2027-03-01 04:00:00 CET" in said["sentence"]

    await office.wait_until(on("02:00"))
    assert await office.work(hand) == ["a"]
    assert await office.story("a") == ["SUCCESS", "WAITING later"]
    assert (await office.why("a"))["action"]["call"] == f"POST runs/{run}/terminate"
    assert await office.events("JobLate") == []

    await office.wait_until(on("03:00"))
    assert await hand.claim() == ["a"]
    assert hand.running["a"]["run"] == run
    (request,) = (await office.sql("SELECT request FROM run WHERE id = :run", run=run))[0]
    assert (request["params"], request["steps"]) == ({"desk": "D1"}, [2])


async def test_it_outlasts_a_stop_and_a_clock_that_jumps_ahead_and_back(office, hand):
    await office.apply({"a": {"missed": "skip"}})
    await office.set_clock(on("05:00"))
    await office.tick()
    await office.request("a", at="2027-03-01 06:00")
    await office.set_clock(on("00:00:30"))
    assert await office.work(hand) == []
    await office.be_down_until(on("09:00"))
    assert await office.work(hand) == ["a"]


async def test_a_cancelled_one_never_runs_and_is_not_taken_for_the_latest(office, hand):
    await office.apply({"a": {}})
    await office.post(f"runs/{await office.request('a', at='2027-03-01 06:00')}/terminate")
    await office.request("a")
    await office.work(hand)
    await office.wait_until(on("07:00"))
    assert await office.story("a") == ["SKIPPED terminated", "SUCCESS"]


async def test_a_hold_and_a_pause_count_as_they_stand_at_its_time(office, hand):
    await office.apply({"held": {}, "released": {}})
    for job in ("held", "released"):
        await office.request(job, at="2027-03-01 01:00")
        await office.post(f"jobs/{job}/hold")
    await office.post("jobs/released/release")
    await office.post("selection/deactivate", {"jobs": ["released"]})
    await office.post("scheduler/pause")
    await office.wait_until(on("01:00"))
    assert (await office.story("held"), await office.story("released")) == (["SKIPPED held"], ["WAITING paused"])
    await office.post("scheduler/resume")
    assert await office.work(hand) == ["released"]


async def test_it_keeps_neither_a_child_waiting_nor_a_failure_from_being_resumed(office, hand):
    jobs = {"a": {}, "b": {"run_if_done": ["a"]}, "c": {"run_if_done": ["b"], "schedule": {"daily": "01:00"}}}
    await office.apply(jobs)
    await office.request("b", at="2027-03-02 00:00")
    await office.request("a")
    assert await office.work(hand, failing=["b"]) == ["a", "b"]
    assert (await office.why("b"))["action"]["label"] == "Release and run again"
    await office.post("jobs/b/runs", {"resume": True}, release=True)
    assert await office.work(hand) == ["b"]
    assert [run.job.name for run in (await foresee(office)).runs if run.tonight and run.started_at] == ["c"]
    await office.wait_until(on("01:00"))
    assert await office.work(hand) == ["c"]


async def test_the_forecast_has_it_only_on_its_own_night(office, hand):
    await office.apply({"a": {}, "held": {"hold": True}})
    for job, at in (("a", "01 05:00"), ("held", "01 05:00"), ("a", "01 20:00")):
        await office.request(job, at=f"2027-03-{at}")
    await office.tick()
    started, skipped = (run for run in (await foresee(office)).runs if run.tonight)
    assert (started.started_at, skipped.cause) == (on("05:00"), "held")
    assert [one.detail for one in started.delays] == ["it was asked to start at 2027-03-01 05:00:00 UTC"]


async def test_a_time_that_has_passed_is_refused_and_only_an_operator_chooses_one(office):
    await office.apply({"a": {"users": ["clerk"]}})
    past = await office.call("POST", "jobs/a/runs", {"at": "2027-02-28 19:00"})
    assert "2027-02-28 19:00:00 UTC has passed" in past.json()["detail"]
    clerk = await token_of(office, "clerk", "user")
    assert (await office.call("POST", "jobs/a/runs", {"at": "2027-03-02 19:00"}, token=clerk)).status_code == 403
    assert await office.runs("a") == []
