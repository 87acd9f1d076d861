"""One fault of each kind, and then the checker itself, on that run's evidence with one thing falsified."""

import copy
import pickle
import subprocess
import sys
from datetime import timedelta

import pytest

from tests.chaos import soak
from tests.chaos.checker import CHECKS, breaches
from tests.chaos.faults import KINDS, plan
from tests.chaos.guards import GUARDS
from tests.chaos.plant import ROOT, copy_source

pytestmark = pytest.mark.timeout(1200)


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    """In a process of its own, since it adopts every orphan."""
    folder = tmp_path_factory.mktemp("chaos")
    options = ["--seed", "1", "--short", "--keep", folder]
    done = subprocess.run([sys.executable, "-m", "tests.chaos", *options], cwd=ROOT, capture_output=True, text=True)
    return done, folder


@pytest.fixture(scope="module")
def evidence(trial):
    return pickle.loads(next(trial[1].glob("*/evidence.pickle")).read_bytes())


def test_the_guarantees_hold_through_one_fault_of_each_kind(trial):
    done, _ = trial
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"All {len(CHECKS)} checks pass." in done.stdout


def success(seen, job):
    """Its last before the schedules were ended."""
    return [run for run in seen.runs.values() if (run["job"], run["status"]) == (job, "SUCCESS")][-1]


def first_line(seen, what, job):
    return next(line for line in seen.journal if (line.what, line.job) == (what, job))


def forget_a_time(seen):
    first, last = seen.period
    del seen.runs[next(key for key, run in seen.runs.items() if run["scheduled"] and first < run["due_at"] <= last)]


def double_a_time(seen):
    run = next(run for run in seen.runs.values() if run["scheduled"])
    seen.runs[0] = run | {"id": 0, "status": "SKIPPED"}


def forget_an_end(seen):
    run = success(seen, "print")["id"]
    seen.journal = [line for line in seen.journal if (line.what, line.run) != ("end", run)]


def begin_early(seen):
    success(seen, "import")["due_at"] += timedelta(days=100)


def flood_after_the_leap(seen):
    model = success(seen, "print") | {"origin": "schedule", "scheduled": None}
    seen.runs.update({-number: model | {"id": -number} for number in range(1, 2 * seen.leaps + 2)})


FORGERIES = [
    ("one_run_for_each_occurrence", flood_after_the_leap),
    ("one_run_for_each_occurrence", forget_a_time),
    ("one_run_for_each_occurrence", double_a_time),
    ("one_run_for_each_occurrence", lambda seen: success(seen, "print").update(ticket="asked-1")),
    ("statuses_are_final_and_true", forget_an_end),
    ("statuses_are_final_and_true", lambda seen: success(seen, "print").update(status="RUNNING")),
    ("statuses_are_final_and_true", lambda seen: success(seen, "print").update(status="SKIPPED")),
    ("statuses_are_final_and_true", lambda seen: success(seen, "print").update(status="ERROR", cause="exit")),
    ("statuses_are_final_and_true", lambda seen: seen.output.pop(success(seen, "print")["id"])),
    ("no_command_runs_twice", lambda seen: seen.journal.append(first_line(seen, "begin", "print"))),
    ("no_command_runs_twice", lambda seen: seen.journal.append(first_line(seen, "begin", "print")._replace(attempt=2))),
    ("no_limit_is_exceeded", lambda seen: seen.journal.append(seen.journal[0]._replace(what="clash"))),
    ("children_follow_their_parents", begin_early),
    ("children_follow_their_parents", lambda seen: seen.journal.insert(0, first_line(seen, "begin", "totals"))),
    ("accounts_change_once", lambda seen: seen.notes.pop()),
    ("accounts_change_once", lambda seen: seen.notes.append(seen.notes[0])),
    ("accounts_change_once", lambda seen: seen.accounts.update({"000320": (1, 0)})),
    ("files_load_once", lambda seen: seen.payments.append(seen.payments[0])),
    ("files_load_once", lambda seen: seen.archived.popitem()),
    ("events_arrive", lambda seen: seen.events.pop(next(iter(seen.logged)))),
    ("events_arrive", lambda seen: seen.events.pop(next(uid for uid in seen.events if uid.count("-") == 5))),
    ("mail_arrives", lambda seen: seen.mails.clear()),
    ("mail_arrives", lambda seen: seen.mails.extend([mail | {"id": "<another>"} for mail in seen.mails])),
    ("nothing_is_left_behind", lambda seen: seen.strays.append("sleep 3600")),
    ("nobody_steps_in", lambda seen: seen.stuck.append("console has not recovered")),
]


@pytest.mark.parametrize(("check", "forge"), FORGERIES, ids=[check for check, _ in FORGERIES])
def test_the_checker_sees_each_kind_of_breach(evidence, check, forge):
    forge(seen := copy.deepcopy(evidence))
    assert check in breaches(seen)


def test_each_guard_that_the_harness_removes_is_still_in_the_source(tmp_path):
    copy_source(tmp_path)
    for guard in GUARDS.values():
        guard.remove_from(tmp_path)
    assert {guard.check for guard in GUARDS.values()} <= {check.__name__ for check in CHECKS}


def test_a_seed_gives_one_plan_with_every_fault_on_every_target():
    faults = plan(1, 500, KINDS)
    assert faults == plan(1, 500, KINDS) != plan(2, 500, KINDS)
    assert {(one.kind, one.target) for one in faults} == {(kind, target) for kind in KINDS for target in KINDS[kind]}


def test_a_soak_tells_a_slow_leak_from_warming_up():
    warming, leaking = [min(60 + n, 80) for n in range(180)], [80 + n / 30 for n in range(180)]
    samples = {("console", "MB"): warming, ("notifier", "MB"): leaking}
    assert list(soak.growth(samples)) == ["notifier grew from 81 to 85 MB"]
