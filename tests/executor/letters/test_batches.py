import csv
import os
import signal
import zipfile

import psycopg
import pytest

from tests.support.letters import pages, running_cups, write_template
from tests.support.servers import script, sql, until

OPEN = "SELECT rtrim(ourfile), rtrim(code) FROM deadline WHERE done IS NOT true ORDER BY 1, 2"


@pytest.fixture
def group(firm, books, tmp_path):
    """Defines JUDGMENT. Accounts 1 to 4 are in NY, NJ, NY and NJ, and each has its task open."""
    script(firm.joining["QJS_DATABASE_URL"], "TRUNCATE document, document_batch RESTART IDENTITY; DELETE FROM file")
    script(
        books.url,
        """ALTER TABLE dlegal ADD leg_state char(2);
           INSERT INTO dname SELECT ourfile, 'Debtor ' || ourfile::int FROM debt;
           INSERT INTO dlegal (ourfile, code, leg_state) SELECT ourfile, '2', 'TX' FROM debt
           UNION ALL SELECT ourfile, '1', (ARRAY['NJ', 'NY'])[1 + ourfile::int % 2] FROM debt;
           INSERT INTO deadline (ourfile, code, duedate) SELECT ourfile, 'JUDG', current_date - 1 FROM debt WHERE balance < 450""",
    )
    write_template(
        tmp_path / "notice.docx", "{{ dname.name }} owes {{ debt.balance | money }}", header="{{ task.code }}"
    )

    def define(**settings):
        firm.apply(task_groups={"JUDGMENT": {"tasks": {"JUDG": "files/notice.docx"}, **settings}})

    define()
    return define


def autodocs(firm, arguments='with "JUDGMENT"', **job):
    return firm.run("letters", {"steps": [], "run": f"do autodocs in autorun {arguments}", **job})


def letters(firm):
    found = reversed(firm.get("documents"))
    files = [f"documents/{one['id']}/files/{file['id']}" for one in found for file in one["files"]]
    return [page for file in files for page in pages(firm.http.get(file).content)]


def notices(*accounts):
    return [f"JUDG Debtor {number} owes ${number}00.00" for number in accounts]


def test_a_batch_files_its_letters_completes_its_tasks_and_keeps_a_history_for_qa(firm, books, group, tmp_path):
    group(description="Judgment notices", pdf_folder="files/out", bundle="files/mail/all.pdf", duplex=True)
    books.sql("UPDATE dname SET name = '' WHERE ourfile = '000002'")
    books.sql("INSERT INTO deadline (ourfile, code, duedate) VALUES ('000009', 'JUDG', current_date + 5)")
    run = autodocs(firm)
    assert run["status"] == "SUCCESS", firm.output(run)
    assert letters(firm) == notices(1, 3, 4)
    assert books.sql(OPEN) == [("000002", "DOCREVIEW"), ("000002", "JUDG"), ("000009", "JUDG")]
    assert "dname.name is empty" in books.value("SELECT note FROM dnote WHERE ourfile = '000002'")
    filed = sql(firm.joining["QJS_DATABASE_URL"], "SELECT record_type, record_id FROM file ORDER BY id")
    assert list(map(tuple, filed)) == [("account", "000001"), ("account", "000003"), ("account", "000004")]
    assert len(list((tmp_path / "out").iterdir())) == 3
    assert pages((tmp_path / "mail/all-1.pdf").read_bytes()) == [page for one in notices(1, 3, 4) for page in (one, "")]

    [batch] = firm.json("documents", "batches", "--for-qa")
    totals = {
        "descr": "Judgment notices",
        "byuser": "admin",
        "numtasks": 3,
        "taskerror": 1,
        "attached": 3,
        "printed": 0,
    }
    assert {key: batch[key] for key in totals} == totals
    first, failed, third, _ = firm.json("documents", "list", "--batch", batch["id"])
    assert (first["leg_state"], first["doc_codes"], first["pdffile"]) == ("NY", ["notice"], str(tmp_path / "out"))
    assert (failed["taskerror"], failed["error_det"]) == ("DOCREVIEW", "notice.docx: dname.name is empty")
    firm.qjs("documents", "pass", first["id"])
    firm.qjs("documents", "fail", third["id"], "--reason", "Wrong court")
    assert "needs a reason" in firm.try_qjs("documents", "fail", first["id"], "--reason", " ").stderr
    assert "nothing to review" in firm.try_qjs("documents", "pass", failed["id"]).stderr
    [found] = firm.get("documents", qa="failed")
    assert (found["ourfile"], found["qa_user"], found["qa_reason"]) == ("000003", "admin", "Wrong court")
    assert found["qa_date"] > found["timeend"]
    assert [one["ourfile"] for one in firm.get("documents", qa="pending")] == ["000004"]
    firm.qjs("documents", "save", first["id"], "--to", tmp_path / "saved")
    assert pages((tmp_path / "saved/000001-notice-1.pdf").read_bytes()) == notices(1)

    group(fail_on_errors=True)
    assert "1 tasks failed" in autodocs(firm)["detail"]
    assert books.value("SELECT count(*) FROM deadline WHERE code = 'DOCREVIEW'") == 1
    books.sql("UPDATE dname SET name = 'Debtor 2' WHERE ourfile = '000002'")
    autodocs(firm)
    assert letters(firm) == notices(1, 3, 4, 2)
    assert b"No such task is due" in firm.output(autodocs(firm))


def test_one_task_and_one_state_can_be_chosen_and_a_state_has_its_own_forms(firm, books, group, tmp_path):
    write_template(tmp_path / "ny.docx", "{% for one in rows.dlegal %}{{ one.leg_state }} {% endfor %}")
    documents = ["files/notice.docx", {"template": "files/ny.docx", "code": "NYFORM", "states": "ny"}]
    group(tasks={"JUDG": documents, "OTHER": "files/notice.docx"}, bundle="files/vendor.zip", autoexec=True)
    books.sql("INSERT INTO deadline (ourfile, code) VALUES ('000005', 'OTHER')")
    autodocs(firm, 'with "judg", "ny"')
    assert letters(firm) == [*notices(1), "NY TX", *notices(3), "NY TX"]
    with zipfile.ZipFile(tmp_path / "vendor-1.zip") as bundle:
        index = list(csv.DictReader(bundle.read("index.csv").decode().splitlines()))
        assert (index[3]["account"], index[3]["document"]) == ("000003", "NYFORM")
        assert pages(bundle.read(index[3]["file"])) == ["NY TX"]
    autodocs(firm, "")
    assert letters(firm)[4:] == [*notices(2, 4), "OTHER Debtor 5 owes $500.00"]
    assert books.sql(OPEN) == []


def test_a_faulty_template_or_name_is_refused_before_any_account_is_touched(firm, books, group, tmp_path):
    write_template(tmp_path / "notice.docx", "Pay {{ debt.balanse }}")
    before = books.everything()
    assert 'Did you mean "balance"? In the paragraph "Pay' in autodocs(firm)["detail"]
    assert "autoexec" in autodocs(firm, "")["detail"]
    assert (books.everything(), firm.get("document-batches")) == (before, [])
    with pytest.raises(AssertionError, match="Did you mean"):
        autodocs(firm, 'with "JUDGEMENT"')


@pytest.mark.parametrize("wrong", [{"tasks": {"J": "fils/a.docx"}}, {"pdf_folder": "fils"}, {"bundle": "fils/a.zip"}])
def test_a_group_is_refused_when_it_is_applied_with_a_folder_that_is_not_defined(group, wrong):
    with pytest.raises(AssertionError, match="not inside a named folder"):
        group(**wrong)


def test_a_folder_cannot_be_deleted_while_a_group_uses_it(firm, group):
    assert "JUDGMENT" in firm.try_qjs("delete", "files", "--kind", "folder", "--yes").stderr


def test_a_task_that_cannot_be_completed_gets_no_letter_in_a_table_with_no_key(firm, books, group):
    script(
        books.url,
        """ALTER TABLE deadline DROP id, ALTER done TYPE date USING NULL,
           ADD CONSTRAINT disputed CHECK (ourfile <> '000003' OR done IS NULL)""",
    )
    autodocs(firm)
    assert letters(firm) == notices(1, 2, 4)
    assert "disputed" in firm.get("documents", errors=True)[0]["error_det"]
    assert books.value("SELECT count(*) FROM deadline WHERE done IS NOT NULL") == 3


def kill_at(firm, table, change, **job):
    """The step is killed while the scheduler's database makes this change to its history, which then goes through."""
    url = firm.joining["QJS_DATABASE_URL"]
    with psycopg.connect(url, autocommit=True) as db:
        db.execute("SELECT pg_advisory_lock(7)")
        db.execute(
            f"""CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS
                    'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END';
                CREATE TRIGGER stall AFTER {change} ON {table} FOR EACH ROW EXECUTE FUNCTION stall()"""
        )
        firm.apply({"letters": {"steps": [], "run": 'do autodocs with "JUDGMENT"', **job}})
        run = firm.request("letters")
        until(
            lambda: (
                db.execute("SELECT FROM pg_locks WHERE locktype = 'advisory' AND objid = 7 AND NOT granted").rowcount
            )
        )
        os.kill(until(lambda: firm.get(f"runs/{run}")["pid"]), signal.SIGKILL)
        db.execute("SELECT pg_advisory_unlock(7)")
        db.execute("DROP FUNCTION stall CASCADE")
    assert firm.wait_for(run)["status"] == "ERROR"


def test_a_batch_that_is_killed_again_and_again_makes_bundles_and_prints_each_letter_once(firm, books, group, tmp_path):
    group(bundle="files/mail/all.pdf", printer="front")
    with running_cups() as cups:
        job = {"env": {"CUPS_SERVER": cups.address}}
        kill_at(firm, "document", "UPDATE OF files", **job)
        assert (letters(firm), len(books.sql(OPEN))) == (notices(1, 2, 3, 4), 4)
        kill_at(firm, "document_batch", "UPDATE OF bundle", **job)
        assert (books.sql(OPEN), list(tmp_path.glob("mail/all*"))) == ([], [])
        kill_at(firm, "document", "UPDATE OF print_job", **job)
        (tmp_path / "mail/all-1.pdf").rename(tmp_path / "taken.pdf")
        assert cups.printed() == []
        kill_at(firm, "document", "UPDATE OF printed", **job)
        until(cups.printed)
        assert autodocs(firm, **job)["status"] == "SUCCESS"
        assert (cups.printed(), cups.ask("lpstat", "-o").stdout) == ([[one] for one in notices(1, 2, 3, 4)], "")
        assert letters(firm) == pages((tmp_path / "taken.pdf").read_bytes()) == notices(1, 2, 3, 4)
        assert list((tmp_path / "mail").iterdir()) == []
        assert books.value("SELECT count(*) FROM dnote") == 4
        [batch] = firm.get("document-batches")
        assert (batch["numtasks"], batch["mailmerge"], batch["to_printer"]) == (4, 4, "front")

        books.sql("UPDATE deadline SET done = false")
        group(printer="absent")
        assert "CUPS refused" in autodocs(firm, **job)["detail"]
        assert len(books.sql(OPEN)) == 4


def test_two_jobs_at_once_make_each_letter_once(firm, books, group):
    firm.apply({name: {"steps": [], "run": f'do autodocs with "{name}"'} for name in ("JUDG", "JUDGMENT")})
    runs = [firm.request(name) for name in ("JUDG", "JUDGMENT")]
    assert [firm.wait_for(run)["status"] for run in runs] == ["SUCCESS", "SUCCESS"]
    assert letters(firm) == notices(1, 2, 3, 4)
