import random

from tests.support.office import on

HOURLY = {"schedule": {"every": "1h"}}
MERGE = {"exclusive": ["WORDMERGE"]}


async def test_jobs_due_together_start_in_run_order(office):
    hand = await office.hire(slots=1)
    await office.apply({"c": HOURLY | {"run_order": 99}, "b": HOURLY, "a": HOURLY | {"run_order": 1}})
    await office.wait_until(on("01:00"))
    assert await office.work(hand) == ["a", "b", "c"]


async def test_an_exclusion_group_runs_one_job_at_a_time_across_machines(office, hand):
    other = await office.hire("M2")
    await office.apply({"letters": HOURLY | MERGE, "notices": HOURLY | {"exclusive": "wordmerge", "machine": "M2"}})
    await office.wait_until(on("01:00"))
    assert (await hand.claim(), await other.claim()) == (["letters"], [])
    assert "letters (run 1) has the group WORDMERGE" in (await office.why("notices"))["sentence"]
    await hand.finish("letters")
    assert await office.work(other) == ["notices"]


async def test_a_run_takes_all_its_locks_or_none_and_none_while_its_machine_is_away(office, hand):
    jobs = {"away": MERGE | {"machine": "M2"}, "first": {"queue": "Q"}, "both": MERGE | {"queue": "Q"}, "merge": MERGE}
    await office.apply(jobs)
    for name in jobs:
        await office.request(name)
    await office.tick()
    assert await hand.claim() == ["first", "merge"]


async def test_a_single_threaded_queue_runs_its_jobs_in_order_of_arrival(office, hand):
    await office.apply({name: {"queue": "PICKGEN"} for name in "abcd"})
    for name in "cadb":
        await office.request(name)
    await office.tick()
    assert await hand.claim() == ["c"]
    await hand.finish("c")
    assert await office.work(hand) == ["a", "d", "b"]


async def test_a_job_never_overlaps_itself_and_one_later_time_waits(office, hand):
    await office.apply({"slow": HOURLY})
    await office.wait_until(on("01:00"))
    await hand.claim()
    for clock in ("02:00", "03:00"):
        await office.wait_until(on(clock))
    assert await hand.claim() == []
    await hand.finish("slow")
    await office.work(hand)
    assert await office.story("slow") == ["SUCCESS", "SKIPPED overlap", "SUCCESS"]


async def test_a_backlog_starves_no_other_job_even_of_its_own_group(office):
    hand = await office.hire(slots=1)
    await office.apply({"a": MERGE, "c": {}, "b": MERGE})
    backlog = [await office.request("a") for _ in range(20)]
    for _ in range(20):
        await office.request("c")
    await office.tick()
    await office.request("b")
    assert (await office.work(hand)).index("b") <= 2
    assert [run["id"] for run in sorted(await office.runs("a"), key=lambda run: run["started_at"])] == backlog


async def test_a_frequent_job_keeps_its_place_in_line_for_a_lock(office, hand):
    await office.apply({name: {"schedule": {"every": "10s"}} | MERGE for name in "abc"})
    started = []
    for _ in range(6):
        await office.wait(10)
        for name in list(hand.running):
            await hand.finish(name)
        await office.tick()
        started += await hand.claim()
    assert started == ["a", "b", "c", "a", "b", "c"]


async def test_a_job_that_needs_two_busy_groups_gets_them_in_the_end(office, hand):
    busy = {"schedule": {"every": "10s"}}
    await office.apply(
        {"a": busy | {"exclusive": "A"}, "b": busy | {"exclusive": "B"}, "both": {"exclusive": ["A", "B"]}}
    )
    await office.wait(10)
    started = await hand.claim()
    await office.request("both")
    for name in "ababab":
        await office.wait(10)
        if name in hand.running:
            await hand.finish(name)
        await office.tick()
        started += await hand.claim()
    assert started == ["a", "b", "a", "b", "both"]


async def test_whatever_people_do_no_lock_is_shared_and_no_run_is_stranded(office, hand):
    chance = random.Random(7)
    groups = {f"j{n}": chance.sample("XYZ", chance.randint(0, 2)) for n in range(8)}
    jobs = {
        name: {"exclusive": locks, "on_failure": "continue", "retries": int(name[1]) % 2}
        for name, locks in groups.items()
    }
    await office.apply({name: job | {"schedule": {"every": "20s"}} for name, job in jobs.items()})
    for _ in range(400):
        name, roll = chance.choice(list(jobs)), chance.random()
        if roll < 0.25:
            await office.request(name)
        elif roll < 0.35:
            await office.post(
                chance.choice([f"jobs/{name}/hold", f"jobs/{name}/release", "scheduler/pause", "scheduler/resume"])
            )
        elif roll < 0.4:
            await office.apply({name: jobs[name] | {"schedule": {"every": "20s"}, "notes": str(roll)}})
        elif roll < 0.45 and (waiting := await office.get("runs", status="WAITING")):
            await office.post(f"runs/{chance.choice(waiting)['id']}/terminate")
        elif hand.running:
            await hand.finish(chance.choice(list(hand.running)), "exit" if roll > 0.9 else None)
        await office.wait(chance.choice([0, 0, 3]))
        before = set(hand.running)
        assert before.isdisjoint(await hand.claim())
        held = [lock for name in hand.running for lock in groups[name]]
        assert len(held) == len(set(held))

    await office.post("scheduler/resume")
    for name in list(hand.running):
        await hand.finish(name)
    await office.work(hand)
    await office.wait(6)
    await office.work(hand)
    assert await office.sql("SELECT id FROM run WHERE status NOT IN ('SUCCESS', 'ERROR', 'SKIPPED')") == []
    assert await office.sql("SELECT * FROM lock") == []


async def test_machine_names_match_whatever_their_case_and_a_near_miss_is_named(office):
    hand = await office.hire("SCHED-1")
    applied = await office.apply({"right": {"machine": "sched-1"}, "wrong": {"machine": "SHED-1"}})
    assert 'Did you mean "SCHED-1"?' in applied["warnings"][0]
    await office.request("right")
    await office.request("wrong")
    assert await office.work(hand) == ["right"]
    why = await office.why("wrong")
    assert 'machine SHED-1 is offline and has never connected (did you mean "SCHED-1"?)' in why["sentence"]
    await office.apply({"wrong": {"machine": "SCHED-1"}})
    assert await office.work(hand) == ["wrong"]


async def test_a_list_of_machines_fails_over_when_the_first_goes_silent_before_claiming(office, hand):
    spare = await office.hire("M2")
    await office.apply({"backup": {"machine": ["M1", "M2"]}})
    await office.wait(60)
    await office.request("backup")
    await office.tick()
    assert await spare.claim() == []
    hand.silent = True
    await office.wait(31)
    assert await office.work(spare) == ["backup"]


async def test_jobs_for_any_machine_are_spread_by_slots(office):
    big, small = await office.hire("BIG", 6), await office.hire("SMALL", 2)
    await office.apply({f"j{n}": HOURLY | {"machine": "any"} for n in range(8)})
    await office.wait_until(on("01:00"))
    assert (len(await big.claim()), len(await small.claim())) == (6, 2)


async def test_a_cap_holds_over_all_of_a_machines_executors(office, hand):
    second = await office.hire()
    await office.apply({f"j{n}": HOURLY for n in range(8)}, machines={"m1": {"cap": 5}})
    await office.wait_until(on("01:00"))
    assert (len(await hand.claim()), len(await second.claim())) == (4, 1)
    assert "M1 is at its cap of 5" in (await office.why("j7"))["sentence"]


async def test_a_run_waits_out_quiet_hours_unless_told_otherwise(office, hand):
    await office.apply(
        {"own": HOURLY | {"quiet_hours": "mon 00:30-01:30"}, "urgent": {}},
        machines={"M1": {"quiet_hours": "01:15-01:45"}},
    )
    await office.wait_until(on("01:00"))
    assert "its quiet hours last until 2027-03-01 01:30:00 UTC" in (await office.why("own"))["sentence"]
    await office.wait_until(on("01:30"))
    await office.request("urgent", ignore_quiet_hours=True)
    assert await office.work(hand) == ["urgent"]
    await office.wait_until(on("01:45"))
    assert await office.work(hand) == ["own"]
    assert await office.events("JobLate") == []


async def test_a_run_that_found_no_slot_does_not_start_once_quiet_hours_have_begun(office, hand):
    await office.apply({"report": HOURLY}, services={"dispatcher": {"quiet_hours": "01:05-01:30"}})
    await office.wait_until(on("01:00"))
    await office.set_clock(on("01:05"))
    assert await hand.claim() == []
    await office.wait(1)
    assert await office.story("report") == ["WAITING quiet"]


async def test_a_disabled_dispatcher_starts_nothing_until_it_is_enabled(office, hand):
    await office.apply({"report": {}})
    await office.post("services/dispatcher/disable")
    await office.request("report")
    assert await office.work(hand) == []
    assert (await office.why("report"))["fix"] == "qjs enable dispatcher"
    await office.post("services/dispatcher/enable")
    assert await office.work(hand) == ["report"]
