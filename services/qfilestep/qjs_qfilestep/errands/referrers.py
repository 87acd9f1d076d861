"""The foreign keys that lead to a table, through which changing its rows would reach other people's."""

from dataclasses import dataclass

import sqlalchemy as sa

from qjs_qfilestep.catalog import FirmTable, Sql
from qjs_qfilestep.firm import Connection

_NAMES = """ARRAY(SELECT attname::text FROM unnest({0}key) WITH ORDINALITY part (number, place)
                  JOIN pg_attribute ON attrelid = {0}relid AND attnum = number ORDER BY place)"""

_FOREIGN_KEYS = f"""
SELECT nspname, relname, {_NAMES.format("con")}, {_NAMES.format("conf")},
       has_schema_privilege(relnamespace, 'USAGE') AND NOT row_security_active(conrelid)
           AND (SELECT bool_and(has_column_privilege(conrelid, number, 'SELECT')) FROM unnest(conkey) number),
       confdeltype IN ('a', 'r') AND confupdtype IN ('a', 'r')
FROM pg_constraint JOIN pg_class ON pg_class.oid = conrelid JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE contype = 'f' AND conparentid = 0 AND confrelid IN (
    SELECT $1::text::regclass UNION SELECT relid FROM pg_partition_tree($1::text::regclass)
    UNION SELECT relid FROM pg_partition_ancestors($1::text::regclass))
"""


@dataclass(frozen=True)
class Referrer:
    schema: str
    table: str
    columns: list[str]
    referred: list[str]
    readable: bool
    objects: bool
    """The database refuses the change, and does not pass it on."""

    def leaves_free(self, row: sa.FromClause) -> Sql:
        """Where the referring rows cannot be seen, any row may have some."""
        if not self.readable:
            return sa.true() if self.objects else sa.false()
        other = sa.table(self.table, *map(sa.column, self.columns), schema=self.schema).alias()
        pairs = zip(self.columns, self.referred, strict=True)
        return ~sa.exists().where(*(other.c[own] == row.c[its] for own, its in pairs)).correlate_except(other)


async def referrers_of(firm: Connection, table: FirmTable) -> list[Referrer]:
    return [Referrer(*row) for row in await firm.fetch(_FOREIGN_KEYS, table.full_name)]
