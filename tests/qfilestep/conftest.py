import pytest

from tests.support.books import ACCOUNTS, Books
from tests.support.servers import sql


@pytest.fixture
def books(books_url, firm):
    """Ten new accounts, no rules and no jobs."""
    books = Books(books_url)
    for statement in ("DELETE FROM rule", "UPDATE job SET deleted_at = now(), active = false"):
        sql(firm.joining["QJS_DATABASE_URL"], statement)
    books.renew()
    firm.apply(connections={"books": {"url": books_url}}, accounts=ACCOUNTS)
    return books
