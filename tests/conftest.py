import asyncio
from urllib.parse import urlsplit

import pytest
from hypothesis import settings

from qjs_infra.database import Database
from qjs_infra.schema import ensure_schema
from tests.support import servers as real
from tests.support.books import ACCOUNTS, Books
from tests.support.firm import running_firm
from tests.support.mailbox import Mailbox
from tests.support.mariadb import running_mariadb
from tests.support.office import TEST_CLOCK, open_office

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def servers():
    with real.containers() if real.docker_answers() else real.embedded() as started:
        yield started


@pytest.fixture(scope="session")
def template(servers):
    async def migrate(url):
        engine = Database(url, "tests").engine()
        await ensure_schema(engine)
        await engine.dispose()

    with servers.database() as url:
        asyncio.run(migrate(url))
        for statement in TEST_CLOCK:
            real.sql(url, statement)
        yield urlsplit(url).path[1:]


@pytest.fixture
def database_url(servers, template):
    with servers.database(template) as url:
        yield url


@pytest.fixture
async def office(database_url):
    async with open_office(database_url) as office:
        yield office


@pytest.fixture
async def hand(office):
    """An executor of M1 with four slots."""
    return await office.hire()


@pytest.fixture(scope="module")
def firm(servers, tmp_path_factory):
    """Shared by the tests of a file, so each uses job and machine names of its own."""
    with running_firm(
        tmp_path_factory.mktemp("firm"), servers=servers, env={"A_PASSWORD": "the scheduler's own"}
    ) as firm:
        yield firm


@pytest.fixture(scope="module")
def books_url(servers):
    with servers.database() as url:
        yield url


@pytest.fixture
def books(books_url, firm):
    """Ten new accounts, which are the firm's."""
    (books := Books(books_url)).renew()
    firm.apply(connections={"books": {"url": books_url}}, accounts=ACCOUNTS)
    return books


@pytest.fixture(scope="session")
def mariadb():
    with running_mariadb() as server:
        yield server


@pytest.fixture
def mailbox():
    with Mailbox() as mailbox:
        yield mailbox
