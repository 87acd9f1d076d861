"""Checking one file and applying it, inside a transaction."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from qjs_contracts.advisory_locks import Advisory
from qjs_contracts.refusal import Refused, did_you_mean
from qjs_executor.databases import Database
from qjs_executor.loading.checks import Checks
from qjs_executor.loading.columns import Column, Headings, name_for, named, plain, under_format
from qjs_executor.loading.conventions import Conventions
from qjs_executor.loading.problems import Problems, Rejected
from qjs_executor.loading.readers.rows import Batch
from qjs_executor.loading.refusals import refusal_of_the_rows
from qjs_executor.loading.source import Source
from qjs_executor.loading.stage import Stage
from qjs_executor.loading.tables import Table
from qjs_executor.loading.values import Values

_MOST_HINTS = 20  # each is a search of all the columns
_REMEMBERED_CELLS, _REMEMBERED_IN_A_COLUMN = 400_000, 8192


@dataclass
class Loaded:
    counts: dict[str, int]
    accounts: list[str]


class Loader:
    """`settings` are the step's on top of its format's."""

    def __init__(self, database: Database, settings: Mapping[str, Any], now: datetime, account: str | None) -> None:
        self._database, self._settings, self._now, self._account = database, settings, now, account
        self._cursor = database.connection.cursor()
        self.table = Table(database, settings["table"])
        if not settings.get("create"):
            self.table.must_exist()
        self.table.must_roll_back()
        self._begin = "BEGIN IMMEDIATE" if database.dialect == "sqlite" else "BEGIN"
        self._staged: list[Column] | None = None
        """The columns of the stage that the last commit has left."""
        if database.dialect == "mariadb":
            # Strict, so that nothing is cut to fit; with hash joins, so that a key needs no index.
            self._cursor.execute(
                """SET sql_mode = concat(@@sql_mode, ',STRICT_ALL_TABLES'), join_cache_level = 4,
                       join_buffer_size = 64 << 20, join_buffer_space_limit = 128 << 20"""
            )
            if not self.table.rows("SELECT get_lock(md5(concat(database(), %s)), 86400)", [self.table.identity])[0][0]:
                raise Refused(f"another load has held {self.table.name} for a day")
        elif database.dialect == "sqlite":
            self._cursor.execute("PRAGMA foreign_keys = ON")
        else:
            ((key,),) = self.table.rows("SELECT hashtext(%s)", [self.table.identity])
            self._begin += f"; SELECT pg_advisory_xact_lock({Advisory.LOAD}, {key:d})"

    @contextmanager
    def transaction(self, *, commits: bool) -> Iterator[None]:
        """Loads of one table take turns, and the table is looked at anew when the turn has come."""
        try:
            self._cursor.execute(self._begin)
            self.table = self.table.anew()
            yield
            self._cursor.execute("COMMIT" if commits else "ROLLBACK")
            if not commits:
                self._staged = None
        except BaseException as error:
            self._staged = None
            with suppress(self._database.error):
                self._cursor.execute("ROLLBACK")
            if isinstance(error, self._database.error) and (words := refusal_of_the_rows(error)):
                raise Rejected(f"the database refused a row: {words}") from None
            raise

    def _source(self, path: Path) -> Source:
        entries = self._settings.get("columns", [])
        if self.table.exists:
            return Source(path, self._settings, under_format(self.table.columns, entries, self.table.name))
        if not entries and self._settings.get("header") is False:
            raise Refused("to create a table from a file with no header, give a format with its columns")
        return Source(path, self._settings, [Column(entry["name"], rules=entry) for entry in entries])

    def _new_columns(self, source: Source) -> list[Column]:
        """Types come from the format, or else from a DBF. All other columns are text, which loses nothing."""
        ignored = set(map(plain, self._settings.get("ignore", [])))
        own = source.grid.columns or [Column(name_for(heading)) for heading in source.headings if heading]
        columns = list({one.name: one for one in own if plain(one.name) not in ignored}.values())
        if entries := self._settings.get("columns"):
            find = Headings(own).find
            columns = [
                Column(entry["name"], entry["type"])
                if "type" in entry
                else replace(find(entry["name"]) or Column(""), name=entry["name"])
                for entry in entries
            ]
        key = [named(columns, name, "the file").name for name in self._settings.get("key", [])]
        return [replace(column, is_key=column.name in key) for column in columns]

    def _placed(self, source: Source, problems: Problems) -> dict[int, Column]:
        """The column for each position in the file's rows."""
        columns = under_format(self.table.columns, self._settings.get("columns", []), self.table.name)
        ignored, placed = set(map(plain, self._settings.get("ignore", []))), dict[int, Column]()
        headings, present = Headings(columns), set[str]()
        for position, heading in enumerate(source.headings):
            if not heading or plain(heading) in ignored:
                continue
            if (column := headings.find(heading)) and column.name in present:
                problems.add(source.header_row, heading, "", f"is a second heading for {column.name}")
            elif column:
                placed[position] = column
                present.add(column.name)
            elif "*" not in ignored:
                near = did_you_mean(heading, (one.name for one in columns)) if problems.errors < _MOST_HINTS else ""
                hint = near or " To leave it out, list it under ignore."
                problems.add(source.header_row, heading, "", f"is not a known column.{hint}")
        key = [
            headings.named(name, f"the table {self.table.name}, or its format,")
            for name in self._settings.get("key", [])
        ]
        for column in columns:
            if (column in key or column.rules.get("required")) and column.name not in present:
                problems.add(source.header_row, column.name, "", "the file lacks this column")
        if problems.errors or not placed:
            raise Rejected("" if problems.errors else "the file has none of the columns")
        return placed

    def _key(self, columns: list[Column]) -> list[Column]:
        if given := self._settings.get("key"):
            return [named(columns, name, "the file") for name in given]
        primary = [column for column in self.table.columns if column.is_key]
        key = [column for column in columns if column.is_key]
        if len(key) == len(primary) and key:
            return key
        if self._settings["mode"] not in ("insert_only", "insert_and_update"):
            raise Refused(
                f"the mode {self._settings['mode']} needs key, since the file has no primary key of {self.table.name}"
            )
        return []

    def _checked(
        self, source: Source, placed: dict[int, Column], key: list[Column], problems: Problems
    ) -> Iterator[Batch]:
        conventions, today = Conventions(source.batches()), self._now.date()
        remembered = min(_REMEMBERED_CELLS // len(placed), _REMEMBERED_IN_A_COLUMN)
        readers = {
            at: Values(column, at, conventions, self._settings, self._now, remembered) for at, column in placed.items()
        }
        checks = {
            at: [
                Checks(
                    readers[at], column.rules | ({"required": True} if column in key else {}), today, is_warning=False
                ),
                Checks(readers[at], column.rules.get("warn", {}), today, is_warning=True),
            ]
            for at, column in placed.items()
        }
        unnamed = (
            [] if "*" in self._settings.get("ignore", []) else [at for at, one in enumerate(source.headings) if not one]
        )
        for numbers, cells in source.batches(problems):
            values = {at: one.of(numbers, cells[at], problems, typed=source.grid.typed) for at, one in readers.items()}
            for at, own in checks.items():
                for check in own:
                    check.apply(numbers, cells[at], values[at], problems)
            for at in unnamed:
                for number, cell in zip(numbers, cells[at], strict=True):
                    if cell:
                        problems.add(number, f"column {at + 1}", cell, "stands under no heading")
            yield Batch(numbers, list(values.values()))

    def load(self, path: Path, problems: Problems, schema: Path | None) -> Loaded:
        """On MariaDB a missing table is only a temporary one, for a trial: creating it would end the transaction."""
        source = self._source(path)
        if schema and source.type == "xml":
            from qjs_executor.loading.readers.records import check_against

            check_against(schema, path, problems)
            if problems.errors:
                raise Rejected
        is_stand_in = not self.table.exists and self._database.dialect == "mariadb"
        if not self.table.exists:
            self.table.create(self._new_columns(source), temporary=is_stand_in)
        try:
            placed = self._placed(source, problems)
            key = self._key(columns := list(placed.values()))
            stage = Stage(self._database, self.table, columns, key, self._settings["mode"])
            if self._staged != columns:
                stage.create()
            self._staged = columns if self._database.dialect == "postgresql" else None
            stage.fill(self._checked(source, placed, key, problems))
            stage.check(problems)
            if problems.errors:
                raise Rejected
            account = self._account and named(
                self.table.columns, self._account, f"follow_up.account: {self.table.name}"
            )
            accounts = stage.touched(account) if account else []
            return Loaded(stage.apply(), accounts)
        finally:
            if is_stand_in:
                self._cursor.execute(f"DROP TEMPORARY TABLE {self.table.sql}")

    def create_ahead(self, path: Path, problems: Problems, schema: Path | None) -> None:
        """On MariaDB, once the file has passed a trial, so that a rejected one leaves no table."""
        with self.transaction(commits=False):
            self.load(path, problems, schema)
        self.table.create(self._new_columns(self._source(path)))
