"""What a machine's credential is good for, and what it is not."""

import asyncio
import json
import re
import zlib
from base64 import b64encode

import pytest

from qjs_contracts.console_address import GATEWAY, check_way
from qjs_contracts.refusal import Refused
from qjs_executor.console_store import TurnedDown
from qjs_infra.watch_marks import Mark
from tests.support.office import TOKEN

REPORT = {"report": {"connection": "books", "query": "select 1"}}
LOAD = {"connection": "books", "table": "claim", "file": "inbox/*.csv"}
CONNECTIONS = {
    name: {"url": f"postgresql://app:${{secret:{name}}}@127.0.0.1:1/{name}"} for name in ("books", "payroll")
}


async def credential(office, machine):
    return (await office.post(f"machines/{machine}/credentials"))["token"]


@pytest.fixture
async def branch(office):
    """An executor of M1 that goes through the console."""
    for name in ("books", "payroll", "own"):
        await office.ask("PUT", f"secrets/{name}", {"value": f"the {name} password"})
    await office.apply(connections=CONNECTIONS, folders={"inbox": "/srv/inbox", "wages": "/srv/wages"})
    return await office.hire(token=await credential(office, "M1"))


async def start(office, hand, name, *steps, request=None, **job):
    """Returns a function that makes calls as that run's step would."""
    await office.apply({name: {"steps": list(steps), **job}})
    run = await office.request(name, **request or {})
    await office.tick()
    assert await hand.claim() == [name]

    async def call(called, /, **arguments):
        answer = await hand.store.call(run, 1, called, arguments)
        return answer.get("refusal") or answer["result"]

    call.run = run
    return call


async def test_a_machines_token_opens_no_route_of_the_api_and_a_persons_none_of_the_gateway(office):
    token, paths = await credential(office, "M1"), (await office.http.get("openapi.json")).json()["paths"]
    routes = [(path, method) for path in paths for method in paths[path] if "security" in paths[path][method]]
    assert len(routes) > 80
    for path, method in routes:
        address = re.sub(r"\{\w+}", "1", path.removeprefix("/api/v1/"))
        assert (await office.call(method, address, token=token)).status_code == 401, path
    assert (await office.call("GET", f"http://console{GATEWAY}/machine", token=TOKEN)).status_code == 401
    assert await office.through_console(token).machine() == "M1"
    assert token not in str(await office.sql("SELECT * FROM credential")) + str(await office.get("events"))


async def test_a_machine_gets_only_its_own_runs_with_their_own_secrets(office, branch):
    other = await office.hire("M2", token=await credential(office, "M2"))
    await office.apply(
        {
            "ours": {"env": {"A": "${secret:own}"}},
            "theirs": {"machine": "M2", "steps": [REPORT], "env": {"A": "${secret:payroll}"}},
        }
    )
    theirs, _ = await office.request("theirs"), await office.request("ours")
    await office.tick()
    assert (await branch.claim(), await other.claim()) == (["ours"], ["theirs"])
    assert branch.running["ours"]["secrets"] == {"own": "the own password"}

    assert await branch.store.call(theirs, 1, "site.connection", {"name": "books"}) == {
        "refusal": "the run is no longer under way"
    }
    await branch.store.exchange([{"run": theirs, "attempt": 1, "needs_turn": False}], [], [], [], None)
    branch.store.identity = other.store.identity
    with pytest.raises(TurnedDown, match="no executor with this credential"):
        await branch.store.exchange([], [], [], [], [])
    assert await office.story("theirs") == ["SPAWNED"]


async def test_a_run_gets_only_the_definitions_that_its_pinned_steps_use(office, branch):
    call = await start(office, branch, "claims", {"load": LOAD})
    await office.apply({"claims": {"steps": [{"load": LOAD | {"connection": "payroll", "file": "wages/*"}}]}})
    assert (await call("site.connection", name="BOOKS"))["secrets"] == ["the books password"]
    assert await call("definitions.defined", section="folders", name=None) == {"inbox": {"path": "/srv/inbox"}}
    assert await call("definitions.zone") == "UTC"
    for name, arguments in [
        ("site.connection", {"name": "payroll"}),
        ("definitions.defined", {"section": "connections", "name": None}),
        ("definitions.defined", {"section": "connections", "name": "books"}),
        ("definitions.defined", {"section": "webhooks", "name": None}),
        ("definitions.defined", {"section": "accounts", "name": None}),
        ("definitions.settings", {"step": 2}),
        ("site.remember", {"key": "watch", "value": {}}),
        ("site.mail", {"mails": [], "kind": "notice"}),
        ("site.follow_batch", {"step": 1}),
        ("loads.request_job", {"name": "claims", "file": "a", "key": "k", "since": call.run}),
        ("loads.fire_trigger", {"step": 1, "key": "k", "since": 0, "trigger": "SYSTEM.PAID", "accounts": []}),
        ("loads.batch_news", {"step": 1}),
        ("documents.unsettled", {"codes": ["JUDG"]}),
        ("upkeep.archive_mail", {"days": 0, "unread": True, "most": 9}),
    ]:
        assert "definition does not use" in await call(name, **arguments), name
    for name in ("site.execute", "site.keep_path", "caller.carry_out", "os.getcwd"):
        assert await call(name) == f'no call is called "{name}"'


async def test_what_a_step_uses_through_a_named_entry_or_a_parameter_is_granted(office, branch):
    reports = {name: {"connection": name, "query": "select 1"} for name in CONNECTIONS}
    await office.apply(reports=reports)
    step, request = {"report": {"saved": "${param:which}"}}, {"params": {"which": "payroll"}, "steps": ["2"]}
    call = await start(office, branch, "saved", REPORT, step, params={"which": "books"}, request=request)
    assert (await call("site.connection", name="payroll"))["connection"]["password"] == "the payroll password"
    assert "does not use" in await call("site.connection", name="books")
    assert "does not use" in await call("definitions.defined", section="reports", name="books")

    call = await start(office, branch, "dated", {"attach": "wages/{dtos(date())}.txt"})
    assert list(await call("definitions.defined", section="folders", name=None)) == ["wages"]
    call = await start(office, branch, "either", {"attach": "/srv/{iif(day(date()) = 1, 'wages', 'inbox')}/a.txt"})
    assert sorted(await call("definitions.defined", section="folders", name=None)) == ["inbox", "wages"]


async def test_a_step_never_has_the_secrets_behind_an_access_token(office, branch):
    oauth = {"token_url": "http://127.0.0.1:1/token", "client_id": "us", "client_secret": "${secret:own}"}
    await office.apply(connections={"api": {"url": "http://127.0.0.1:1", "oauth": oauth}})
    call = await start(office, branch, "ping", {"http": {"connection": "api"}})
    answer = await call("site.connection", name="api")
    assert (answer["connection"]["oauth"], "own password" in str(answer)) == (True, False)


async def test_files_travel_with_a_call_and_belong_to_their_run(office, branch, tmp_path):
    await office.apply(settings={"max_file_mb": 3})
    first, second = [await start(office, branch, name, REPORT) for name in ("first", "second")]
    (source := tmp_path / "a.bin").write_bytes(content := bytes(range(256)) * 10_000)
    number = await first("site.keep", path=str(source), name="a.bin", role="attachment")
    assert await first("site.fetch_file", file_id=number, path=str(tmp_path / "back")) is None
    assert (tmp_path / "back").read_bytes() == content
    assert "no file of this run" in await second("site.fetch_file", file_id=number, path=str(tmp_path / "other"))
    assert "does not use" in await first(
        "site.keep", path=str(source), name="b", role="private", record=["account", "1"]
    )
    assert "gone cannot be read" in await first("site.keep", path=str(tmp_path / "gone"), name="gone", role="private")

    async def without_files(name, /, **arguments):
        address = f"{branch.store.identity}/runs/{first.run}/1/calls"
        head = {"call": name, "arguments": arguments, "files": {}}
        return (await branch.store._http.post(address, content=json.dumps(head) + "\n")).content

    assert b"did not come with the call" in await without_files("site.keep", path=str(source), name="c", role="private")
    assert (await without_files("site.fetch_file", file_id=number, path=str(tmp_path / "other"))).endswith(content)
    assert not (tmp_path / "other").exists()
    source.write_bytes(content * 2)
    assert "larger than settings.max_file_mb" in await first(
        "site.keep", path=str(source), name="a.bin", role="private"
    )


async def test_a_batch_scans_what_the_definition_says(office, branch):
    await office.apply({"scan": {}})
    steps = [{"qfilestep": {"filter": "debt.balance > 5"}}]
    await office.sql("UPDATE revision SET work = :steps", steps=json.dumps(steps))
    run = await office.request("scan")
    await office.tick()
    await branch.claim()
    assert "refusal" in await branch.store.call(run, 1, "site.follow_batch", {"step": 1, "scan": {"filter": ".t."}})
    assert (await branch.store.call(run, 1, "site.follow_batch", {"step": 1}))["result"]["status"] == "opening"
    assert await office.sql("SELECT frozen -> 'scan', load FROM batch") == [(steps[0]["qfilestep"], None)]


async def test_a_batch_of_documents_is_open_only_to_the_run_that_has_it(office, branch):
    groups = {name: {"tasks": {f"{name}1": "inbox/a.docx"}} for name in ("SUIT", "LIEN")}
    await office.apply(task_groups=groups)
    suit, lien = [await start(office, branch, name, {"documents": {"tasks": name}}) for name in groups]
    about = {"state": None, "descr": "", "folder": None, "printer": None, "user": "clerk"}
    batch = (await suit("documents.begin", code="SUIT", **about))["id"]
    for name, arguments in [
        ("groups", {"wanted": "SUIT"}),
        ("unfinished", {"code": "SUIT", "state": None}),
        ("unsettled", {"codes": ["SUIT1"]}),
        ("fetch_filed", {"batch": batch, "after": 0, "folder": "x"}),
        ("file", {"batch": batch, "entries": []}),
        ("end", {"batch": batch}),
    ]:
        assert "does not use" in await lien(f"documents.{name}", **arguments), name
    assert (await suit("documents.end", batch=batch))["id"] == batch


async def test_a_machine_starts_only_the_jobs_whose_folders_it_watches(office, branch):
    watch = {"files": "inbox/*.csv", "param": "file"}
    await office.apply({"ours": {"watch": watch, "params": {"to": "a"}}, "theirs": {"watch": watch, "machine": "M2"}})
    (watched,) = await branch.store.watched("M2")
    assert (watched.name, list(watched.folders)) == ("ours", ["inbox"])
    request = {"watched": {"folder": "/srv/inbox", "pattern": "*.csv", "files": ["a.csv"]}, "params": {"file": "a.csv"}}
    mark, theirs = await branch.store.read_mark(watched.id), Mark((await office.job("theirs"))["id"], {}, False, None)
    for which, asked in [
        (theirs, request),
        (mark, request | {"params": {"to": "b"}}),
        (mark, request | {"steps": [1]}),
    ]:
        with pytest.raises(TurnedDown):
            await branch.store.write_mark(which, {"seen": ["a"]}, asked)
    assert [await branch.store.write_mark(mark, {"seen": ["a"]}, request) for _ in range(2)] == [True, False]
    assert [(run["job"], run["params"]) for run in await office.get("runs")] == [("ours", {"file": "a.csv"})]


async def test_a_malformed_result_or_output_is_refused_and_much_output_arrives_whole(office, branch):
    run = (await start(office, branch, "talk", {"command": ["true"]})).run
    whose = {"run": run, "attempt": 1}
    deflated = b64encode(zlib.compress(b"ab")).decode()
    chunk = whose | {"start": 0, "size": 2, "past_cap": False, "keep_from": 0, "deflated": deflated}
    for results, chunks in [
        ([whose | {"needs_turn": False, "steps": [{"step": "one"}]}], []),
        ([whose | {"needs_turn": False, "cause": "whim", "error": {"description": ""}}], []),
        ([], [chunk | {"size": 1}]),
        ([], [chunk | {"deflated": "AAAA"}]),
    ]:
        with pytest.raises(TurnedDown):
            await branch.store.exchange(results, [], chunks, [], None)
    await branch.finish("talk", chunks=[chunk | {"start": 2 * number} for number in range(50)])
    assert (await office.call("GET", f"runs/{run}/output")).content == b"ab" * 50


async def test_a_waiting_executor_is_woken_by_a_due_run_and_by_an_order(office, branch):
    due, ordered = asyncio.Event(), asyncio.Event()

    async def on_due():
        due.set()

    listening = asyncio.create_task(branch.store.listen(on_due, ordered.set))
    async with asyncio.timeout(15):  # less than the time after which a poll ends by itself
        await ordered.wait()
        ordered.clear()
        await office.apply({"soon": {}})
        run = await office.request("soon")
        await office.tick()
        await due.wait()
        await branch.claim()
        assert not ordered.is_set()
        await office.post(f"runs/{run}/terminate")
        await ordered.wait()
    listening.cancel()


async def test_a_revoked_credential_is_shut_out_and_its_run_keeps_its_locks_until_its_lease_ends(office, branch):
    await start(office, branch, "long", {"command": ["true"]})
    newer = await credential(office, "m1")
    assert (await office.call("DELETE", "machines/M2/credentials")).status_code == 404
    await office.ask("DELETE", "machines/m1/credentials", number=1)
    assert (await branch.store.renew(), branch.store.shut_out.is_set()) == (None, True)
    assert await office.through_console(newer).machine() == "M1"
    listed = await office.get("credentials")
    assert [(bool(one["used_at"]), bool(one["revoked_at"])) for one in listed] == [(True, True), (False, False)]
    await office.wait(20)
    assert await office.story("long") == ["SPAWNED"]
    await office.wait(20)
    assert await office.story("long") == ["ERROR lost"]


async def test_slots_are_set_up_to_the_cap_and_kept_until_another_number_is_started_with(office):
    async def set_slots(target, slots):
        return (await office.call("PUT", "executors/slots", {"target": target, "slots": slots})).text

    await office.apply(machines={"M1": {"cap": 8}})
    first, _ = await office.hire(slots=2), await office.hire(slots=3)
    await office.sql("UPDATE process SET name = 'M1/2' WHERE slots = 3")  # both are in this one process
    assert "has the executors M1/1 and M1/2" in await set_slots("M1", 3)
    assert "9 slots, and its cap is 8" in await set_slots("M1/1", 6)
    assert "1 to 1,024" in await set_slots("M1/1", 0)
    assert "M1/1 has 5 slots" in await set_slots("m1/1", 5)
    assert ((await first.store.renew()).slots, (await office.get("machines"))[0]["slots"]) == (5, 8)
    for started_with, expected in [(2, 5), (1, 1), (2, 2)]:
        await first.store.leave()
        first = await office.hire(slots=started_with)
        assert (await first.store.renew()).slots == expected


def test_plain_http_will_do_only_on_loopback_or_on_a_network_that_is_called_private():
    for url in ("http://127.0.0.1:8710", "http://localhost", "http://[::1]:1/qjs", "https://scheduler.example"):
        check_way(url, network_is_private=False)
    check_way("http://scheduler.example", network_is_private=True)
    for url in ("http://scheduler.example", "HTTP://192.0.2.1", "http://127.0.0.1.example"):
        with pytest.raises(Refused, match="plain HTTP"):
            check_way(url, network_is_private=False)
    for url in ("scheduler:8710", "https://", "https://a:x", "https://a\nQJS_X=1", "http://localhost@a.example"):
        with pytest.raises(Refused, match="must be like"):
            check_way(url, network_is_private=True)
