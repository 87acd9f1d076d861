"""A table of the firm's database: what its columns hold, and creating it."""

import re
from collections.abc import Sequence
from typing import Any

from qjs_contracts.refusal import Refused, no_such
from qjs_executor.databases import Database
from qjs_executor.loading.columns import Column

# Each lists schema and name: first the tables that a name alone reaches.
_TABLES = {
    "postgresql": """SELECT nspname, relname, pg_table_is_visible(c.oid) FROM pg_class c
        JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p', 'v', 'f') AND nspname !~ '^(pg_|information_schema)'""",
    "mariadb": "SELECT table_schema, table_name, table_schema = database() FROM information_schema.tables",
    "sqlite": "SELECT 'main', name, 1 FROM sqlite_master WHERE type IN ('table', 'view')",
}
# Each gives name, type, NOT NULL, default, and whether it is in the primary key.
_COLUMNS = {
    "postgresql": """SELECT attname,
            CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) WHEN 'b' THEN format_type(atttypid, atttypmod) ELSE '?' END,
            attnotnull,
            CASE attidentity WHEN '' THEN pg_get_expr(adbin, adrelid)
                ELSE 'nextval(' || quote_literal(pg_get_serial_sequence(attrelid::regclass::text, attname)) || ')' END,
            EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indisprimary AND attnum = ANY (indkey))
        FROM pg_attribute JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        WHERE attrelid = to_regclass(quote_ident(%s) || '.' || quote_ident(%s)) AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
        ORDER BY attnum""",
    "mariadb": """SELECT column_name, column_type, is_nullable = 'NO', IF(extra = 'auto_increment', 'NULL', column_default),
            column_key = 'PRI'
        FROM information_schema.columns WHERE table_schema = %s AND table_name = %s AND is_generated = 'NEVER'
        ORDER BY ordinal_position""",
    "sqlite": """SELECT name, type, "notnull", iif(pk AND lower(type) = 'integer', 'NULL', dflt_value), pk > 0
        FROM pragma_table_info(?2, ?1)""",
}
_KINDS = {
    r"bool(ean)?|tinyint\(1\)": "boolean",
    r"(tiny|small|medium|big)?int(eger|\d)?\b.*": "integer",
    r"(numeric|decimal)\b[^[]*": "decimal",
    r"(real|double|float)\b.*": "float",
    r"date": "date",
    r"timestamp.* with time zone": "instant",
    r"(timestamp|datetime)\b.*": "datetime",
    r"time(\(\d\))?( without time zone)?": "time",
    r"(n?(var)?char|character|bpchar|(tiny|medium|long)?text|clob)\b.*": "text",
}
_BITS = {"tiny": 8, "smal": 16, "medi": 24, "bigi": 64}
_TYPES = {"integer": "bigint", "float": "double precision", "date": "date", "time": "time", "boolean": "boolean"}


def _column(dialect: str, name: str, declared: str, not_null: Any, default: str | None, is_key: Any) -> Column:
    declared = declared.lower()
    kind = next(
        (kind for shape, kind in _KINDS.items() if re.fullmatch(shape, declared) and "[" not in declared), "other"
    )
    sizes = [int(size) for size in re.findall(r"-?\d+", declared)]
    limits: dict[str, Any] = {}
    if kind == "text" and sizes:
        limits = {"length": sizes[0]}
    elif kind == "decimal" and sizes:
        scale = sizes[1] if len(sizes) > 1 else 0
        limits = {"digits": sizes[0] - scale, "scale": scale}
    elif kind == "integer":
        span = 2 ** (64 if dialect == "sqlite" else _BITS.get(declared[:4], 32))
        limits = {"bounds": (0, span - 1) if "unsigned" in declared else (-span // 2, span // 2 - 1)}
    holds_text = kind == "text" or dialect == "sqlite"
    return Column(
        name,
        kind,
        declared=declared,
        not_null=bool(not_null),
        default=default,
        is_key=bool(is_key),
        holds_text=holds_text,
        **limits,
    )


class Table:
    """Its name matches in any letter case."""

    def __init__(self, database: Database, name: str) -> None:
        self._database, self.name = database, name
        schema, _, table = name.rpartition(".")
        self._near = [
            (own_schema, own)
            for own_schema, own, is_visible in self.rows(_TABLES[database.dialect])
            if (own_schema.casefold() == schema.casefold() if schema else is_visible)
        ]
        alike = [one for one in self._near if one[1].casefold() == table.casefold()]
        found = min(alike, key=lambda one: one[1] != table, default=None)
        self.exists = self._was_found = bool(found)
        self._parts: Sequence[str] = found or (self._near[0][0] if schema and self._near else schema, table.lower())
        self.sql = ".".join(database.quoted(part) for part in self._parts if part)
        self.columns = self._described() if found else []

    def _described(self) -> list[Column]:
        dialect = self._database.dialect
        return [_column(dialect, *row) for row in self.rows(_COLUMNS[dialect], self._parts)]

    def anew(self) -> "Table":
        """As it is now. Only one that has not been found, or has gone, is searched for among all the tables."""
        if self._was_found and (columns := self._described()):
            self.columns = columns
            return self
        return Table(self._database, self.name)

    def rows(self, statement: str, *values: Any) -> list[Any]:
        cursor = self._database.connection.cursor()
        cursor.execute(statement, *values)
        return list(cursor.fetchall())

    def must_exist(self) -> None:
        if not self.exists:
            raise Refused(no_such("table", self.name, (name for _, name in self._near)))

    def must_roll_back(self) -> None:
        if self._database.dialect == "mariadb":
            sql = """SELECT engine FROM information_schema.tables JOIN information_schema.engines USING (engine)
                     WHERE table_schema = %s AND table_name = %s AND transactions = 'NO'"""
            for (engine,) in self.rows(sql, self._parts):
                raise Refused(f"{self.name} is a {engine} table, where half a load could not be undone. Use InnoDB")

    @property
    def identity(self) -> str:
        """The same however the name was written, and after the database is restored under another."""
        if self._database.dialect == "postgresql":
            return f"{self._parts[0] or self.rows('SELECT current_schema()')[0][0]}.{self._parts[1]}"
        is_foreign = self._database.dialect == "mariadb" and self._parts[0] not in (
            "",
            self.rows("SELECT database()")[0][0],
        )
        return ".".join(self._parts) if is_foreign else self._parts[1]

    def _declared(self, column: Column) -> str:
        is_mariadb = self._database.dialect == "mariadb"
        if column.kind == "text":
            length = column.length or (190 if is_mariadb and column.is_key else None)
            return f"varchar({length})" if length else "longtext" if is_mariadb else "text"
        if column.kind == "decimal":
            if column.digits is not None:
                return f"numeric({column.digits + (column.scale or 0)}, {column.scale or 0})"
            return "numeric(38, 10)" if is_mariadb else "numeric"
        return _TYPES.get(column.kind, "datetime(6)" if is_mariadb else "timestamp")

    def create(self, columns: list[Column], *, temporary: bool = False) -> None:
        quoted = self._database.quoted
        parts = [f"{quoted(column.name)} {self._declared(column)}" for column in columns]
        if key := [quoted(column.name) for column in columns if column.is_key]:
            parts.append(f"PRIMARY KEY ({', '.join(key)})")
        options = "ENGINE InnoDB CHARACTER SET utf8mb4" if self._database.dialect == "mariadb" else ""
        statement = f"CREATE {'TEMPORARY ' * temporary}TABLE {self.sql} ({', '.join(parts)}) {options}"
        self._database.connection.cursor().execute(statement)
        shapes = ((one.name, self._declared(one), False, None, one.is_key) for one in columns)
        self.columns = [_column(self._database.dialect, *shape) for shape in shapes]
