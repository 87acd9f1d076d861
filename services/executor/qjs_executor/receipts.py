"""Receipts in a firm's own database. One commits with the work that it stands for, so that work is done once."""

from collections.abc import Iterator, Mapping, Sequence

from qjs_contracts.advisory_locks import Advisory
from qjs_executor.databases import Database

_PAGE = 500
_COLUMNS = """(
    scope varchar(190) NOT NULL, item varchar(190) NOT NULL, detail {text}, taken_at timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP,
    PRIMARY KEY (scope, item))"""


class Receipts:
    """Make it before the transaction begins: it creates its table on first use. Scopes and items are short, like digests."""

    def __init__(self, database: Database, scope: str) -> None:
        self._cursor, self._scope = database.connection.cursor(), scope
        self._mark = "?" if database.dialect == "sqlite" else "%s"
        self._again = (
            "ON DUPLICATE KEY UPDATE item = item" if database.dialect == "mariadb" else "ON CONFLICT DO NOTHING"
        )
        self._table = "qjs.receipt" if database.dialect == "postgresql" else "qjs_receipt"
        if database.dialect == "postgresql":
            with database.connection.transaction():
                self._cursor.execute(f"SELECT pg_advisory_xact_lock({Advisory.FIRM_SCHEMA})")
                if self._cursor.execute("SELECT to_regnamespace('qjs')").fetchone()[0] is None:
                    self._cursor.execute("CREATE SCHEMA qjs")
                if self._cursor.execute("SELECT to_regclass('qjs.receipt')").fetchone()[0] is None:
                    self._cursor.execute(f"CREATE TABLE qjs.receipt {_COLUMNS.format(text='text')}")
        else:
            options = "COLLATE utf8mb4_bin" if database.dialect == "mariadb" else ""
            self._cursor.execute(f"CREATE TABLE IF NOT EXISTS qjs_receipt {_COLUMNS.format(text='longtext')} {options}")

    def _among(self, items: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
        """A WHERE clause for each page of them, with its values."""
        for start in range(0, len(items), _PAGE):
            page = items[start : start + _PAGE]
            yield (
                f"WHERE scope = {self._mark} AND item IN ({', '.join([self._mark] * len(page))})",
                [self._scope, *page],
            )

    def held(self, items: Sequence[str]) -> dict[str, str | None]:
        """Those of these items that have a receipt, each with its detail."""
        found: dict[str, str | None] = {}
        for where, values in self._among(items):
            self._cursor.execute(f"SELECT item, detail FROM {self._table} {where}", values)
            found.update(self._cursor.fetchall())
        return found

    def take(self, items: Mapping[str, str | None], *, shared: bool = False) -> None:
        """In the caller's transaction, which fails if another has taken one of them meanwhile, unless they are `shared`."""
        rows, marks = [(self._scope, *one) for one in items.items()], f"({', '.join([self._mark] * 3)})"
        for start in range(0, len(rows), _PAGE):
            page = rows[start : start + _PAGE]
            self._cursor.execute(
                f"INSERT INTO {self._table} (scope, item, detail) VALUES {', '.join([marks] * len(page))} {self._again * shared}",
                [value for row in page for value in row],
            )

    def all(self) -> dict[str, str | None]:
        self._cursor.execute(f"SELECT item, detail FROM {self._table} WHERE scope = {self._mark}", [self._scope])
        return dict(self._cursor.fetchall())

    def amend(self, item: str, detail: str) -> None:
        self._cursor.execute(
            f"UPDATE {self._table} SET detail = {self._mark} WHERE scope = {self._mark} AND item = {self._mark}",
            [detail, self._scope, item],
        )

    def forget(self, items: Sequence[str]) -> None:
        for where, values in self._among(items):
            self._cursor.execute(f"DELETE FROM {self._table} {where}", values)

    def forget_all(self) -> None:
        self._cursor.execute(f"DELETE FROM {self._table} WHERE scope = {self._mark}", [self._scope])
