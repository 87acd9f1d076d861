"""Scripts, interface files, bulk mail and events. They share one installation, since each takes seconds to start."""

import asyncio
import json
import os
import signal
from contextlib import closing

import aio_pika
import pytest

from tests.support.servers import sql, until

ALL = "select * from debt order by id"
on_postgresql = pytest.mark.parametrize("db", ["postgresql"], indirect=True)


def test_a_script_is_applied_whole_or_not_at_all(db):
    script = """-- it's a comment; really
        update debt set name = 'a;b' where id = :id; /* and; another */
        delete from debt where name is null;

        insert into debt (id) values (:new)"""
    run = db.run("sql", {"params": {"id": "004", "new": "004"}}, script=script)
    assert run["detail"].startswith("statement 3, line 5 (insert into debt (id) values (:new)): ")
    assert run["error"]["line"] == 5
    assert db.sql("select count(*), min(name) = 'a;b' from debt where id <> '01234'") == [(2, False)]
    assert db.again(params={"new": "o'k"})["steps"][0]["rows"] == 3
    assert db.sql("select id, name from debt where id <> '01234' order by id") == [("004", "a;b"), ("o'k", None)]


def test_what_would_end_a_scripts_transaction_is_refused_before_anything_runs(db):
    ending = "alter table debt add x int" if db.dialect == "mariadb" else "commit"
    assert "statement 2, line 2" in db.run("sql", script=f"delete from debt;\n{ending};\nselect nonsense")["detail"]
    assert db.sql("select count(*) from debt") == [(3,)]


def test_a_script_from_a_file_may_define_routines(db):
    routine = {
        "postgresql": """create function fill() returns trigger language plpgsql as $x$ begin new.name := 'filled'; return new; end $x$;
            create trigger filling before insert on debt for each row execute function fill();""",
        "mariadb": """DELIMITER $$
            create trigger filling before insert on debt for each row begin set new.name = 'filled'; end$$
            DELIMITER ;""",
        "sqlite": """create trigger filling after insert on debt begin
            update debt set name = case when 1 then 'filled' end where id = new.id; end;""",
    }[db.dialect]
    script = f"BEGIN;\n{routine}\ninsert into debt (id) values ('é');\nCOMMIT;\n"
    (db.folder / "night.sql").write_text(script, encoding="utf-8-sig", newline="\r\n")
    run = db.run("sql", file="out/night.sql", transaction=db.dialect != "mariadb")
    assert db.sql("select name from debt where id = 'é'") == [("filled",)], run["detail"]


@on_postgresql
def test_a_retry_does_not_repeat_a_script_that_had_committed(db):
    db.sql(
        """create function slow() returns trigger language plpgsql as $$ begin
               set client_connection_check_interval = 0; perform pg_advisory_xact_lock(5); return null; end $$;
           create constraint trigger slow after update on debt initially deferred for each row execute function slow()"""
    )
    step = {"sql": {"connection": "db", "script": "update debt set balance = balance + 1 where id = '004'"}}
    db.firm.apply({db.job: {"steps": [step], "retries": {"count": 3, "delay": "1s"}}})
    with closing(db.connect()) as gate:
        gate.execute("select pg_advisory_lock(5)")
        run = db.firm.request(db.job)
        until(lambda: db.sql("select 1 from pg_stat_activity where wait_event = 'advisory' and query = 'COMMIT'"))
        os.kill(pid := until(lambda: step_pid(db, run)), signal.SIGSTOP)
    until(lambda: db.sql("select 1 from debt where balance = -11.25"))
    os.kill(pid, signal.SIGKILL)
    assert (
        b"An earlier attempt has committed"
        in db.firm.http.get(f"runs/{db.firm.wait_for(run)['id']}/output", params={"attempt": 2}).content
    )
    assert db.sql("select id from debt where balance = -11.25") == [("004",)]


def step_pid(db, run):
    return sql(db.firm.joining["QJS_DATABASE_URL"], "SELECT pid FROM run WHERE id = $1", run)[0][0]


def test_an_interface_file_is_delimited_or_of_fixed_width(db):
    db.run("export", query=ALL, file="out/a.txt", delimiter="|", header=False, line_end="crlf", encoding="cp1252")
    assert (db.folder / "a.txt").read_bytes() == (
        b'004|=1+1|-12.25|2027-01-31\r\n01234|"Zo\xeb, ""Z"" <&>"|1500.75|2026-02-01\r\n12345678901234567890|||\r\n'
    )
    fixed = [
        {"column": "name", "width": 5, "cut": True},
        {"width": 1, "pad": "*"},
        {"column": "BALANCE", "width": 7, "pad": "0", "implied_decimals": 2},
        {"column": "opened", "width": 8},
    ]
    db.run("export", query=ALL, file="out/a.txt", fixed=fixed, date_format="%Y%m%d")
    whole = "=1+1 *-00122520270131\nZoë,*015007520260201\n     *0000000        \n"
    assert (db.folder / "a.txt").read_text() == whole
    run = db.run("export", query=ALL, file="out/a.txt", fixed=[{"column": "id", "width": 10}])
    assert run["detail"].startswith("record 3 of the file: id is '12345678901234567890'")
    assert [path.read_text() for path in db.folder.iterdir()] == [whole]


def collected(db):
    """The first column of the file, which is then taken away."""
    lines = [line for path in db.folder.glob("*.csv") for line in path.read_text().splitlines()[1:]]
    (db.folder / "new.csv").unlink(missing_ok=True)
    return [line.split(",")[0] for line in lines]


def test_an_incremental_file_misses_no_row_that_commits_late(db):
    with closing(db.connect()) as slow:
        slow.cursor().execute("begin")
        slow.cursor().execute("insert into debt (id, opened) values ('late', '2000-01-01')")
        db.run("export", query=ALL, file="out/new.csv", incremental=True)
        assert collected(db) == ["004", "01234", "12345678901234567890"]
        slow.commit()
    db.sql("update debt set balance = 1 where id = '004'")
    db.again()
    assert collected(db) == ["004", "late"]
    assert (db.again()["steps"][0]["nothing"], list(db.folder.iterdir())) == (True, [])


@on_postgresql
def test_rows_count_as_carried_only_once_their_run_has_succeeded(db):
    export = {
        "export": {"connection": "db", "query": "select name, 1 from debt", "file": "out/new.csv", "incremental": True}
    }
    db.sql("update debt set name = 'a'")
    job = {"params": {"upload": "true"}, "steps": [export, {"command": ["${param:upload}"]}]}
    db.firm.run(db.job, job)
    db.sql("insert into debt (id, name) values ('4', 'a')")
    assert "is still there" in db.again()["detail"]
    assert collected(db) == ["a", "a", "a"]
    assert db.again(params={"upload": "false"})["status"] == "ERROR"
    db.sql("insert into debt (id, name) values ('5', 'b')")
    assert db.again()["status"] == "SUCCESS"
    assert collected(db) == ["a", "b"]


@on_postgresql
@pytest.mark.parametrize("file", ["out/${param:bureau}.csv", "out/{lower(BUREAU)}.csv", "'out/' + bureau + '.csv'"])
def test_each_parameter_in_an_incremental_files_name_gets_all_its_rows_once(db, file):
    db.run("export", {"params": {"bureau": "old"}}, query=ALL, file=file, incremental=True)
    (db.folder / "old.csv").unlink()
    assert [db.again(params={"bureau": to})["steps"][0]["rows"] for to in ("new", "old", "new")] == [3, 0, 0]


@on_postgresql
def test_a_resumed_run_carries_the_rows_of_the_one_that_failed(db):
    export = {"export": {"connection": "db", "query": ALL, "file": "out/new.csv", "incremental": True}}
    db.firm.run(db.job, {"steps": [export, {"command": ["test", "-e", str(db.folder / "go")]}]})
    (db.folder / "go").touch()
    assert (db.again(resume=True)["status"], len(collected(db))) == ("SUCCESS", 3)
    assert (db.again()["status"], collected(db)) == ("SUCCESS", [])


@pytest.fixture
def clients(db, mailbox):
    db.firm.apply(connections=mailbox.connection())
    db.sql("create table client (id varchar(30), email text, who text)")
    rows = [("004", "a@example.com", "{1/0}\nBcc: x@example.com"), ("01234", "b@example.com", "B")]
    db.sql("insert into client values (?, ?, ?)", *rows, rows[1], ("none", "c@example.com", "C"))
    return {
        "recipients": "select * from client order by id",
        "query": "select id, balance from debt where id = :id",
        "subject": "For {who}",
        "message": "Dear {lower(who)}",
        "file": "{id}.csv",
    }


def attachments(db, run):
    found = sql(
        db.firm.joining["QJS_DATABASE_URL"], "SELECT recipient, files FROM delivery WHERE run_id = $1", run["id"]
    )
    return {to: db.firm.http.get(f"runs/{run['id']}/files/{file}").text.split()[1:] for to, (file,) in found}


def test_each_recipient_gets_only_their_own_rows(db, clients, mailbox):
    run = db.run("bulk_mail", **clients, record={"type": db.dialect, "id": "{id}"})
    assert attachments(db, run) == {"a@example.com": ["004,-12.25"], "b@example.com": ["01234,1500.75"]}, run["detail"]
    until(lambda: len(mailbox.messages) == 2)
    mails = {mail["To"]: (mail["Subject"], mail.get_body(["plain"]).get_content().strip()) for mail in mailbox.messages}
    assert mails["b@example.com"] == ("For B", "Dear b")
    assert mails["a@example.com"][0] == "For {1/0} Bcc: x@example.com"
    assert [one["name"] for one in db.firm.get("filed", type=db.dialect, id="004")] == ["004.csv"]


@on_postgresql
def test_each_recipients_file_is_saved_although_they_share_a_name(db, clients, tmp_path):
    run = db.run("bulk_mail", **clients | {"file": "statement.csv"}, record={"type": "client", "id": "{id}"})
    db.firm.qjs("files", run["id"], "--to", tmp_path / "saved")
    assert len({file.read_bytes() for file in (tmp_path / "saved").glob("statement*.csv")}) == 2


@on_postgresql
def test_nobody_is_mailed_when_an_address_is_bad_or_the_rows_are_not_chosen(db, clients):
    assert "everyone would get all its rows" in db.run("bulk_mail", **clients | {"query": ALL})["detail"]
    db.sql("update client set email = 'nobody' where id = '01234'")
    run = db.run("bulk_mail", **clients)
    assert ("row 2 of recipients" in run["detail"], attachments(db, run)) == (True, {})
    assert list(attachments(db, db.run("bulk_mail", **clients, bad_addresses="skip"))) == ["a@example.com"]


@on_postgresql
def test_a_refused_bulk_mail_is_told_of_and_the_jobs_own_report_does_not_hide_it(db, clients, mailbox):
    mailbox.refusals = {"a@example.com": "550 No such user"}
    run = db.run("bulk_mail", {"report": {"to": "desk@example.com", "on_error": "ops@example.com"}}, **clients)
    assert (run["status"], run["detail"][:39]) == ("SUCCESS", "1 of its 3 mails could not be delivered")
    alert = until(lambda: next((mail for mail in mailbox.messages if mail["To"] == "ops@example.com"), None))
    assert run["detail"] in alert.get_content()
    mailbox.refusals["b@example.com"] = "550 No such user"
    assert db.again()["detail"] == "the mail of step 1 reached nobody: 550 No such user"
    mailbox.refusals = {"desk@example.com": "550 Gone"}
    assert db.again()["detail"] == "its report reached nobody: 550 Gone"


@on_postgresql
def test_bulk_mail_ends_in_the_connections_footer_unless_it_has_its_own(db, clients, mailbox):
    db.firm.apply(connections=mailbox.connection(footer="Private. Run {run} on {machine}"))
    run = db.run("bulk_mail", **clients | {"message": ""})
    db.run("bulk_mail", **clients, footer="For {who} alone")
    db.run("bulk_mail", **clients, footer="")
    texts = [mail.get_body().get_content().split() for mail in mailbox.messages if mail["To"] == "b@example.com"]
    assert list(map(" ".join, texts)) == [
        f"Attached: 01234.csv -- Private. Run {run['id']} on M1",
        "Dear b -- For B alone",
        "Dear b",
    ]


@on_postgresql
def test_a_resumed_bulk_mail_sends_nobody_a_second_copy(db, clients, mailbox):
    clients["recipients"] = "select n, n || '@example.com' as email, random() from generate_series(1, 110) n"
    clients |= {"subject": "{n}", "message": "", "format": "html", "file": "rows"}
    clients["query"] = "select 1 / (:n - 105 * count(*)) from client"
    db.sql("delete from client where id <> '004'")
    assert "division by zero" in db.run("bulk_mail", **clients)["detail"]
    db.sql("delete from client")
    assert b"An earlier attempt had queued 100" in db.firm.output(db.again(resume=True))
    until(lambda: len(mailbox.messages) >= 110)
    assert sorted(map(int, mailbox.subjects)) == list(range(1, 111))


def published(url, name):
    """What a durable queue, which is bound at the first call, has gathered since the last."""

    async def take():
        async with await aio_pika.connect(url) as connection:
            queue = await (await connection.channel()).declare_queue(name, durable=True)
            await queue.bind("qjs.events", f"row.found.{name}")
            events = []
            while message := await queue.get(no_ack=True, fail=False):
                events.append(json.loads(message.body))
            return events

    return asyncio.run(take())


def test_each_row_becomes_a_note_a_task_and_an_event_once(db, books, servers):
    events = published(servers.broker_url, db.dialect)
    db.sql("update debt set id = '000001' where id = '004'")
    settings = {
        "name": db.dialect,
        "query": "select * from debt where balance is not null",
        "key": "id",
        "account": "id",
    }
    settings |= {"note": "{name} owes {balance}", "task": {"code": "CALL", "due": "opened"}, "publish": True}
    assert "do not exist: '01234'" in db.run("events", **settings)["detail"]
    assert books.value("SELECT count(*) FROM dnote") == 0
    db.sql("delete from debt where id = '01234'")
    assert db.again()["steps"][0]["rows"] == 1
    db.sql("update debt set balance = 2.25, opened = '2027-05-05'")
    db.sql("update debt set id = '000002', name = 'B' where name is null")
    assert [db.again()["steps"][0]["rows"] for _ in range(2)] == [1, 0]
    assert books.sql("SELECT ourfile::text, note FROM dnote ORDER BY id") == [
        ("000001", "=1+1 owes -12.25"),
        ("000002", "B owes 2.25"),
    ]
    assert books.sql("SELECT code::text, duedate::text FROM deadline ORDER BY id") == [
        ("CALL", "2027-01-31"),
        ("CALL", "2027-05-05"),
    ]
    until(lambda: events.extend(published(servers.broker_url, db.dialect)) or len(events) >= 2)
    assert [(event["type"], event["data"]["row"]["balance"]) for event in events] == [
        ("qjs.RowFound", -12.25),
        ("qjs.RowFound", 2.25),
    ]


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_a_step_goes_by_the_zone_that_its_jobs_schedule_names(db):
    job = {"schedule": {"at": "2999-01-01T06:00", "zone": "Asia/Kolkata"}}
    query = "select timestamptz '2027-01-02 06:00:05+00' as at"
    assert b"2027-01-02 11:30:05" in db.file("report", job, query=query, format="csv")
