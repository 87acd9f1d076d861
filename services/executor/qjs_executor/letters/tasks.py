"""The firm's side of a batch: its open tasks, their completion, and the review tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import psycopg

from qjs_executor.account_records import AccountRecords
from qjs_executor.databases import is_about_a_row
from qjs_executor.letters.fields import Row
from qjs_executor.site import Site

Entry = dict[str, Any]
"""What became of one task, as the history keeps it."""


@dataclass(frozen=True)
class Task:
    id: str
    account: str
    code: str


class Tasks:
    def __init__(self, site: Site, records: AccountRecords) -> None:
        self._site, self._records, self._db = site, records, records.database.connection
        kept = records.kept_in("tasks")
        self.table: str = kept["table"]
        self._from = f"{records.table(self.table)} t"
        self._key, self._key_kind = records.column(self.table, records.key_of(self.table))
        self._code = f"upper(rtrim(t.{records.column(self.table, kept['code'])[0]}::text))"
        self._due = records.column(self.table, kept["due"])[0]
        self._done, done_kind = records.column(self.table, kept["done"])
        self._is_logical = done_kind == "boolean"
        self._is_open = f"t.{self._done} IS {'NOT true' if self._is_logical else 'NULL'}"
        # With no primary key a task is known by its content, so identical tasks get one letter between them.
        identity = ", ".join(f"t.{name}" for name in records.primary_key(self.table)) or "t.*"
        self._id = f"md5(row(t.{self._key}, {self._code}, {identity})::text)"
        self._of_accounts = f"t.{self._key} = ANY (%s::text[]::{self._key_kind}[]) AND {self._is_open}"

    def take_turn(self, codes: Sequence[str]) -> None:
        """Until the connection closes, no other batch works on these codes."""
        for code in sorted(codes):
            lock = [f"qjs documents {code}"]
            if not self._db.execute("SELECT pg_try_advisory_lock(hashtextextended(%s, 0))", lock).fetchone()[0]:
                self._site.say(f"Waiting for another batch of {code}.")
                self._db.execute("SELECT pg_advisory_lock(hashtextextended(%s, 0))", lock)

    def due(self, codes: Sequence[str], days_ahead: int) -> list[Task]:
        query = f"""SELECT {self._id}, rtrim(t.{self._key}::text), {self._code} FROM {self._from}
                    WHERE {self._code} = ANY (%s) AND {self._is_open} AND t.{self._key} IS NOT NULL
                      AND (t.{self._due} IS NULL OR t.{self._due}::date <= %s) ORDER BY t.{self._key}, 3, t.{self._due}, 1"""
        last_day = self._site.now().date() + timedelta(days=days_ahead)
        return list(dict.fromkeys(Task(*row) for row in self._db.execute(query, [list(codes), last_day])))

    def rows(self, tasks: Sequence[Task]) -> dict[str, Row]:
        """Of those that are still open."""
        columns = self._records.columns(self.table)
        names = ", ".join(f"t.{name}" for name, _ in columns.values()).replace("%", "%%")
        query = f"SELECT {self._id}, {names} FROM {self._from} WHERE {self._of_accounts} AND {self._id} = ANY (%s)"
        found = self._db.execute(query, [[task.account for task in tasks], [task.id for task in tasks]])
        return {own: Row(self.table, dict(zip(columns, fields, strict=True))) for own, *fields in found}

    def _note(self, notes: list[tuple[str, str]]) -> None:
        if notes and "notes" in self._records.accounts:
            self._records.add_notes(notes)

    def _complete(self, entries: Sequence[Entry]) -> set[str]:
        done = True if self._is_logical else self._site.now().replace(tzinfo=None)
        query = f"UPDATE {self._from} SET {self._done} = %s WHERE {self._of_accounts} AND {self._id} = ANY (%s)"
        wanted = [[one["ourfile"] for one in entries], [one["task"] for one in entries]]
        locking = f"SELECT {self._id} FROM {self._from} WHERE {self._of_accounts} AND {self._id} = ANY (%s) FOR UPDATE"
        still_open = {row[0] for row in self._db.execute(locking, wanted)}
        self._db.execute(query, [done, *wanted])
        self._note(
            [
                (one["ourfile"], f"Documents made for {one['taskcode']}: {', '.join(one['doc_codes'])}")
                for one in entries
                if one["task"] in still_open
            ]
        )
        return still_open

    def complete(self, entries: Sequence[Entry]) -> tuple[set[str], dict[str, str]]:
        """In the caller's transaction. Returns the tasks that this completed, and the cause for each that it cannot."""
        try:
            with self._db.transaction():
                return self._complete(entries), {}
        except psycopg.Error as error:
            if not is_about_a_row(error.sqlstate):
                raise
            if len(entries) == 1:
                return set(), {entries[0]["task"]: error.diag.message_primary or str(error)}
        first, second = self.complete(entries[: len(entries) // 2]), self.complete(entries[len(entries) // 2 :])
        return first[0] | second[0], first[1] | second[1]

    def ask_for_review(self, entries: Sequence[Entry], today: date) -> None:
        """An account that has such a task open gets no second one."""
        has_one = f"SELECT FROM {self._from} WHERE {self._of_accounts} AND {self._code} = upper(%s)"
        for entry in entries:
            account, code = entry["ourfile"], entry["taskerror"]
            try:
                with self._db.transaction():
                    if not self._db.execute(has_one, [[account], code]).rowcount:
                        self._records.add_tasks([(account, code, today)])
                        self._note([(account, f"No documents for {entry['taskcode']}: {entry['error_det']}")])
            except psycopg.Error as error:
                if not is_about_a_row(error.sqlstate):
                    raise
                self._site.say(f"{account}: it could not be given the task {code}: {error.diag.message_primary}")
                entry["taskerror"] = None
