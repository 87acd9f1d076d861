import json
import subprocess

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from qjs_contracts.advisory_locks import Advisory
from qjs_executor.steps.backup import source_for_pg_dump
from qjs_infra.embedded.packages import server_prefix
from qjs_infra.embedded.programs import free_port
from tests.support.books import Books
from tests.support.firm import qjs
from tests.support.servers import script, until


def do(firm, statement, name="upkeep"):
    return firm.run(name, {"steps": [], "run": statement})


def test_qbackup_leaves_dumps_that_restore_and_removes_only_its_own_oldest(firm, books, servers, tmp_path):
    with pytest.raises(AssertionError, match="backup"):
        do(firm, "do qbackup in manager")
    (folder := tmp_path / "dumps").mkdir()
    firm.apply(folders={"backup": str(folder)})
    run = do(firm, "do qbackup in manager", "monthly")
    assert run["status"] == "SUCCESS", run["detail"]
    for touches in range(3):
        books.sql("UPDATE debt SET touches = $1", touches)
        do(firm, "do qbackup with , 2", "nightly")
    dumps = sorted(folder.iterdir())
    assert [dump.name.split("-")[-2] for dump in dumps] == ["monthly", "nightly", "nightly"]
    assert dumps[-1].stat().st_mode & 0o777 == 0o600
    with servers.database() as url:
        firm.apply(connections={"books": {"url": url}})
        assert "has no tables" in do(firm, "do qbackup with , 1", "nightly")["detail"]
        assert sorted(folder.iterdir()) == dumps
        subprocess.run([server_prefix() / "bin/pg_restore", "--dbname", url, dumps[-1]], check=True)
        assert Books(url).everything() == books.everything()


def test_pg_dump_is_given_no_option_that_an_older_one_would_refuse(database_url):
    with psycopg.connect(database_url, sslmode="disable") as connection:
        options = conninfo_to_dict(source_for_pg_dump(connection.info.dsn))
    assert options.keys() - {"hostaddr"} == {"user", "dbname", "host", "port", "sslmode"}


def test_qpack_rebuilds_indexes_and_clears_what_an_interrupted_pack_left(firm, books):
    books.renew(5000)
    books.sql("DELETE FROM debt WHERE ourfile > '000010'")
    with pytest.raises(Exception, match="could not create unique index"):
        books.sql("CREATE UNIQUE INDEX CONCURRENTLY debt_pkey_ccnew ON debt (desk)")
    size = "SELECT pg_total_relation_size('debt')"
    before = books.value(size)
    assert 'Did you mean "debt"' in do(firm, 'do qpack with "debts"')["detail"]
    assert b"debt:" not in firm.output(do(firm, 'do qpack with "DNOTE, dname"'))
    assert do(firm, 'DO qpack IN manager WITH "ALL"')["status"] == "SUCCESS"
    assert books.value(size) < before / 4
    assert books.value("SELECT count(*) FROM pg_index WHERE NOT indisvalid") == 0
    books.renew(5000)
    books.sql("DELETE FROM debt WHERE ourfile < '004990'")
    assert firm.run("full", {"steps": [{"pack": {"tables": "debt", "full": True}}]})["status"] == "SUCCESS"
    assert books.value(size) < before / 4


@pytest.mark.parametrize(("step", "other"), [("backup", "pg_advisory_lock"), ("pack", "pg_advisory_lock_shared")])
def test_a_backup_and_a_pack_of_one_database_wait_for_each_other(firm, books, tmp_path, step, other):
    firm.apply({step: {"steps": [{step: {}}]}}, folders={"backup": str(tmp_path)})
    with psycopg.connect(books.url, autocommit=True) as at_work:
        at_work.execute(f"SELECT {other}({Advisory.UPKEEP})")
        run = firm.request(step)
        until(lambda: b"Waiting for a" in firm.output({"id": run}))
        assert firm.get(f"runs/{run}")["status"] == "RUNNING"
    assert firm.wait_for(run)["status"] == "SUCCESS"


def test_emailclear_archives_only_old_mail_that_has_been_read(firm):
    script(
        firm.joining["QJS_DATABASE_URL"],
        """INSERT INTO lan_mail (user_key, subject, body, sent_at, read_at) VALUES
           ('admin', 'old', '', now() - interval '40 days', now()), ('admin', 'new', '', now() - interval '20 days', now()),
           ('admin', 'unread', '', now() - interval '40 days', NULL)""",
    )
    assert b"Archived 1 " in firm.output(do(firm, "do emailclear in month"))
    assert [mail["subject"] for mail in firm.json("inbox", "--archived")] == ["old"]
    assert {"old", "new", "unread"} & {mail["subject"] for mail in firm.get("inbox")} == {"new", "unread"}
    do(firm, "do emailclear with 10")
    assert [mail["subject"] for mail in firm.get("inbox", archived=True)] == ["new", "old"]


def test_the_doctor_names_what_the_jobs_lack(firm, books):
    def failures():
        done = firm.try_qjs("doctor", "--json")
        failed = {one["name"]: one["detail"] for one in json.loads(done.stdout) if not one["ok"]}
        assert done.returncode == bool(failed)
        return failed

    firm.apply(task_groups={"NOTICES": {"tasks": {"N": "files/n.docx"}, "printer": "front"}})
    letters = {"steps": [], "run": 'do autodocs with "NOTICES"'}
    firm.apply({"here": letters})
    assert failures() == {}
    assert {"broker", "database", "dispatcher", "LibreOffice on M1"} <= {one["name"] for one in firm.get("checks")}
    firm.apply({"there": letters | {"machine": "BARE"}})
    assert list(failures()) == ["machine BARE"]
    firm.serve("executor", "--machine", "BARE", env={"PATH": "/nowhere"})
    firm.qjs("disable", "notifier")
    assert list(found := failures()) == ["notifier", "LibreOffice on BARE", "CUPS on BARE"]
    assert "for there. Install libreoffice-writer" in found["LibreOffice on BARE"]
    firm.qjs("enable", "notifier")
    books.sql("INSERT INTO deadline (ourfile, code) VALUES ('000001', 'N')")
    assert "LibreOffice is not installed" in firm.wait_for(firm.request("there"))["detail"]


def test_the_doctor_says_when_the_mail_of_a_scheduled_job_has_nowhere_to_go(firm, mailbox):
    def mail():
        return [(one["ok"], one["detail"]) for one in firm.get("checks") if one["name"] == "mail"]

    firm.apply({"asked": {"report": {"to": "ops@example.com"}}})
    assert mail() == []
    firm.apply({"nightly": {"schedule": {"cron": "0 0 29 2 *"}, "notify": {"on_error": "ops@example.com"}}})
    assert mail() == [(False, "No connection is called mail, for nightly. Define one.")]
    firm.apply(connections=mailbox.connection())
    assert mail()[0][0]
    firm.qjs("disable", "mail")
    assert mail() == [(False, "It is disabled. Enable it with: qjs enable mail")]
    firm.qjs("enable", "mail")


def test_the_doctor_says_when_the_console_or_the_broker_does_not_answer(firm):
    port = free_port()
    elsewhere = {"QJS_URL": f"http://127.0.0.1:{port}", "QJS_TOKEN": firm.joining["QJS_TOKEN"]}

    def failed():
        done = qjs("doctor", "--json", env=elsewhere)
        assert done.returncode == 1
        return [one["name"] for one in json.loads(done.stdout) if not one["ok"]]

    assert failed() == ["console"]
    firm.serve("console", "--port", str(port), env={"QJS_BROKER_URL": f"amqp://127.0.0.1:{free_port()}"})
    assert "broker" in failed()
