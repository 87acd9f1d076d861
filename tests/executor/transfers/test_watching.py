import pytest

from qjs_contracts.watches import still_dealt_with
from qjs_executor.transfers.local_files import entry_of, settled
from tests.support.servers import until
from tests.support.trees import plant, tree

QUICK = {"files": "ours/*.csv", "settle": "200ms", "every": "200ms"}


@pytest.fixture
def watching(firm, ours, tmp_path):
    """Defines the test's job, and gives a function that waits for its finished runs."""

    def define(**job):
        firm.apply({tmp_path.name: job})
        return finished

    def finished(count):
        def runs():
            found = [run for run in firm.get("runs", job=tmp_path.name) if run["finished_at"]]
            return len(found) >= count and found[::-1]

        return until(runs)

    yield define
    firm.http.delete(f"jobs/{tmp_path.name}")


def test_each_settled_file_gets_one_run_from_two_executors_and_misfits_are_set_aside(firm, ours, watching):
    second = firm.serve("executor", "--machine", "M1", "--slots", "1")
    firm.apply({"neighbour": {"watch": "ours/*.xml", "hold": True}})
    kept = {"a.csv": b"a", "b c.CSV": b"b", "d.csv.part": b"d", "e.xml": b"e"}
    plant(ours, kept | {"stray.doc": b"s"})
    finished = watching(
        watch=QUICK | {"param": "file", "set_aside": "ours/unknown"}, steps=[{"command": ["cat", "${param:file}"]}]
    )
    assert sorted(map(firm.output, finished(2))) == [b"a", b"b"]
    assert tree(ours) == kept | {"unknown/stray.doc": b"s"}
    plant(ours, {"a.csv": b"changed"})
    assert [(run["origin"], firm.output(run)) for run in finished(3)[2:]] == [("watch", b"changed")]
    assert "stray.doc does not fit" in firm.qjs("events")
    second.terminate()


def test_a_watch_keeps_to_pause_and_its_run_sees_no_file_that_came_later(firm, ours, watching, tmp_path):
    firm.qjs("pause")
    try:
        plant(ours, {"a.csv": b"a"})
        finished = watching(watch=QUICK, missed="skip", steps=[{"attach": "ours/*.csv"}])
        until(lambda: [run for run in firm.get("runs", job=tmp_path.name) if run["wait_reason"] == "paused"])
        plant(ours, {"b.csv": b"half"})
    finally:
        firm.qjs("resume")
    seen = [[file["name"] for file in firm.get(f"runs/{run['id']}/files")] for run in finished(2)]
    assert seen == [["a.csv"], ["a.csv", "b.csv"]]


def test_the_files_of_a_failed_run_wait_while_its_job_is_held_and_start_it_on_release(firm, ours, watching, tmp_path):
    plant(ours, {"a.csv": b"a"})
    finished = watching(watch=QUICK, workdir=str(ours), steps=[{"shell": "cat mended; rm a.csv"}])
    assert finished(1)[0]["status"] == "ERROR"
    plant(ours, {"mended": b""})
    firm.qjs("release", tmp_path.name)
    assert [run["status"] for run in finished(2)] == ["ERROR", "SUCCESS"]


def test_more_files_than_the_limit_are_spread_over_runs(firm, ours, watching):
    plant(ours, {"a.csv": b"a", "b.csv": b"b", "c.csv": b"c"})
    finished = watching(watch=QUICK | {"max_files": 2}, steps=[{"attach": "ours/*.csv"}])
    assert [len(firm.get(f"runs/{run['id']}/files")) for run in finished(2)] == [2, 3]


def test_why_names_a_folder_that_cannot_be_watched(firm, ours, watching, tmp_path):
    watching(watch=QUICK | {"files": "ours/share/*.csv"})
    until(lambda: "share: No such file" in firm.get(f"jobs/{tmp_path.name}/why")["sentence"])
    (ours / "share").mkdir()
    until(lambda: "waits for a new file" in firm.get(f"jobs/{tmp_path.name}/why")["sentence"])


def test_a_run_that_took_only_some_of_its_files_is_followed_by_another():
    assert still_dealt_with({"a", "b"}, ["a", "b"], "done", {"b"}) == set()
    assert still_dealt_with({"a", "b"}, ["a", "b"], "done", {"a", "b"}) == {"a", "b"}
    assert still_dealt_with({"a", "b"}, ["a", "b"], "failed", {"b"}) == {"b"}


def test_a_file_that_changes_during_the_wait_has_not_settled(tmp_path):
    plant(tmp_path, {"a": b"a", "b": b"b"})
    before = [entry_of(tmp_path / name) for name in "ab"]
    plant(tmp_path, {"b": b"more"})
    assert settled(before, lambda: [entry_of(tmp_path / name) for name in "ab"], 0.001) == before[:1]
