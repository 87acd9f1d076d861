"""Applying definitions among many jobs costs what the files hold, and delays no job."""

import asyncio
import gc
import json
import weakref

import pytest

from qjs_console import bulk
from qjs_console.bulk import in_bulk
from qjs_console.definitions import apply, export, warnings
from qjs_console.definitions.present import read_present
from qjs_contracts import refusal
from qjs_contracts.definition_files import read_definition_files
from qjs_infra import parents
from qjs_infra.database import as_json, fetch_value
from tests.support.office import defined, on
from tests.support.servers import sql


def text_of(jobs):
    return json.dumps({"jobs": defined(jobs)})


async def test_jobs_start_while_an_apply_is_writing_and_go_by_it_only_once_it_is_done(office, hand, monkeypatch):
    await office.apply({"hourly": {"schedule": {"every": "1h"}}})
    draft_jobs, started = apply.draft_jobs, []

    async def meanwhile(*arguments):
        ids = await draft_jobs(*arguments)
        await asyncio.wait_for(office.wait_until(on("01:00")), 30)
        started.extend(await hand.claim())
        await hand.finish("hourly")
        return ids

    monkeypatch.setattr(apply, "draft_jobs", meanwhile)
    await office.apply({"hourly": {"description": "by hand"}, "child": {"run_if_done": "hourly"}})
    assert started == ["hourly"]
    await office.request("hourly")
    assert await office.work(hand) == ["hourly", "child"]
    assert [run["revision"] for run in await office.runs("hourly")] == [1, 2]
    assert (await office.job("hourly"))["revision"] == 2


@pytest.mark.parametrize("fired", [True, False])
async def test_jobs_start_while_a_new_zone_is_worked_in_and_none_is_lost_or_doubled(office, hand, monkeypatch, fired):
    """The change takes effect at 01:10 UTC. Lagos is an hour ahead."""
    times = {"came": "01:00", "overtaken": "02:05", "sooner": "02:30", "twice": ["01:00", "02:00", "03:00"]}
    await office.apply(
        {name: {"schedule": {"daily": time}} for name, time in times.items()}
        | {"hourly": {"schedule": {"every": "1h"}}, "off": {"schedule": {"daily": "02:30"}, "active": False}}
    )
    take_turn = apply.take_turn

    async def meanwhile(db):
        if fired:
            await asyncio.wait_for(office.wait_until(on("01:00")), 30)
            assert sorted(await asyncio.wait_for(office.work(hand), 30)) == ["came", "hourly", "twice"]
        await office.set_clock(on("01:10"))
        await take_turn(db)

    monkeypatch.setattr(apply, "take_turn", meanwhile)
    await office.apply(settings={"zone": "Africa/Lagos"})
    await office.work(hand)
    for clock in ("01:30", "02:00"):
        await office.wait_until(on(clock))
        await office.work(hand)
    ran = await office.sql("SELECT name, due_at, status FROM run JOIN job ON job.id = job_id ORDER BY 1, 2")
    expected = {"came": ["01:00"], "hourly": ["01:00", "02:00"], "sooner": ["01:30"], "twice": ["01:00", "02:00"]}
    assert ran == [(name, on(clock), "SUCCESS") for name, clocks in expected.items() for clock in clocks]
    assert dict(await office.sql("SELECT name, next_run FROM job WHERE name IN ('came', 'overtaken', 'off')")) == {
        "came": on("00:00", day=2),
        "overtaken": on("01:05", day=2),
        "off": None,
    }


async def test_a_clock_that_is_put_back_while_a_new_zone_is_worked_in_loses_no_time(office, monkeypatch):
    await office.set_clock(on("02:00"))
    await office.apply({"report": {"schedule": {"daily": "02:30"}}})
    take_turn = apply.take_turn

    async def meanwhile(db):
        await office.set_clock(on("01:00"))
        await take_turn(db)

    monkeypatch.setattr(apply, "take_turn", meanwhile)
    await office.apply(settings={"zone": "Africa/Lagos"})
    assert await office.sql("SELECT next_run FROM job") == [(on("01:30"),)]


async def test_an_export_has_no_transaction_open_while_it_is_written_out(office, monkeypatch):
    await office.apply({"backup": {}})
    still_open = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state ~ 'in transaction'"
    monkeypatch.setattr(export, "as_yaml", lambda given: f"{[*given['jobs']]} {sql(office.url, still_open)[0][0]}")
    assert (await office.call("GET", "definitions")).text == "['backup'] 0"


async def test_a_new_zone_and_a_changed_job_in_one_file_are_both_listed(office):
    await office.apply({"report": {"schedule": {"daily": "05:00"}}})
    await office.apply({"report": {"schedule": {"daily": "06:00"}}}, settings={"zone": "Asia/Tokyo"})
    job = await office.job("report")
    assert (job["schedule"], job["next_run"][11:16]) == ("every day at 06:00 (Asia/Tokyo)", "21:00")


async def test_a_file_is_checked_against_its_jobs_ancestors_alone_until_it_names_one_that_is_not_there(office):
    line = {"fetch": {}, "load": {"run_if_done": "fetch"}, "alarm": {"run_if_failed": "load"}}
    await office.apply(line | {"backup": {}, "copy": {"run_if_done": "backup"}})
    async with office.console_engine.connect() as db:
        present = await read_present(
            db, office.vault, read_definition_files([("f", text_of({"a": {"run_if_done": "alarm"}}))])
        )
    assert present.jobs.keys() == line.keys()
    assert "a cycle" in (await office.try_apply(text_of({"fetch": {"run_if_done": "alarm"}}))).text
    assert (
        'Did you mean "backup"?' in (await office.try_apply(text_of({"a": {"run_if_done": "bakcup"}}))).json()["detail"]
    )


async def test_the_nearest_machine_is_looked_for_once_however_many_jobs_name_the_wrong_one(office, hand, monkeypatch):
    asked = []
    monkeypatch.setattr(warnings, "did_you_mean", lambda name, _: asked.append(name) or "")
    applied = await office.apply({f"job{n}": {"machine": "M2"} for n in range(5)})
    assert (asked, len(applied["warnings"])) == (["M2"], 1)


def test_the_nearest_of_many_names_is_found_among_the_likeliest(monkeypatch):
    compare, compared = refusal.get_close_matches, []
    monkeypatch.setattr(refusal, "get_close_matches", lambda *given, n: compared.extend(given[1]) or compare(*given, n))
    assert refusal.did_you_mean("imprt-4711", (f"Import-{n}" for n in range(10_000))) == ' Did you mean "Import-4711"?'
    assert len(compared) == 100


def test_full_collections_come_back_once_the_last_bulk_work_is_over():
    usual, first, second = gc.get_threshold(), in_bulk(), in_bulk()
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert gc.get_threshold()[2] > 1000 * usual[2]
    second.__exit__(None, None, None)
    assert gc.get_threshold() == usual


async def test_what_large_work_leaves_in_cycles_is_collected_after_it(monkeypatch):
    monkeypatch.setattr(bulk, "_LARGE", 0)
    monkeypatch.setattr(bulk, "_ANSWERED_WITHIN", 0)
    collected = asyncio.Event()
    with in_bulk():
        left = asyncio.Event()
        left.itself = left
        weakref.finalize(left, collected.set)
        gc.collect()  # it is now old, and no lesser collection would find it
        del left
    await asyncio.wait_for(collected.wait(), 30)


def _links_read(plan):
    own = (
        plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0) if plan.get("Relation Name") == "dependency" else 0
    )
    return own * plan["Actual Loops"] + sum(map(_links_read, plan.get("Plans", ())))


async def test_the_parents_up_a_long_chain_are_found_by_reading_each_link_a_few_times(office):
    await office.apply({f"link{n}": {"run_if_done": [f"link{n - 1}"] if n else []} for n in range(1000)})
    ((tail,),) = await office.sql("SELECT id FROM job WHERE name = 'link999'")
    asked = {"asker": 0, "job_id": tail, "due_at": office.now, "triggered": False}
    async with office.console_engine.connect() as db:
        explain = f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {parents._UNMET}"
        (found,) = await fetch_value(db, explain, asked=as_json([asked]))
    assert 999 <= _links_read(found["Plan"]) < 5000
