"""The notes and tasks of accounts, for steps that write them outside a batch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from typing import Any

from qjs_contracts.refusal import Refused
from qjs_executor.databases import Database, open_database
from qjs_executor.site import Site


class AccountRecords:
    """Every write goes into the caller's transaction on `database`. Names are those under `accounts`, in lower case."""

    def __init__(self, site: Site, accounts: dict[str, Any], database: Database) -> None:
        self._site, self.accounts, self.database = site, accounts, database
        self._columns: dict[str, dict[str, tuple[str, str]]] = {}
        self._tables: dict[str, str] = {}
        self._selectors: dict[str, tuple[str, dict[str, Any]]] = {}
        if "schema" in accounts:
            path = f"{database.quoted(accounts['schema'])}, public"
            database.connection.execute("SELECT set_config('search_path', %s, false)", [path])

    def columns(self, table: str) -> dict[str, tuple[str, str]]:
        """Each column's quoted name and its type."""
        if table not in self._columns:
            rows = self.database.connection.execute(
                """SELECT attrelid::regclass::text, lower(attname), quote_ident(attname), format_type(atttypid, -1)
                   FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid
                   WHERE lower(relname) = %s AND pg_table_is_visible(attrelid) AND attnum > 0 AND NOT attisdropped
                     AND relkind IN ('r', 'p', 'v', 'm', 'f') AND relnamespace <> 'pg_catalog'::regnamespace ORDER BY attnum""",
                [table],
            ).fetchall()
            if not rows:
                raise Refused(f'the firm\'s database has no table "{table}"')
            self._tables[table], self._columns[table] = rows[0][0], {row[1]: row[2:] for row in rows}
        return self._columns[table]

    def table(self, name: str) -> str:
        self.columns(name)
        return self._tables[name]

    def column(self, table: str, name: str) -> tuple[str, str]:
        if name not in self.columns(table):
            raise Refused(f'the table {table} has no column "{name}"')
        return self.columns(table)[name]

    def key_of(self, table: str) -> str:
        return str(self.accounts.get("keys", {}).get(table, self.accounts["key"]))

    def primary_key(self, table: str) -> list[str]:
        """Its quoted columns; none if it has no such key."""
        query = """SELECT quote_ident(attname) FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
                   WHERE indrelid = %s::regclass AND indisprimary ORDER BY attnum"""
        return [row[0] for row in self.database.connection.execute(query, [self.table(table)])]

    def selector(self, table: str) -> tuple[str, dict[str, Any]]:
        """The table's entry under `selectors`, as a condition on the alias `t`, and its named values."""
        if table not in self.accounts.get("selectors", {}):
            return "true", {}
        if table not in self._selectors:
            from qjs_executor.row_selectors import compile_selector

            self._selectors[table] = compile_selector(self, table, self._site.now().replace(tzinfo=None))
        return self._selectors[table]

    def kept_in(self, section: str) -> dict[str, Any]:
        if section not in self.accounts:
            raise Refused(f"accounts.{section} does not say where {section} are kept")
        return dict(self.accounts[section])

    def existing(self, keys: Sequence[str]) -> set[str]:
        table = self.accounts["table"]
        key, kind = self.column(table, self.key_of(table))
        if kind in ("integer", "bigint", "smallint", "numeric"):
            keys, kind = [one for one in keys if one.isascii() and one.isdigit() and len(one) < 19], "bigint"
        found = f"SELECT {key}::text FROM {self.table(table)} WHERE {key} = ANY (%s::text[]::{kind}[])"
        return {row[0] for row in self.database.connection.execute(found, [list(keys)])}

    def _insert(self, section: str, values: dict[str, Sequence[Any]], keys: Sequence[str]) -> None:
        kept = self.kept_in(section)
        table = kept["table"]
        also = {name: [self._site.value(expression)] * len(keys) for name, expression in kept.get("also", {}).items()}
        values = {self.key_of(table): keys, **also, **values}
        columns = [self.column(table, name) for name in values]
        arrays = ", ".join(f"%s::text[]::{kind}[]" for _, kind in columns)
        self.database.connection.execute(
            f"INSERT INTO {self.table(table)} ({', '.join(name for name, _ in columns)}) SELECT * FROM unnest({arrays})",
            [[None if one is None else str(one) for one in column] for column in values.values()],
        )

    def add_notes(self, notes: Sequence[tuple[str, str]]) -> None:
        """Each is an account and a text."""
        kept = self.kept_in("notes")
        dates = {kept["date"]: [self._site.now().replace(tzinfo=None)] * len(notes)} if "date" in kept else {}
        self._insert("notes", {kept["text"]: [text for _, text in notes], **dates}, [key for key, _ in notes])

    def add_tasks(self, tasks: Sequence[tuple[str, str, date]]) -> None:
        """Each is an account, a code and a due date."""
        kept = self.kept_in("tasks")
        still_open = False if self.column(kept["table"], kept["done"])[1] == "boolean" else None
        values: dict[str, Sequence[Any]] = {
            kept["code"]: [code for _, code, _ in tasks],
            kept["due"]: [due for _, _, due in tasks],
            kept["done"]: [still_open] * len(tasks),
        }
        self._insert("tasks", values, [key for key, _, _ in tasks])


def _accounts(site: Site) -> dict[str, Any]:
    if (accounts := site.defined("accounts")) is None:
        raise Refused("nothing says where the firm keeps its accounts. Define that under accounts, and apply it")
    return dict(accounts)


@contextmanager
def open_postgresql(site: Site, name: str | None) -> Iterator[Database]:
    """With no name, the database of the accounts."""
    name = name or _accounts(site)["connection"]
    with open_database(site, name) as database:
        if database.dialect != "postgresql":
            raise Refused(f'the connection "{name}" is {database.dialect}, and this step needs PostgreSQL')
        yield database


@contextmanager
def open_accounts(site: Site) -> Iterator[AccountRecords]:
    accounts = _accounts(site)
    with open_postgresql(site, accounts["connection"]) as database:
        yield AccountRecords(site, accounts, database)
