"""The `pack` step."""

from typing import Any

from qjs_contracts.refusal import Refused, Unknown
from qjs_executor.account_records import open_postgresql
from qjs_executor.site import Site
from qjs_executor.upkeep_turns import wait_for_turn

# A partition is packed itself, and answers to the name of the table that it is part of.
_TABLES = """
SELECT own.oid, own.oid::regclass::text, ARRAY[lower(own.relname), lower(root.relname)], pg_has_role(own.relowner, 'USAGE')
FROM pg_class own JOIN pg_namespace space ON space.oid = own.relnamespace
JOIN pg_class root ON root.oid = coalesce(pg_partition_root(own.oid), own.oid)
WHERE own.relkind IN ('r', 'm') AND nspname !~ '^pg_' AND nspname <> 'information_schema' ORDER BY 2
"""

# What a concurrent reindex leaves when it is cut short. Every write would go on paying for it.
_LEFTOVERS = r"""
SELECT indexrelid::regclass::text FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
WHERE indrelid IN (%(table)s, (SELECT reltoastrelid FROM pg_class WHERE oid = %(table)s))
  AND NOT indisvalid AND relname ~ '_cc(new|old)\d*$' AND pg_has_role(relowner, 'USAGE')
  AND has_schema_privilege(relnamespace, 'USAGE')
  AND NOT EXISTS (SELECT FROM pg_stat_progress_create_index WHERE relid = %(table)s)
"""
_SIZE = "SELECT pg_total_relation_size(%s::oid)"


def _pack(db: Any, table: int, name: str, *, full: bool) -> None:
    for (index,) in db.execute(_LEFTOVERS, {"table": table}).fetchall():
        db.execute(f"DROP INDEX CONCURRENTLY IF EXISTS {index}")
    db.execute(f"VACUUM ({'FULL, ' if full else ''}ANALYZE) {name}")
    if not full:  # which builds its indexes anew already
        db.execute(f"REINDEX TABLE CONCURRENTLY {name}")


def run(settings: dict[str, Any], site: Site) -> None:
    wanted, full, problems = set(settings.get("tables", [])), settings["full"], []
    with open_postgresql(site, settings.get("connection")) as database:
        db = database.connection
        wait_for_turn(db, site, to_dump=False)
        tables = db.execute(_TABLES).fetchall()
        known = {name for _, _, names, _ in tables for name in names}
        if missing := sorted(wanted - known):
            raise Unknown("table", missing[0], known)
        tables = [table for table in tables if not wanted or wanted.intersection(table[2])]
        # Everyone queues behind a full pack that waits for its lock, so that one gives up soon.
        db.execute(f"SET lock_timeout = '{'10s' if full else '5min'}'")
        db.add_notice_handler(lambda notice: site.say(notice.message_primary))
        for table, name, _, is_owned in tables:
            if not is_owned:
                problems.append(f"{name} was not packed: the connection's user does not own it")
                continue
            try:
                before = db.execute(_SIZE, [table]).fetchone()[0] or 0
                _pack(db, table, name, full=full)
                site.say(f"{name}: {before:,} bytes before, {db.execute(_SIZE, [table]).fetchone()[0] or 0:,} after.")
            except database.error as error:
                if db.closed:
                    raise
                problems.append(f"{name} was not packed: {' '.join(str(error).split())}")
    site.facts["rows"] = len(tables) - len(problems)
    if problems:
        raise Refused(*problems)
