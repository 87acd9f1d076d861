"""Bringing the database up to this version, ahead of the services."""

import os

import typer

from qjs_cli.console_client import Unavailable
from qjs_cli.local.home import Home
from qjs_contracts.refusal import Refused

commands = typer.Typer()


@commands.command()
def migrate() -> None:
    """Create or upgrade the tables in QJS_DATABASE_URL. A service does the same when it starts."""
    import asyncio

    from qjs_infra.database import DATABASE_ERRORS, Database, describe
    from qjs_infra.schema import ensure_schema
    from qjs_infra.trust import check_database_url

    try:
        url = os.environ.get("QJS_DATABASE_URL") or Home().environment()["QJS_DATABASE_URL"]
    except Refused:
        raise Refused("QJS_DATABASE_URL: not set. Give it the postgresql:// URL of the database to set up.") from None
    check_database_url(url)

    async def upgrade() -> bool:
        # A change to a large table takes as long as it takes.
        engine = Database(url, "migrate", patience=24 * 3600).engine()
        try:
            return await ensure_schema(engine)
        finally:
            await engine.dispose()

    try:
        changed = asyncio.run(upgrade())
    except DATABASE_ERRORS as error:
        raise Unavailable(f"the database was not brought up to date: {describe(error)}") from None
    print("The database is now up to date." if changed else "The database was up to date already.")
