"""Applying definitions among many jobs costs what the files hold, and delays no job."""

import asyncio
import gc
import json

from qjs_console.bulk import in_bulk
from qjs_console.definitions import apply, export, warnings
from qjs_console.definitions.present import read_present
from qjs_contracts import refusal
from qjs_contracts.definition_files import read_definition_files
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
