"""The demo, as a new user meets it, and gets rid of it."""

from graphlib import TopologicalSorter

import pytest
import yaml

from tests.support.firm import running_firm
from tests.support.servers import script


@pytest.fixture(scope="module")
def firm(servers, tmp_path_factory):
    with running_firm(tmp_path_factory.mktemp("demo"), "--demo", "--demo-size", 200, servers=servers) as firm:
        firm.qjs("pause")
        yield firm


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


def test_it_is_removed_but_for_what_the_user_made_or_changed_and_can_be_added_again(firm):
    folder, books = firm.folder / "home/demo", firm.joining["QJS_DATABASE_URL"].rpartition("/")[0] + "/demo_firm"
    for name in ("notes.txt", "templates/reminder.docx"):
        (folder / name).write_text("Mine")
    script(books, "ALTER TABLE debt ADD mine text")
    firm.apply({"demo-heartbeat": {}, "mine": {"steps": {"sql": {"connection": "demo-firm", "script": "select 1"}}}})
    assert remove(firm) == {
        "demo-heartbeat": "admin has changed it",
        "demo-firm": "it is used by mine",
        "connection.demo-firm": "it is used by the connection demo-firm",
        "demo_firm": "it is used by the connection demo-firm",
        str(folder / "notes.txt"): "the demo did not make it",
        str(folder / "templates/reminder.docx"): "it has been changed",
    }
    assert sorted(path.name for path in folder.rglob("*")) == ["notes.txt", "reminder.docx", "templates"]
    assert firm.get("document-batches") == firm.get("rules") == []

    firm.qjs("delete", "mine", "--yes")
    assert remove(firm)["demo_firm"] == "it has debt.mine, which the demo did not make"
    script(books, "ALTER TABLE debt DROP mine")
    assert "Removed database: demo_firm" in firm.qjs("demo", "remove", "--yes")
    assert [job["name"] for job in firm.get("jobs")] == ["demo-heartbeat"]

    firm.qjs("up", "--detach", "--demo-size", 30)
    assert firm.wait_for(firm.request("demo-idle"))["status"] == "SUCCESS"
    assert "schedule" not in firm.get("definitions/job/demo-heartbeat")["definition"]
