import pytest

from qjs_dispatcher.census import Census
from tests.support.office import on


@pytest.fixture
async def census(office):
    """Makes one more dispatcher's."""
    made = []
    yield lambda most_jobs=1000: made.append(Census(office.url, most_jobs)) or made[-1]
    for one in made:
        one.close()


async def figures(census):
    """Such as {"qjs_jobs held": 1}."""
    samples = [sample for family in await census.take() for sample in family.samples]
    return {" ".join([sample.name, *sample.labels.values()]): sample.value for sample in samples}


async def test_the_gauges_say_how_things_stand(office, census, mailbox):
    hand = await office.hire(slots=2)
    fails = {"on_failure": "continue", "notify": {"on_error": "ops@example.com"}}
    two_steps = {"steps": [{"command": ["true"]}] * 2}
    await office.apply({"good": two_steps, "broken": {}, "flaky": fails, "off": {"active": False}})
    await office.apply({"a": {}, "b": {}, "c": {}, "far": {"machine": "M9"}}, connections=mailbox.connection())
    await office.request("good"), await office.request("flaky")
    await office.work(hand)
    last = {
        job: (await office.sql(f"SELECT finished_at FROM run WHERE id = {run}"))[0][0]
        for run, job in [(1, "good"), (2, "flaky")]
    }
    await office.wait_until(on("01:00"))
    await office.request("good", steps=["1"]), await office.request("broken"), await office.request("flaky")
    await office.work(hand, failing=["broken", "flaky"])
    mailbox.stop()
    await office.notify()
    for job in ("a", "b", "c", "far"):
        await office.request(job)
    await office.tick()
    await hand.claim()
    await office.post("scheduler/pause")
    await office.apply({"nightly": {"schedule": {"daily": "01:30"}}})
    await office.be_down_until(on("02:00"))

    wanted = {
        "qjs_jobs ready": 6,
        "qjs_jobs failing": 1,
        "qjs_jobs held": 1,
        "qjs_jobs inactive": 1,
        "qjs_jobs_held ERROR": 1,
        "qjs_jobs_held MAN-USER": 0,
        "qjs_job_held broken ERROR": 1,
        "qjs_runs_waiting machine": 1,
        "qjs_runs_waiting lock": 0,
        "qjs_runs_waiting_age_seconds machine": 3600,
        "qjs_machine_slots M1": 2,
        "qjs_machine_slots_busy M1": 2,
        "qjs_machine_runs_due M1": 1,
        "qjs_service_processes executor": 1,
        "qjs_service_processes notifier": 0,
        "qjs_switched_off scheduler": 1,
        "qjs_switched_off mail": 0,
        "qjs_schedule_lag_seconds": 1800,
        "qjs_deliveries_pending mail": 1,
        "qjs_deliveries_pending_age_seconds mail": 3600,
        "qjs_outbox_events": len(await office.get("events", limit=1000)),
        "qjs_outbox_age_seconds": 7200,
        **{f"qjs_job_last_success_timestamp_seconds {job}": at.timestamp() for job, at in last.items()},
        "qjs_job_last_success_timestamp_seconds broken": 0,
    }
    found = await figures(census())
    assert {name: found.get(name) for name in wanted} == pytest.approx(wanted, abs=0.1)


async def test_more_jobs_than_the_limit_add_no_series(office, census):
    async def series():
        found = await figures(one := census(most_jobs=3))
        one.close()
        await released(office)
        return found

    await office.apply({f"first{number}": {"hold": "INIT-SETUP"} for number in range(3)})
    before = await series()
    await office.apply({f"added{number}": {"hold": "INIT-SETUP"} for number in range(200)})
    after = await series()
    assert after.keys() == before.keys()
    assert (before["qjs_jobs_unlisted"], after["qjs_jobs_unlisted"], after["qjs_jobs_held INIT-SETUP"]) == (0, 200, 203)


async def released(office):
    """The server has seen the connection end."""
    await office.sql("SELECT pg_advisory_xact_lock(7171047)")


async def test_one_dispatcher_gives_the_gauges_and_another_takes_over(office, census):
    first, second = census(), census()
    assert [bool(await figures(one)) for one in (first, second, first, second)] == [True, False, True, False]
    first.close()
    await released(office)
    assert [bool(await figures(one)) for one in (second, first)] == [True, False]
