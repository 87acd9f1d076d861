import json
import re
import subprocess

import httpx
import pytest

from tests.support.firm import OUTSIDE, QJS, qjs

JOBS = """
jobs:
  café:
    machine: M1
    group: nightly
    schedule: {daily: 05:30, zone: Europe/Paris}
    steps: [{shell: 'exit "${param:code}"'}]
    params: {code: 0}
"""
MICROSECONDS = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}[+-]\d\d:\d\d"


@pytest.fixture
def applied(firm, tmp_path):
    (tmp_path / "jobs.yaml").write_text(JOBS)
    firm.qjs("apply", tmp_path)
    return tmp_path / "jobs.yaml"


def test_cron_times_need_no_running_system():
    done = qjs(
        "next",
        "--cron",
        "30 2 * * *",
        "--zone",
        "America/New_York",
        "--after",
        "2027-03-13T12:00:00-05:00",
        "-n",
        2,
        "--json",
    )
    assert json.loads(done.stdout) == ["2027-03-14T03:00:00.000000-04:00", "2027-03-15T02:30:00.000000-04:00"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["next", "--cron", "0 0 31 2 *"], "not a cron expression"),
        (["next", "--cron", "* * * * *", "--zone", "Paris"], "no time zone"),
        (["next"], "give either a job"),
        (["jobs"], "no installation is in"),
        (["serve", "dispatcher"], "QJS_DATABASE_URL: not set"),
        (["up", "--machine", "a b"], "a machine cannot be called"),
        (["apply", "/no/such.yaml"], "/no/such.yaml: No such file"),
    ],
)
def test_refused_input_exits_with_2_and_says_why_on_standard_error(tmp_path, arguments, words):
    done = qjs(*arguments, env={"QJS_HOME": str(tmp_path)})
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_is_the_same_file(firm, applied, encoding):
    applied.write_text(JOBS, encoding, newline="\r\n")
    assert firm.qjs("apply", applied) == "No change, 1 unchanged.\n"


def test_a_file_in_another_encoding_is_refused_with_its_line(firm, applied):
    applied.write_text(JOBS, "cp1252")
    assert "jobs.yaml:3: this is not UTF-8" in firm.try_qjs("apply", applied).stderr


def test_waiting_for_a_run_exits_by_its_outcome_and_listings_keep_their_shapes(firm, applied):
    assert firm.json("run", "CAFÉ", "--wait")["status"] == "SUCCESS"
    failed = firm.try_qjs("run", "café", "--wait", "--param", "code=3")
    assert (failed.returncode, "ERROR (exit)" in failed.stdout) == (1, True)
    (run,) = firm.json("runs", "café", "--limit", 1)
    assert (run["job"], run["machine"], run["cause"], run["exit_code"]) == ("café", "M1", "exit", 3)
    assert all(re.fullmatch(MICROSECONDS, run[key]) for key in ("due_at", "started_at", "finished_at"))
    (job,) = firm.json("jobs", "--group", "nightly")
    assert (job["active"], job["last_status"], set(job["hold"])) == (True, "ERROR", {"reason", "by", "since"})
    assert firm.qjs("why", "café").endswith("\n  qjs run 'café' --release --param=code=3\n")
    assert "is released" in firm.qjs("release", "--group", "nightly")
    assert "code=3" in firm.qjs("show", "café")
    assert firm.json("next", "café", "--after", "2027-07-01T00:00", "-n", 1) == ["2027-07-01T05:30:00.000000+02:00"]


def test_every_listing_prints_a_table_and_json(firm, applied):
    firm.qjs("run", "café", "--wait")
    firm.qjs("secret", "set", "listed", given="a value")
    for listing in (
        "jobs",
        "runs",
        "events",
        "machines",
        "status",
        "revisions café",
        "secret list",
        "user list",
        "token list",
    ):
        assert firm.json(*listing.split())
        assert len(firm.qjs(*listing.split()).splitlines()) > 1
    assert firm.json("deliveries") == []
    assert firm.qjs("apply", "-", given=firm.qjs("export")).startswith("No change")


def test_a_remote_user_needs_only_the_url_and_a_token(firm, applied, tmp_path):
    firm.qjs("user", "set", "night-desk", "--role", "viewer")
    remote = {
        "QJS_HOME": str(tmp_path),
        "QJS_URL": firm.joining["QJS_URL"],
        "QJS_TOKEN": firm.qjs("token", "create", "night-desk"),
    }
    assert "café" in qjs("jobs", env=remote).stdout
    refused = qjs("hold", "café", env=remote)
    assert (refused.returncode, refused.stderr) == (
        2,
        "this needs the role operator, and night-desk has the role viewer.\n",
    )


def test_deleting_asks_first(firm):
    firm.apply({"doomed": {}})
    assert "--yes" in firm.try_qjs("delete", "doomed", given="").stderr
    firm.qjs("rename", "doomed", "gone")
    firm.qjs("delete", "gone", "--yes")
    assert firm.try_qjs("why", "gone").returncode == 2


def test_events_can_be_followed(firm):
    firm.apply({"followed": {}})
    with subprocess.Popen(
        [QJS, "events", "followed", "-f", "--json"], env=OUTSIDE | firm.env, stdout=subprocess.PIPE
    ) as follower:
        seen = [json.loads(follower.stdout.readline())["type"]]
        firm.request("followed")
        seen += (json.loads(follower.stdout.readline())["type"] for _ in range(4))
        follower.terminate()
    assert seen == ["JobCreated", "JobRequested", "JobDue", "JobStarted", "JobSucceeded"]


def test_each_service_serves_health_and_metrics(firm):
    processes = firm.json("status")["processes"]
    assert {one["name"] for one in processes} == {"console", "dispatcher", "executor", "notifier", "qfilestep"}
    with httpx.Client(trust_env=False) as client:
        for one in processes:
            assert "qjs_loop_seconds_count" in client.get(one["metrics_url"]).text
            assert client.get(one["metrics_url"].replace("metrics", "health")).json() == {
                "healthy": True,
                "troubles": {},
            }


def test_a_step_has_a_history_of_its_own_which_survives_a_new_order(firm):
    fetch, check = {"name": "Fetch", "shell": 'exit "${param:code}"'}, {"command": "true"}
    job = {"steps": [fetch, check], "params": {"code": 0}, "on_failure": "continue"}
    whole, failed = firm.run("stepped", job)["id"], firm.wait_for(firm.request("stepped", params={"code": "3"}))["id"]
    firm.run("stepped", job | {"steps": [check, fetch]}, params={"code": "4"})
    resumed = firm.wait_for(firm.request("stepped", resume=True))["id"]

    def history(step):
        runs = firm.get("runs", job="stepped", step=step)
        return [(run["id"], one["step"], one["exit_code"]) for run in runs for one in run["steps"]]

    assert history("fetch") == history(2) == [(resumed, 2, 4), (resumed - 1, 2, 4), (failed, 1, 3), (whole, 1, 0)]
    assert history(1) == [(resumed - 1, 1, 0)]
    assert firm.qjs("runs", "stepped", "--step", "fetch", "--machine", "m1").count("ERROR") == 3
    assert 'Did you mean "Fetch"?' in firm.try_qjs("runs", "stepped", "--step", "fech").stderr


def test_a_job_is_changed_switched_off_and_expired_without_a_file(firm):
    def listed(*options):
        return [job["name"] for job in firm.json("jobs", "--find", "switched", *options)]

    firm.apply({"switched": {"schedule": {"weekly": "tue", "time": "06:00"}, "group": "old", "hold": True}})
    assert "05:30" in firm.qjs("change", "switched", "schedule={daily: 05:30}", "description=a: b", "group=")
    definition = firm.get("definitions/job/switched")["definition"]
    assert (definition["description"], "group" in definition, listed("--daily")) == ("a: b", False, ["switched"])
    firm.qjs("deactivate", "switched")
    assert (listed("--active"), firm.get("jobs/switched/why")["fix"]) == ([], "qjs activate switched")
    firm.qjs("activate", "switched")
    run = firm.json("run", "switched", "--release", "--wait")
    firm.qjs("expire", "switched")
    (job,) = firm.get("jobs", find="switched")
    assert (job["active"], job["hold"], job["next_run"], job["last_due_at"]) == (True, None, None, run["due_at"])
