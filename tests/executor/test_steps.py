import os
import subprocess
import sys

import psutil
import pytest

from tests.support.firm import OUTSIDE, QJS
from tests.support.servers import until


def shell(script, **job):
    return {"steps": [{"shell": script}], **job}


def test_steps_run_in_order_until_one_fails_and_each_has_its_history(firm):
    steps = [
        {"name": "fetch", "command": ["echo", "one"]},
        {"shell": "echo two >&2\n(exit 7)\necho never"},
        {"command": "echo never"},
    ]
    run = firm.run("ordered", {"steps": steps})
    assert firm.output(run) == b"one\ntwo\n"
    assert (run["status"], run["cause"], run["exit_code"]) == ("ERROR", "exit", 7)
    assert run["error"] == {
        "description": "step 2: line 2 of the script exited with status 7",
        "step": 2,
        "program": "bash",
        "line": 2,
    }
    assert [(step["name"], step["status"], step["exit_code"]) for step in run["steps"]] == [
        ("fetch", "SUCCESS", 0),
        ("shell", "ERROR", 7),
    ]


def test_a_run_records_where_and_how_long_it_ran(firm):
    run = firm.run("recorded", shell("echo $$; sleep 0.2"))
    assert (run["machine"], run["pid"], run["asked_by"]) == ("M1", int(firm.output(run)), "admin")
    assert run["slot"] in (1, 2, 3, 4)
    assert run["seconds"] >= 0.2
    assert run["due_at"] <= run["started_at"] < run["finished_at"]


@pytest.mark.parametrize(
    ("step", "code"),
    [
        ({"shell": "false | cat"}, 1),
        ({"shell": "yes | head -1"}, 0),
        ({"shell": "x=$(yes | head -1); test $x = y"}, 0),
        ({"shell": "yes | head -1; false; true"}, 1),
        ({"shell": "exit 141"}, 141),
        ({"shell": "sh -c 'kill -PIPE $$'; true"}, 141),
        ({"shell": "yes | head -1; sh -c 'kill -PIPE $$'; true"}, 141),
        ({"shell": "false | yes | head -1"}, 141),
        ({"shell": "x=$(false; echo hi)"}, 1),
        ({"shell": "yes | head -1; set +e; false; true"}, 0),
        ({"shell": "f() { yes | head -1; }; f; true"}, 0),
        ({"shell": "f() { yes | head -1; }; f; false; true"}, 1),
        ({"shell": "(yes | head -1); for n in 1 2; do yes | head -1; done; true"}, 0),
        ({"shell": "f() { false; true; }; f"}, 1),
        ({"shell": "if false; then :; fi; false || true"}, 0),
        ({"shell": "set +e; false; true"}, 0),
        ({"shell": "false; false | cat", "strict": False}, 0),
        ({"shell": "kill -9 $$"}, 137),
        ({"shell": "read line"}, 1),
    ],
    ids=str,
)
def test_a_script_fails_at_its_first_real_failure(firm, step, code):
    run = firm.run("script", {"steps": [step]})
    assert (run["status"], run["exit_code"]) == ("ERROR" if code else "SUCCESS", code)


@pytest.mark.parametrize(
    ("job", "description"),
    [
        ({"steps": [{"command": "no-such-program"}]}, "no program called no-such-program is on the PATH"),
        ({"steps": [{"command": "/etc/passwd"}]}, "/etc/passwd could not be started: Permission denied"),
        ({"workdir": "/no/such"}, "its working folder /no/such cannot be used: No such file or directory"),
        ({"env": {"KEY": "${secret:unset}"}}, 'the secret "unset" is not set. Set it with: qjs secret set unset'),
    ],
)
def test_what_cannot_start_says_why(firm, job, description):
    run = firm.run("unstartable", job)
    assert (run["status"], run["cause"], run["detail"]) == ("ERROR", "start", description)


def test_a_job_gets_its_own_environment_and_folder_and_none_of_the_schedulers(firm, tmp_path):
    (tmp_path / "inner").mkdir()
    steps = [
        {"command": "env", "env": {"B": "step"}},
        {"command": "pwd", "workdir": "inner"},
        {"shell": "ls /proc/self/fd/"},
    ]
    run = firm.run("clean", {"steps": steps, "env": {"A": "job", "B": "job"}, "workdir": str(tmp_path)})
    lines = firm.output(run).decode().splitlines()
    assert {
        "A=job",
        "B=step",
        "QJS_JOB=clean",
        f"QJS_RUN={run['id']}",
        "QJS_MACHINE=M1",
        str(tmp_path / "inner"),
    } <= set(lines)
    assert not any(value in "\n".join(lines) for value in [*firm.joining.values(), "the scheduler's own", "QJS_HOME"])
    assert sorted(line for line in lines if line.isdigit()) == [
        "0",
        "1",
        "2",
        "3",
        "97",
        "98",
    ]  # 98 ties it to its slot


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has these policies")
def test_a_job_is_scheduled_like_any_program_though_its_slot_is_not(firm):
    script = "import os; print(os.sched_getscheduler(0), os.sched_getscheduler(os.getppid()))"
    run = firm.run("policy", {"steps": [{"command": [sys.executable, "-c", script]}]})
    assert list(map(int, firm.output(run).split())) == [os.SCHED_OTHER, os.SCHED_BATCH]


def test_a_parameter_stays_text_in_a_command_and_in_a_script(firm, tmp_path):
    value = f"a  b'; touch {tmp_path}/x; $(touch {tmp_path}/y) ${{secret:any}}"
    script = """echo "<${param:who}>" # it's one\n: ${param:who}; echo '<${param:who}>'\ncat <<X | tr -d '"'\n"<${param:who}>"\nX"""
    steps = [{"command": ["printf", "<%s>\\n", "${param:who}"]}, {"shell": script}]
    run = firm.run("greeting", {"steps": steps, "params": {"who": "nobody"}}, params={"who": value})
    assert firm.output(run).decode() == f"<{value}>\n" * 4
    assert list(tmp_path.iterdir()) == []


def test_a_request_may_choose_steps(firm):
    steps = [{"name": name, "command": ["echo", name]} for name in ("fetch", "check", "load")]
    assert firm.output(firm.run("chosen", {"steps": steps}, steps=["LOAD", "1"])) == b"fetch\nload\n"


@pytest.mark.parametrize(("restart", "expected"), [(False, b""), (True, b"first\n")])
def test_a_retry_goes_on_at_the_step_that_failed_unless_told_to_restart(firm, restart, expected):
    steps = [{"command": "echo first"}, {"shell": "echo try $QJS_ATTEMPT; test $QJS_ATTEMPT = 2"}]
    run = firm.run("retried", {"steps": steps, "retries": {"count": 1, "delay": "0s", "restart": restart}})
    assert (run["status"], run["attempt"], run["error"]) == ("SUCCESS", 2, None)
    assert firm.output(run) == b"first\ntry 1\n[qjs: attempt 2]\n" + expected + b"try 2\n"


def test_a_resumed_run_goes_on_at_the_step_that_failed_with_its_parameters(firm, tmp_path):
    steps = [{"command": "echo first"}, {"shell": 'cat "${param:file}"'}]
    firm.run("resumed", {"steps": steps, "params": {"file": "none"}}, params={"file": f"{tmp_path}/late"})
    (tmp_path / "late").write_text("second\n")
    assert firm.output(firm.json("run", "resumed", "--resume", "--wait")) == b"second\n"
    assert "nothing to resume" in firm.try_qjs("run", "resumed", "--resume").stderr


def test_a_programs_arguments_stay_one_argument_each(firm, tmp_path):
    steps = [{"command": ["printf", "<%s>", "${param:code}", "${param:days}"]}, {"shell": 'echo " ${param:code}"'}]
    firm.apply(programs={"Letters": {"params": ["code", {"days": 30}], "steps": steps}})
    statement = f"DO letters WITH \u201ca, b; $(touch {tmp_path}/x)\u201d IN day"
    run = firm.run("letters", {"steps": [], "run": statement})
    assert firm.output(run).decode() == f"<a, b; $(touch {tmp_path}/x)><30> a, b; $(touch {tmp_path}/x)\n"
    changes = firm.apply(programs={"letters": {"params": "code", "steps": steps[1:]}})["changes"]
    assert [change["change"] for change in changes] == ["updated", "updated its program"]
    assert len(firm.wait_for(firm.request("letters"))["steps"]) == 1
    assert list(tmp_path.iterdir()) == []


def test_a_secret_reaches_the_job_and_is_masked_before_it_is_stored(firm):
    firm.qjs("secret", "set", "vendor", given="hunter2\n")
    script = 'echo -n "${KEY:0:3}"; sleep 0.3; echo "${KEY:3} ${#KEY} ${secret:vendor}"'
    run = firm.run(
        "discreet", {"env": {"KEY": "${secret:vendor}"}, "steps": [{"shell": script}, {"command": "${secret:vendor}"}]}
    )
    firm.qjs("secret", "set", "vendor", given="changed since")
    assert firm.output(run) == b"*** 7 ***\n"
    assert "hunter2" not in str(run) + firm.qjs("events", "--json")


def test_nul_and_other_bytes_come_back_as_they_were(firm):
    run = firm.run("binary", shell(r"printf 'a\0b\xff\xfe'"))
    assert firm.qjs("logs", run["id"], text=False) == b"a\0b\xff\xfe"


def test_a_gigabyte_of_output_keeps_its_start_and_end_and_swells_nothing(firm):
    run = firm.run("chatty", shell("echo start; yes 0123456789abcdef | head -c 1100M; echo; echo end"))
    output = firm.qjs("logs", run["id"], text=False)
    assert (run["status"], output[:6], output[-4:]) == ("SUCCESS", b"start\n", b"end\n")
    assert 10 << 20 <= len(output) < 11 << 20
    assert output.count(b"bytes of output were cut here") == 1
    assert firm.qjs("logs", run["id"], "--tail", 4) == "end\n"
    executor = psutil.Process(firm.pid("executor"))
    assert max(process.memory_info().rss for process in [executor, *executor.children()]) < 250 << 20


def test_output_can_be_followed_while_the_job_runs(firm, tmp_path):
    firm.apply({"live": shell(f"echo begun; until test -e {tmp_path}/go; do sleep 0.05; done; echo ended")})
    run = firm.request("live")
    with subprocess.Popen([QJS, "logs", "-f", str(run)], env=OUTSIDE | firm.env, stdout=subprocess.PIPE) as follower:
        assert follower.stdout.readline() == b"begun\n"
        until(lambda: firm.get(f"runs/{run}")["status"] == "RUNNING")
        (tmp_path / "go").touch()
        assert follower.stdout.read() == b"ended\n"
    assert follower.returncode == 0
