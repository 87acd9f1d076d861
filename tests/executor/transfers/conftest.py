import pytest

from tests.support.books import ACCOUNTS, Books
from tests.support.firm import running_firm
from tests.support.post_office import running_post_office


@pytest.fixture(scope="package")
def firm(servers, tmp_path_factory):
    """One installation for all these files."""
    with running_firm(tmp_path_factory.mktemp("firm"), servers=servers) as firm:
        yield firm


@pytest.fixture(scope="package")
def post_office():
    with running_post_office() as office:
        yield office


@pytest.fixture(scope="package")
def books(servers, firm):
    with servers.database() as url:
        (books := Books(url)).renew(40)
        firm.apply(connections={"books": {"url": url}}, accounts=ACCOUNTS)
        yield books


@pytest.fixture
def ours(firm, tmp_path):
    """The named folder `ours`."""
    (folder := tmp_path / "ours").mkdir()
    firm.apply(folders={"ours": str(folder)})
    return folder


@pytest.fixture
def theirs(tmp_path):
    (folder := tmp_path / "theirs").mkdir()
    return folder


@pytest.fixture
def step(firm, tmp_path):
    """Runs one step, as a job that is the test's own."""
    return lambda **kind: firm.run(tmp_path.name, {"steps": [kind]})
