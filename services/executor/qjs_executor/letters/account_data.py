"""Reading the rows that a chunk of letters needs, one query a table."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from psycopg import ClientCursor

from qjs_contracts.refusal import Refused
from qjs_executor.account_records import AccountRecords
from qjs_executor.letters.fields import Row


class AccountData:
    """A table is read when the first account asks for it."""

    def __init__(self, records: AccountRecords, accounts: Sequence[str]) -> None:
        self._records, self._accounts = records, list(accounts)
        self._read: dict[tuple[str, bool], dict[str, list[Row]]] = {}

    def rows(self, table: str, account: str, *, selected: bool = False) -> list[Row]:
        if (table, selected) not in self._read:
            records, found = self._records, defaultdict[str, list[Row]](list)
            columns, (key, kind) = records.columns(table), records.column(table, records.key_of(table))
            names = ", ".join(f"t.{name}" for name, _ in columns.values()).replace("%", "%%")
            order = ", ".join(f"t.{name}" for name in records.primary_key(table)) or "t.ctid"
            selector, values = records.selector(table) if selected else ("true", {})
            query = f"""SELECT rtrim(t.{key}::text), {names} FROM {records.table(table)} t
                        WHERE t.{key} = ANY (%(accounts)s::text[]::{kind}[]) AND {selector} ORDER BY {order}"""
            cursor: ClientCursor[Any] = ClientCursor(records.database.connection)
            for own, *fields in cursor.execute(query, values | {"accounts": self._accounts}):
                found[own].append(Row(table, dict(zip(columns, fields, strict=True))))
            self._read[table, selected] = found
        return self._read[table, selected][account]

    def row(self, table: str, account: str) -> Row:
        rows = self.rows(table, account, selected=True)
        if len(rows) > 1:
            raise Refused(f"it has {len(rows)} rows in {table}. Say which one is meant under accounts.selectors")
        return rows[0] if rows else Row(table, dict.fromkeys(self._records.columns(table)), exists=False)

    def state(self, field: str, account: str) -> str:
        table, _, column = field.partition(".")
        return str(self.row(table, account).field(column) or "").strip().upper()
