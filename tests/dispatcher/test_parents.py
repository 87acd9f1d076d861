from qjs_dispatcher.prune import prune_uneventful
from tests.support.office import on

DOWNLOAD = {"schedule": {"daily": "05:00"}}
IMPORT = {"schedule": {"daily": "06:00"}, "run_if_done": "download"}


async def night(office, hand, day, failing=()):
    started = []
    for clock in ("05:00", "06:00"):
        await office.wait_until(on(clock, day))
        started += await office.work(hand, failing=failing)
    return started


async def test_when_todays_download_fails_yesterdays_never_feeds_the_import(office, hand):
    await office.apply({"download": DOWNLOAD, "import": IMPORT})
    assert await night(office, hand, 1) == ["download", "import"]
    assert await night(office, hand, 2, failing=["download"]) == ["download"]
    why = await office.why("import")
    assert 'its parent "download" failed (run 3, due 2027-03-02 05:00:00 UTC)' in why["sentence"]
    assert why["fix"] == "qjs why download"
    assert (await office.why("download"))["fix"] == "qjs run download --release"
    await office.request("download")
    assert await office.work(hand) == ["download", "import"]


async def test_a_child_that_still_waits_at_its_next_time_is_skipped_with_a_notice(office, hand):
    await office.apply({"download": DOWNLOAD, "import": IMPORT | {"missed": "all"}})
    await night(office, hand, 1, failing=["download"])
    await night(office, hand, 2)
    assert await office.story("import") == ["SKIPPED dependency", "WAITING parent"]
    await office.notify()
    assert "import was skipped" in [mail["subject"] for mail in await office.get("inbox")]


async def test_a_child_due_with_its_parent_waits_for_that_very_run(office, hand):
    fillers = {f"filler{n}": DOWNLOAD | {"machine": "M2"} for n in range(450)}
    await office.apply(
        {"import": IMPORT | DOWNLOAD | {"run_order": 1}, "download": DOWNLOAD | {"run_order": 99}} | fillers
    )
    for day in (1, 2):
        assert await night(office, hand, day) == ["download", "import"]


async def test_a_parent_that_was_inactive_at_its_time_is_not_done(office, hand):
    await office.apply({"download": DOWNLOAD, "import": IMPORT})
    await night(office, hand, 1)
    await office.apply({"download": DOWNLOAD | {"active": False}})
    await office.wait_until(on("05:30", 2))
    await office.apply({"download": DOWNLOAD})
    await office.wait_until(on("06:00", 2))
    assert await office.work(hand) == []
    assert "was inactive at 2027-03-02 05:00" in (await office.why("import"))["sentence"]


async def test_a_failure_reaches_through_a_parent_that_has_no_schedule(office, hand):
    await office.apply(
        {"download": DOWNLOAD, "unzip": {"run_if_done": "download"}, "import": IMPORT | {"run_if_done": "unzip"}}
    )
    assert await night(office, hand, 1) == ["download", "unzip", "import"]
    assert await night(office, hand, 2, failing=["download"]) == ["download"]
    await office.request("download")
    assert await office.work(hand) == ["download", "unzip", "import"]


async def test_a_job_with_no_schedule_starts_once_each_parent_has_succeeded_anew(office, hand):
    await office.apply({"a": {}, "b": {"on_failure": "continue"}, "both": {"run_if_done": ["a", "b"]}})

    async def run(name, failing=()):
        await office.request(name)
        return (await office.work(hand, failing=failing))[1:]

    assert [await run("a"), await run("a"), await run("b")] == [[], [], ["both"]]
    assert [await run("b"), await run("b", failing=["b"]), await run("a"), await run("b")] == [[], [], [], ["both"]]
    assert "waiting for a and b to succeed anew" in (await office.why("both"))["sentence"]


async def test_a_parents_old_success_does_not_count_once_it_is_due_again(office, hand):
    parent = DOWNLOAD | {"on_failure": "continue"}
    await office.apply({"a": parent, "b": parent, "both": {"run_if_done": ["a", "b"]}})
    await night(office, hand, 1, failing=["b"])
    await office.wait_until(on("05:00", 2))
    await hand.claim()
    await hand.finish("b")
    assert await office.work(hand) == []
    await hand.finish("a")
    assert await office.work(hand) == ["both"]


async def test_a_run_of_an_inactive_parent_serves_its_child_once(office, hand):
    await office.apply({"download": DOWNLOAD | {"active": False}, "import": IMPORT})
    await office.request("download")
    assert [await night(office, hand, day) for day in (1, 2)] == [["download", "import"], []]


async def test_a_run_of_only_some_steps_lets_no_dependant_go(office, hand):
    steps = {"steps": [{"command": "date"}] * 2}
    await office.apply({"download": DOWNLOAD | steps, "import": IMPORT, "unzip": {"run_if_done": "download"}})
    await night(office, hand, 1, failing=["download"])
    await office.request("download", steps=["2"])
    assert await office.work(hand) == ["download"]
    await office.request("download", resume=True)
    assert sorted(await office.work(hand)) == ["download", "import", "unzip"]


async def test_pruning_leaves_the_skipped_times_that_hold_a_child_back(office, hand):
    await office.apply({"download": DOWNLOAD | {"history": "notable"}, "import": IMPORT})
    await night(office, hand, 1)
    await office.post("jobs/download/hold")
    await night(office, hand, 2)
    await office.request("download")
    await office.work(hand, failing=["download"])
    await office.sql("UPDATE event SET unpublished = false, unnoticed = false")
    await prune_uneventful(office.engine)
    await office.post("scheduler/reset")
    assert await office.work(hand) == []


async def test_a_held_child_records_the_start_it_missed_and_release_does_not_fire_it(office, hand):
    await office.apply({"download": DOWNLOAD, "import": {"run_if_done": "download", "hold": True}})
    await night(office, hand, 1)
    await office.post("jobs/import/release")
    assert await office.work(hand) == []
    assert await office.story("import") == ["SKIPPED held"]


async def test_a_request_keeps_to_parents_unless_told_otherwise(office, hand):
    await office.apply({"download": DOWNLOAD, "import": IMPORT})
    await office.request("import")
    assert await office.work(hand) == []
    await office.request("import", ignore_parents=True)
    assert await office.work(hand) == ["import"]
    assert await office.story("import") == ["WAITING parent", "SUCCESS"]


async def test_a_child_goes_once_the_request_that_it_waited_for_is_cancelled(office, hand):
    await office.apply({"download": DOWNLOAD, "import": IMPORT})
    await night(office, hand, 1)
    for name in ("download", "import"):
        await office.request(name)
        await office.wait(1)
    assert (await office.story("import"))[-1] == "WAITING parent"
    (unwanted,) = await office.get("runs", status="DUE")
    await office.post(f"runs/{unwanted['id']}/terminate")
    assert await office.work(hand) == ["import"]
