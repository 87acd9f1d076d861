"""A machine and a person's own computer at work, through a console that has a private authority's certificate."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager

import psutil
import pytest
import trustme

from tests.support.firm import OUTSIDE, QJS, is_alive, qjs, running_firm
from tests.support.servers import until
from tests.support.through_console import join

HOST = "127.0.0.2"
LOCAL = {"run_local_ok": True, "users": "clerk", "machine": "OFFLINE"}


@pytest.fixture(scope="module")
def firm(servers, tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("firm"), trustme.CA()
    certificate = authority.issue_cert(HOST)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    certificate.private_key_pem.write_to_path(folder / "key.pem")
    tls = ("--host", HOST, "--tls-cert", folder / "cert.pem", "--tls-key", folder / "key.pem")
    with running_firm(folder, "--slots", "1", *tls, servers=servers) as firm:
        firm.http.put("secrets/word", json={"value": "open sesame"}).raise_for_status()
        yield firm


@pytest.fixture(scope="module")
def branch(firm):
    """The environment of the machine BRANCH."""
    printed = firm.qjs("machine", "add", "BRANCH", "--ca-file", firm.folder / "ca.pem")
    return dict(line.split("=", 1) for line in printed.splitlines())


@pytest.fixture(scope="module")
def executor(firm, branch):
    return [join(firm, branch, "--slots", "1")]


@pytest.fixture(scope="module")
def clerk(firm, branch):
    firm.http.put("users/clerk", json={"role": "user"}).raise_for_status()
    token = firm.post("users/clerk/tokens")["token"]
    own = {key: branch[key] for key in ("QJS_URL", "QJS_CA_FILE")}
    return own | {"QJS_TOKEN": token, "QJS_LEASE_SECONDS": "300", "QJS_HOME": str(firm.folder / "no home")}


def until_told(folder):
    """A step that says its process, and ends once the file `go` is there."""
    return {"shell": "echo $$ > pid; echo begun; until [ -e go ]; do sleep 0.1; done", "workdir": str(folder)}


def pid_in(folder):
    return int(until(lambda: (folder / "pid").exists() and (folder / "pid").read_text()))


def test_a_machine_believes_only_a_trusted_certificate_and_is_only_itself(firm, branch):
    assert list(branch) == ["QJS_URL", "QJS_MACHINE_TOKEN", "QJS_CA_FILE"]
    assert branch["QJS_URL"].startswith(f"https://{HOST}:")
    done = qjs("serve", "executor", env=branch | {"QJS_CA_FILE": ""})
    assert (done.returncode, "is not trusted" in done.stderr) == (2, True)
    done = qjs("serve", "executor", "--machine", "M1", env=branch)
    assert (done.returncode, "the credential of BRANCH, not of M1" in done.stderr) == (2, True)


def test_a_sign_in_link_leads_to_the_door_that_other_computers_use(firm, branch):
    assert firm.qjs("sign-in").startswith(f"{branch['QJS_URL']}/sign-in#")


def test_a_watched_file_is_loaded_and_reported_on_such_a_machine(firm, servers, executor, tmp_path):
    load = {"file": "${param:file}", "connection": "db", "table": "claim", "key": "id", "create": True}
    steps = [
        {"load": load},
        {"report": {"connection": "db", "query": "select id from claim", "format": "csv", "file": "claims"}},
        {"shell": "echo ${secret:word}; env | grep -c qjs_machine_ || true"},
    ]
    watch = {"files": "inbox/*.csv", "param": "file", "settle": "0s"}
    (tmp_path / "a.csv").write_text("id\n7\n")
    with servers.database() as url:
        job = {"machine": "BRANCH", "watch": watch, "steps": steps}
        firm.apply({"claims": job}, connections={"db": {"url": url}}, folders={"inbox": str(tmp_path)})
        run = firm.wait_for(until(lambda: firm.get("runs", job="claims"))[0]["id"])
    assert (run["status"], run["executor"]) == ("SUCCESS", "BRANCH/1"), run["detail"]
    assert firm.output(run).endswith(b"***\n0\n")
    (file,) = firm.get(f"runs/{run['id']}/files")
    assert firm.http.get(f"runs/{run['id']}/files/{file['id']}").content.split()[-1] == b"7"


def test_such_a_machines_warnings_reach_its_log(firm, executor):
    run = firm.run("broken", {"machine": "BRANCH", "steps": [{"command": "false"}]})
    until(lambda: f"failed (run: {run['id']}" in str(firm.get("conditions/machine/log", name="BRANCH")))


def test_a_console_that_is_killed_costs_no_run(firm, executor, tmp_path):
    (tmp_path / "log.txt").write_text("kept")
    job = {"machine": "BRANCH", "steps": [until_told(tmp_path), {"attach": "logs/log.txt"}]}
    firm.apply({"through": job}, folders={"logs": str(tmp_path)})
    run, _ = firm.request("through"), pid_in(tmp_path)
    os.kill(firm.pid("console"), signal.SIGKILL)
    (tmp_path / "go").touch()
    assert firm.wait_for(run)["status"] == "SUCCESS"
    assert [file["size"] for file in firm.get(f"runs/{run}/files")] == [4]


def test_slots_come_and_go_while_jobs_run_and_outlast_a_kill(firm, branch, executor, tmp_path):
    def slots():
        return len(psutil.Process(executor[0].pid).children())

    names = ("one", "two")
    firm.apply({name: {"machine": "BRANCH", "steps": [until_told(tmp_path)]} for name in names})
    assert firm.qjs("executor", "slots", "BRANCH", "3") == "BRANCH/1 has 3 slots.\n"
    runs = [firm.request(name) for name in names]
    assert len({firm.wait_for(run, "RUNNING")["slot"] for run in runs}) == 2
    firm.http.put("executors/slots", json={"target": "BRANCH", "slots": 1}).raise_for_status()
    (tmp_path / "go").touch()
    assert [firm.wait_for(run)["status"] for run in runs] == ["SUCCESS"] * 2
    until(lambda: slots() == 1)

    firm.http.put("executors/slots", json={"target": "BRANCH", "slots": 2}).raise_for_status()
    executor[0].kill()
    executor[0] = join(firm, branch, "--slots", "1")
    (listed,) = [one for one in firm.get("status")["processes"] if one["pid"] == executor[0].pid]
    assert (listed["executor"], listed["slots"]) == ("BRANCH/1", 2)
    until(lambda: slots() == 2)


def test_revoking_its_credential_ends_a_machines_jobs_and_its_executor(firm, executor, tmp_path):
    firm.apply({"revoked": {"machine": "BRANCH", "steps": [until_told(tmp_path)]}})
    firm.request("revoked")
    pid = pid_in(tmp_path)
    firm.qjs("machine", "revoke", "branch")
    assert (executor[0].wait(60), is_alive(pid)) == (2, False)


def test_a_user_runs_a_job_here_and_sees_each_attempt_and_the_outcome(firm, clerk, tmp_path):
    script = 'echo "$QJS_MACHINE ${param:day} ${secret:word}"; [ $QJS_ATTEMPT = 2 ]'
    job = {"steps": [{"shell": script}], "params": {"day": "mon"}, "retries": {"count": 1, "delay": "100ms"}}
    firm.apply({"letters": LOCAL | job})
    done = qjs("run", "letters", "--here", "-p", "day=tue", env=clerk)
    (run,) = firm.get("runs", job="letters")
    line = f"{run['machine']} tue ***\n"
    assert (done.returncode, done.stdout) == (0, f"{line}[qjs: attempt 2]\n{line}"), done.stderr
    assert (run["status"], run["machine"].partition("@")[0]) == ("SUCCESS", "clerk")
    assert "here" not in [one["name"] for one in firm.get("status")["processes"]]


@contextmanager
def start_here(job, clerk, *options, **env):
    command, pipes = [QJS, "run", job, "--here", *options], {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=OUTSIDE | clerk | env, text=True, cwd="/", **pipes) as process:
        try:
            yield process
            process.wait(60)
        finally:
            process.kill()


def test_ctrl_c_cancels_a_run_that_waits_and_terminates_one_that_runs(firm, clerk, tmp_path):
    firm.apply({"slow": LOCAL | {"steps": [until_told(tmp_path)], "retries": 2}})
    with start_here("slow", clerk) as running:
        assert running.stdout.readline() == "begun\n"
        with start_here("slow", clerk, "--json") as waiting:
            assert "an earlier run of it has not finished" in waiting.stderr.readline()
            waiting.send_signal(signal.SIGINT)
            assert (json.loads(waiting.stdout.read())["status"], waiting.wait()) == ("SKIPPED", 1)
        running.send_signal(signal.SIGINT)
        assert "ERROR (terminated)" in running.stderr.read()
    assert (running.returncode, is_alive(pid_in(tmp_path))) == (1, False)


def test_a_computer_that_freezes_has_its_job_ended_before_the_run_is_given_up(firm, clerk, tmp_path):
    firm.apply({"frozen": LOCAL | {"steps": [until_told(tmp_path)]}})
    with start_here("frozen", clerk, QJS_LEASE_SECONDS="8") as process:
        pid = pid_in(tmp_path)
        process.send_signal(signal.SIGSTOP)
        try:
            assert firm.wait_for(firm.get("runs", job="frozen")[0]["id"])["cause"] == "lost"
            assert not is_alive(pid)
        finally:
            process.send_signal(signal.SIGCONT)
        assert "ERROR (lost)" in process.stderr.read()
    assert process.returncode == 1
