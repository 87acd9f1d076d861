"""Imported jobs on a fresh installation."""

import pytest

from tests.support.firm import qjs
from tests.support.old_schedulers import as_csv, imported, task, trigger


def move_in(firm, kind, content, *options):
    found = imported(kind, firm.folder / "old.txt", content, *options)
    firm.qjs("apply", "-", given=found.text)
    return found


def runs_of(firm, found):
    runs = [firm.wait_for(firm.request(name)) for name in found.definitions.jobs]
    return [(run["status"], firm.output(run).decode()) for run in runs]


def test_importing_needs_no_running_system(tmp_path):
    nowhere = {"QJS_HOME": str(tmp_path)}
    done = qjs("import", "crontab", "-", "--machine", "M1", given="@daily true", env=nowhere)
    assert (done.returncode, "hold: INIT-SETUP" in done.stdout) == (0, True)
    refused = qjs("import", "crontab", "-", "--machine", "M 1", given="@daily true", env=nowhere)
    assert (refused.returncode, refused.stdout, refused.stderr[:10]) == (2, "", "--machine:")


def test_jobs_wait_on_hold_until_their_group_is_released_and_a_second_import_changes_nothing(firm):
    found = move_in(firm, "crontab", "0 0 29 2 * true\n0 1 29 2 * true", "--group", "leap")
    assert [job["hold"]["reason"] for job in firm.json("jobs", "--group", "leap")] == ["INIT-SETUP"] * 2
    firm.qjs("release", "--group", "leap")
    assert "No change" in firm.qjs("apply", "-", given=found.text)
    assert [job["hold"] for job in firm.json("jobs", "--group", "leap")] == [None, None]


def test_a_command_does_what_it_did_under_cron(firm):
    text = r"""
        GREETING='it is $HOME'
        @yearly false | true; false; echo "$GREETING" 100\%
        @yearly cat; echo done%it's one%two \% $GREETING
        ODD=${secret:x}
        SHELL=/bin/bash
        @yearly param=abc; echo ${param:1} "$ODD"
        @yearly exit 3
    """
    assert runs_of(firm, move_in(firm, "crontab", text)) == [
        ("SUCCESS", "it is $HOME 100%\n"),
        ("SUCCESS", "it's one\ntwo % $GREETING\ndone\n"),
        ("SUCCESS", "bc ${secret:x}\n"),
        ("ERROR", ""),
    ]


def test_a_task_applies_with_its_times_and_runs_its_actions(firm):
    weekly = "<ScheduleByWeek><WeeksInterval>3</WeeksInterval><DaysOfWeek><Friday/></DaysOfWeek></ScheduleByWeek>"
    repeated = "<Repetition><Interval>PT1H</Interval><Duration>PT1H</Duration></Repetition>"
    triggers = trigger("2020-01-01T00:00:00", kind="Time") + trigger(
        "2127-03-03T06:00:00", f"<EndBoundary>2127-03-28T06:30:00</EndBoundary>{repeated}{weekly}"
    )
    actions = '<Exec><Command>echo</Command><Arguments>"a  b" ${param:x} $HOME</Arguments></Exec>' * 2
    found = move_in(firm, "taskxml", task(triggers, actions), "--zone", "UTC")
    assert [time[5:16] for time in firm.json("next", "firm-nightly")] == ["03-07T06:00", "03-07T07:00", "03-28T06:00"]
    ((status, output),) = runs_of(firm, found)
    assert (status, output.count("a  b ${param:x} $HOME\n")) == ("SUCCESS", 2)


@pytest.mark.parametrize(
    "statement",
    [
        'do ownprogram in day with "it\'s $(date)"',
        "do runreport in autorun with 645",
        'do qfilestep with "${param:x}"',
        "=x()",
    ],
)
def test_a_statement_that_cannot_work_yet_applies_and_fails_with_its_own_words(firm, statement):
    found = move_in(firm, "qlawe", as_csv([{"runprog": statement}]))
    ((status, output),) = runs_of(firm, found)
    assert (status, statement in output, statement in found.listed) == ("ERROR", True, True)


def test_a_file_outside_the_named_folders_applies_and_fails(firm):
    rows = [{"descr": "log", "runprog": "", "reportemail": "desk@example.com", "reportfile": r"U:\Firm\log.txt"}]
    assert [status for status, _ in runs_of(firm, move_in(firm, "qlawe", as_csv(rows)))] == ["ERROR"]
