import pytest

from tests.support.browser import chromium, signed_in


@pytest.fixture(scope="module")
def browser(firm):
    """For one file at a time: while it is open, no asynchronous test can run."""
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, firm):
    with signed_in(browser, firm) as page:
        yield page
