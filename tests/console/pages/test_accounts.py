import sqlite3
from contextlib import closing
from io import BytesIO

import openpyxl
import psycopg
from playwright.sync_api import expect

from qjs_infra.embedded.programs import free_port
from tests.support import file_servers, post_office
from tests.support.browser import inspect, press, signed_in
from tests.support.endpoint import Endpoint
from tests.support.letters import write_template
from tests.support.servers import until

WRONG = "not the password"


def confirm(page, name):
    press(page, name)
    press(page, "Yes, go on")


def downloaded(page, link):
    with page.expect_download() as arriving:
        link.click()
    return arriving.value.suggested_filename, arriving.value.path().read_bytes()


def test_a_rule_is_written_tried_previewed_run_and_undone(page, firm, books):
    firm.apply({"idle": {"steps": [{"qfilestep": {"trigger": "IDLE", "filter": "debt.balance > 200"}}]}})
    untouched = books.everything()
    page.goto("/rules")
    page.get_by_role("link", name="Write the first").click()
    page.get_by_label("Name", exact=True).fill("große Salden")
    page.get_by_label("Trigger").fill("idle")
    press(page, "Add to actions")
    press(page, "Add to set")
    page.locator(".pair").get_by_label("Name").focus()
    page.locator("#columns [value='debt.desk']").click()
    page.get_by_label("Value").fill("'<b>'")
    page.get_by_label("Condition").fill("debt.balanse > 700")
    expect(page.locator("[data-key=condition] .problem")).to_contain_text("balance")
    page.get_by_label("Condition").fill("debt.balance > 700")
    expect(page.locator("#fits")).to_have_text("No problems found.")

    for account, said in [("000001", "not among those"), ("000003", "stay as it is"), ("000008", "A → <b>")]:
        page.get_by_label("Account", exact=True).fill(account)
        press(page, "Try on this account")
        expect(page.locator("#outcome")).to_contain_text(said)
    press(page, "Preview on them all")
    expect(page.locator("#outcome")).to_contain_text("8 matches, and 3 accounts would change.")
    inspect(page, "rule")
    assert (firm.get("rules"), books.everything()) == ([], untouched)

    press(page, "Save")
    for active in (False, True):
        page.get_by_role("switch", name="große Salden").click()
        expect(page.get_by_role("switch")).to_be_checked(checked=active)
        assert firm.get("rules")[0]["active"] is active
    inspect(page, "rules")
    page.get_by_role("link", name="Preview idle").click()
    expect(page.locator("#outcome")).to_contain_text("8 matches, and 3 accounts would change.")

    page.goto("/batches")
    firm.request("idle")
    expect(page.locator("#batches")).to_contain_text("Done")
    inspect(page, "batches")
    page.get_by_role("link", name="Batch 1").click()
    books.sql("UPDATE debt SET desk = 'MINE' WHERE ourfile = '000009'")
    confirm(page, "Undo")
    expect(page.locator("#batch")).to_contain_text("Put back: 2 changes.")
    assert books.sql("SELECT desk FROM debt WHERE balance > 700 ORDER BY ourfile") == [("A",), ("MINE",), ("A",)]
    page.reload()
    inspect(page, "batch")
    expect(page.get_by_role("region", name="Left alone").get_by_role("link")).to_have_text(["000009"])
    page.get_by_role("link", name="000009").click()
    expect(page.get_by_role("region", name="Its changes")).to_contain_text("debt.desk")
    expect(page.get_by_text("Undone")).to_have_count(0)
    page.get_by_role("searchbox").fill("000008")
    press(page, "Show its history")
    expect(page.get_by_role("region", name="Its changes")).to_contain_text("Undone")
    inspect(page, "account")


def test_a_batch_is_stopped_and_resumed(page, firm, books):
    scan = {"qfilestep": {"trigger": "TOUCH"}}
    touch = {"trigger": "TOUCH", "actions": [{"set": {"debt.touches": "debt.touches + 1"}}]}
    firm.apply({"touch": {"steps": [scan]}}, rules={"touch": touch})
    with psycopg.connect(books.url) as clerk:
        clerk.execute("SELECT FROM debt WHERE ourfile = '000005' FOR UPDATE")
        run = firm.request("touch")
        page.goto(f"/batches/{until(lambda: firm.get('batches', job='touch'))[0]['id']}")
        expect(page.locator("#batch")).to_contain_text("9 of 10 done")
        confirm(page, "Stop")
        expect(page.locator("#batch .pill")).to_have_text("Stopped")
    firm.wait_for(run)
    press(page, "Resume")
    expect(page.locator("#batch .pill")).to_have_text("Done")
    assert books.sql("SELECT DISTINCT touches FROM debt") == [(1,)]


def test_a_rule_of_a_field_is_tried_and_its_trigger_installed(page, firm, books):
    rule = {"trigger": "debt.lwork", "actions": [{"note": "Owes {debt.balance}"}]}
    firm.apply(rules={"worked": rule})
    (tried,) = firm.post("rule-trials", {"definition": rule | {"active": False}, "account": "000002"})
    assert "Owes 200.00" in tried["samples"][0]["changes"][0]["after"]
    page.goto("/rules/fields")
    expect(page.locator("td .pill")).to_have_text("Not watched")
    press(page, "Make the triggers match the rules")
    expect(page.locator("td .pill")).to_have_text("Watched")
    confirm(page, "Remove them all")
    expect(page.locator("td .pill")).to_have_text("Not watched")
    firm.qjs("rule", "off", "worked")


def test_letters_are_passed_and_failed_by_keyboard(page, firm, books, tmp_path):
    write_template(tmp_path / "notice.docx", "Account {{ debt.ourfile }} owes {{ debt.balance | money }}")
    books.sql(
        "INSERT INTO deadline (ourfile, code, duedate) SELECT ourfile, 'JUDG', lwork FROM debt WHERE balance < 350"
    )
    firm.apply(folders={"files": str(tmp_path)}, task_groups={"JUDGMENT": {"tasks": {"JUDG": "files/notice.docx"}}})
    assert firm.run("letters", {"steps": [{"documents": {"tasks": "JUDGMENT"}}]})["status"] == "SUCCESS"
    page.goto("/letters?qa=true")
    inspect(page, "letters")
    page.get_by_role("link", name="Review 3").click()

    def arrive_at(account):
        expect(page.locator("h1")).to_have_text(f"JUDG for account {account}")
        page.wait_for_load_state()

    arrive_at("000001")
    # The browser's viewer has frames of its own, and is never started for a PDF that a policy has blocked.
    until(lambda: page.wait_for_timeout(50) or any(one.url.startswith("chrome-extension:") for one in page.frames))
    inspect(page, "qa")
    page.keyboard.press("j")
    arrive_at("000002")
    page.keyboard.press("f")
    page.keyboard.press("Enter")
    page.keyboard.type("Wrong <i>zip</i>")
    page.keyboard.press("Enter")
    for account in ("000003", "000001"):
        arrive_at(account)
        page.keyboard.press("p")
    expect(page.locator("#batch .banner")).to_have_text("QA is complete: 2 passed, and 1 failed.")
    page.get_by_role("link", name="Failed QA").click()
    expect(page.locator("tbody tr")).to_contain_text(["Wrong <i>zip</i>"])
    inspect(page, "letter-batch")
    assert [(one["ourfile"], one["qa_user"]) for one in firm.get("documents", qa="failed")] == [("000002", "admin")]
    assert firm.get("document-batches", for_qa=True) == []


def test_a_user_checks_and_loads_a_file_and_sees_only_their_own(browser, page, firm, books, tmp_path):
    firm.http.put("users/clerk", json={"role": "user"}).raise_for_status()
    columns = [{"name": "ourfile", "type": "text"}, {"name": "amount", "type": "decimal", "min": 1}]
    load = {"connection": "books", "table": "paid", "create": True, "key": ["ourfile"], "file": "drop/*.csv"}
    firm.apply(
        {"pay": {"on_failure": "continue", "steps": [{"load": load | {"format": "payments"}}]}},
        folders={"drop": str(tmp_path)},
        formats={
            "payments": {"columns": columns, "uploads": {"job": "pay", "users": ["clerk"]}},
            "payroll": {"uploads": {"job": "pay"}},
        },
    )
    (tmp_path / "good.csv").write_text("ourfile,amount\n000001,5\n")
    (tmp_path / "wrong.csv").write_text("ourfile,amount\n000002,five\n")
    assert firm.wait_for(firm.request("pay"))["status"] == "ERROR"

    with signed_in(browser, firm, "clerk") as clerk:
        clerk.goto("/incoming")
        expect(clerk.locator("#format option")).to_have_text(["payments"])
        expect(clerk.locator("#files")).to_contain_text("You have sent no file yet")

        def send(amount, button, outcomes):
            content = f"ourfile,amount\n000003,{amount}\n".encode()
            clerk.locator("#file").set_input_files({"name": "März.csv", "mimeType": "text/csv", "buffer": content})
            press(clerk, button)
            expect(clerk.locator("#files .pill")).to_have_text(outcomes)

        send(0, "Load", ["Rejected"])
        name, sheet = downloaded(clerk, clerk.get_by_role("link", name="Sheet of errors"))
        assert name == "März.csv.problems.xlsx"
        assert "amount" in list(openpyxl.load_workbook(BytesIO(sheet)).active.values)[1]
        send(7, "Check only", ["Checked", "Rejected"])
        assert books.value("SELECT count(*) FROM paid") == 1
        send(7, "Load", ["Loaded", "Checked", "Rejected"])
        send(7, "Load", ["Loaded before", "Loaded", "Checked", "Rejected"])
        assert books.value("SELECT count(*) FROM paid") == 2

    page.goto("/incoming")
    expect(page.locator("tbody tr").filter(has_text="A folder").locator(".pill")).to_have_text(["Rejected", "Loaded"])
    assert downloaded(page, page.get_by_role("link", name="Sheet of errors").last)[0] == "wrong.csv.problems.xlsx"
    inspect(page, "incoming")


def test_a_saved_report_is_run_with_its_parameters(page, firm, books):
    firm.qjs("secret", "set", "hidden", given=WRONG)
    query = "select ourfile, :label as label from debt where balance >= :least and lwork > :from_date order by 1"
    report = {"connection": "books", "query": query, "params": ["label", {"least": 0}], "types": {"least": "number"}}
    firm.apply(reports={"Open balances": report})
    jobs = firm.get("jobs")
    page.goto("/reports")
    page.get_by_role("link", name="Run Open balances").click()
    page.get_by_label("Dates").select_option("From one day to another")
    page.get_by_label("First day").fill("2001-01-01")
    page.get_by_label("Last day").fill("2999-01-01")
    page.get_by_label("Label").fill("${secret:hidden}")
    page.get_by_label("Least").fill("1000")
    page.get_by_label("Kind of file").select_option("CSV")
    press(page, "Run the report")
    content = downloaded(page, page.get_by_role("link", name=".csv"))[1]
    assert content.decode("utf-8-sig").split() == ["ourfile,label", "000010,${secret:hidden}"]
    inspect(page, "report")
    assert firm.get("jobs") == jobs
    assert "needs a value for label" in firm.http.post("reports/Open balances/runs", json={}).text


def test_a_delivery_is_sent_again(page, firm, mailbox):
    mailbox.refusals["gone@example.com"] = "550 No such user"
    firm.apply(connections=mailbox.connection())
    firm.run("mailed", {"steps": [{"shell": "echo hello"}], "report": {"to": "gone@example.com"}})
    page.goto("/reports/deliveries?status=failed")
    expect(page.locator("tbody")).to_contain_text("550 No such user")
    inspect(page, "deliveries")
    press(page, "To another address")
    page.get_by_label("Send it, with its attachments, to").fill("here@example.com")
    press(page, "Send")
    until(lambda: len(mailbox.messages) == 1)
    mailbox.refusals.clear()
    confirm(page, "Resend")
    until(lambda: len(mailbox.messages) == 2)
    assert [message["To"] for message in mailbox.messages] == ["here@example.com", "gone@example.com"]


def test_a_missing_secret_is_set_and_its_connection_tested(page, firm):
    with Endpoint(lambda request: (200 if "authorization" in request.headers else 401, b"private")) as web:
        firm.apply(connections={"web": {"url": web.url, "user": "firm", "password": "${secret:web key}"}})
        page.goto("/connections")
        card = page.get_by_role("region", name="web", exact=True)
        card.get_by_role("button", name="Test").click()
        expect(card.locator(".tested")).to_contain_text("It failed at settings")
        card.get_by_role("button", name="Set it").click()
        page.keyboard.type(f"{WRONG}\n")
        expect(card.get_by_role("button", name="Set it")).to_have_count(0)
        card.get_by_role("button", name="Test").click()
        expect(card.locator(".tested")).to_contain_text(f"It works from M1. GET {web.url}: 200 OK")
    inspect(page, "connections")
    assert not any(word in page.content() for word in (WRONG, "private"))
    assert page.locator("#secret-value").input_value() == ""
    firm.http.delete("definitions/connection/web").raise_for_status()
    confirm(page, "Delete web key")
    expect(page.locator("#secrets")).not_to_contain_text("web key")


def test_each_kind_of_connection_says_at_which_stage_it_failed(firm, books, mailbox, tmp_path):
    (tmp_path / "served").mkdir()
    (tmp_path / "junk.db").write_text("This is no database, whatever it is called.")
    with closing(sqlite3.connect(tmp_path / "real.db")) as real:
        real.execute("CREATE TABLE t (a)")
    with (
        file_servers.sftp_server(tmp_path / "served") as sftp,
        file_servers.ftp_server(tmp_path / "served", "ftps") as ftps,
        post_office.running_post_office() as boxes,
        Endpoint(lambda request: (401, b"")) as web,
    ):
        nobody, pop = f"127.0.0.1:{free_port()}", boxes.connection("firm", "pop3")
        cases = [
            ({"url": books.url}, None),
            ({"url": f"{books.url}_not"}, "database"),
            ({"url": books.url, "user": "nobody", "password": WRONG}, "sign-in"),
            ({"url": f"mariadb://firm:{WRONG.replace(' ', '%20')}@{nobody}/firm"}, "connection"),
            ({"url": f"sqlite://{tmp_path}/real.db"}, None),
            ({"url": f"sqlite://{tmp_path}/junk.db"}, "database"),
            (mailbox.connection()["mail"], None),
            ({"url": f"smtp://{nobody}", "from": "a@example.com"}, "connection"),
            (sftp, None),
            (sftp | {"host_key": None}, "host key"),
            (sftp | {"password": WRONG}, "sign-in"),
            (ftps | {"url": f"{ftps['url']}/missing"}, "folder"),
            (ftps | {"ca_file": None}, "TLS"),
            (boxes.connection("firm"), None),
            (pop | {"ca_file": str(tmp_path / "none.pem")}, "settings"),
            ({"url": web.url, "user": "firm", "password": WRONG}, "sign-in"),
            ({"url": f"gopher://{nobody}"}, "settings"),
        ]
        firm.apply(connections={f"c{number}": given for number, (given, _) in enumerate(cases)})
        found = [firm.post(f"connections/c{number}/test") for number in range(len(cases))]
    assert [one["failed"] for one in found] == [stage for _, stage in cases], found
    assert found[10]["passed"] == ["settings", "name lookup", "connection", "host key"]
    assert not any(password in str(found) for password in (WRONG, file_servers.PASSWORD))
    assert mailbox.messages == []
    told = firm.try_qjs("connection", "test", "c3", "--machine", "m1")
    assert (told.returncode, "FAILED  connection: 127.0.0.1, port" in told.stdout) == (1, True)
    assert '"database"' in firm.run("watchful", {"steps": [{"try_connection": {"connection": "c1"}}]})["detail"]


def test_a_refusal_offers_its_ways_out_as_buttons(page, firm, books):
    rule = {"trigger": "SYSTEM.HALF", "actions": [{"set": {"debt.balance": "1 / (debt.balance - 300)"}}]}
    firm.apply({"half": {"steps": [{"qfilestep": {"trigger": "HALF", "filter": ".t."}}]}}, rules={"divide": rule})
    failed = firm.wait_for(firm.request("half"))
    page.goto("/jobs/half")
    press(page, "Run now")
    expect(page.locator("#ways")).to_contain_text(f"Run {failed['id']} of half failed with")
    expect(page.locator("#ways")).not_to_contain_text("qjs")
    inspect(page, "ways-out")
    confirm(page, "Begin anew")
    expect(page.locator("#run-heading")).to_contain_text(str(failed["id"] + 1))
