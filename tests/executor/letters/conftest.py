import pytest


@pytest.fixture
def books(books, firm, tmp_path):
    """Ten new accounts, and the test's folder under the name `files`."""
    firm.apply(folders={"files": str(tmp_path)})
    return books
