"""The load step in a running installation."""

import hashlib
import os
import secrets
import signal
import sqlite3
from contextlib import closing

import openpyxl
import psutil
import psycopg
import pytest

from tests.support.books import ACCOUNTS, Books
from tests.support.firm import qjs
from tests.support.servers import sql, until

FIRST, SECOND = "id,ourfile\n1,000001\n2,000002\n", "id,ourfile\n3,000003\n"


@pytest.fixture(scope="module")
def books(firm, servers):
    with servers.database() as url:
        (books := Books(url)).renew()
        rule = {"trigger": "PAID", "actions": [{"set": {"debt.touches": "debt.touches + 1"}}]}
        firm.apply(connections={"books": {"url": url}}, accounts=ACCOUNTS, rules={"paid": rule})
        yield books


class Desk:
    """A job, a table and a folder of one test's own."""

    def __init__(self, firm, books, folder):
        self.firm, self.books, self.folder, self.name = firm, books, folder, f"t{secrets.token_hex(4)}"
        books.sql(f"CREATE TABLE {self.name} (id int, ourfile char(8))")
        books.sql("UPDATE debt SET touches = 0")
        firm.apply({f"{self.name}-report": {"params": {"file": ""}}}, folders={"in": str(folder)})

    def define(self, job=None, **load):
        step = {"load": {"file": "in/*.csv", "connection": "books", "table": self.name, **load}}
        self.firm.apply({self.name: {"steps": [step], "on_failure": "continue", **(job or {})}})

    def put(self, **files):
        for name, text in files.items():
            (self.folder / f"{name}.csv").write_text(text)

    def run(self, **request):
        return self.firm.wait_for(self.firm.request(self.name, **request))

    def ids(self):
        return [row[0] for row in self.books.sql(f"SELECT id FROM {self.name} ORDER BY id")]

    def own(self, statement, *arguments):
        return [tuple(row) for row in sql(self.firm.joining["QJS_DATABASE_URL"], statement, *arguments)]

    def is_quiet(self, run):
        return self.own("SELECT status, quiet FROM run WHERE id = $1", run["id"]) == [("SUCCESS", True)]

    def followed(self):
        """The accounts' touches, and the files for which the report was asked."""
        asked = (
            "SELECT request #>> '{params,file}' FROM run JOIN job ON job.id = job_id WHERE name = $1 ORDER BY run.id"
        )
        touches = self.books.sql("SELECT touches FROM debt ORDER BY ourfile LIMIT 4")
        return [one for (one,) in touches], [one for (one,) in self.own(asked, f"{self.name}-report")]

    def kill_the_step(self):
        slots = psutil.Process(self.firm.pid("executor")).children()
        (step,) = (child for slot in slots for child in slot.children())
        step.kill()


@pytest.fixture
def desk(firm, books, tmp_path):
    return Desk(firm, books, tmp_path)


def test_a_file_is_loaded_once_under_any_name_unless_someone_asks(desk, firm):
    desk.define(max_files=1)
    assert desk.is_quiet(empty := desk.run())
    assert firm.output(empty).startswith(b"No file is like ")
    desk.put(a=FIRST, b=FIRST, c=SECOND)
    assert "a.csv: 2 read, 2 inserted" in firm.qjs("load", desk.name, "--dry-run")
    assert desk.ids() == []
    assert desk.is_quiet(firm.json("runs", desk.name)[0])
    assert b"reached max_files" in firm.output(desk.run())
    assert desk.ids() == [1, 2]
    desk.run()
    assert desk.is_quiet(desk.run())
    assert desk.ids() == [1, 2, 3]
    assert firm.try_qjs("load", desk.name, "--again").returncode == 2
    firm.qjs("load", desk.name, "c.csv", "--again")
    assert desk.ids() == [1, 2, 3, 3]


def test_files_are_loaded_in_the_order_in_which_they_were_numbered_or_fetched(desk, firm):
    desk.define()
    names = ["a-9", "A-10", "b.20270301-053000", "b.20270301-053000 (2)", "b", "b (1)"]
    desk.put(**{name: f"id\n{number}\n" for number, name in enumerate(names)})
    assert [line.partition(".csv")[0] for line in firm.output(desk.run()).decode().splitlines()] == names


def test_loaded_and_rejected_files_are_moved_and_replace_nothing(desk):
    desk.define(archive="in/done", rejected="in/bad")
    desk.put(a="id\nx\n", b=FIRST)
    assert desk.run()["detail"] == 'a.csv was rejected, with 1 error: row 2, id: "x" is not a number'
    desk.put(b=SECOND)
    assert desk.run()["status"] == "SUCCESS"
    assert sorted(path.read_text() for path in desk.folder.glob("done/b*.csv")) == [FIRST, SECOND]
    assert (list(desk.folder.glob("*.csv")), (desk.folder / "bad/a.csv").exists()) == ([], True)
    assert desk.ids() == [1, 2, 3]


def test_the_sender_of_a_rejected_file_gets_its_sheet_once(desk, firm):
    desk.define()
    desk.put(a=(text := "id,ourfile\n1,1\n=1+1,2\n"))
    arrival = "INSERT INTO arrival VALUES ($1, 'a.csv', 'mail', 'vendor@example.com', now())"
    desk.own(arrival, hashlib.sha256(text.encode()).hexdigest())
    runs = [desk.run(), desk.run()]
    assert ([run["status"] for run in runs], desk.ids()) == (["ERROR", "ERROR"], [])
    mails = desk.own("SELECT subject, cardinality(files) FROM delivery WHERE recipient = 'vendor@example.com'")
    assert mails == [("a.csv was rejected, with 1 error", 1)]
    firm.qjs("files", runs[1]["id"], "--to", desk.folder / "saved")
    rows = list(openpyxl.load_workbook(desk.folder / "saved/a.csv.problems.xlsx", data_only=True).active.values)
    assert rows[1] == ("3", "id", "=1+1", "is not a number", "error")


def test_everyone_under_problems_to_gets_the_sheet_once(desk):
    desk.define(problems_to=(people := [f"{desk.name}-a@example.com", f"Desk <{desk.name}-b@example.com>"]))
    desk.put(a="id\nx\n")
    assert [desk.run()["status"] for _ in range(2)] == ["ERROR", "ERROR"]
    told = desk.own("SELECT recipient FROM delivery WHERE recipient = ANY ($1) ORDER BY id", people)
    assert [one for (one,) in told] == people


def test_each_file_fires_its_accounts_and_asks_for_its_jobs(desk):
    desk.define(follow_up={"trigger": "PAID", "jobs": f"{desk.name}-report"})
    desk.put(a=FIRST, b="id,ourfile\n3,000002\n4,000002\n5,999999\n")
    assert desk.run()["status"] == "SUCCESS"
    assert desk.is_quiet(desk.run())
    assert desk.followed() == ([1, 2, 0, 0], ["a.csv", "b.csv"])


def test_a_kill_before_the_commit_leaves_no_rows_and_no_receipt(desk, firm, books):
    desk.define()
    desk.put(a=FIRST)
    with psycopg.connect(books.url) as blocker:
        blocker.execute(f"LOCK {desk.name} IN SHARE MODE")
        run = firm.request(desk.name)
        until(
            lambda: books.sql("SELECT 1 FROM pg_locks WHERE NOT granted AND relation = $1::text::regclass", desk.name)
        )
        desk.kill_the_step()
        assert firm.wait_for(run)["status"] == "ERROR"
    assert (desk.ids(), desk.run()["status"], desk.ids()) == ([], "SUCCESS", [1, 2])


def test_a_kill_while_warnings_are_told_does_not_lose_them(desk, firm):
    firm.apply(formats={desk.name: {"columns": [{"name": "id", "warn": {"max": 1}}, {"name": "ourfile"}]}})
    desk.define(format=desk.name, problems_to=(to := f"{desk.name}@example.com"))
    desk.put(a=FIRST)
    with psycopg.connect(firm.joining["QJS_DATABASE_URL"]) as blocker:
        blocker.execute("LOCK arrival")
        run = firm.request(desk.name)
        until(lambda: desk.own("SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'arrival'::regclass"))
        desk.kill_the_step()
    assert (firm.wait_for(run)["status"], desk.run()["status"], desk.ids()) == ("ERROR", "SUCCESS", [1, 2])
    assert desk.own("SELECT subject FROM delivery WHERE recipient = $1", to) == [("a.csv has 1 warning",)]


@pytest.mark.parametrize("then", ["resume", "schedule"])
def test_a_kill_between_the_commit_and_the_rules_neither_loses_nor_doubles_them(desk, firm, then):
    follow_up = {"trigger": "PAID", "jobs": f"{desk.name}-report"}
    desk.define(follow_up=follow_up)
    desk.put(a=FIRST, b=SECOND)
    os.kill(rules := firm.pid("qfilestep"), signal.SIGSTOP)
    try:
        run = firm.request(desk.name)
        until(lambda: desk.own("SELECT 1 FROM batch WHERE run_id = $1", run))
        desk.kill_the_step()
        assert (firm.wait_for(run)["status"], desk.ids()) == ("ERROR", [1, 2])
    finally:
        os.kill(rules, signal.SIGCONT)
    if then == "resume":
        assert desk.run(resume=True)["status"] == "SUCCESS"
    else:
        desk.define({"schedule": {"every": "1s"}}, follow_up=follow_up)
        until(lambda: len(desk.followed()[1]) == 2)
        desk.define(follow_up=follow_up)
        desk.run()
    assert (desk.ids(), desk.followed()) == ([1, 2, 3], ([1, 1, 1, 0], ["a.csv", "b.csv"]))


def test_a_new_run_goes_on_with_the_batch_that_a_failed_one_left_half_done(desk, books):
    follow_up = {"trigger": "PAID", "jobs": f"{desk.name}-report"}
    desk.define(follow_up=follow_up)
    desk.put(a=FIRST)
    books.sql("UPDATE debt SET touches = 9999 WHERE ourfile = '000002'")
    assert (desk.run()["status"], desk.followed()) == ("ERROR", ([1, 9999, 0, 0], []))
    books.sql("UPDATE debt SET touches = 0 WHERE ourfile = '000002'")
    desk.define({"schedule": {"every": "1s"}}, follow_up=follow_up)
    until(lambda: desk.followed()[1])
    desk.define(follow_up=follow_up)
    desk.run()
    assert desk.followed() == ([1, 1, 0, 0], ["a.csv"])


def test_a_follow_up_that_was_done_is_not_done_again_when_its_step_failed_later(desk):
    desk.define(follow_up={"trigger": "PAID", "jobs": f"{desk.name}-report"}, rejected="in/bad")
    desk.put(a=FIRST, b="id\nx\n")
    assert desk.run()["status"] == "ERROR"
    assert not desk.is_quiet(desk.run())  # so that the job's report and dependants are not lost
    assert desk.is_quiet(desk.run())
    assert desk.followed() == ([1, 1, 0, 0], ["a.csv"])


def test_only_a_formats_users_may_upload_and_each_sees_only_their_own(desk, firm):
    firm.apply({desk.name: {}}, formats={desk.name: {"uploads": {"job": desk.name, "users": "clerk"}}})
    load = {"load": {"format": desk.name, "connection": "books", "table": desk.name}}
    desk.define({"steps": [{"command": "false"}, load]})  # an upload begins at its load step
    tokens = {}
    for user in ("clerk", "other"):
        firm.http.put(f"users/{user}", json={"role": "user"}).raise_for_status()
        tokens[user] = firm.post(f"users/{user}/tokens")["token"]

    def upload(user, name, *options):
        env = {"QJS_URL": firm.joining["QJS_URL"], "QJS_TOKEN": tokens[user]}
        done = qjs("upload", desk.name, desk.folder / f"{name}.csv", *options, env=env)
        return done.returncode, done.stdout.partition(".")[0]

    desk.put(good=FIRST, bad="id\nx\n")
    counts = "2 read, 2 inserted, 0 updated, 0 unchanged, 0 skipped"
    assert upload("other", "good") == (2, "")
    assert (upload("clerk", "good", "--dry-run"), desk.ids()) == ((0, counts), [])
    assert upload("clerk", "bad") == (1, "")
    assert openpyxl.load_workbook(desk.folder / "bad.csv.problems.xlsx").active["C2"].value == "x"
    assert upload("clerk", "good") == (0, counts)
    assert (upload("clerk", "good"), desk.ids()) == ((0, "This file has been loaded before"), [1, 2])
    sent = firm.http.post(f"formats/{desk.name}/uploads", params={"name": "../../x.csv"}, content=SECOND).json()
    assert (sent["name"], firm.wait_for(sent["run"])["status"]) == ("x.csv", "SUCCESS")
    assert (
        firm.http.get(f"uploads/{sent['run']}", headers={"Authorization": f"Bearer {tokens['clerk']}"}).status_code
        == 404
    )


@pytest.mark.parametrize("kind", ["mariadb", "sqlite"])
def test_receipts_are_kept_in_the_other_databases_and_go_with_a_dropped_table(desk, firm, request, kind):
    if kind == "mariadb":
        url, connection = request.getfixturevalue("mariadb").new_database()
    else:
        url, connection = f"sqlite:///{desk.folder}/a.db", sqlite3.connect(desk.folder / "a.db", isolation_level=None)
    firm.apply(connections={kind: {"url": url}})
    desk.define(connection=kind, create=True)
    desk.put(a=FIRST, b=FIRST, c=SECOND)
    with closing(connection):
        for _ in range(2):
            assert desk.run()["detail"] is None
            assert desk.is_quiet(desk.run())
            (cursor := connection.cursor()).execute(f"SELECT ourfile FROM {desk.name} ORDER BY 1")
            assert [one for (one,) in cursor.fetchall()] == ["000001", "000002", "000003"]
            cursor.execute(f"DROP TABLE {desk.name}")


def test_a_runs_files_are_listed_a_page_at_a_time_and_stay_out_of_its_record(desk, firm):
    desk.define(rejected="in/bad", archive="in/done")
    desk.put(a=FIRST, b="id\nx\n", c="id\n9\n", d=SECOND)
    run = desk.run()
    newest = firm.get("incoming", limit=3)
    listed = newest + firm.get("incoming", limit=1, before=newest[-1]["id"])
    assert [(one["run"], one["name"][0], one["outcome"], bool(one["problems"])) for one in listed] == [
        (run["id"], "d", "loaded", False),
        (run["id"], "c", "loaded", False),
        (run["id"], "b", "rejected", True),
        (run["id"], "a", "loaded", False),
    ]
    assert "d.csv" not in desk.own("SELECT steps::text FROM run WHERE id = $1", run["id"])[0][0]


def test_each_file_of_a_run_is_staged_by_itself_whatever_came_before_it(desk):
    desk.define(key="id", rejected="in/bad")
    desk.put(a="id\nx\n", b="id\n1\n", c="id\n2\n", d="ourfile,id\nD,3\n", e="id,ourfile\n4,E\n", f="id,ourfile\n4,F\n")
    assert desk.run()["detail"].startswith("a.csv was rejected")
    rows = desk.books.sql(f"SELECT id, ourfile::text FROM {desk.name} ORDER BY id")
    assert rows == [(1, None), (2, None), (3, "D"), (4, "F")]
