"""The demo firm's database, on the scheduler's server."""

import re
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
_LOADED = {"dpayment": ("payment_id", "ourfile", "paid", "amount"), "dsearch": ("ourfile", "chapter", "casenumber")}
"""The tables that the demo's loads make."""
# From the catalogue, since information_schema hides materialized views and what other roles own.
_ADDITIONS = """
WITH made (name) AS (SELECT unnest(columns || CAST($1 AS text[])) FROM generated_firm), spaces AS (
    SELECT oid FROM pg_namespace WHERE nspname <> 'information_schema' AND nspname !~ '^pg_')
SELECT CASE WHEN owner IN (SELECT split_part(name, '.', 1) FROM made) THEN owner || '.' || attname ELSE owner END
FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid, CAST(CAST(pg_class.oid AS regclass) AS text) owner
WHERE relnamespace IN (TABLE spaces) AND relkind IN ('r', 'p', 'v', 'm', 'f') AND attnum > 0 AND NOT attisdropped
  AND owner || '.' || attname NOT IN (TABLE made) AND CAST(relnamespace AS regnamespace) || '.' || relname <> ALL ($2)
UNION SELECT proname || '()' FROM pg_proc
WHERE pronamespace IN (TABLE spaces) AND CAST(pronamespace AS regnamespace) || '.' || proname <> ALL ($2)
  AND oid NOT IN (SELECT objid FROM pg_depend WHERE classid = CAST('pg_proc' AS regclass) AND deptype = 'i')
ORDER BY 1 LIMIT 10
"""
_NOTE_COLUMNS = """
UPDATE generated_firm SET columns = ARRAY(
    SELECT table_name || '.' || column_name FROM information_schema.columns
    WHERE table_schema = 'public' AND table_name IN ('generated_firm', 'debt', 'dname', 'dlegal', 'dnote', 'deadline', 'caseptp'))
"""
# Real accounts may well have the keys of generated ones, so what they hold counts too.
_NOT_GENERATED = {
    "debt": """ourfile !~ '^[0-9]{8}$' OR ourfile > (SELECT lpad(accounts::text, 8, '0') FROM generated_firm)
               OR client NOT LIKE 'CLIENT%'""",
    "dname": "name NOT LIKE 'Generated %'",
} | {table: f"CAST({table} AS text) NOT LIKE '%GENERATED-%'" for table in _LOADED}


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
            if is_generated and (because := await _users_part(firm)):
                raise Refused(f"the firm is not generated anew, since {because}.")
            tell(f"Generating a demo firm of {size or _DEFAULT_SIZE:,} accounts ...")
            await firm.execute((_HERE / "firm.sql").read_text().replace(":size", str(size or _DEFAULT_SIZE)))
            await firm.execute((_HERE / "letters.sql").read_text())
            await firm.execute(_NOTE_COLUMNS)
            await firm.execute("VACUUM ANALYZE")
    return url


async def exists(server_url: str) -> bool:
    async with _connected(server_url) as server:
        return bool(await server.fetchval(_EXISTS))


async def _users_part(firm: Any) -> str | None:
    if not await firm.fetchval(_IS_GENERATED):
        return f"the demo did not make the database {DATABASE}"
    loaded = [f"{table}.{column}" for table, columns in _LOADED.items() for column in columns]
    # The schema qjs is not the ledger's alone: the user is called qjs too, so a plain CREATE TABLE goes there.
    ledger = ["qjs.receipt", *re.findall(r"qjs\.\w+", (files("qjs_qfilestep") / "ledger.sql").read_text())]
    if additions := [row[0] for row in await firm.fetch(_ADDITIONS, loaded, ledger)]:
        return f"{DATABASE} has {listed(additions)}, which the demo did not make"
    for table, condition in _NOT_GENERATED.items():
        is_there = await firm.fetchval("SELECT to_regclass($1) IS NOT NULL", table)
        if is_there and (rows := await firm.fetchval(f"SELECT count(*) FROM {table} WHERE {condition}")):
            return f"{DATABASE} has {rows:,} row{'s' * (rows > 1)} in {table} that the demo did not generate"
    return None


async def users_part(server_url: str) -> str | None:
    """What someone has put into it, in words."""
    if not await exists(server_url):
        return None
    async with _connected(_url(server_url)) as firm:
        return await _users_part(firm)


async def drop(server_url: str) -> None:
    async with _connected(server_url) as server:
        await server.execute(f"DROP DATABASE {DATABASE} WITH (FORCE)")
