import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qjs_cli.moving_in.taskxml import split_arguments
from tests.support.old_schedulers import ECHO, imported, task, trigger

DAILY = "<ScheduleByDay><DaysInterval>1</DaysInterval></ScheduleByDay>"
START = "2027-03-03T06:00:00"


def repeated(every, length=""):
    return f"<Repetition><Interval>{every}</Interval><Duration>{length}</Duration></Repetition>"


@pytest.fixture
def taskxml(tmp_path):
    return lambda text: imported("taskxml", tmp_path / "task.xml", text, "--zone", "America/New_York")


@pytest.mark.parametrize(
    ("triggers", "expected"),
    [
        (trigger(START, DAILY.replace(">1<", ">10<")), ["03-03 06:00", "03-13 06:00", "03-23 06:00"]),
        (trigger("1899-12-30T06:00:00", DAILY.replace(">1<", ">2<")), ["03-02 06:00", "03-04 06:00", "03-06 06:00"]),
        (trigger(START, f"<EndBoundary>2027-03-05T05:59:00</EndBoundary>{DAILY}"), ["03-03 06:00", "03-04 06:00"]),
        (trigger("2027-03-13T06:00:00-05:00", DAILY), ["03-13 06:00", "03-14 07:00", "03-15 07:00"]),
        (trigger("2027-03-04T00:10:00+05:30", DAILY), ["03-03 13:40", "03-04 13:40", "03-05 13:40"]),
        (trigger(START, repeated("PT25M", "PT30M") + DAILY), ["03-03 06:00", "03-03 06:25", "03-04 06:00"]),
        (
            trigger(
                START,
                "<ScheduleByWeek><WeeksInterval>2</WeeksInterval><DaysOfWeek><Monday/><Friday/></DaysOfWeek></ScheduleByWeek>",
            ),
            ["03-05 06:00", "03-15 06:00", "03-19 06:00"],
        ),
        (
            trigger(
                "2027-03-03T06:00:30", "<ScheduleByMonth><DaysOfMonth><Day>31</Day></DaysOfMonth></ScheduleByMonth>"
            ),
            ["03-31 06:00:30", "05-31 06:00:30", "07-31 06:00:30"],
        ),
        (
            trigger(
                START,
                "<ScheduleByMonth><DaysOfMonth><Day>1</Day><Day>Last</Day></DaysOfMonth>"
                "<Months><March/><June/></Months></ScheduleByMonth>",
            ),
            ["03-31 06:00", "06-01 06:00", "06-30 06:00"],
        ),
        (
            trigger(
                START,
                "<ScheduleByMonthDayOfWeek><Weeks><Week>2</Week><Week>Last</Week></Weeks><DaysOfWeek><Tuesday/></DaysOfWeek>"
                "<Months><April/><October/></Months></ScheduleByMonthDayOfWeek>",
            ),
            ["04-13 06:00", "04-27 06:00", "10-12 06:00"],
        ),
        (trigger(START, repeated("PT1H", "PT1H"), "Time"), ["03-03 06:00", "03-03 07:00"]),
        (trigger("2027-11-07T01:30:00", repeated("PT1H", "PT1H"), "Time"), ["11-07 01:30", "11-07 01:30"]),
        (
            trigger("2027-02-28T23:02:29.5", repeated("PT7H", "P10675199DT2H48M5.4775807S"), "Time"),
            ["03-01 06:02:29", "03-01 13:02:29", "03-01 20:02:29"],
        ),
    ],
)
def test_each_trigger_keeps_its_times(taskxml, triggers, expected):
    assert taskxml(task(triggers)).times("2027-03-01T00:00", 3) == [f"2027-{time}" for time in expected]


def test_a_single_time_is_kept_and_one_that_is_near_cannot_pass_before_it_is_applied(taskxml):
    assert taskxml(task(trigger("2150-01-01T01:00:00-06:00", kind="Time"))).times("2027-01-01", 2) == [
        "2150-01-01 02:00"
    ]
    soon = datetime.now(UTC).replace(microsecond=0) + timedelta(minutes=5)
    found = taskxml(task(trigger(soon.isoformat(), kind="Time")))
    assert found.jobs[0].schedule[0].at is None
    assert list(found.definitions.timetable(found.jobs[0]).times_after(soon - timedelta(days=9))) == [soon]


@pytest.mark.parametrize(
    ("triggers", "cause"),
    [
        ("<LogonTrigger/>", "LogonTrigger"),
        (trigger(START, repeated("PT1H"), "Event"), "EventTrigger"),
        (trigger("2020-01-01T00:00:00", kind="Time"), "has passed"),
        (trigger(START, f"<Enabled>false</Enabled>{DAILY}"), "disabled"),
        (trigger(START, "<ScheduleByWeek><DaysOfWeek/></ScheduleByWeek>"), "names no day"),
        (trigger(START, f"<EndBoundary>2020-01-01T00:00:00</EndBoundary>{DAILY}"), "earlier than"),
    ],
)
def test_a_trigger_that_cannot_be_kept_is_listed_with_its_line(taskxml, triggers, cause):
    found = taskxml(task(f"<BootTrigger/>\n{triggers}"))
    assert [schedule.stored() for schedule in found.jobs[0].schedule] == [{"startup": True}]
    assert any("task.xml:5: " in line and cause in line for line in found.listed.splitlines())


def test_settings_come_along(taskxml):
    settings = (
        "<Enabled>false</Enabled><StartWhenAvailable>true</StartWhenAvailable><ExecutionTimeLimit>PT2H</ExecutionTimeLimit>"
        "<RestartOnFailure><Interval>PT5M</Interval><Count>2</Count></RestartOnFailure><RunOnlyIfIdle>true</RunOnlyIfIdle>"
    )
    found = taskxml(task(trigger(START, f"<ExecutionTimeLimit>PT90S</ExecutionTimeLimit>{DAILY}"), settings=settings))
    job = found.definitions.jobs["firm-nightly"]
    assert (job.active, job.missed, job.max_minutes, job.retries.delays()) == (False, "once", 1.5, [300, 300])
    assert "RunOnlyIfIdle is left out" in found.listed
    assert taskxml(task()).jobs[0].max_minutes == 72 * 60
    assert taskxml(task(settings="<ExecutionTimeLimit>PT0S</ExecutionTimeLimit>")).jobs[0].max_minutes is None


def test_actions_become_steps_and_a_com_action_one_that_fails(taskxml):
    actions = r"""<Exec><Command>"C:\A B\x.exe"</Command><Arguments>/f "D:\c d.txt"</Arguments></Exec>"""
    found = taskxml(task(actions=f"{actions}<ComHandler><ClassId>{{1234}}</ClassId></ComHandler>{ECHO}"))
    first, second, third = found.jobs[0].steps
    assert (first.command, third.command) == ([r"C:\A B\x.exe", "/f", r"D:\c d.txt"], ["/bin/echo"])
    assert "{1234}" in second.shell
    assert "task.xml:6: the action ComHandler" in found.listed
    assert "has a Windows program" in found.listed


@given(st.lists(st.text('ab \\"\t', max_size=6), max_size=4))
def test_arguments_are_split_as_windows_joins_them(words):
    assert split_arguments(subprocess.list2cmdline(words)) == words


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8", "utf-8-sig"])
def test_the_byte_order_mark_counts_and_not_the_declaration(taskxml, encoding):
    assert list(taskxml(task(name="\\Tâche").encode(encoding)).definitions.jobs) == ["tâche"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (task("<!-- a -- b -->"), ":4: not valid XML"),
        (task(trigger("tomorrow", DAILY)), ":4: StartBoundary"),
        (task(trigger(START, repeated("1 hour") + DAILY)), ":4: Interval"),
        (task(trigger(START, DAILY.replace(">1<", ">0<"))), ":4: DaysInterval"),
        (task(actions=""), ":2: the task has no action"),
        ('<!DOCTYPE Task [<!ENTITY a "b">]><Task/>', ":1: a task has no DOCTYPE"),
        ("<html/>", ":1: expected a Task"),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(taskxml, text, cause):
    found = taskxml(text)
    assert f"task.xml{cause}" in found.refusal
    assert found.text == ""


def test_a_listing_of_all_tasks_gives_a_job_for_each(taskxml):
    tasks = "".join(f"\n<!-- \\{name} -->\n{task(name='')}" for name in ("One", "Two"))
    assert list(taskxml(f"<Tasks>{tasks}</Tasks>").definitions.jobs) == ["one", "two"]


def test_a_bad_file_in_a_folder_is_named_and_keeps_no_other_out(tmp_path):
    (tmp_path / "inner").mkdir()
    for name, text in {"a.xml": task(), "inner/b": task(), "bad.xml": "<Task>", "notes.txt": "hello"}.items():
        (tmp_path / name).write_text(text)
    found = imported("taskxml", tmp_path)
    assert list(found.definitions.jobs) == ["firm-nightly", "firm-nightly-2"]
    assert "bad.xml:1: " in found.refusal
    assert "notes.txt: the file is passed over" in found.listed
