"""The demo firm's database, on the scheduler's server."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import asyncpg

from qjs_cli.printing import tell
from qjs_contracts.refusal import Refused
from qjs_contracts.schedule_words import listed

DATABASE = "demo_firm"
_DEFAULT_SIZE = 5000
_HERE = files("qjs_cli.demo")

_EXISTS = f"SELECT true FROM pg_database WHERE datname = '{DATABASE}'"
_IS_GENERATED = "SELECT to_regclass('generated_firm') IS NOT NULL"
# The two tables that are named are made by the demo's loads.
_ADDITIONS = """
SELECT DISTINCT CASE WHEN table_schema = 'public' AND table_name IN (SELECT split_part(unnest(columns), '.', 1) FROM generated_firm)
                     THEN table_name || '.' || column_name ELSE table_name END
FROM information_schema.columns
WHERE table_schema NOT IN ('qjs', 'pg_catalog', 'information_schema')
  AND NOT (table_schema = 'public' AND (table_name IN ('dpayment', 'dsearch')
           OR table_name || '.' || column_name IN (SELECT unnest(columns) FROM generated_firm)))
ORDER BY 1 LIMIT 10
"""
_NOTE_COLUMNS = """
UPDATE generated_firm SET columns = ARRAY(
    SELECT table_name || '.' || column_name FROM information_schema.columns
    WHERE table_schema = 'public' AND table_name IN ('generated_firm', 'debt', 'dname', 'dlegal', 'dnote', 'deadline', 'caseptp'))
"""
_OTHER_ACCOUNTS = """
SELECT count(*) FROM debt, generated_firm WHERE ourfile !~ '^[0-9]{8}$' OR ourfile > lpad(accounts::text, 8, '0')
"""


def _url(server_url: str) -> str:
    return urlsplit(server_url)._replace(path=f"/{DATABASE}").geturl()


@asynccontextmanager
async def _connected(url: str) -> AsyncIterator[Any]:
    connection = await asyncpg.connect(url)
    try:
        yield connection
    finally:
        await connection.close()


async def generate(server_url: str, size: int) -> str:
    """Returns the firm's URL. A firm that is there already stays as it is, unless another size is asked for."""
    async with _connected(server_url) as server:
        if not await server.fetchval(_EXISTS):
            await server.execute(f"CREATE DATABASE {DATABASE}")
    async with _connected(url := _url(server_url)) as firm:
        is_generated = await firm.fetchval(_IS_GENERATED)
        if not is_generated and await firm.fetchval("SELECT count(*) FROM pg_stat_user_tables"):
            raise Refused(f"the database {DATABASE} has tables that the demo did not make.")
        if not is_generated or size not in (0, await firm.fetchval("SELECT accounts FROM generated_firm")):
            tell(f"Generating a demo firm of {size or _DEFAULT_SIZE:,} accounts ...")
            await firm.execute((_HERE / "firm.sql").read_text().replace(":size", str(size or _DEFAULT_SIZE)))
            await firm.execute((_HERE / "letters.sql").read_text())
            await firm.execute(_NOTE_COLUMNS)
            await firm.execute("VACUUM ANALYZE")
    return url


async def exists(server_url: str) -> bool:
    async with _connected(server_url) as server:
        return bool(await server.fetchval(_EXISTS))


async def why_kept(server_url: str) -> str | None:
    """What someone has put into it."""
    async with _connected(_url(server_url)) as firm:
        if not await firm.fetchval(_IS_GENERATED):
            return "the demo did not make it"
        if additions := [row[0] for row in await firm.fetch(_ADDITIONS)]:
            return f"it has {listed(additions)}, which the demo did not make"
        if others := await firm.fetchval(_OTHER_ACCOUNTS):
            return f"{others:,} of its accounts were not generated"
    return None


async def drop(server_url: str) -> None:
    async with _connected(server_url) as server:
        await server.execute(f"DROP DATABASE {DATABASE} WITH (FORCE)")
