import sqlite3
from contextlib import closing, contextmanager

import psycopg
import pytest


class Ledger:
    """A database that the installation knows as `db`, with the folder `out`."""

    def __init__(self, firm, dialect, connect, folder, job):
        self.firm, self.dialect, self.connect, self.folder, self.job = firm, dialect, connect, folder, job

    def sql(self, statement, *rows):
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            if rows:
                cursor.executemany(statement if self.dialect == "sqlite" else statement.replace("?", "%s"), rows)
            else:
                cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else None

    def run(self, kind, job=None, **settings):
        return self.firm.run(self.job, {"steps": [{kind: {"connection": "db", **settings}}], **(job or {})})

    def again(self, **request):
        return self.firm.wait_for(self.firm.request(self.job, **request))

    def files(self, run):
        assert run["status"] == "SUCCESS", run["detail"]
        files = self.firm.get(f"runs/{run['id']}/files")
        return {one["name"]: self.firm.http.get(f"runs/{run['id']}/files/{one['id']}").content for one in files}

    def file(self, kind, job=None, **settings):
        (content,) = self.files(self.run(kind, job, **settings)).values()
        return content


@contextmanager
def _database(dialect, request, folder):
    if dialect == "postgresql":
        with request.getfixturevalue("servers").database() as url:
            yield url, lambda: psycopg.connect(url, autocommit=True)
    elif dialect == "mariadb":
        server = request.getfixturevalue("mariadb")
        url, connection = server.new_database()
        with connection:
            yield url, lambda: server.connect(url.rpartition("/")[2])
    else:
        yield f"sqlite://{folder}/firm.db", lambda: sqlite3.connect(folder / "firm.db", isolation_level=None)


@pytest.fixture(params=["postgresql", "mariadb", "sqlite"])
def db(request, firm, tmp_path):
    (folder := tmp_path / "out").mkdir()
    with _database(request.param, request, tmp_path) as (url, connect):
        firm.apply(connections={"db": {"url": url}}, folders={"out": str(folder)})
        ledger = Ledger(firm, request.param, connect, folder, tmp_path.name.strip("_"))
        ledger.sql("create table debt (id varchar(30) primary key, name text, balance decimal(12, 2), opened date)")
        ledger.sql(
            "insert into debt values (?, ?, ?, ?)",
            ("004", "=1+1", "-12.25", "2027-01-31"),
            ("01234", 'Zoë, "Z" <&>', "1500.75", "2026-02-01"),
            ("12345678901234567890", None, None, None),
        )
        yield ledger
