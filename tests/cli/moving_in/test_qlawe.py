from datetime import date, time

import openpyxl
import pytest

from tests.support.old_schedulers import as_csv, as_dbf, imported

ROW = {
    "TaskID": 7,
    "Job Description": "Révision",
    "Active": True,
    "Run Date": date(2027, 3, 16),
    "Run Time": "06:30",
    "Frequency": "DAILY",
    "Excl Saturday": True,
    "Run if Done": 0,
    "RunProg": 'do qfilestep with "QFSNOWORK", "empty(debt.cdate)"',
}


@pytest.fixture
def qlawe(tmp_path):
    return lambda rows, *options: imported("qlawe", tmp_path / "ts_jobs.csv", as_csv(rows), *options)


def test_a_table_gives_the_same_jobs_in_every_format(qlawe, tmp_path):
    expected = qlawe([ROW])
    assert expected.definitions.jobs["7-révision"].run == ROW["RunProg"]
    workbook = openpyxl.Workbook()
    for row in (["Our jobs"], [], list(ROW), list((ROW | {"Run Time": time(6, 30)}).values())):
        workbook.active.append(row)
    workbook.save(tmp_path / "ts_jobs.xlsx")
    spelled = ROW | {"Active": ".T.", "Run Date": "03/16/27", "Run Time": "6:30 AM", "TaskID": "007"}
    files = {
        "ts_jobs.xlsx": None,
        "TS_JOBS.DBF": as_dbf([ROW | {"TaskID": 8}, ROW], deleted=[0]),
        "excel.csv": as_csv([spelled], delimiter=";").encode("utf-8-sig"),
        "unicode.txt": as_csv([ROW], delimiter="\t").encode("utf-16"),
    }
    for name, content in files.items():
        assert imported("qlawe", tmp_path / name, content).text == expected.text, name


@pytest.mark.parametrize(
    ("frequency", "days"),
    [("Daily", ["03-19", "03-21"]), ("WEEKLY", ["03-19", "03-26"]), ("MONTHLY", ["03-19", "04-19"])],
)
def test_the_run_date_is_the_first_day_and_gives_the_others(qlawe, frequency, days):
    found = qlawe([ROW | {"Frequency": frequency, "Run Date": "2027-03-19"}])
    assert found.times("2027-01-01T00:00", 2) == [f"2027-{day} 06:30" for day in days]


@pytest.mark.parametrize(
    ("frequency", "on", "days"),
    [("WEEKLY", "Monday", ["03-22", "03-29"]), ("MONTHLY", "31.0", ["03-31", "04-30"]), ("MONTHLY", "Monday", [])],
)
def test_the_field_on_names_the_day_in_place_of_the_run_date(qlawe, frequency, on, days):
    found = qlawe([ROW | {"Frequency": frequency, "On": on, "Run Date": "2027-03-19"}])
    assert found.times("2027-01-01T00:00", 2) == [f"2027-{day} 06:30" for day in days]


def test_a_file_name_that_needs_a_foxpro_variable_is_listed_and_does_not_spoil_the_apply(qlawe):
    (job,) = qlawe([ROW | {"Report E-Mail": "desk@example.com", "Report Filename": r"'U:\' + mfolder + '.txt'"}]).jobs
    assert (job.report.file, "mfolder" in job.notes) == ([], True)


def test_the_fields_of_the_screen_come_along(qlawe):
    more = {
        "Run Order": 5,
        "MaxMin": 30,
        "Processing Type": "wordmerge",
        "Job Group": "Night",
        "Run One Time": "Y",
        "Userlist": "CLERK1, CLERK2",
        "Run Process Local OK": "Y",
        "Lan Notify": "admin",
        "If Error Email": "ops@example.com",
        "Notify by email": "not an address",
        "Report E-Mail": "'Desk', 'desk@example.com'",
        "E-Mail Report Using This Filename": r"'U:\Firm\logs\SOL-' + Dtos(Date()) + '.txt'",
        "Details/Notes": "Ask first",
        "Run on PC": "OLD-PC # sched",
        "Colour": "red",
        "lastrstat": "SUCCESS",
    }
    found = qlawe([ROW | more])
    (job,) = found.jobs
    assert (job.run_order, job.max_minutes, job.exclusive, job.group, job.one_time) == (
        5,
        30,
        ["WORDMERGE"],
        "Night",
        True,
    )
    assert (job.run_local_ok, "own PC" in found.listed) == (True, False)
    assert (job.users, job.notify.lan, job.notify.on_error) == (["CLERK1", "CLERK2"], ["admin"], ["ops@example.com"])
    assert (job.report.to, job.report.file) == (
        ["Desk <desk@example.com>"],
        [more["E-Mail Report Using This Filename"]],
    )
    assert (job.hold, job.machine, "Ask first" in job.notes) == ("INIT-SETUP", ["M1"], True)
    for listed in ('"not an address"', 'column "Colour"', "ran on OLD-PC", "names its Windows folder"):
        assert listed in found.listed
    assert "lastrstat" not in found.listed
    assert qlawe([ROW | more], "--keep-machines").jobs[0].machine == ["OLD-PC"]


def test_a_job_that_was_on_hold_is_not_released_with_the_others(qlawe):
    assert [job.group for job in qlawe([ROW | {"Hold": "F"}, ROW | {"Hold": "T"}]).jobs] == ["qlawe", "qlawe-held"]


def test_a_job_keeps_its_parent_or_is_inactive(qlawe):
    parents = {1: 2, 2: 0, 3: 99, 4: 4}
    rows = [ROW | {"TaskID": task, "Run if Done": parent} for task, parent in parents.items()]
    found = qlawe([*rows, ROW | {"Run if Done": 2, "Frequency": "SOMETIMES"}])
    assert [(job.run_if_done, job.active) for job in found.jobs] == [
        (["2-révision"], True),
        ([], True),
        ([], False),
        ([], False),
        (["2-révision"], False),
    ]
    assert "ts_jobs.csv:4: it waits for task 99" in found.listed


@pytest.mark.parametrize(
    "fault", [{"Frequency": "HOURLY"}, {"Run Time": "  :  "}, {"Run Time": "25:00"}, {"Run Date": "soon"}]
)
def test_a_schedule_that_cannot_be_read_is_listed_and_never_guessed(qlawe, fault):
    found = qlawe([ROW | fault])
    assert found.jobs[0].schedule == []
    assert "left out of the job's schedule" in found.listed


@pytest.mark.parametrize(("written", "minutes"), [("1,200", 1200), ("2,5", 2.5), ("0", None), ("1.200", None)])
def test_a_time_limit_is_read_as_spreadsheets_write_it_unless_it_is_ambiguous(qlawe, written, minutes):
    found = qlawe([ROW | {"MaxMin": written}])
    assert (found.jobs[0].max_minutes, "plain number" in found.listed) == (minutes, written == "1.200")


def test_unformatted_dates_and_times_are_read_and_a_total_is_no_job(qlawe):
    found = qlawe([ROW | {"Run Date": "46462", "Run Time": "0.270833333"}, {"TaskID": "Total", "Run if Done": 3}])
    assert (len(found.jobs), found.times("2027-01-01", 1)) == (1, ["2027-03-16 06:30"])
    assert "ts_jobs.csv:3: this row is no job" in found.listed


def test_dates_have_the_month_first_unless_told(qlawe):
    rows = [ROW | {"Run Date": "04/05/2027"}]
    assert qlawe(rows).times("2027-01-01", 1) == ["2027-04-05 06:30"]
    assert "--day-first" in qlawe(rows).listed
    assert qlawe(rows, "--day-first").times("2027-01-01", 1) == ["2027-05-04 06:30"]
    assert "--day-first" in qlawe([ROW | {"Run Date": "16/03/2027"}]).refusal


def test_a_program_is_used_once_it_is_defined(qlawe, tmp_path):
    rows = [ROW | {"RunProg": 'do day2task in day with "LETTER"'}]
    assert "day2task is not built in" in qlawe(rows).listed
    assert rows[0]["RunProg"] in qlawe(rows).jobs[0].notes
    (tmp_path / "firm.yaml").write_text("programs: {Day2Task: {params: [code], steps: [{command: [letters]}]}}")
    assert qlawe(rows, "--defined", tmp_path / "firm.yaml").jobs[0].run == rows[0]["RunProg"]


def test_a_column_of_another_name_is_mapped(qlawe):
    rows = [{"what": ROW["RunProg"], "Freq": "DAILY", "when": "0630", "runtime": "12"}]
    assert "--map runprog=COLUMN" in qlawe(rows).refusal
    assert 'no column is called "wat"' in qlawe(rows, "--map", "runprog=wat").refusal
    found = qlawe(rows, "--map", "runprog=What", "--map", "Run Time=when")
    assert found.times("2027-03-01", 1) == ["2027-03-01 06:30"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", 'runprog,descr\n"do x,a\ndo y,b\n', "a.csv:2: not valid CSV"),
        ("a.csv", "runprog,descr\ndo x with 1, 2,a\n", "a.csv:2: this row has more cells"),
        ("a.csv", "runprog,active\ndo x,perhaps\n", 'a.csv:2: active is "perhaps"'),
        ("a.csv", "", "no column is known"),
        ("a.dbf", as_dbf([ROW])[:-100], "cut short"),
        ("a.dbf", "hello", "not a FoxPro or dBASE table"),
        ("a.xlsx", "hello", "the workbook is damaged"),
    ],
    ids=range(7),
)
def test_a_broken_table_is_refused(tmp_path, name, content, cause):
    assert cause in imported("qlawe", tmp_path / name, content).refusal


def test_a_cell_that_has_no_value_is_refused_and_not_taken_as_empty(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (list(ROW), list((ROW | {"Run if Done": "#REF!"}).values())):
        workbook.active.append(row)
    workbook.save(tmp_path / "a.xlsx")
    assert "row 2: runifdone is a formula's error" in imported("qlawe", tmp_path / "a.xlsx").refusal
    assert "Give --encoding" in imported("qlawe", tmp_path / "a.dbf", as_dbf([ROW]), "--encoding", "ascii").refusal


def test_only_the_programs_that_work_on_accounts_are_said_to_need_them(qlawe):
    listed = qlawe([ROW, ROW | {"TaskID": 8, "RunProg": "do emailclear in month"}]).listed
    assert "ts_jobs.csv:2: qfilestep fails until `accounts`" in listed
    assert "ts_jobs.csv:3" not in listed
