from playwright.sync_api import expect

from tests.support.browser import inspect, signed_in


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def hour(page, name):
    return page.get_by_role("gridcell", name=name)


def save(page):
    with page.expect_navigation():
        press(page, "Save")
    expect(page.locator("#toasts")).to_contain_text("Saved.")


def test_an_executor_is_paused_resumed_given_slots_and_killed_from_the_page(page, firm):
    page.goto("/machines")
    row = page.locator("li[data-key='M1/1']")
    press(page, "Pause M1/1")
    expect(row).to_contain_text("Disabled")
    assert "Disabled" in firm.qjs("status")
    press(page, "Resume M1/1")
    expect(row).to_contain_text("Sleeping")

    slots = firm.get("machines")[0]["slots"]
    firm.apply({"long": {"steps": [{"command": ["sleep", "600"]}]}}, machines={"M1": {"cap": slots + 1}})
    press(page, "Add a slot to M1/1")
    expect(row).to_contain_text(f"0 of {slots + 1} busy")
    expect(page.get_by_role("button", name="Add a slot to M1/1")).to_be_disabled()
    press(page, "Disable mail")
    expect(page.locator("li[data-key=mail]")).to_contain_text("Disabled")
    inspect(page, "machines")
    press(page, "Enable mail")

    run = firm.request("long")
    expect(row).to_contain_text("Active")
    press(page, "Kill M1/1")
    press(page, "Yes, go on")
    assert firm.wait_for(run)["cause"] == "terminated"
    row.get_by_role("link", name="M1/1").click()
    expect(page.locator(".log")).to_contain_text("M1/1 is killed")
    expect(page.locator(".log")).to_contain_text(f"An attempt failed (run: {run}")
    expect(page.get_by_role("region", name="Latest runs")).to_contain_text("long")
    page.goto("/machines")
    press(page, "Reset")
    press(page, "Yes, go on")
    expect(row).to_contain_text("Sleeping")


def test_the_grid_is_filled_by_mouse_and_keyboard_and_keeps_periods_that_are_not_whole_hours(page, firm):
    firm.apply(machines={"M2": {"quiet_hours": ["Sunday 11pm-2am", "wed 12:30-13:15"]}})
    page.goto("/machines/machine/M2")
    expect(page.locator("td[aria-selected=true]")).to_have_count(3)
    expect(page.locator("td.partly")).to_have_count(2)
    inspect(page, "machine")
    page.get_by_label("The most jobs at once").fill("3")
    page.get_by_label("admin").check()
    save(page)
    expect(page.locator("#told")).to_contain_text("these are told: admin")
    settings = {"cap": 3, "alerts": {"lan": ["admin"]}, "quiet_hours": ["Sunday 11pm-2am", "wed 12:30-13:15"]}
    assert firm.get("definitions/machine/M2")["definition"] == settings

    hour(page, "Tuesday 09:00").drag_to(hour(page, "Thursday 10:00"))
    hour(page, "Saturday 00:00").focus()
    for key in ("Space", "Shift+End", "ArrowDown", "Home", "Space"):
        page.keyboard.press(key)
    page.get_by_label("Add a period").fill("whenever")
    press(page, "Save")
    expect(page.locator("[data-problems]")).to_contain_text("whenever")
    page.get_by_label("Add a period").fill("")
    save(page)
    periods = ["tue-thu 09:00-11:00", "sat", "sun 00:00-01:00", "sun 23:00-02:00", "wed 12:30-13:15"]
    assert firm.get("definitions/machine/M2")["definition"] == settings | {"quiet_hours": periods}

    firm.post("definitions", {"files": [{"text": "machines: {M2: {cap: 9}}"}], "overwrite": True})
    press(page, "Save")
    expect(page.locator("[data-problems]")).to_contain_text("since you opened it")


def test_a_service_has_settings_of_its_own_which_a_viewer_can_only_read(page, browser, firm):
    page.goto("/machines/service/qfilestep")
    page.get_by_label("By mail").fill("ops@example.com")
    save(page)
    firm.http.put("users/watcher", json={"role": "viewer"}).raise_for_status()
    with signed_in(browser, firm, "watcher") as viewer:
        for service in ("dispatcher", "notifier", "mail", "webhooks", "console", "qfilestep"):
            viewer.goto(f"/machines/service/{service}")
            expect(viewer.locator("h1")).to_have_text(f"Service {service}")
            expect(viewer.locator("main button")).to_have_count(0)
        expect(viewer.locator("#told")).to_contain_text("ops@example.com")


def test_the_forecast_appears_by_itself_and_follows_a_hold(page, firm):
    nightly = {"schedule": {"daily": ["00:00", "08:00", "16:00"]}, "exclusive": "WORD"}
    firm.apply({"first": nightly | {"run_order": 1}, "zweite Prüfung": nightly}, settings={"zone": "UTC"})
    until = (int(firm.get("status")["now"][11:13]) + 20) % 24
    page.goto(f"/forecast?until={until}")
    second = page.locator("li[data-key='zweite Prüfung']")
    expect(second).to_contain_text("1 min: another job of the group WORD is running")
    expect(page.locator(".verdict")).to_contain_text("The last to end is zweite Prüfung")
    firm.post("jobs/first/hold")
    expect(page.locator("li[data-key=first]")).to_contain_text("Will not run: it is on hold (MAN-USER)")
    inspect(page, "forecast")
    page.get_by_role("link", name="Will not run (1)").click()
    expect(second).to_have_count(0)
    assert "when zweite Prüfung ends" in firm.qjs("forecast", "--until", until)


def test_a_finding_of_the_doctor_is_mended_by_its_button(page, firm):
    firm.post("services/notifier/disable")
    page.goto("/machines")
    page.get_by_role("link", name="Check the set-up").click()
    expect(page.locator("#checks")).to_contain_text("It is disabled.")
    expect(page.locator("#checks")).not_to_contain_text("qjs enable")
    inspect(page, "checks")
    press(page, "Enable notifier")
    expect(page.locator(".concern", has_text="Notifier")).to_contain_text("1 running")
