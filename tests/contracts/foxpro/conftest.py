import asyncio
from datetime import datetime

import pytest
from sqlalchemy import MetaData, exists, select, text, update

from qjs_contracts.foxpro.compiler import (
    Scope,
    compile_assignment,
    compile_condition,
    compile_expression,
    compile_template,
    json_value,
)
from qjs_contracts.foxpro.syntax import parse, parse_template
from qjs_contracts.refusal import Unknown
from qjs_infra.database import Database

NOW = datetime.fromisoformat("2025-06-18T14:05:09.250")

# The collations and settings are as unlike FoxPro's as can be, so that any reliance on them shows.
SESSION = {"datestyle": "German, DMY", "timezone": "America/Chicago", "idle_in_transaction_session_timeout": "0"}
SET_UP = """
CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TYPE stage AS ENUM ('new', 'legal');
CREATE DOMAIN cents AS bigint;
CREATE TABLE debt (
    id int PRIMARY KEY, ourfile varchar(8) COLLATE "en-x-icu", statid char(6), name text COLLATE any_case,
    balance numeric(8, 2), calls int, rate real, fee cents, lwork date, seen timestamp, paid timestamptz,
    active boolean, stage stage, token uuid, extra jsonb
);
CREATE TABLE deadline (id int, code char(8));
CREATE INDEX ON debt (ourfile);
CREATE INDEX ON debt (statid);
CREATE INDEX ON debt (lwork);
CREATE INDEX ON debt (calls);
INSERT INTO debt VALUES
    (1, '100', 'SUIT', 'Ann Lee', 1250.50, 7, 0.1, 300, '2025-01-10', '2025-01-10 08:30', '2025-01-11 03:00+00',
     true, 'legal', '00000000-0000-0000-0000-00000000000a', '{}'),
    (2, '1001', 'SUITED', 'bob', 0, 0, 2.5, 0, '2025-06-17', '2025-06-17 00:00', NULL, false, 'new', NULL, NULL),
    (4, '100  ', '', '', -3, 2, 0, 1, '2025-06-18', NULL, NULL, true, 'new', NULL, NULL);
INSERT INTO debt (id) VALUES (3);
INSERT INTO deadline VALUES (2, 'CALL')
"""


class Books:
    """Four accounts, of which number 3 is NULL throughout. Nothing done to them is committed."""

    def __init__(self, run, connection):
        self.run, self.connection = run, connection
        tables = MetaData()
        run(connection.run_sync(tables.reflect))
        self.debt, self.deadline = tables.tables["debt"], tables.tables["deadline"]

    def scope(self, exact=True):
        return Scope(NOW, exact, self._column, self._open_task)

    def _column(self, table, name):
        if table not in (None, "debt") or name not in self.debt.c:
            raise Unknown("column", name, self.debt.c.keys())
        return self.debt.c[name]

    def _open_task(self, code):
        return exists().where(self.deadline.c.id == self.debt.c.id, self.deadline.c.code == code)

    def fetch(self, *statements):
        async def fetch():
            try:
                return [await self.connection.execute(statement) for statement in statements][-1].scalars().all()
            finally:
                await self.connection.rollback()

        return self.run(fetch())

    def value(self, expression, account=1, exact=True):
        compiled = compile_expression(parse(expression), self.scope(exact))
        return json_value(compiled.type, *self.fetch(select(compiled.sql).where(self.debt.c.id == account)))

    def matching(self, condition, exact=True):
        """Also checks that the negated condition matches all the other accounts."""
        test = compile_condition(parse(condition), self.scope(exact))
        found, others = (self.fetch(select(self.debt.c.id).where(each)) for each in (test, ~test))
        assert sorted(found + others) == [1, 2, 3, 4]
        return sorted(found)

    def plan(self, condition):
        query = select(self.debt.c.id).where(compile_condition(parse(condition), self.scope()))
        compiled = query.compile(dialect=self.connection.dialect)
        values = tuple(compiled.params[name] for name in compiled.positiontup)

        async def explain():
            await self.connection.execute(text("SET LOCAL enable_seqscan = off"))
            lines = await self.connection.exec_driver_sql(f"EXPLAIN {compiled}", values)
            await self.connection.rollback()
            return "\n".join(lines.scalars())

        return self.run(explain())

    def stored(self, name, expression, account=1):
        column = self.debt.c[name]
        value = compile_assignment(parse(expression), self.scope(), column.type)
        return self.fetch(update(self.debt).where(self.debt.c.id == account).values({name: value}).returning(column))[0]

    def note(self, template, account=1):
        note = compile_template(parse_template(template), self.scope())
        return self.fetch(select(note).where(self.debt.c.id == account))[0]


@pytest.fixture(scope="module")
def books(servers):
    with servers.database() as url, asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        engine = Database(url, "tests", SESSION).engine()
        connection = runner.run(engine.connect().start())
        for statement in SET_UP.split(";"):
            runner.run(connection.exec_driver_sql(statement))
        runner.run(connection.commit())
        yield Books(runner.run, connection)
        runner.run(connection.close())
        runner.run(engine.dispose())
