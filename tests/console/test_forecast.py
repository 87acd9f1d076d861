import json
import random
from datetime import UTC, timedelta

import pytest

from qjs_console.forecast import keeper, simulation
from qjs_console.forecast.cast import Run
from qjs_console.forecast.present import read_present
from qjs_console.forecast.summary import Summary
from qjs_contracts.statuses import Origin
from qjs_infra.database import as_json
from qjs_infra.parents import unmet_parents
from tests.support.office import MONDAY, on

MINUTE = timedelta(minutes=1)


async def usually(office, **minutes):
    """Give each job one success, on the day before, that took so long."""
    for name, length in minutes.items():
        await office.sql(
            """INSERT INTO run (job_id, revision_id, origin, due_at, queued_at, run_order, status, machine, claimed_at,
                                started_at, finished_at)
               SELECT id, revision_id, 'request', :at, :at, 50, 'SUCCESS', 'M1', :at, :at, :end FROM job WHERE name = :name""",
            name=name,
            at=MONDAY - timedelta(days=1),
            end=MONDAY - timedelta(days=1) + length * MINUTE,
        )


async def foresee(office, hour=8):
    async with office.console_engine.connect() as db:
        night = simulation.Night(json.loads(await read_present(db, hour)))
    night.play()
    return night


def clock(minutes):
    return f"{minutes // 60:02}:{minutes % 60:02}"


def random_night(dice):
    """All in steps of ten minutes, so that much happens at the same instant."""

    def quiet():
        start = dice.randrange(20, 150, 10)
        return [f"{clock(start)}-{clock(start + dice.randrange(10, 60, 10))}"]

    jobs = {}
    for number in range(12):
        job = {"machine": dice.choice(["M1", "M1", "m2", "any", ["M2", "M1"]]), "run_order": dice.choice([10, 50, 50])}
        if jobs and dice.random() < 0.45:
            job["run_if_done"] = dice.sample(list(jobs), min(len(jobs), dice.choice([1, 1, 2])))
        if "run_if_done" not in job or dice.random() < 0.5:
            times = [clock(minutes) for minutes in dice.sample(range(10, 170, 10), dice.choice([1, 2, 3]))]
            job["schedule"] = {"every": f"{dice.choice([20, 30])}m"} if dice.random() < 0.2 else {"daily": times}
        chances = {
            "exclusive": (0.4, dice.sample(["A", "B"], dice.choice([1, 2]))),
            "queue": (0.2, "Q"),
            "missed": (0.4, dice.choice(["skip", "all"])),
            "quiet_hours": (0.15, quiet()),
            "one_time": (0.1, True),
            "hold": (0.07, True),
            "active": (0.05, False),
            "retries": (0.4, {"count": 1, "delay": "20m"}),
        }
        jobs[f"job{number}"] = job | {key: value for key, (chance, value) in chances.items() if dice.random() < chance}
    machines = {"M1": {"cap": dice.choice([None, 2]), "quiet_hours": quiet()}, "M2": {}}
    return jobs, {"machines": machines, "services": {"dispatcher": {"quiet_hours": quiet()[: dice.randrange(2)]}}}


async def live_until(office, end, lengths, endings, failing=()):
    """The real dispatcher, with executors whose jobs take the given minutes."""

    async def claim():
        for hand in office.hands:
            for name in await hand.claim():
                endings[name] = office.now + lengths[name] * MINUTE, hand

    await office.tick()
    await claim()
    while office.now < end:
        await office.set_clock(then := office.now + 10 * MINUTE)
        for name, (at, hand) in list(endings.items()):
            if at == then:
                del endings[name]
                await hand.finish(name, "exit" if name in failing else None)
        await claim()
        office.now = then - 10 * MINUTE
        await office.wait_until(then)
        await claim()


@pytest.mark.parametrize("seed", range(6))
async def test_the_forecast_of_a_random_night_is_what_the_dispatcher_then_does(office, seed):
    dice = random.Random(seed)
    jobs, sections = random_night(dice)
    lengths, endings = {name: dice.choice([10, 10, 20, 30, 50]) for name in jobs}, {}
    for machine, slots in (("M1", 2), ("M1", 1), ("M2", dice.choice([1, 2]))):
        await office.hire(machine, slots)
    await office.apply(jobs, **sections)
    await usually(office, **lengths)
    await live_until(office, on(clock(dice.randrange(10, 70, 10))), lengths, endings, dice.sample(list(jobs), 3))
    for name in dice.sample([name for name, job in jobs.items() if job.get("active", True)], 2):
        await office.post(f"jobs/{name}/runs", {"ignore_parents": dice.random() < 0.5})
    if dice.random() < 0.3:
        await office.post("executors/end", {"target": "M1/1"})

    ended = {run.id for run in await office.sql("SELECT id FROM run WHERE finished_at IS NOT NULL")}
    night, end = await foresee(office), on("04:00")
    await live_until(office, end, lengths, endings)

    happened = await office.sql(
        """SELECT run.id, name, due_at, status, machine, claimed_at, cause FROM run JOIN job ON job.id = job_id"""
    )
    happened = [run for run in happened if run.id not in ended]
    started = [run for run in happened if run.status in ("SPAWNED", "SUCCESS")]
    assert len(started) > 3
    assert sorted((run.name, run.due_at, run.machine, run.claimed_at) for run in started) == sorted(
        (run.job.name, run.due_at, run.machine, run.started_at)
        for run in night.runs
        if run.started_at and run.started_at <= end
    )
    fired = sorted((run.job.name, run.due_at) for run in night.runs if run.due_at <= end)
    assert sorted((run.name, run.due_at) for run in happened) == fired
    skipped = {(run.name, run.due_at, run.cause) for run in happened if run.status == "SKIPPED"}
    assert skipped <= {(run.job.name, run.due_at, run.cause) for run in night.runs}


async def test_it_says_what_will_wait_for_what_and_when_all_is_done_whatever_a_frequent_job_does(office):
    await office.hire("M1", 2)
    await office.hire("M2", 1)
    await office.apply(
        {
            "poll": {"schedule": {"every": "10s"}, "machine": "M2"},
            "after-poll": {"run_if_done": "poll", "machine": "M2"},
            "download": {"schedule": {"daily": "01:00"}, "exclusive": "WORD"},
            "letters": {"schedule": {"daily": "01:10"}, "exclusive": "WORD"},
            "import": {"run_if_done": "letters"},
            "held": {"schedule": {"daily": "01:00"}, "hold": True},
            "orphan": {"schedule": {"daily": "01:30"}, "run_if_done": "held"},
            "far": {"schedule": {"daily": "01:00"}, "machine": "M9"},
            "noon": {"schedule": {"daily": "12:00"}},
        }
    )
    await usually(office, poll=0.01, download=30, letters=45, **{"after-poll": 0.01})
    summary = Summary(await foresee(office, hour=2))
    outlook, rows = summary.outlook(dispatched=True), {row.job: row for row in summary.rows}
    assert (outlook.done_at, outlook.last_job, outlook.jobs_waiting) == (on("02:16"), "import", 1)
    assert (rows["letters"].waits, rows["letters"].waits_for) == (1200, ["another job of the group WORD is running"])
    assert (rows["letters"].waiting, rows["letters"].running) == ([(4200, 5400)], [(5400, 8100)])
    assert {name: row.why_not for name, row in rows.items() if row.not_run} == {
        "held": "it is on hold (INIT-SETUP)",
        "orphan": 'its parent "held" is on hold',
        "far": "machine M9 is offline and has never connected",
    }
    assert (rows["poll"].runs, len(rows["poll"].running), rows["after-poll"].frequent) == (720, 1, True)
    assert [name for name, row in rows.items() if row.guessed] == ["import"]
    assert "noon" not in rows


async def test_a_night_of_too_many_runs_gives_no_time_at_which_all_is_done(office, hand, monkeypatch):
    monkeypatch.setattr(simulation, "MOST_RUNS", 99)
    await office.apply({"poll": {"schedule": {"every": "1m"}}, "early": {"schedule": {"daily": "00:30"}}})
    outlook = Summary(await foresee(office)).outlook(dispatched=True)
    assert (outlook.done_at, outlook.cut_short_at) == (None, on("01:39"))


async def test_it_is_worked_out_only_when_looked_at_and_kept_until_something_changes(office, hand, monkeypatch):
    plays, play = [], keeper._play
    monkeypatch.setattr(keeper, "_play", lambda present: plays.append(1) or play(present))
    await office.apply({"backup": {"schedule": {"daily": "01:00"}}, "poll": {"schedule": {"every": "30s"}}})
    first = await office.get("forecast", until=2)
    assert (first["current"], first["outlook"]) == (False, None)
    ready = await office.get("forecast", until=2, wait=True, search="BACK")
    assert (ready["current"], [job["job"] for job in ready["jobs"]]) == (True, ["backup"])

    await office.wait(30)
    assert await office.work(hand) == ["poll"]
    assert (await office.get("forecast", until=2, wait=True))["outlook"] == ready["outlook"]
    await office.post("jobs/backup/hold")
    assert len(plays) == 1
    stale = await office.get("forecast", until=2)
    assert (stale["current"], stale["outlook"]) == (False, ready["outlook"])
    fresh = await office.get("forecast", until=2, wait=True, only="not-run")
    assert ([job["job"] for job in fresh["jobs"]], len(plays)) == (["backup"], 2)


async def test_a_forecast_that_fails_says_so(office, monkeypatch):
    async def nonsense(db, hour):
        return b"{}"

    monkeypatch.setattr(keeper, "read_present", nonsense)
    answer = await office.get("forecast", wait=True)
    assert (answer["current"], answer["outlook"], answer["trouble"]) == (False, None, "KeyError: 'now'")


def random_past(dice, job):
    """Up to three runs, of which some may be under way. No two are due at once, since either could count as the later."""
    for minutes in sorted(dice.sample(range(-90, 90, 10), dice.randrange(4))):
        status = dice.choice(["SUCCESS"] * 6 + ["RAN", "ERROR", "SKIPPED", "WAITING", "RUNNING"])
        origin, due_at = dice.choice(["schedule", "parents", "request"]), MONDAY + minutes * MINUTE
        yield {
            "job_id": job,
            "status": status,
            "origin": origin,
            "due_at": due_at,
            "claimed_at": None if status in ("SKIPPED", "WAITING") else due_at + MINUTE,
            "cause": dice.choice(["exit", "exit", "mail"]) if status == "ERROR" else None,
            "request": {"steps": [1]} if origin == "request" and dice.random() < 0.4 else None,
        }


@pytest.mark.parametrize("seed", range(3))
async def test_the_forecast_and_the_dispatcher_wait_for_the_same_parent_after_any_past(office, seed):
    dice, jobs = random.Random(seed), {}
    for number in range(300):  # in families of five
        elders = [f"job{elder}" for elder in range(number - number % 5, number)]
        jobs[f"job{number}"] = {"run_if_done": dice.sample(elders, min(len(elders), dice.choice([1, 1, 2])))}
        if dice.random() < 0.5:
            jobs[f"job{number}"]["schedule"] = {"daily": "02:00"}
    await office.apply(jobs)
    ids = [row.id for row in await office.sql("SELECT id FROM job ORDER BY id")]

    def moment(chance=1):
        return MONDAY + dice.randrange(-90, 90, 10) * MINUTE if dice.random() < chance else None

    states = [
        {"id": job, "active": dice.random() < 0.7, "next_run": moment(0.3), "unfired_at": moment(0.4)}
        | {"fresh": [parent for parent in ids[max(place - 4, 0) : place] if dice.random() < 0.4]}
        for place, job in enumerate(ids)
    ]
    await office.sql(
        """WITH given AS (SELECT * FROM jsonb_to_recordset(:states) AS given (
                   id bigint, active boolean, next_run timestamptz, unfired_at timestamptz, fresh bigint[])),
                links AS (UPDATE dependency SET fresh = triggers AND parent_id = ANY (given.fresh)
                          FROM given WHERE child_id = given.id)
           UPDATE job SET (active, next_run, unfired_at) = (given.active, given.next_run, given.unfired_at)
           FROM given WHERE job.id = given.id""",
        states=as_json(states),
    )
    await office.sql(
        """INSERT INTO run (job_id, revision_id, origin, due_at, queued_at, run_order, status, machine, claimed_at,
                            cause, request)
           SELECT job_id, job.revision_id, origin, due_at, due_at, 50, status, 'M1', claimed_at, cause, request
           FROM jsonb_populate_recordset(NULL::run, :runs) JOIN job ON job.id = job_id""",
        runs=as_json([run for job in ids for run in random_past(dice, job)]),
    )

    asked = [(job, moment(), origin) for job in ids for origin in (Origin.SCHEDULE, Origin.REQUEST, Origin.PARENTS)]
    async with office.console_engine.connect() as db:
        night = simulation.Night(json.loads(await read_present(db, 8)))
        told = await unmet_parents(db, asked, UTC)
    for (job, due_at, origin), parent in zip(asked, told, strict=True):
        run = Run(0, night.jobs[job], night.jobs[job].definition, origin, due_at, due_at, 50, tonight=True)
        foreseen = night._family.unmet_parent(run)
        assert (foreseen and foreseen.name) == (parent and parent.name), (run.job.name, origin, parent, foreseen)
    assert 0.2 < told.count(None) / len(told) < 0.8
