"""What an executor takes of PostgreSQL's connections."""

import asyncio

from qjs_executor.main import open_store
from tests.support.office import KEY
from tests.support.servers import sql, until


async def test_an_executor_gives_back_the_connections_that_a_busy_moment_took(database_url):
    store, count = (
        open_store(database_url, KEY),
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()",
    )
    assert await asyncio.gather(*(store.watched("M1") for _ in range(8))) == [[]] * 8
    until(lambda: sql(database_url, f"{count} AND application_name LIKE 'qjs executor %'")[0][0] == 2, 10)
    await store.leave()
