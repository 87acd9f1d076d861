import re
from html import unescape

from qjs_console.forecast.summary import Summary
from qjs_console.pages.rendering import _sentence
from tests.console.test_forecast import foresee
from tests.support.people import visitor_of


async def where(visitor, address):
    response = await visitor.get(address)
    return response.headers.get("location", response.status_code)


async def test_jobs_and_rules_have_one_editor_each(office):
    boss = await visitor_of(office, "boss", "admin")
    assert await where(boss, "/setup/job") == "/jobs/+new"
    assert await where(boss, "/setup/job?name=a b") == "/jobs/a%20b/edit"
    assert await where(boss, "/setup/rule") == "/rules/edit"
    assert await where(boss, "/setup/rule?name=a%26b") == "/rules/edit?name=a%26b"


async def test_the_log_links_to_a_renamed_job_and_to_the_runs_of_a_deleted_one(office):
    await office.hire()
    await office.apply({"old name": {}, "gone": {}})
    await office.apply({"new name": {"renamed_from": "old name"}})
    await office.ask("DELETE", "jobs/gone")
    reader = await visitor_of(office, "reader", "viewer")
    links = set(re.findall(r'href="(/jobs/[^"]+)"', (await reader.get("/log")).text))
    assert {link: await where(reader, unescape(link)) for link in links} == {
        "/jobs/old%20name": "/jobs/new%20name",
        "/jobs/new%20name": 200,
        "/jobs/gone": "/runs?job=gone",
    }
    assert await where(reader, "/runs?job=gone") == 200
    assert await where(reader, "/jobs/never") == 404
    assert await where(await visitor_of(office, "clerk", "user"), "/jobs/old%20name") == 403


async def test_a_new_connection_asks_first_for_what_every_server_needs(office):
    text = (await (await visitor_of(office, "boss", "admin")).get("/setup/connection")).text
    plain, folded = (re.findall(r'<label for="[^"]+">([^<]+)<', part) for part in text.split("More settings")[:2])
    assert plain == ["Name", "URL", "User", "Password", "From"]
    assert {"TLS", "CA file", "Max MB"} <= set(folded)


async def test_the_forecast_calls_a_persons_computer_what_the_run_does(office):
    await office.hire()
    await office.apply({"mine": {"run_local_ok": True}})
    await office.post("jobs/mine/here", {"host": "laptop", "pid": 1})
    await office.tick()
    await office.sql("UPDATE run SET status = 'SPAWNED', claimed_at = qjs_now()")
    assert [row.machine for row in Summary(await foresee(office)).rows] == ["admin@laptop"]


def test_a_sentence_keeps_the_case_of_a_name_that_begins_it():
    said = ["it failed. Twice", "vm/1 has 4 slots", "pay-1.csv was rejected", None]
    assert [_sentence(one) for one in said] == ["It failed. Twice", *said[1:3], ""]
