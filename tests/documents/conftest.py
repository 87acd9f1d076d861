import pytest

from tests.support.books import ACCOUNTS, Books


@pytest.fixture(scope="module")
def books_url(servers):
    with servers.database() as url:
        yield url


@pytest.fixture
def books(books_url, firm, tmp_path):
    """Ten new accounts, and the test's folder under the name `files`."""
    books = Books(books_url)
    books.renew()
    firm.apply(connections={"books": {"url": books_url}}, accounts=ACCOUNTS, folders={"files": str(tmp_path)})
    return books
