"""The demo, as a new user meets it, and gets rid of it."""

import asyncio
from graphlib import TopologicalSorter

import pytest
import yaml

from qjs_cli.demo.firm import generate
from qjs_contracts.refusal import Refused
from tests.support.firm import running_firm
from tests.support.servers import script


@pytest.fixture(scope="module")
def firm(servers, tmp_path_factory):
    with running_firm(tmp_path_factory.mktemp("demo"), "--demo", "--demo-size", 200, servers=servers) as firm:
        firm.qjs("pause")
        yield firm


def books_of(firm):
    return firm.joining["QJS_DATABASE_URL"].rpartition("/")[0] + "/demo_firm"


def remove(firm):
    """Why each thing was kept."""
    return {one["name"]: one["kept_because"] for one in firm.json("demo", "remove", "--yes") if one["kept_because"]}


def test_every_demo_job_succeeds_but_the_one_that_fails_on_purpose(firm, mailbox):
    assert all(check["ok"] for check in firm.get("checks"))
    firm.apply(connections=mailbox.connection())
    jobs = yaml.safe_load(firm.qjs("export"))["jobs"]
    order = TopologicalSorter({name: job.get("run_if_done", []) for name, job in jobs.items()})
    order.add("demo-mail-file", "demo-download")  # whose file it mails
    order.add("demo-payments-report", "demo-payments")  # which creates its table
    runs = {}
    for name in order.static_order():
        runs[name] = firm.request(name, ignore_parents=True)
        # One by one, since many write to the same rows. Those that exclude each other only sleep.
        if "exclusive" not in jobs[name]:
            firm.wait_for(runs[name])
    ended = map(firm.wait_for, runs.values())
    failed = {run["job"]: run["detail"] for run in ended if run["status"] != "SUCCESS"}
    assert list(failed) == ["demo-failure"], failed
    assert {batch["code"] for batch in firm.get("document-batches") if batch["attached"]} == {"JUDGMENT", "LETTER"}
    assert "collections@example.com" in " ".join(message["To"] for message in mailbox.messages)


def test_nothing_filed_or_written_goes_while_its_jobs_may_have_worked_on_the_users_own_data(firm):
    def why_accounts_would_stay():
        fates = {one["kind"]: one["kept_because"] for one in firm.json("demo", "remove", "--dry-run")}
        assert fates["files"] == fates["database"] == fates["accounts"]
        return fates["accounts"]

    for change, undoing, words in [
        ("CREATE TABLE qjs.mine (a int)", "DROP TABLE qjs.mine", "mine, which"),
        ("CREATE MATERIALIZED VIEW mine AS SELECT 1 AS a", "DROP MATERIALIZED VIEW mine", "has mine,"),
        ("CREATE FUNCTION mine() RETURNS int RETURN 1", "DROP FUNCTION mine", "has mine(),"),
        ("ALTER TABLE dpayment ADD mine text", "ALTER TABLE dpayment DROP mine", "has dpayment.mine,"),
        ("INSERT INTO dsearch (ourfile) VALUES ('7')", "DELETE FROM dsearch WHERE casenumber IS NULL", "1 row"),
        ("UPDATE debt SET client = 'X' WHERE ourfile = '00000012'", "UPDATE debt SET client = 'CLIENT0'", "1 row"),
    ]:
        script(books_of(firm), change)
        assert words in (why_accounts_would_stay() or ""), change
        script(books_of(firm), undoing)


def test_a_new_size_does_not_replace_a_firm_that_the_user_has_added_to(firm):
    script(books_of(firm), "ALTER TABLE debt ADD mine text")
    with pytest.raises(Refused, match=r"has debt\.mine"):
        asyncio.run(generate(firm.joining["QJS_DATABASE_URL"], 30))
    script(books_of(firm), "ALTER TABLE debt DROP mine")


def test_it_is_removed_but_for_what_the_user_made_or_changed_and_can_be_added_again(firm):
    folder = firm.folder / "home/demo"
    alike = ["payments/loaded/acme-payments-2027.csv", "outgoing/accounts-2026/list.txt", "search/CASE_INFO-0.csv"]
    for name in ("notes.txt", "templates/reminder.docx", *alike):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("Mine")
    firm.apply({"demo-heartbeat": {}, "mine": {"steps": {"sql": {"connection": "demo-firm", "script": "select 1"}}}})
    connection = firm.get("definitions/connection/demo-firm")["definition"]
    firm.apply(connections={"demo-firm": {"url": firm.joining["QJS_DATABASE_URL"].rpartition("/")[0] + "/postgres"}})
    assert remove(firm)["accounts"] == "the connection demo-firm now leads elsewhere"
    assert firm.get("document-batches")
    assert (folder / "claims.csv").exists()
    firm.qjs("up", "--detach", "--demo")
    assert firm.get("rules") == []

    firm.apply(connections={"demo-firm": connection})
    assert remove(firm) == {
        "demo-heartbeat": "admin has changed it",
        "demo-firm": "it is used by mine",
        "connection.demo-firm": "it is used by the connection demo-firm",
        "demo_firm": "it is used by the connection demo-firm",
        str(folder / "templates/reminder.docx"): "it has been changed",
    } | {str(folder / name): "the demo did not make it" for name in ("notes.txt", *alike)}
    assert len([path for path in folder.rglob("*") if path.is_file()]) == 5
    assert not (folder / "scans").exists()
    assert firm.get("document-batches") == []

    firm.qjs("delete", "mine", "--yes")
    assert "Removed database: demo_firm" in firm.qjs("demo", "remove", "--yes")
    assert [job["name"] for job in firm.get("jobs")] == ["demo-heartbeat"]

    firm.qjs("up", "--detach", "--demo-size", 30)
    assert firm.wait_for(firm.request("demo-idle"))["status"] == "SUCCESS"
    assert "schedule" not in firm.get("definitions/job/demo-heartbeat")["definition"]
