"""A watch that has more files than one run takes."""

import asyncio
from pathlib import Path

import pytest

from qjs_executor.transfers import watching
from tests.support.trees import plant


@pytest.fixture
async def look(office, hand, tmp_path):
    """One pass of a watcher that lists its folder once an hour. Gives the files of the runs that could then start."""
    plant(tmp_path, {f"{number}.csv": b"" for number in range(5)})
    watch = {"files": "in/*.csv", "param": "file", "settle": "0s", "every": "1h"}
    await office.apply({"print": {"watch": watch}}, folders={"in": str(tmp_path)})
    own = watching.Watcher(hand.store, "M1")

    async def look(watcher=own):
        before = asyncio.all_tasks()
        await watcher.look_around()
        await asyncio.gather(*asyncio.all_tasks() - before)
        await office.work(hand)
        return [Path(run["params"]["file"]).stem for run in await office.runs("print")]

    return look


async def test_a_backlog_is_worked_off_from_one_listing_without_the_files_that_have_changed(look, tmp_path):
    assert await look() == ["0"]
    (tmp_path / "1.csv").unlink()
    plant(tmp_path, {"3.csv": b"half", "unlisted.csv": b""})
    assert [await look() for _ in range(3)][-1] == ["0", "2", "4"]


async def test_an_old_listing_is_not_used_once_another_executor_has_moved_on(look, hand, tmp_path):
    assert await look() == ["0"]
    assert await look(watching.Watcher(hand.store, "M1")) == ["0", "1"]
    assert await look() == ["0", "1"]
