import re

import yaml
from playwright.sync_api import expect

from tests.support.browser import inspect, press, signed_in

MARKUP = "<img src=x onerror=\"alert(1)\"> & 'so'"


def stored(firm, name):
    return firm.get(f"definitions/job/{name}")["definition"]


def test_a_job_is_created_run_broken_diagnosed_fixed_and_released(page, firm):
    expect(page.locator("#coming")).to_contain_text("There are no jobs yet")
    page.get_by_role("link", name="Create the first").click()
    page.locator("#entry-name").fill("Night backup")
    page.get_by_label("Machine", exact=True).fill("M1")
    page.get_by_label("Kind to add to steps").select_option("shell")
    press(page, "Add to steps")
    page.get_by_role("textbox", name="Shell").fill("echo all copied")
    press(page, "Add to schedule")
    page.get_by_role("textbox", name="Daily").fill("25:00")
    expect(page.locator("#outlook")).to_contain_text('"25:00" is not a time of day')
    press(page, "Create, on hold")
    expect(page.get_by_role("textbox", name="Daily")).to_have_attribute("aria-invalid", "true")
    page.get_by_role("textbox", name="Daily").fill("2:30 am")
    page.get_by_role("checkbox", name="Sun").check()
    expect(page.locator("#outlook")).to_contain_text(re.compile("Every day at 02:30 .*, except Sundays"))
    expect(page.locator("#outlook span")).to_have_count(5)
    inspect(page, "new-job")
    press(page, "Create, on hold")
    expect(page.locator("#job-heading")).to_contain_text("On hold: INIT-SETUP")

    press(page, "Run now")
    expect(page.locator("#output")).to_have_text("all copied")
    expect(page.locator("#run-heading")).to_contain_text("SUCCESS")
    page.get_by_role("link", name="Night backup").click()
    press(page, "Release")
    expect(page.locator("#job-heading")).to_contain_text("Active")

    page.get_by_role("link", name="Details").click()
    page.get_by_role("textbox", name="Shell").fill("echo the disk is full\nexit 3")
    with page.expect_navigation():
        press(page, "Save")
    press(page, "Run now")
    expect(page.locator("#run-heading")).to_contain_text("ERROR")
    page.get_by_role("link", name="Tonight").click()
    concern = page.locator(".concern", has_text="Night backup")
    expect(concern).to_contain_text("exited with status 3")
    inspect(page, "tonight")
    concern.get_by_role("link", name="See run").click()
    expect(page.locator("#output")).to_contain_text("the disk is full")
    inspect(page, "run")

    page.get_by_role("link", name="Edit the job").click()
    page.get_by_role("textbox", name="Shell").fill("echo mended")
    with page.expect_navigation():
        press(page, "Save")
    page.get_by_role("link", name="Revisions").click()
    expect(page.locator(".diff").first.locator("ins")).to_contain_text("echo mended")
    expect(page.locator(".diff").first.locator("del").last).to_contain_text("exit 3")
    inspect(page, "revisions")
    page.get_by_role("link", name="Tonight").click()
    press(page, "Release and run again")
    expect(page.locator("#attention")).to_contain_text("Nothing has failed")
    assert firm.wait_for(firm.get("runs", job="Night backup")[0]["id"])["status"] == "SUCCESS"
    assert firm.get("jobs", find="night")[0]["hold"] is None


def test_a_running_job_appears_by_itself_with_its_output_and_can_be_terminated(page, firm):
    steps = [{"shell": 'echo "$SAID"; sleep 600'}]
    firm.apply({"endless": {"steps": steps, "env": {"SAID": MARKUP}, "description": MARKUP, "notes": MARKUP}})
    run = firm.request("endless")
    row = page.locator(".under-way", has_text="endless")
    expect(row.locator("pre")).to_have_text(MARKUP)
    expect(row).to_contain_text(re.compile(r"M1, slot \d"))
    press(row, "Terminate")
    press(page, "Yes, go on")
    assert firm.wait_for(run)["cause"] == "terminated"
    expect(page.locator("#running")).to_contain_text("No job is running")
    for address in ("/jobs", "/jobs/endless", "/jobs/endless/revisions", f"/runs/{run}"):
        page.goto(address)
        expect(page.locator("main")).to_contain_text("<img src=x")
        expect(page.locator("main img")).to_have_count(0)


def test_a_huge_output_opens_at_its_end_and_its_cut_is_stated(page, firm):
    run = firm.run("chatty", {"steps": [{"shell": "echo start; yes 0123456789 | head -c 30M; echo; echo the end"}]})
    page.goto(f"/runs/{run['id']}")
    expect(page.locator("#output")).to_contain_text("the end")
    expect(page.locator("#cut")).to_be_visible()
    shown, below = page.locator("#output").evaluate(
        "pane => [pane.textContent.length, pane.scrollHeight - pane.scrollTop - pane.clientHeight]"
    )
    assert (shown <= 200_000, below < 2) == (True, True)
    whole = page.request.get(page.get_by_role("link", name="Download all of it").get_attribute("href")).body()
    assert (whole[:6], whole[-8:], whole.count(b"were cut here")) == (b"start\n", b"the end\n", 1)


def test_the_switch_stops_the_scheduler_and_a_lost_connection_is_shown(page, firm):
    page.get_by_role("switch").click()
    press(page, "Yes, go on")
    expect(page.get_by_role("switch")).to_have_text("Stopped")
    assert firm.get("status")["paused"]
    page.get_by_role("switch").press("Enter")
    expect(page.get_by_role("switch")).to_have_text("Running")
    page.context.set_offline(True)
    expect(page.locator("#offline")).to_be_visible()
    page.context.set_offline(False)
    expect(page.locator("#offline")).to_be_hidden()


def test_jobs_are_located_changed_in_bulk_and_edited_as_a_grid(page, firm):
    daily = {"group": "bulk", "schedule": {"daily": "03:00", "except": "sun"}}
    firm.apply({"bulk-a": daily, "bulk-b": daily, "bulk-c": {"group": "bulk", "run_if_done": "bulk-b"}})
    page.goto("/jobs")
    page.keyboard.press("/")
    page.keyboard.type("BULK")
    expect(page.locator("#jobs tbody th")).to_have_text(["bulk-a", "bulk-b", "bulk-c"])
    page.get_by_label("Tick bulk-b").check()
    firm.apply({"bulk-0": {}})  # a row that comes in above does not take the tick
    expect(page.locator("#jobs tbody th")).to_have_count(4)
    press(page, "Hold")
    expect(page.locator("#jobs tr", has_text="MAN-USER").locator("th")).to_have_text("bulk-b")
    page.get_by_label("Machine to move to").select_option("any")
    for action in ("Move", "Expire"):
        press(page, action)
        press(page, "Yes, go on")
        expect(page.locator("#toasts")).to_contain_text("runs on any" if action == "Move" else "has expired")
    assert [(job["machine"], job["next_run"]) for job in firm.get("jobs", find="bulk-b")] == [("any", None)]
    inspect(page, "jobs")

    page.get_by_role("link", name="Edit as a grid").click()
    page.get_by_label("Time of bulk-a").fill("4:15")
    page.get_by_label("Run order of bulk-c").fill("100")
    press(page, "Save the changes")
    expect(page.get_by_label("Run order of bulk-c")).to_have_attribute("aria-invalid", "true")
    assert stored(firm, "bulk-a")["schedule"]["daily"] == "03:00"
    inspect(page, "grid")
    page.get_by_label("Run order of bulk-c").fill("7")
    press(page, "Save the changes")
    expect(page.locator("#toasts")).to_contain_text("2 jobs were changed")
    assert stored(firm, "bulk-a")["schedule"] == {"daily": "04:15", "except": ["sun"]}

    firm.wait_for(firm.request("bulk-b"))
    page.goto("/jobs/bulk-b")
    expect(page.locator(".family a title")).to_have_text(["bulk-b", "bulk-c"])
    inspect(page, "job")
    page.get_by_role("link", name="All its runs").click()
    expect(page.locator("#runs tbody tr")).to_have_count(1)
    inspect(page, "runs")


def test_two_peoples_edits_never_overwrite_each_other(page, browser, firm):
    firm.apply({"shared": {"description": "first"}})
    firm.qjs("user", "set", "night-desk", "--role", "operator")
    page.goto("/jobs/shared/edit")
    page.get_by_label("Description").fill("mine")
    with signed_in(browser, firm, "night-desk") as other:
        other.goto("/jobs/shared/edit")
        expect(other.get_by_role("textbox", name="Command")).to_be_disabled()
        other.get_by_label("Description").fill("theirs")
        press(other, "Save")
        expect(other.locator("#job-heading")).to_contain_text("theirs")
    expect(page.locator("#overtaken")).to_be_visible()
    press(page, "Save")
    expect(page.locator(".savebar")).to_contain_text("has changed the job")
    expect(page.get_by_label("Description")).to_have_value("mine")
    assert stored(firm, "shared")["description"] == "theirs"


AWKWARD = r"""
connections: {books: {url: "sqlite:////tmp/books.db"}}
reports: {dues: {connection: books, query: "select :since, :kind", params: [since, {kind: open}]}}
jobs:
  awkward:
    machine: [M1, M2]
    notes: "\n  two lines,\r\nthe first empty  "
    active: false
    schedule:
      - {weekly: [fri, mon], time: ["06:00", "18:00"], except: [2030-01-04, sat]}
      - {startup: true}
      - {monthly: [1, last], time: "01:00"}
    env: {EMPTY: "", SPACED: " a ", NULLISH: "null", CODE: "007"}
    retries: 2
    notify: {on_error: ['"Desk, Night" <desk@example.com>']}
    steps:
      - command: [printf, "%s\n", "", "it's | plain"]
      - {shell: "true\n", strict: false}
      - http: {url: "http://127.0.0.1:9/", json: {n: 1, text: "1", none: null, list: [true]}, expect: [200, 204]}
"""


def test_saving_a_form_changes_only_what_was_touched(page, firm):
    firm.post("definitions", {"files": [{"text": AWKWARD}]})
    before = yaml.safe_load(firm.qjs("export"))
    for address in ("/setup/report?name=dues", "/setup/settings", "/jobs/awkward/edit"):
        page.goto(address)
        press(page, "Save")
        expect(page.locator("#toasts")).to_contain_text("Nothing was changed")
    page.get_by_role("link", name="Copy").click()
    page.locator("[data-key=steps]").get_by_role("button", name="Move down").first.click()
    press(page, "Create, on hold")
    expect(page.locator("h1")).to_have_text("awkward copy")
    first, second, third = before["jobs"]["awkward"]["steps"]
    assert stored(firm, "awkward copy") == before["jobs"]["awkward"] | {"steps": [second, first, third]}
    page.goto("/setup")
    inspect(page, "setup")


def test_a_form_tells_an_empty_default_from_none(page, firm):
    firm.apply(programs={"letters": {"params": ["code", "state", {"vendor": ""}], "steps": {"command": "true"}}})
    page.goto("/setup/program?name=letters")
    boxes = page.get_by_label("Optional, though it has no default")
    boxes.nth(1).check()
    boxes.nth(2).uncheck()
    with page.expect_navigation():
        press(page, "Save")
    assert firm.get("definitions/program/letters")["definition"]["params"] == ["code", {"state": ""}, "vendor"]


def test_a_runs_waiting_mail_is_cancelled_from_its_page_and_a_step_leads_to_its_history(page, firm):
    steps = [{"name": "Fetch", "command": "true"}, {"shell": "echo done"}]
    firm.apply({"mailing": {"steps": steps, "report": {"to": "a@example.com; b@example.com; c@example.com"}}})
    run = firm.request("mailing")
    page.goto(f"/runs/{run}")
    press(page.locator("#deliveries tbody tr").first, "Cancel")
    press(page, "Yes, go on")
    expect(page.locator("#deliveries .pill")).to_have_text(["Cancelled", "Waiting", "Waiting"])
    inspect(page, "cancelling")
    press(page, "Cancel all waiting mail")
    press(page, "Yes, go on")
    expect(page.locator("#run-heading")).to_contain_text("ERROR")
    page.goto("/jobs/mailing")
    page.get_by_role("link", name="1. Fetch").click()
    expect(page.get_by_role("region", name="History of the step").locator("tbody tr")).to_have_text(
        [re.compile("Fetch")]
    )
    inspect(page, "step-history")


def test_a_run_is_asked_for_later_seen_on_tonight_and_cancelled(page, firm):
    firm.apply({"statements": {"params": {"desk": "all"}}})
    page.goto("/jobs/statements")
    press(page, "Run with…")
    page.get_by_label("desk").fill("D1")
    page.get_by_label("Start at").fill("2099-03-01T19:00")
    inspect(page, "run-with")
    press(page, "Run")
    expect(page.locator("main")).to_contain_text("was asked to start at 2099-03-01 19:00:00")
    page.get_by_role("link", name="Tonight").click()
    expect(page.locator("#later")).to_contain_text("desk=D1")
    inspect(page, "asked-for-later")
    press(page.locator("#later"), "Cancel")
    press(page, "Yes, go on")
    expect(page.locator("#later")).to_be_hidden()
    assert [run["status"] for run in firm.get("runs", job="statements")] == ["SKIPPED"]
