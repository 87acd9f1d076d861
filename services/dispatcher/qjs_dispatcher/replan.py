"""Having the services' statements planned again when a young installation's tables have suddenly grown.

A plan that was made for two rows reads the whole table, and would stay until autovacuum came by.
"""

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_infra.database import execute, fetch_column

_OUTGROWN = """
SELECT relname FROM pg_class
WHERE oid = ANY (CAST('{job, revision, run, event}' AS regclass[]))
  AND relpages BETWEEN 1 AND 4 AND pg_relation_size(oid) > 8 * 8192
"""


async def replan_if_outgrown(db: AsyncConnection) -> None:
    for table in await fetch_column(db, _OUTGROWN):
        await execute(db, f"ANALYZE (SKIP_LOCKED) {table} (id)")
