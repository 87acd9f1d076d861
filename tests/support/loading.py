"""The load step's loader on a real database, without an installation around it."""

import sqlite3
from datetime import UTC, datetime

from qjs_contracts.formats import Format
from qjs_executor.databases import Database
from qjs_executor.loading.loader import Loader
from qjs_executor.loading.problems import Problems, Rejected

NOW = datetime(2027, 6, 1, tzinfo=UTC)


def in_sqlite():
    return Database("sqlite", sqlite3.connect(":memory:", isolation_level=None), sqlite3.Error)


class Dock:
    def __init__(self, database, folder):
        self.database, self.folder = database, folder

    def sql(self, statement):
        cursor = self.database.connection.cursor()
        cursor.execute(statement)
        return [tuple(row) for row in cursor.fetchall()] if cursor.description else None

    def rows(self, table="claim"):
        return [
            tuple(None if one is None else str(one) for one in row)
            for row in self.sql(f"SELECT * FROM {table} ORDER BY 1")
        ]

    def load(self, content, name="claims.csv", *, format=None, account=None, schema=None, **settings):
        """Its counts or, when it is rejected, its problems. With no content, the file is there already."""
        path = self.folder / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        settings = (
            {"table": "claim", "mode": "insert_and_update"} | Format.model_validate(format or {}).stored() | settings
        )
        loader, problems = (
            Loader(self.database, settings, NOW, account),
            Problems(settings.get("accept_warnings", True)),
        )
        try:
            if not loader.table.exists and self.database.dialect == "mariadb":
                loader.create_ahead(path, problems, schema)
            with loader.transaction(commits=True):
                self.loaded = loader.load(path, problems, schema)
        except Rejected as rejection:
            problems.end_with(rejection)
            return list(map(str, problems.listed()))
        self.warnings = list(map(str, problems.listed()))
        return self.loaded.counts
