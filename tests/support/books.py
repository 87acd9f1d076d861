"""A firm's own database, with a few accounts."""

from tests.support.servers import script, sql

TABLES = """
DROP SCHEMA IF EXISTS qjs CASCADE; DROP SCHEMA public CASCADE; CREATE SCHEMA public;
CREATE TABLE debt (
    ourfile char(8) PRIMARY KEY, desk varchar(6), balance numeric(12, 2) NOT NULL, touches int NOT NULL DEFAULT 0,
    lwork date, cdate date, CONSTRAINT not_too_often CHECK (touches < 10000));
CREATE TABLE dlegal (ourfile char(8), code char(1), suitdate date, courtdate date, PRIMARY KEY (ourfile, code));
CREATE TABLE dname (ourfile varchar(8), name text);
CREATE TABLE dnote (id serial PRIMARY KEY, ourfile char(8) NOT NULL, ndate date, note text);
CREATE TABLE deadline (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, ourfile char(8), code char(10), duedate date, done boolean);
CREATE INDEX ON dnote (ourfile);
CREATE INDEX ON deadline (ourfile);
"""

ACCOUNTS = {
    "connection": "books",
    "table": "debt",
    "key": "ourfile",
    "selectors": {"dlegal": "dlegal.code = '1'"},
    "notes": {"table": "dnote", "date": "ndate", "text": "note"},
    "tasks": {"table": "deadline", "code": "code", "due": "duedate", "done": "done"},
}


class Books:
    def __init__(self, url):
        self.url = url

    def renew(self, accounts=10):
        """Account n is called 00000n, owes 100 n, and was last worked 10 n days ago."""
        script(self.url, TABLES)
        self.sql(
            """INSERT INTO debt (ourfile, desk, balance, lwork)
               SELECT lpad(n::text, 6, '0'), 'A', 100 * n, current_date - 10 * (n % 1000) FROM generate_series(1, $1) n""",
            accounts,
        )

    def sql(self, statement, *arguments):
        return [tuple(row) for row in sql(self.url, statement, *arguments)]

    def value(self, statement):
        return self.sql(statement)[0][0]

    def everything(self):
        tables = ("debt", "dlegal", "dnote", "deadline")
        return {table: sorted(row for (row,) in self.sql(f"SELECT {table}::text FROM {table}")) for table in tables}
