"""A file of many columns, and a folder of many files, cost no more for each than a few do."""

import errno
import struct
import sys
from pathlib import Path

import pytest

from qjs_executor.folders import Folders
from qjs_executor.loading import inbox
from qjs_executor.loading.digests import Digests
from qjs_executor.loading.inbox import Incoming, memo_of
from qjs_executor.queries.results import Reader
from tests.support.loading import Dock, in_sqlite


def wide(folder, columns):
    dock = Dock(in_sqlite(), folder)
    dock.sql(f"CREATE TABLE claim (id int PRIMARY KEY, {', '.join(f'field_{n} text' for n in range(columns))})")
    return dock


def file_of(columns, rows, value="x", heading="Field"):
    header = ",".join(["Id", *(f"{heading} {n}" for n in range(columns))])
    return header + "\n" + "".join(f"{row}{f',{value}' * columns}\n" for row in range(rows))


def calls_in(work):
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        work()
    finally:
        sys.setprofile(None)
    return calls


def test_ten_times_the_columns_take_ten_times_the_calls(tmp_path):
    def calls(columns):
        dock = wide(tmp_path, columns)
        counted = calls_in(lambda: dock.load(file_of(columns, 128)))
        assert len(dock.rows()) == 128
        return counted

    assert calls(500) < 12 * calls(50)


def test_a_table_of_more_than_a_thousand_columns_is_updated_in_sqlite(tmp_path):
    dock = wide(tmp_path, 1100)
    dock.load(file_of(1100, 2))
    counts = dock.load(file_of(1100, 2).removesuffix("x\n") + "y\n")
    assert (counts["updated"], counts["unchanged"], dock.rows()[1][-1]) == (1, 1, "y")


def test_of_many_unknown_headings_only_the_first_get_a_guess(tmp_path):
    problems = wide(tmp_path, 60).load(file_of(60, 1, heading="Feld"))
    assert (len(problems), sum("Did you mean" in one for one in problems)) == (60, 20)


def test_a_wide_query_comes_in_pages_of_fewer_rows(tmp_path):
    (dock := wide(tmp_path, 999)).load(file_of(999, 250))
    with Reader(dock.database).query("SELECT * FROM claim", {}) as result:
        assert list(map(len, result.pages)) == [100, 100, 50]


def test_finding_files_follows_the_path_of_the_folder_and_not_of_each(tmp_path, monkeypatch):
    for number in range(50):
        (tmp_path / f"{number}.csv").touch()
    resolved = []
    monkeypatch.setattr(Path, "resolve", lambda path: resolved.append(path) or path)
    assert len(Folders({"in": {"path": str(tmp_path)}}).find("in/*.csv")) == 50
    assert set(resolved) == {tmp_path}


def test_a_tables_memo_file_is_found_without_listing_its_folder(tmp_path, monkeypatch):
    for name, kind in (("plain", b"C"), ("noted", b"M")):
        (tmp_path / f"{name}.dbf").write_bytes(struct.pack("<8xH22x11sc20xc", 65, b"NOTE", kind, b"\r"))
    (tmp_path / "noted.FPT").touch()
    with monkeypatch.context() as patched:
        patched.delattr(Path, "iterdir")
        assert [memo_of(tmp_path / f"{name}.dbf") for name in ("plain", "noted")] == [None, tmp_path / "noted.FPT"]


@pytest.mark.parametrize("is_near", [True, False])
def test_a_file_is_copied_to_its_archive_only_where_it_cannot_be_renamed(tmp_path, monkeypatch, is_near):
    def too_far(*_):
        raise OSError(errno.EXDEV, "another file system")

    (path := tmp_path / "a.csv").write_text("id")
    before, archived = path.stat().st_ino, tmp_path / "done/a.csv"
    if not is_near:
        monkeypatch.setattr(Path, "rename", too_far)
    Incoming(path, Digests()).move_to(archived.parent)
    assert (path.exists(), archived.read_text(), archived.stat().st_ino == before) == (False, "id", is_near)


def test_a_file_that_replaces_a_loaded_one_while_that_is_written_to_the_disk_is_not_archived(tmp_path, monkeypatch):
    (path := tmp_path / "a.csv").write_text("loaded")
    (later := tmp_path / "a.part").write_text("not loaded yet")
    monkeypatch.setattr(inbox, "sync_to_disk", lambda _: later.exists() and later.replace(path))
    Incoming(path, Digests()).move_to(tmp_path / "done")
    assert (path.exists(), list((tmp_path / "done").iterdir())) == (True, [])
