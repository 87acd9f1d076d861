"""Chromium, signed in to a console."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PHONE = {"width": 390, "height": 800}
expect.set_options(timeout=60_000)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        yield browser
        browser.close()


@contextmanager
def signed_in(browser, firm, user=None):
    """A page on which no script fails, and nothing breaks the content security policy."""
    context = browser.new_context(base_url=firm.joining["QJS_URL"], viewport={"width": 1360, "height": 900})
    context.set_default_timeout(60_000)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    page.goto(firm.post("sign-in-links", {"user": user})["path"])
    page.wait_for_url(lambda address: "sign-in" not in address)
    try:
        yield page
    finally:
        context.close()
    assert faults == []


def press(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def inspect(page, name):
    """The page is accessible in light and dark, and fits a phone. With SCREENSHOTS set, pictures go to that folder."""
    wide = page.viewport_size
    for scheme, size in (("light", wide), ("dark", PHONE)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(size)
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}-{scheme}.png", full_page=True, caret="initial")
        options = {"resultTypes": ["violations"], "preload": False, "iframes": False}
        found = Axe().run(page, options=options | ({"runOnly": ["color-contrast"]} if scheme == "dark" else {}))
        assert not found.violations_count, f"{name}, {scheme}: {found.generate_report()}"
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], f"{name} is too wide"
    page.emulate_media(color_scheme="light")
    page.set_viewport_size(wide)
