"""A load without `archive` reads only what is new or has changed."""

import os
import sqlite3
import time
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import pytest

from qjs_contracts.steps.kinds import step_of
from qjs_executor.folders import Folders
from qjs_executor.loading import digests
from qjs_executor.steps import load
from tests.support.loading import NOW
from tests.support.servers import until


class Inbox:
    """Runs the step in this process, on SQLite, an hour after its files were written."""

    def __init__(self, tmp_path, monkeypatch):
        self.folder, self._database, self._runs = tmp_path / "in", tmp_path / "books.db", count(1)
        self.folder.mkdir()
        self.later, self._read, digest_of = 3600, [], digests.digest_of
        monkeypatch.setattr(digests, "digest_of", lambda path: self._read.append(path.stem) or digest_of(path))
        monkeypatch.setattr(digests, "time", SimpleNamespace(time_ns=lambda: time.time_ns() + self.later * 10**9))
        monkeypatch.setattr(load.gc, "set_threshold", lambda _: None)
        self.sql("CREATE TABLE claim (id int)")

    def sql(self, statement):
        with closing(sqlite3.connect(self._database, isolation_level=None)) as connection:
            return [row[0] for row in connection.execute(statement)]

    def put(self, **ids):
        for name, number in ids.items():
            (self.folder / f"{name}.csv").write_text(f"id\n{number}\n")

    def ids(self):
        return self.sql("SELECT id FROM claim ORDER BY id")

    def run(self, request=None, **settings):
        """Returns the files that it has read."""
        run = next(self._runs)
        site = SimpleNamespace(
            run=run,
            work=run,
            step=1,
            request=request or {},
            facts={},
            say=print,
            now=lambda: NOW,
            file_name=str,
            folders=Folders({"in": {"path": str(self.folder)}}),
            connection=lambda _: {"scheme": "sqlite", "path": str(self._database)},
            call=lambda name, **_: {"loads.job_id": 1, "loads.how_far": "run"}.get(name),
        )
        self._read.clear()
        step = {"load": {"file": "in/*.csv", "connection": "books", "table": "claim", **settings}}
        load.run(step_of(step).in_full()["load"], site)
        return list(self._read)


@pytest.fixture
def inbox(tmp_path, monkeypatch):
    (inbox := Inbox(tmp_path, monkeypatch)).put(a=1, b=2)
    return inbox


def test_only_new_files_are_read_and_those_that_have_gone_are_forgotten(inbox):
    assert (inbox.run(), inbox.run()) == (["a", "b"], [])
    inbox.put(c=3)
    (inbox.folder / "a.csv").unlink()
    assert (inbox.run(), inbox.ids()) == (["c"], [1, 2, 3])
    assert inbox.sql("SELECT count(*) FROM qjs_receipt WHERE scope LIKE 'digests %'") == [2]


def test_a_file_that_is_rewritten_with_its_old_size_and_time_is_loaded(inbox):
    inbox.run()
    before = (path := inbox.folder / "a.csv").stat()
    until(lambda: inbox.put(a=7) or path.stat().st_ctime_ns != before.st_ctime_ns)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (inbox.run(), inbox.ids()) == (["a"], [1, 2, 7])


def test_a_file_is_read_again_until_it_has_been_at_rest(inbox):
    inbox.later = 0
    assert [inbox.run(), inbox.run()] == [["a", "b"]] * 2
    inbox.later = 61
    assert ([inbox.run(), inbox.run()], inbox.ids()) == ([["a", "b"], []], [1, 2])


def test_a_known_file_is_loaded_again_when_someone_asks_or_its_receipt_has_gone(inbox):
    inbox.run()
    inbox.run({"only": "b.csv", "again": True})
    assert (inbox.run(), inbox.ids()) == ([], [1, 2, 2])
    inbox.sql("DELETE FROM qjs_receipt WHERE detail LIKE '%a.csv%'")
    assert (inbox.run(), inbox.ids()) == (["a"], [1, 1, 2, 2])


def test_a_file_that_waited_for_the_next_run_is_loaded_by_it(inbox):
    for loaded in ([1], [1, 2]):
        inbox.run(max_files=1)
        assert inbox.ids() == loaded
