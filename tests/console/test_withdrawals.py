"""Taking back definitions that came together."""

LOAD = {"load": {"file": "in/{dtos(date())}.csv", "format": "claims", "connection": "db", "table": "claim"}}
TOGETHER = {
    "jobs": {"fetch": {}, "load": {"steps": [LOAD], "run_if_done": ["fetch"]}},
    "formats": {"claims": {"uploads": {"job": "load"}}},
    "connections": {"db": {"url": "sqlite:///srv/firm.db"}},
    "folders": {"in": "/srv/in", "out": "/srv/out"},
}


async def add(office):
    await office.apply(**TOGETHER)
    keys = [(section[:-1], name) for section, named in TOGETHER.items() for name in named]
    return [{"kind": kind} | await office.get(f"definitions/{kind}/{name}") for kind, name in keys]


async def withdraw(office, entries, **options):
    answer = await office.post("withdrawals", {"entries": entries, **options})
    return {one["name"]: one["kept_because"] for one in answer["entries"] if one["kept_because"]}, answer["running"]


async def test_what_was_changed_stays_with_all_that_it_needs_and_nothing_else(office):
    entries = await add(office)
    await office.apply({"load": TOGETHER["jobs"]["load"] | {"description": "Mine now"}})
    kept, _ = await withdraw(office, entries)
    assert kept.pop("fetch").startswith("it is a parent of load")
    assert kept == {"load": "admin has changed it"} | dict.fromkeys(("claims", "db", "in"), "it is used by load")
    assert (await office.call("GET", "definitions/folder/out")).status_code == 404
    assert len(await office.get("jobs")) == 2
    assert await office.events("JobDeleted") == []


async def test_those_that_name_each_other_go_together_once_none_is_running(office, hand):
    entries = await add(office)
    await office.post("selection/deactivate", {"jobs": ["load"]})
    assert await withdraw(office, entries, dry_run=True) == ({}, [])
    await office.request("fetch")
    await office.tick()
    await hand.claim()
    assert await withdraw(office, entries) == ({}, ["fetch"])
    await hand.finish("fetch")
    assert await withdraw(office, entries) == ({}, [])
    assert (await office.call("GET", "definitions")).text == "settings:\n  zone: UTC\njobs: {}\n"
