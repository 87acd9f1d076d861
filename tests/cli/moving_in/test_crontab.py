import pytest

from tests.support.old_schedulers import imported


@pytest.fixture
def crontab(tmp_path):
    return lambda text, *options: imported("crontab", tmp_path / "tab", text, *options)


def test_each_line_is_a_held_job_that_goes_on_after_a_failure(crontab):
    found = crontab("30 5 * * mon-FRI /opt/fetch --all\n@daily /opt/tidy\n@reboot /opt/warm\n")
    assert {(job.hold, job.group, job.on_failure, job.missed) for job in found.jobs} == {
        ("INIT-SETUP", "crontab", "continue", "skip")
    }
    assert found.times("2027-03-05T00:00", 2) == ["2027-03-05 05:30", "2027-03-08 05:30"]
    assert found.times("2027-03-05T00:00", 1, index=1) == ["2027-03-06 00:00"]
    assert found.jobs[2].schedule[0].startup


def test_a_variable_holds_for_the_lines_below_it(crontab):
    text = """@daily a
        PLACE = "two words "
        CRON_TZ=Europe/Paris
        MAILTO=ops@example.com, root
        SHELL=/bin/bash
        HOME=/srv
        @daily b
        MAILTO=""
        CRON_TZ=
        @daily c"""
    found = crontab(text, "--zone", "Eastern Standard Time")
    first, second, third = found.jobs
    assert (first.env, first.zone, first.steps[0].command) == ({}, "America/New_York", ["/bin/sh", "-c", "a"])
    assert second.env == {"PLACE": "two words ", "SHELL": "/bin/bash", "HOME": "/srv"}
    assert (second.zone, second.workdir, second.steps[0].command[0]) == ("Europe/Paris", "/srv", "/bin/bash")
    assert second.report.to == second.notify.on_error == ["ops@example.com"]
    assert second.report.only_if_rows
    assert (third.report, third.zone) == (None, "America/New_York")
    assert 'tab:4: MAILTO: "root" is not a full mail address' in found.listed


def test_the_comment_above_describes_the_lines_under_it(crontab):
    text = (
        "# Licence\n\n# --- Fetch ---\n# the files\n@daily a\n@daily b\n\n# m h dom mon dow\n# 0 1 * * * old\n@daily c"
    )
    assert [job.description for job in crontab(text).jobs] == ["Fetch the files", "Fetch the files", ""]


def test_names_stay_when_lines_move_and_differ_for_twins(crontab):
    lines = ["0 1 * * * cd /srv && python3 backup.py full", "0 2 * * * cd /srv && python3 backup.py full"]
    names = list(crontab("\n".join([*lines, lines[0]])).definitions.jobs)
    assert len(names) == 3
    assert all(name.startswith("backup-full-") for name in names)
    assert set(crontab("\r\n".join(["# moved", *lines[::-1]])).definitions.jobs) == set(names[:2])


def test_a_user_column_is_listed_and_is_no_part_of_the_command(crontab):
    found = crontab("17 *\t* * *\troot    cd / && tidy\n@reboot news warm", "--system")
    assert [job.steps[0].command[2] for job in found.jobs] == ["cd / && tidy", "warm"]
    assert "tab:2: it ran as news" in found.listed
    assert "give --system" in crontab("17 * * * * root tidy").listed
    assert "Is --system right" in crontab("17 * * * * /opt/tidy now", "--system").refusal


@pytest.mark.parametrize(
    "text",
    [
        "0~30 1 * * * a",
        "0 22-2 * * * a",
        "0 0 31 2 * a",
        "*/5 * * * * * a",
        "CRON_TZ=Mars/Base\n@daily a",
        "@every 0s a",
    ],
)
def test_times_that_cannot_be_kept_are_listed_and_never_become_others(crontab, text):
    found = crontab(text)
    assert found.jobs[0].schedule == []
    assert "tab:1: " in found.listed
    assert "To check" in found.jobs[0].notes


def test_a_range_may_end_on_sunday(crontab):
    assert crontab("0 6 * * Saturday-sun a").times("2027-03-01T00:00", 2) == ["2027-03-06 06:00", "2027-03-07 06:00"]


@pytest.mark.parametrize("line", ["61 * * * * a", "* * * * a b", "*/0 * * * * a", "@often a", "@daily", "a\0b"])
def test_a_line_that_cron_would_refuse_is_refused_with_its_number(crontab, line):
    found = crontab(f"@daily fine\n{line}\n")
    assert "tab:2: " in found.refusal
    assert found.text == ""


@pytest.mark.parametrize(("command", "is_listed"), [("serve &", True), ("(a &); b", True), ("a && b &> c 2>&1", False)])
def test_what_is_left_in_the_background_is_listed(crontab, command, is_listed):
    assert ("background" in crontab(f"@reboot {command}").listed) == is_listed


def test_a_file_in_another_encoding_needs_it_named(crontab):
    text = "# Tâche\n@daily a".encode("cp1252")
    assert "tab:1: this is not UTF-8" in crontab(text).refusal
    assert crontab(text, "--encoding", "cp1252").jobs[0].description == "Tâche"


@pytest.mark.parametrize(
    "text",
    [
        "PGPASSWORD=hunter2\n@daily backup",
        "AWS_SECRET_ACCESS_KEY=hunter2\n@daily backup",
        "DATABASE=postgresql://app:hunter2@db/firm\n@daily backup",
        "@daily mysqldump -u root -phunter2 firm",
        "@daily curl -u firm:hunter2 https://example.com",
        "@daily curl -H 'Authorization: Bearer hunter2' https://example.com",
        "@daily fetch --password hunter2",
        "@daily API_TOKEN='hunter2' fetch",
    ],
)
def test_what_looks_like_a_password_is_listed_without_being_repeated(crontab, text):
    listed = crontab(text).listed
    assert ("seems to hold a password" in listed, "hunter2" in listed) == (True, False)


def test_a_password_that_is_kept_elsewhere_is_not_listed(crontab):
    text = 'PGPASSFILE=/etc/pgpass\n@daily PGPASSWORD="$(cat /etc/key)" dump --password-file /etc/key; mkdir -p /x'
    assert "password" not in crontab(text).listed


def test_jobs_that_mail_are_said_to_need_a_connection(crontab):
    assert "connection called mail" in crontab("MAILTO=ops@example.com\n@daily a").listed
    assert "connection called mail" not in crontab("@daily a").listed
