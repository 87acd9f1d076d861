"""A file's rows in a temporary table, and the few statements that check them there and apply them."""

import re
import select
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

from qjs_executor.databases import Database
from qjs_executor.loading.columns import Column, named
from qjs_executor.loading.problems import MOST_LISTED, Problems, Rejected
from qjs_executor.loading.readers.rows import Batch
from qjs_executor.loading.refusals import refusal_of_the_rows, refused_row
from qjs_executor.loading.tables import Table

_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
_MANY_ROWS = 50_000
_INDEXED = 100


def _escaped(values: Sequence[str]) -> Sequence[str]:
    joined = "".join(values)
    return [one.translate(_ESCAPES) for one in values] if any(mark in joined for mark in "\\\t\n\r") else values


def _any_of(tests: Sequence[str]) -> str:
    """Nested evenly, since SQLite refuses a chain of a thousand."""
    half = len(tests) // 2
    return f"({_any_of(tests[:half])} OR {_any_of(tests[half:])})" if half else f"({tests[0]})"


class Stage:
    """In its statements `s` is the stage and `t` the table."""

    def __init__(self, database: Database, table: Table, columns: list[Column], key: list[Column], mode: str) -> None:
        self._database, self._table, self._columns, self._key = database, table, columns, key
        self._cursor, self._dialect = database.connection.cursor(), database.dialect
        self._inserts = mode.startswith("insert")
        self._change = next((way for way in ("update", "merge", "replace") if way in mode and key), None)
        self._names = {column.name: f"c{number}" for number, column in enumerate(columns)}
        self._has_empty: set[str] = set()
        self.rows = 0
        self._matches = " AND ".join(f"{self._old(one)} = {self._new(one)}" for one in key) or "1 = 0"
        self._beside = f"qjs_stage s LEFT JOIN {table.sql} t ON {self._matches}"
        self._is_new = f"{self._old((key or columns)[0])} IS NULL"

    def create(self) -> None:
        """On PostgreSQL a commit empties it for the next file. Making one costs more than loading a small file."""
        emptied = "ON COMMIT DELETE ROWS" * (self._dialect == "postgresql")
        temporary = {"mariadb": "TEMPORARY TABLE IF EXISTS ", "sqlite": "TABLE IF EXISTS temp."}
        self._run(f"DROP {temporary.get(self._dialect, 'TABLE IF EXISTS pg_temp.')}qjs_stage")
        # The outer join gives the table's types without their NOT NULL.
        shape = ", ".join(f"{self._old(one)} AS {self._names[one.name]}" for one in self._columns)
        self._run(
            f"""CREATE TEMPORARY TABLE qjs_stage {self._index()} {emptied} AS SELECT 2000000000 AS qjs_row, {shape}
                FROM (SELECT 1) one LEFT JOIN {self._table.sql} t ON 1 = 0 LIMIT 0"""
        )

    def _index(self) -> str:
        """MariaDB's UPDATE joins only by an index, and the table may have none for the key."""
        if self._dialect != "mariadb" or not self._key:
            return ""
        is_long = [one.holds_text and (one.length or _INDEXED + 1) > _INDEXED for one in self._key]
        parts = (self._names[one.name] + f"({_INDEXED})" * long for one, long in zip(self._key, is_long, strict=True))
        return f"(INDEX ({', '.join(parts)}))"

    def _run(self, statement: str) -> int:
        self._cursor.execute(statement)
        return int(self._cursor.rowcount)

    def _old(self, column: Column) -> str:
        return f"t.{self._database.quoted(column.name)}"

    def _new(self, column: Column) -> str:
        return f"s.{self._names[column.name]}"

    def fill(self, batches: Iterable[Batch]) -> None:
        (self._copy if self._dialect == "postgresql" else self._insert)(map(self._counted, batches))

    def _counted(self, batch: Batch) -> Batch:
        self.rows += len(batch.numbers)
        self._has_empty.update(one.name for one, own in zip(self._columns, batch.columns, strict=True) if not all(own))
        return batch

    def _insert(self, batches: Iterable[Batch]) -> None:
        marks = ", ".join(["?" if self._dialect == "sqlite" else "%s"] * (len(self._columns) + 1))
        for numbers, values in batches:
            rows = zip(numbers, *([value or None for value in own] for own in values), strict=True)
            self._cursor.executemany(f"INSERT INTO qjs_stage VALUES ({marks})", list(rows))

    def _copy(self, batches: Iterable[Batch]) -> None:
        """One COPY for the file, so that the server takes in a batch while the next is checked."""
        sent, link = list[Sequence[int]](), self._database.connection.pgconn
        try:
            with self._cursor.copy("COPY qjs_stage FROM STDIN (NULL '')") as copy:
                for numbers, values in batches:
                    sent.append(numbers if isinstance(numbers, range) else array("i", numbers))
                    lines = map("\t".join, zip(map(str, numbers), *map(_escaped, values), strict=True))
                    copy.write("\n".join(lines) + "\n")
                    while link.flush():  # or a slow server would leave the whole file in libpq's buffer
                        select.select([], [link.socket], [], 1)
        except self._database.error as error:
            diagnosis: Any = getattr(error, "diag", None)
            if place := re.search(r"qjs_stage, \D+(\d+), \D+ c(\d+)", diagnosis.context or ""):
                row = next(islice(chain.from_iterable(sent), int(place[1]) - 1, None))
                raise Rejected(diagnosis.message_primary, row, self._columns[int(place[2])].name) from None
            raise

    def _found(self, statement: str) -> list[Any]:
        return self._table.rows(f"{statement} ORDER BY s.qjs_row LIMIT {MOST_LISTED}")

    def check(self, problems: Problems) -> None:
        if self._dialect == "postgresql":
            self._run("SET LOCAL jit = off; SET LOCAL work_mem = '64MB'; ANALYZE qjs_stage (qjs_row)")
            if self.rows > _MANY_ROWS:  # the table's statistics may say that it is empty
                self._run("SET LOCAL enable_nestloop = off")
        if self._key:
            self._check_repeats(problems)
        self._check_not_null(problems)
        for column in self._columns:
            for rules, is_warning in ((column.rules, False), (column.rules.get("warn", {}), True)):
                if "lookup" in rules:
                    self._look_up(column, rules["lookup"], problems, is_warning)

    def _check_repeats(self, problems: Problems) -> None:
        key, name = ", ".join(self._names[one.name] for one in self._key), ", ".join(one.name for one in self._key)
        distinct = f"count(DISTINCT {key}) FROM qjs_stage"
        if len(self._key) > 1:
            distinct = f"count(*) FROM (SELECT DISTINCT {key} FROM qjs_stage) s"
        if self._table.rows(f"SELECT {distinct}")[0][0] == self.rows:
            return
        firsts = f"SELECT qjs_row, min(qjs_row) OVER (PARTITION BY {key}) AS first_row, {key} FROM qjs_stage"
        for row, first, *values in self._found(f"SELECT * FROM ({firsts}) s WHERE qjs_row > first_row"):
            if None not in values:
                problems.add(row, name, ", ".join(map(str, values)), f"is the key of row {first} too")

    def _check_not_null(self, problems: Problems) -> None:
        """An empty value is no fault in a row where it leaves the table's value as it is."""
        written = [self._is_new] * self._inserts + [f"NOT {self._is_new}"] * (self._change == "replace")
        for column in self._table.columns:
            if not column.not_null or column.default is not None:
                continue
            if column.name in self._has_empty and written:
                where = f"{self._new(column)} IS NULL AND ({' OR '.join(written)})"
                for (row,) in self._found(f"SELECT s.qjs_row FROM {self._beside} WHERE {where}"):
                    problems.add(row, column.name, "", "is empty")
            elif column.name not in self._names and self._inserts:
                for (row,) in self._found(f"SELECT s.qjs_row FROM {self._beside} WHERE {self._is_new}")[:1]:
                    problems.add(row, column.name, "", "the file lacks this column, and a new row needs it")

    def _look_up(self, column: Column, lookup: Mapping[str, str], problems: Problems, is_warning: bool) -> None:
        (other := Table(self._database, lookup["table"])).must_exist()
        its, own = self._old(named(other.columns, lookup["column"], f"the table {other.name}")), self._new(column)
        # The table's values are made distinct first, or each row would be paired with all that are like it.
        present = f"(SELECT DISTINCT {its} FROM {other.sql} t WHERE {its} IN (SELECT {own} FROM qjs_stage s))"
        missing = f"FROM qjs_stage s LEFT JOIN {present} t ON {its} = {own} WHERE {own} IS NOT NULL AND {its} IS NULL"
        for row, value in self._found(f"SELECT s.qjs_row, {own} {missing}"):
            cause = f"is not in {lookup['table']}.{lookup['column']}"
            problems.add(row, column.name, str(value), cause, is_warning=is_warning)

    def _or_default(self, column: Column) -> str:
        has_default = column.not_null and column.default and column.name in self._has_empty
        return f"coalesce({self._new(column)}, {column.default})" if has_default else self._new(column)

    def _changes(self) -> Iterator[tuple[Column, str]]:
        for column in self._columns:
            if self._change and column not in self._key:
                old, new = self._old(column), self._new(column)
                is_empty = f"{old} IS NULL" + f" OR trim({old}) = ''" * column.holds_text
                ways = {
                    "update": f"coalesce({new}, {old})",
                    "merge": f"CASE WHEN {is_empty} THEN coalesce({new}, {old}) ELSE {old} END",
                    "replace": self._or_default(column),
                }
                yield column, ways[self._change]

    def _differs(self) -> str:
        """Letter case counts, whatever the collation, and so do types that have no equality, such as json."""
        tests = []
        for column, value in self._changes():
            old, as_text = self._old(column), column.holds_text or column.kind == "other"
            if self._dialect == "postgresql":
                tests.append(f"({old}){'::text' * as_text} IS DISTINCT FROM ({value}){'::text' * as_text}")
            elif self._dialect == "mariadb":
                tests.append(f"NOT ({'BINARY ' * as_text}{old} <=> {'BINARY ' * as_text}({value}))")
            else:
                tests.append(f"{old} IS NOT ({value}) COLLATE BINARY")
        return _any_of(tests or ["1 = 0"])

    def touched(self, account: Column) -> list[str]:
        """This column's values in the rows that `apply` is about to add or change."""
        value = self._old(account)
        if account.name in self._names:
            given = self._new(account)
            after = next((one for column, one in self._changes() if column.name == account.name), value)
            value = f"CASE WHEN {self._is_new} THEN {given} ELSE {after} END"
        where = f"(NOT {self._is_new} AND {self._differs()})" + f" OR {self._is_new}" * self._inserts
        found = self._table.rows(f"SELECT DISTINCT {value} FROM {self._beside} WHERE {where}")
        return sorted(str(one).rstrip() for (one,) in found if one is not None)

    def _write(self, present: int, first: int = 0, last: int = 0) -> int:
        """All rows, or those from one number to another. Returns how many were changed."""
        table, quoted, changes = self._table.sql, self._database.quoted, list(self._changes())
        within, changed = f"s.qjs_row BETWEEN {first} AND {last}" if last else "1 = 1", 0
        if present and changes:
            if self._dialect == "mariadb":
                assigned = ", ".join(f"{self._old(column)} = {value}" for column, value in changes)
                update = f"UPDATE {table} t JOIN qjs_stage s ON {self._matches} SET {assigned} WHERE"
            else:
                assigned = ", ".join(f"{quoted(column.name)} = {value}" for column, value in changes)
                update = f"UPDATE {table} AS t SET {assigned} FROM qjs_stage s WHERE {self._matches} AND"
            changed = self._run(f"{update} {within} AND {self._differs()}")
        if self._inserts and self.rows > present:
            names = ", ".join(quoted(column.name) for column in self._columns)
            source = f"qjs_stage s WHERE {within}"
            if present:
                source = f"{self._beside} WHERE {within} AND {self._is_new} ORDER BY s.qjs_row"
            self._run(
                f"INSERT INTO {table} ({names}) SELECT {', '.join(map(self._or_default, self._columns))} FROM {source}"
            )
        if self._dialect == "postgresql":
            self._run("SET CONSTRAINTS ALL IMMEDIATE")
        return changed

    def _write_or_reject(self, present: int) -> int:
        self._run("SAVEPOINT qjs_whole")
        try:
            return self._write(present)
        except self._database.error as error:
            if not (words := refusal_of_the_rows(error)):
                raise
        row = 0
        with suppress(self._database.error):  # SQLite's triggers can end the whole transaction
            self._run("ROLLBACK TO SAVEPOINT qjs_whole")
            ((last,),) = self._table.rows("SELECT max(qjs_row) FROM qjs_stage")
            row = refused_row(self._database, partial(self._write, present), last or 0, words)
        raise Rejected(f"the database refused {'it' if row else 'a row'}: {words}", row)

    def apply(self) -> dict[str, int]:
        table, present = self._table.sql, 0
        if self._key and self._table.rows(f"SELECT 1 FROM {table} LIMIT 1"):
            counting = f"SELECT count(DISTINCT s.qjs_row) FROM qjs_stage s JOIN {table} t ON {self._matches}"
            ((present,),) = self._table.rows(counting)
        changed, inserted = self._write_or_reject(present), self.rows - present if self._inserts else 0
        unchanged = max(present - changed, 0) if self._change else 0
        skipped = self.rows - inserted - (present if self._change else 0)
        return {"read": self.rows, "inserted": inserted, "updated": changed, "unchanged": unchanged, "skipped": skipped}
