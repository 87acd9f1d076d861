import asyncio
import re
from html import unescape

from qjs_infra.document_batches import end_batch
from tests.console.test_access import token_of
from tests.support.office import TOKEN

DOCUMENTS = """
WITH batches AS (
    INSERT INTO document_batch (run_id, code, descr, byuser, pcname, timestart)
    SELECT 1, 'JUDG', '', 'admin', 'M1', now() FROM generate_series(1, 45)
), pdf AS (
    INSERT INTO file (run_id, name, size, made_at, role) VALUES (1, 'a.pdf', 0, now(), 'private') RETURNING id
)
INSERT INTO document (batch_id, task, ourfile, taskcode, doc_codes, files, timestart, timeend, seconds)
SELECT CASE WHEN n <= 22 THEN 2 * n ELSE 1 END, n, n, 'J', '{}', ARRAY[pdf.id], now(), now(), 0
FROM generate_series(1, 140) n, pdf ORDER BY n
"""


async def read(office, address, token=TOKEN):
    response = await office.http.get(f"http://console{address}", headers={"Authorization": f"Bearer {token}"})
    assert response.status_code == 200, (address, response.text)
    return response.text


async def all_pages(office, address, pattern):
    """The numbers that a list has on its pages, taken in turn."""
    text = await read(office, address)
    further = re.search(r'href="(\?[^"]*)">(Older|Next)<', text)
    rest = await all_pages(office, address.partition("?")[0] + unescape(further[1]), pattern) if further else []
    return [*map(int, re.findall(pattern, text)), *rest]


async def test_long_lists_are_paged_with_nothing_left_out_or_repeated(office):
    await office.sql(DOCUMENTS)
    await office.sql(
        "INSERT INTO batch (trigger, frozen, made_at) SELECT 'A.B', '{}', now() FROM generate_series(1, 101)"
    )
    rules = {f"r{n}": {"trigger": "T", "order": n, "actions": [{"note": "x"}]} for n in range(101)}
    await office.apply(rules=rules)
    rows = r'<tr data-key="r?(\d+)"'
    assert await all_pages(office, "/letters", rows) == list(range(45, 0, -1))
    assert await all_pages(office, "/letters?qa=true", rows) == [*range(44, 0, -2), 1]
    assert await all_pages(office, "/letters/1", rows) == list(range(23, 141))
    assert await all_pages(office, "/batches", rows) == list(range(101, 0, -1))
    assert await all_pages(office, "/rules", rows) == list(range(101))
    assert await all_pages(office, "/rules?q=R10", rows) == [10, 100]


async def test_a_viewer_sees_the_pages_and_is_offered_no_action(office):
    viewer = await token_of(office, "auditor", "viewer")
    empty = ["/rules", "/batches", "/letters", "/incoming", "/incoming/fetched", "/reports", "/reports/deliveries"]
    for address in empty:
        assert 'class="empty"' in await read(office, address, viewer)
    await office.sql(DOCUMENTS)
    await office.sql("INSERT INTO batch (trigger, frozen, made_at) VALUES ('A.B', '{}', now())")
    await office.apply(
        connections={"books": {"url": "sqlite:///books.db"}},
        reports={"all": {"connection": "books", "query": "select 1"}},
        rules={"noted": {"trigger": "T", "actions": [{"note": "x"}]}},
    )
    of_rules = ["/rules", "/rules/edit?name=noted", "/rules/fields", "/batches/1"]
    for address in [*of_rules, "/letters/documents/1", "/reports/run?name=all"]:
        assert re.findall('data-do="([^"]*)"', await read(office, address, viewer)) == ["DELETE session"], address
        assert (await read(office, address)).count("data-do=") > 1, address


async def test_a_report_is_refused_before_it_runs_if_it_could_not(office):
    report = {"connection": "books", "query": "select :from_date, :desk", "params": [{"desk": "A"}]}
    await office.apply(connections={"books": {"url": "sqlite:///books.db"}}, reports={"all": report})
    for order, cause in [
        ({}, "needs a range"),
        ({"range": "SOON"}, "not a date range"),
        ({"params": {"dsek": "B"}}, "Did you mean"),
        ({"range": "TODAY"}, "no machine is online"),
    ]:
        assert cause in (await office.call("POST", "reports/all/runs", order)).text
    assert await office.get("runs") == []


async def test_an_ended_batch_of_letters_is_not_added_up_again_and_its_totals_follow_qa(office):
    await office.sql(DOCUMENTS)
    await office.post("documents/23/qa", {"passed": False, "reason": "Torn"})
    async with office.engine.begin() as db:
        await end_batch(db, 1)
    for number, passed in [(23, True), (24, False), (24, False), (25, True), (25, False), (26, True)]:
        await office.post(f"documents/{number}/qa", {"passed": passed, "reason": "Torn"})
    await asyncio.gather(*(office.post("documents/27/qa", {"passed": False, "reason": "Torn"}) for _ in range(4)))
    await office.sql("DELETE FROM document WHERE id > 100")
    (batch,) = await office.get("document-batches", before=2)
    assert (batch["numtasks"], batch["qa_pending"], batch["qa_failed"]) == (118, 113, 3)


async def test_a_run_of_many_batches_links_to_the_first_and_to_the_list(office):
    await office.apply({"load": {}})
    run = await office.request("load")
    await office.sql(
        "INSERT INTO batch (trigger, frozen, run_id, made_at) SELECT 'A.B', '{}', :run, now() FROM generate_series(1, 30)",
        run=run,
    )
    links = re.findall(r'href="/batches([/?][^"]*)"', await read(office, f"/runs/{run}"))
    assert links == [*(f"/{number}" for number in range(1, 21)), "?job=load"]
