import os
import signal

import psutil
import pytest

from tests.support.firm import is_alive
from tests.support.servers import sql, until

SHORT_LEASE = {"QJS_LEASE_SECONDS": "4"}

# A plain child, one in its own session, a daemon, and a daemon that has no environment and ignores SIGTERM.
FAMILY = """
sleep 600 & echo $! >> pids
setsid sleep 600 & echo $! >> pids
(setsid sleep 600 & echo $! >> pids)
(trap '' TERM; env -i setsid /bin/sleep 600 & echo $! >> pids)
echo $$ >> pids
"""

TWO_FORKS = """
import os, sys
def fork(forks=[os.fork] * 2):
    if not forks:
        raise BlockingIOError
    return forks.pop()()
if "qjs_executor.slot" in sys.orig_argv:
    os.fork = fork
"""


def start_family(firm, folder, name, last="sleep 600", **job):
    firm.apply({name: {"workdir": str(folder), "steps": [{"shell": FAMILY + last}], **job}})
    run, file = firm.request(name), folder / "pids"
    until(lambda: file.exists() and len(file.read_text().split()) == 5)
    return run, [int(pid) for pid in file.read_text().split()]


def hold_of(firm, name):
    return next(job["hold"] for job in firm.get("jobs") if job["name"] == name)["reason"]


def gated(folder, gate):
    return {"shell": f"touch {folder}/at-{gate}; until test -e {folder}/{gate}; do sleep 0.02; done"}


def test_a_time_limit_leaves_no_descendant(firm, tmp_path):
    run, pids = start_family(firm, tmp_path, "overlong", max_minutes=0.04)
    ended = firm.wait_for(run)
    assert (ended["cause"], ended["detail"]) == ("timeout", "it ran past its limit of 0.04 minutes")
    assert not any(map(is_alive, pids))


def test_terminate_leaves_no_descendant_and_is_no_success_even_if_the_job_exits_with_0(firm, tmp_path):
    run, pids = start_family(firm, tmp_path, "stuck", "trap 'exit 0' TERM; set +e; while :; do sleep 1; done")
    assert "ERROR (terminated)" in firm.qjs("terminate", run)
    assert not any(map(is_alive, pids))
    assert (firm.get(f"runs/{run}")["detail"], hold_of(firm, "stuck")) == ("it was terminated by admin", "ERROR")
    assert firm.try_qjs("terminate", run).returncode == 2


def test_what_a_finished_job_leaves_behind_is_ended_and_said(firm, tmp_path):
    run, pids = start_family(firm, tmp_path, "untidy", "true")
    ended = firm.wait_for(run)
    assert (ended["status"], any(map(is_alive, pids))) == ("SUCCESS", False)
    assert b"4 processes that the job left running had to be ended" in firm.output(ended)


def test_a_killed_slot_takes_its_job_with_it_and_is_replaced(firm, tmp_path):
    firm.serve("executor", "--machine", "ONE-SLOT", "--slots", "1")
    run, pids = start_family(firm, tmp_path, "orphaned", machine="ONE-SLOT")
    psutil.Process(pids[-1]).parent().kill()
    assert (firm.wait_for(run)["cause"], any(map(is_alive, pids))) == ("lost", False)
    assert firm.run("after", {"machine": "ONE-SLOT"})["status"] == "SUCCESS"


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_jobs_are_dead_before_their_executors_runs_are_given_up(firm, tmp_path, blow):
    machine = f"DOOMED-{blow}"
    executor = firm.serve("executor", "--machine", machine, "--slots", "1", env=SHORT_LEASE)
    run, pids = start_family(firm, tmp_path, machine, machine=machine)
    executor.send_signal(blow)
    assert (firm.wait_for(run)["cause"], any(map(is_alive, pids))) == ("lost", False)
    assert hold_of(firm, machine) == "ERROR-ONRE"
    if blow == signal.SIGSTOP:
        executor.send_signal(signal.SIGCONT)
        assert firm.run("thawed", {"machine": machine})["status"] == "SUCCESS"
        assert firm.get(f"runs/{run}")["cause"] == "lost"


def test_a_shutdown_lets_a_short_job_finish_and_terminates_a_long_one(firm, tmp_path):
    executor = firm.serve("executor", "--machine", "LEAVING", env={"QJS_SHUTDOWN_SECONDS": "4"})
    long, pids = start_family(firm, tmp_path, "long", machine="LEAVING")
    firm.apply({"short": {"machine": "LEAVING", "steps": [gated(tmp_path, "go")]}})
    short = firm.request("short")
    until((tmp_path / "at-go").exists)
    executor.terminate()
    (tmp_path / "go").touch()
    assert executor.wait(60) == 0
    assert [firm.get(f"runs/{run}")["cause"] for run in (short, long)] == [None, "terminated"]
    assert not any(map(is_alive, pids))
    assert {"name": "LEAVING", "online": False}.items() <= next(
        one for one in firm.get("machines") if one["name"] == "LEAVING"
    ).items()


def test_a_paused_executor_stops_between_steps_and_an_ended_one_finishes_its_job(firm, tmp_path):
    firm.serve("executor", "--machine", "PAUSING")
    firm.apply(
        {
            "two": {"machine": "PAUSING", "steps": [gated(tmp_path, "first"), gated(tmp_path, "second")]},
            "other": {"machine": "PAUSING"},
        }
    )
    run = firm.request("two")
    until((tmp_path / "at-first").exists)

    def switch(action):
        """Returns once the executor has heard: two renewals later, the first of which began after the switch."""
        firm.qjs("executor", action, "pausing")
        seen = set()
        until(
            lambda: (
                seen.update(one["renewed_at"] for one in firm.get("status")["processes"] if one["machine"] == "PAUSING")
                or len(seen) > 2
            )
        )

    switch("pause")
    (tmp_path / "first").touch()
    firm.wait_for(run, "STARTED")
    assert not (tmp_path / "at-second").exists()
    assert "its executor is paused" in firm.qjs("why", "two")
    switch("end")
    other = firm.request("other")
    (tmp_path / "second").touch()
    assert (firm.wait_for(run)["status"], firm.get(f"runs/{other}")["status"]) == ("SUCCESS", "WAITING")
    firm.qjs("executor", "resume", "PAUSING/1")
    assert firm.wait_for(other)["status"] == "SUCCESS"


def test_a_killed_executor_stays_idle_through_a_restart_until_it_is_resumed(firm, tmp_path):
    first = firm.serve("executor", "--machine", "KILLED")
    run, pids = start_family(firm, tmp_path, "victim", machine="KILLED")
    firm.qjs("executor", "kill", "KILLED/1")
    assert (firm.wait_for(run)["cause"], any(map(is_alive, pids))) == ("terminated", False)
    os.kill(first.pid, signal.SIGKILL)
    second = firm.serve("executor", "--machine", "killed")
    listed = next(one for one in firm.get("status")["processes"] if one["pid"] == second.pid)
    assert (listed["executor"], listed["switched"]) == ("KILLED/1", "killed")
    firm.apply({"patient": {"machine": "KILLED"}})
    waiting = firm.request("patient")
    until(lambda: firm.get(f"runs/{waiting}")["wait_reason"] == "machine")
    firm.qjs("executor", "resume", "KILLED")
    assert firm.wait_for(waiting)["status"] == "SUCCESS"


def test_slots_outgrow_the_limit_on_open_files_and_their_jobs_keep_it(firm, tmp_path, monkeypatch):
    (limited := tmp_path / "qjs").write_text(f'#!/bin/sh\nulimit -Sn 100\nexec {firm.program} "$@"\n')
    limited.chmod(0o700)
    monkeypatch.setattr(firm, "program", limited)
    executor = psutil.Process(firm.serve("executor", "--machine", "MANY", "--slots", "64").pid)
    until(lambda: len(executor.children()) == 64)
    assert firm.output(firm.run("limited", {"machine": "MANY", "steps": [{"shell": "ulimit -n"}]})) == b"100\n"
    executor.terminate()


def test_the_slots_that_could_be_forked_serve_and_the_rest_follow(firm, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(TWO_FORKS)
    executor = firm.serve("executor", "--machine", "SHORT", "--slots", "5", env={"PYTHONPATH": str(tmp_path)})
    firm.apply({name: {"machine": "SHORT", "steps": [gated(tmp_path, name)]} for name in "abcde"})
    for run in [firm.request(name) for name in "abcde"]:
        firm.wait_for(run, "RUNNING")
    assert len(psutil.Process(executor.pid).children()) == 5
    executor.kill()


def test_the_lease_is_renewed_while_slots_are_slow_to_start(firm, tmp_path):
    def renewed_at():
        return sql(firm.joining["QJS_DATABASE_URL"], "SELECT renewed_at FROM process WHERE machine = 'SLOW'")[0][0]

    os.mkfifo(gate := tmp_path / "gate")
    (tmp_path / "sitecustomize.py").write_text(f"import sys\nif '-m' in sys.orig_argv: open('{gate}').read()")
    executor = firm.serve("executor", "--machine", "SLOW", "--slots", "1", env={"PYTHONPATH": str(tmp_path)})
    with gate.open("w"):
        first = renewed_at()
        until(lambda: renewed_at() > first)
    assert firm.run("patient", {"machine": "SLOW"})["status"] == "SUCCESS"
    executor.terminate()


def test_an_idle_executor_does_not_wait_behind_a_busy_sibling(firm, tmp_path):
    for _ in range(2):
        firm.serve("executor", "--machine", "PAIR", "--slots", "1")
    firm.apply({name: {"machine": "PAIR", "steps": [gated(tmp_path, name)]} for name in ("left", "right")})
    runs = [firm.request(name) for name in ("left", "right")]
    assert {firm.wait_for(run, "RUNNING")["executor"] for run in runs} == {"PAIR/1", "PAIR/2"}
    for name in ("left", "right"):
        (tmp_path / name).touch()
    assert [firm.wait_for(run)["status"] for run in runs] == ["SUCCESS", "SUCCESS"]


def test_a_reset_stops_and_holds_what_runs_and_the_system_goes_on(firm, tmp_path):
    run, pids = start_family(firm, tmp_path, "wedged", exclusive="DISK")
    firm.apply({"behind": {"exclusive": "DISK"}})
    behind = firm.request("behind")
    firm.qjs("executor", "end", "M1")
    assert firm.try_qjs("reset").returncode == 2
    firm.qjs("reset", "--yes")
    assert (firm.wait_for(run)["cause"], any(map(is_alive, pids)), hold_of(firm, "wedged")) == (
        "terminated",
        False,
        "ERROR",
    )
    assert firm.wait_for(behind)["status"] == "SUCCESS"
