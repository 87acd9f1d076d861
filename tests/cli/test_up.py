"""An installation on servers of its own, whose parts are killed one by one."""

import os
import signal
import stat
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import asyncpg
import psutil
import pytest

from tests.support.firm import OUTSIDE, is_alive, running_firm
from tests.support.servers import sql, until


@pytest.fixture(scope="module")
def firm(tmp_path_factory):
    with running_firm(tmp_path_factory.mktemp("with space"), "--demo") as firm:
        yield firm


def pids(firm):
    return {one["name"]: one["pid"] for one in firm.json("status")["processes"]}


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def start_gated(firm, folder, name):
    script = "echo started >> marks; until test -e go; do sleep 0.02; done; echo ended | tee -a marks"
    firm.apply({name: {"steps": [{"shell": script}], "workdir": str(folder)}})
    return firm.wait_for(firm.request(name), "RUNNING")["id"]


def test_everything_listens_on_loopback_only_behind_generated_passwords(firm):
    running = pids(firm)
    assert set(running) == {"postgres", "rabbitmq", "console", "dispatcher", "executor", "notifier", "qfilestep"}
    sockets = [
        one for pid in running.values() for one in psutil.Process(pid).net_connections() if one.status == "LISTEN"
    ]
    assert {one.laddr.ip for one in sockets} == {"127.0.0.1"}
    assert psutil.Process(running["postgres"]).uids().real != 0
    assert stat.S_IMODE((firm.folder / "home" / "installation.json").stat().st_mode) == 0o600
    url = firm.joining["QJS_DATABASE_URL"]
    sql(url, "CREATE DATABASE firm")
    with pytest.raises(asyncpg.InvalidPasswordError):
        sql(url.replace(urlsplit(url).password, "guess"), "SELECT 1")


def test_the_demo_jobs_run(firm):
    firm.qjs("run", "demo-download", "--wait")
    until(lambda: firm.get("runs", job="demo-import", status="SUCCESS"))
    assert "25 generated claims" in firm.qjs("logs", firm.get("runs", job="demo-import", status="SUCCESS")[0]["id"])


def test_the_demo_firms_rules_apply(firm):
    for job in ("demo-idle", "demo-suits", "demo-tasks"):
        firm.qjs("run", job, "--wait")
        assert all(rule["count"] for rule in firm.json("batch", "show", firm.json("batches")[0]["id"])["rules"])


def test_a_second_up_leaves_the_first_alone(firm):
    before = pids(firm)
    assert firm.try_qjs("up", "--detach").returncode == 0
    assert firm.try_qjs("up", "--detach", "--machine", "OTHER").returncode == 2
    assert pids(firm) == before


@pytest.mark.parametrize("name", ["postgres", "rabbitmq", "dispatcher", "notifier", "console"])
def test_a_killed_part_is_restarted_and_the_running_job_runs_once(firm, tmp_path, name):
    run, victim = start_gated(firm, tmp_path, f"through-{name}"), firm.pid(name)
    os.kill(victim, signal.SIGKILL)
    (tmp_path / "go").touch()
    ended = firm.wait_for(run)
    assert (ended["status"], (tmp_path / "marks").read_text()) == ("SUCCESS", "started\nended\n")
    assert firm.output(ended) == b"ended\n"
    assert firm.run(f"after-{name}", {})["status"] == "SUCCESS"
    until(lambda: not sql(firm.joining["QJS_DATABASE_URL"], "SELECT 1 FROM event WHERE unpublished"))
    assert pids(firm)[name] != victim


def test_jobs_run_and_people_are_told_while_the_broker_hangs(firm):
    with frozen(firm.pid("rabbitmq")):
        assert firm.run("unannounced", {"notify": {"lan": "admin"}})["status"] == "SUCCESS"
        until(lambda: "unannounced succeeded" in firm.qjs("inbox"))
    until(lambda: not sql(firm.joining["QJS_DATABASE_URL"], "SELECT 1 FROM event WHERE unpublished"))


def test_down_stops_everything_and_up_finds_it_all_again(firm):
    firm.run("remembered", {})
    family = [
        one.pid for pid in pids(firm).values() for one in [psutil.Process(pid), *psutil.Process(pid).children(True)]
    ]
    firm.qjs("down")
    until(lambda: not any(map(is_alive, family)))
    assert firm.try_qjs("jobs").returncode == 1
    firm.env |= firm.joining  # as after `eval "$(qjs env)"`
    firm.up()
    firm.env = {key: value for key, value in firm.env.items() if key not in firm.joining}
    assert [run["status"] for run in firm.json("runs", "remembered")] == ["SUCCESS"]


def test_up_clears_away_what_a_killed_supervisor_left_though_nobody_reads_what_it_says(firm):
    before = pids(firm)
    psutil.Process(before["console"]).parent().kill()
    reader, pipe = os.pipe()
    os.close(reader)  # as `qjs up --detach 2>&1 | head -1` soon does
    with os.fdopen(pipe, "w") as closed:
        subprocess.run(
            [firm.program, "up", "--detach"], env=OUTSIDE | firm.env, stdout=closed, stderr=closed, check=True
        )
    assert not any(map(is_alive, before.values()))
    assert firm.run("afresh", {})["status"] == "SUCCESS"
