import re

from playwright.sync_api import expect

from tests.support.browser import inspect, press, signed_in
from tests.support.identity_provider import running_provider
from tests.support.servers import until

PASSWORD = "quartz meadow anchor"
MARKUP = "<img src=x onerror=alert(1)>"


def sign_out(page):
    press(page, "Sign out")
    page.wait_for_url("**/sign-in")


def shown_once(page):
    value = page.locator("#once-value")
    expect(value).to_be_visible()
    shown = value.input_value()
    press(page, "Close")
    return shown


def test_a_new_person_is_added_sets_a_password_and_signs_in_with_it(page, firm):
    page.goto("/people")
    inspect(page, "people")
    press(page, "Add a person")
    page.get_by_label("Name", exact=True).fill("Night désk")
    page.get_by_label("Viewer").check()
    press(page, "Add")
    press(page, "Make a link")
    link = shown_once(page)
    inspect(page, "person")
    sign_out(page)

    page.goto(link)
    page.get_by_label("New password").fill(PASSWORD)
    page.get_by_label("The same again").fill("something else")
    assert page.locator("#again").evaluate("field => field.validationMessage") == "The two passwords differ."
    page.get_by_label("The same again").fill(PASSWORD)
    press(page, "Set the password")
    expect(page.get_by_label("Current password")).to_be_visible()
    sign_out(page)

    page.goto(link)
    expect(page.get_by_role("alert")).to_contain_text("This link has been used")
    page.goto("/log?show=audit")
    page.get_by_label("Name", exact=True).fill("night désk")
    page.get_by_label("Password").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("The name or the password is wrong.")
    inspect(page, "sign-in")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_role("row").filter(has_text="password for Night désk")).to_contain_text("Sign-in refused")
    inspect(page, "log")
    page.get_by_label("Person").select_option("admin")
    press(page, "Show")
    page.wait_for_url(re.compile("by=admin"))
    expect(page.locator("#events")).to_contain_text("Night désk has the role viewer")
    expect(page.locator("#events")).not_to_contain_text("Sign-in refused")


def test_an_ordinary_user_runs_their_job_reads_its_mail_and_makes_a_token(browser, firm):
    firm.qjs("user", "set", "clerk")
    job = {"users": "Clerk", "description": MARKUP, "params": {"month": "May", "note": "x"}, "notify": {"lan": "clerk"}}
    firm.apply({"month end": job | {"steps": [{"shell": "exit 3"}]}, "payroll": {}})
    with signed_in(browser, firm, "clerk") as page:
        page.goto("/my-jobs")
        expect(page.locator(".my-job")).to_have_count(1)
        expect(page.get_by_text(MARKUP)).to_be_visible()
        page.get_by_label("Month", exact=True).fill("June")
        page.get_by_label("Note").fill("")
        press(page, "Run month end")
        page.wait_for_url(re.compile(r"/runs/\d+"))
        assert firm.wait_for(page.url.rpartition("/")[2])["params"] == {"month": "June", "note": ""}
        page.goto("/my-jobs")
        expect(page.get_by_text("while it is on hold")).to_be_visible()
        firm.post("jobs/month end/release")
        expect(page.get_by_role("button", name="Run month end")).to_be_visible()
        inspect(page, "my-jobs")

        page.goto("/inbox")
        expect(page.locator("#unread")).to_have_text("1")
        inspect(page, "inbox")
        page.get_by_role("link", name="month end").click()
        expect(page.get_by_role("link", name="Open the run")).to_be_visible()
        expect(page.locator("#unread")).to_be_empty()
        inspect(page, "mail")
        press(page, "Archive")
        expect(page.get_by_text("No mail.")).to_be_visible()

        page.goto("/me")
        page.get_by_label("What it is for").fill(MARKUP)
        press(page, "Make a token")
        token = {"Authorization": f"Bearer {shown_once(page)}"}
        assert firm.http.get("jobs", headers=token).status_code == 200
        assert firm.http.post("jobs/month end/runs", headers=token).status_code == 403
        expect(page.get_by_text(MARKUP)).to_be_visible()
        inspect(page, "me")
        page.get_by_role("button", name="Revoke").click()
        press(page, "Yes, go on")
        until(lambda: firm.http.get("jobs", headers=token).status_code == 401)


def test_a_person_signs_in_through_the_firms_provider(page, firm):
    with running_provider() as provider:
        firm.apply(identity_providers={"Firm login": provider.definition(roles={"operator": "night"})})
        provider.add("u1", "desk@example.com", groups=["night"])
        provider.add("u2", "guest@example.com")
        sign_out(page)
        for account, outcome in [("u2", "is in no group of Firm login"), ("u1", "Your role is operator")]:
            page.goto("/me")
            page.get_by_role("link", name="Sign in with Firm login").click()
            page.get_by_placeholder("sub").fill(account)
            press(page, "Authorize")
            expect(page.get_by_text(outcome)).to_be_visible()


def test_the_browser_runs_no_script_that_is_written_into_a_page(browser, firm):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{firm.joining['QJS_URL']}/sign-in")
        with page.expect_console_message(lambda said: "Content Security Policy" in said.text):
            page.evaluate("document.body.insertAdjacentHTML('beforeend', '<img src=x onerror=\"window.ran = 1\">')")
        assert page.evaluate("window.ran") is None


def test_the_command_sets_a_password_and_makes_a_narrow_token(firm):
    firm.qjs("user", "password", given=f"{PASSWORD}\n")
    assert "two lines" in firm.try_qjs("user", "password", given="only the new one\n").stderr
    firm.qjs("user", "password", given=f"{PASSWORD}\r\npetrel lantern gravel\r\n")
    made = firm.json("token", "create", "--scope", "read", "--expires-in", "30d")
    assert (made["scope"], bool(made["expires_at"])) == ("read", True)
