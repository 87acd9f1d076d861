"""However slow the firm's triggers are, no transaction keeps many accounts from the clerks."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from qjs_qfilestep.batches.pace import aim_for
from qjs_qfilestep.errands.inquiries import _HISTORY
from qjs_qfilestep.rules.selection import CHUNK
from tests.qfilestep.test_fan_out import RULE, changed, clerk
from tests.qfilestep.test_rules import TOUCH, define, scan
from tests.support.servers import script, until

SIZE = 800
TWO_CHUNKS = CHUNK + 100
LAST = f"{TWO_CHUNKS:06}"
MOST_AT_ONCE = 500  # the trigger sleeps for a second over so many
DAWDLE = (
    "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.002); RETURN NULL; END';"
)
STALL = """
CREATE OR REPLACE FUNCTION public.stall() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN PERFORM pg_sleep({seconds}) FROM changed HAVING count(*) > 1; RETURN NULL; END';
"""


def largest_transaction(books):
    return books.value("SELECT count(*) FROM debt GROUP BY xmin::text ORDER BY 1 DESC LIMIT 1")


def newest(firm):
    return firm.get("batches")[0]


@pytest.mark.parametrize(
    "slow",
    [
        "DROP INDEX deadline_ourfile_idx; CREATE TRIGGER dawdle AFTER INSERT ON dnote",
        "CREATE CONSTRAINT TRIGGER dawdle AFTER INSERT ON dnote INITIALLY DEFERRED",
    ],
    ids=["no index", "deferred"],
)
def test_a_slow_trigger_makes_a_batchs_transactions_smaller(firm, books, slow):
    books.renew(SIZE)
    script(books.url, f"{DAWDLE} {slow} FOR EACH ROW EXECUTE FUNCTION dawdle()")
    run = scan(firm, rules={"touch": RULE | {"condition": "not hastask('CALL')"}})
    assert (run["status"], changed(books)) == ("SUCCESS", SIZE)
    assert largest_transaction(books) < MOST_AT_ONCE


def test_an_undo_is_paced_goes_round_a_clerk_and_is_undoing_until_it_is_complete(firm, books):
    books.renew(SIZE)
    before = books.everything()
    scan(firm, rules={"touch": RULE})
    script(books.url, f"{DAWDLE} CREATE TRIGGER dawdle AFTER UPDATE ON debt FOR EACH ROW EXECUTE FUNCTION dawdle()")
    with ThreadPoolExecutor() as pool, clerk(books, "SELECT FROM debt WHERE ourfile = '000777' FOR UPDATE"):
        undo = pool.submit(firm.post, f"batches/{newest(firm)['id']}/undo")
        until(lambda: changed(books) == 1)
        assert newest(firm)["status"] == "undoing"
        assert books.sql("SELECT DISTINCT account FROM qjs.ledger WHERE NOT undone") == [("000777",)]
        assert {entry["undone"] for entry in firm.get("ledger", account="000776")} == {True}
    assert (undo.result()["restored"], newest(firm)["status"]) == (2 * SIZE, "undone")
    assert books.everything() == before
    assert largest_transaction(books) < MOST_AT_ONCE


@pytest.mark.parametrize("undoing", [False, True], ids=["batch", "undo"])
def test_a_frozen_service_lets_go_of_its_accounts(firm, books, undoing):
    books.renew(SIZE)
    define(firm, rules={"touch": RULE})
    if undoing:
        firm.wait_for(firm.request("scan"))
    trigger = "CREATE TRIGGER stall AFTER UPDATE ON debt REFERENCING NEW TABLE AS changed EXECUTE FUNCTION stall()"
    script(books.url, STALL.format(seconds=600) + trigger)
    service = firm.pid("qfilestep")
    sleeping = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
    with ThreadPoolExecutor() as pool:
        pool.submit(firm.post, f"batches/{newest(firm)['id']}/undo" if undoing else "jobs/scan/runs", {})
        until(lambda: books.sql(sleeping))
        os.kill(service, signal.SIGSTOP)
        try:
            script(books.url, "SET lock_timeout = '30s'; SELECT FROM debt FOR UPDATE; SELECT FROM dnote FOR UPDATE")
        finally:
            script(books.url, STALL.format(seconds=0))
            os.kill(service, signal.SIGCONT)
    until(lambda: newest(firm)["status"] == ("undone" if undoing else "done"))
    assert books.sql("SELECT DISTINCT touches FROM debt") == [(0 if undoing else 1,)]
    assert books.value("SELECT count(*) FROM dnote") == (0 if undoing else SIZE)


@pytest.fixture
def undo(firm, books):
    """The address that undoes a batch of more than one chunk."""
    books.renew(TWO_CHUNKS)
    assert scan(firm, rules={"touch": RULE})["status"] == "SUCCESS"
    return f"batches/{firm.get('batches')[0]['id']}/undo"


def refuse(books, account, code):
    script(
        books.url,
        f"""CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {code}; RETURN NEW; END $$;
            CREATE TRIGGER refuse BEFORE UPDATE ON debt FOR EACH ROW WHEN (OLD.ourfile = '{account}')
            EXECUTE FUNCTION refuse()""",
    )


def test_what_an_undo_leaves_in_each_chunk_is_listed_and_all_else_is_put_back(firm, books, undo):
    refuse(books, "000700", "RAISE 'not this one'")
    books.sql("UPDATE dnote SET note = 'mine' WHERE ourfile = ANY ($1)", ["000003", LAST])
    done = firm.post(undo)
    left = [("000003", "note"), ("000700", "set"), (LAST, "note")]
    assert (done["restored"], sorted((one["account"], one["kind"]) for one in done["left"])) == (
        2 * TWO_CHUNKS - 3,
        left,
    )
    assert books.sql("SELECT account, kind FROM qjs.ledger WHERE NOT undone ORDER BY 1") == left
    assert books.sql("SELECT ourfile::text FROM debt WHERE touches > 0") == [("000700",)]
    assert books.sql("SELECT ourfile::text FROM dnote ORDER BY 1") == [("000003",), (LAST,)]


def test_an_undo_that_is_cut_short_keeps_what_it_has_done_and_goes_on_from_there(firm, books, undo):
    refuse(books, LAST, "PERFORM no_such_function()")
    assert "no_such_function" in firm.http.post(undo).text
    assert 0 < changed(books) <= TWO_CHUNKS - CHUNK
    # A clerk happens to enter the batch's value, in an account that is undone already.
    script(books.url, "DROP TRIGGER refuse ON debt; UPDATE debt SET touches = 1 WHERE ourfile = '000005'")
    done = firm.post(undo)
    assert (done["restored"], done["left"], books.value("SELECT count(*) FROM dnote")) == (2 * TWO_CHUNKS, [], 0)
    assert books.sql("SELECT ourfile::text FROM debt WHERE touches > 0") == [("000005",)]


def test_a_resume_takes_the_untried_accounts_first_and_does_not_give_up(firm, books):
    books.renew(1700)
    books.sql("UPDATE debt SET touches = 9999 WHERE ourfile <= '001600'")
    with clerk(books, "SELECT FROM debt WHERE touches = 0 FOR UPDATE"):
        assert "the others were not tried" in scan(firm, rules={"touch": {"actions": TOUCH}})["detail"]
    assert "1,600 of 1,700 accounts failed" in firm.wait_for(firm.request("scan", resume=True))["detail"]
    assert books.value("SELECT count(*) FROM debt WHERE touches = 1") == 100
    assert books.value(
        """SELECT min(at) FILTER (WHERE state = 'done') < max(at) FILTER (WHERE first_match <= 500) FROM qjs.chunk"""
    )


def test_many_actions_lengthen_a_transaction_but_not_to_its_limit():
    assert [round(aim_for(actions), 2) for actions in (3, 400, 100_000)] == [0.2, 0.3, 0.5]


def test_one_accounts_history_opens_only_the_latest_chunks_that_may_have_it(firm, books):
    for _ in range(3):
        scan(firm, rules={"touch": RULE})
    books.sql(
        """INSERT INTO qjs.chunk (batch, first_match, size, least_account, greatest_account, accounts, state)
           SELECT uid, n, 1, n, n, ARRAY[n], 'done' FROM qjs.batch, generate_series(1000, 1999) n"""
    )
    books.sql("ANALYZE qjs.chunk")
    plan = "\n".join(line for (line,) in books.sql(f"EXPLAIN ANALYZE {_HISTORY}", "000003", 1))
    assert ("chunk_span_idx" in plan, "Seq Scan on chunk" in plan) == (True, False)
    assert re.search(r"Function Scan on (unnest )?item .*loops=2\)", plan), plan
    assert [one["after"] for one in firm.get("ledger", account="000003", limit=4) if one["kind"] == "set"] == ["3", "2"]


def test_a_change_of_one_rule_is_checked_without_the_others_of_its_trigger(firm, books):
    define(firm, rules={"touch": RULE, "desk": {"actions": [{"set": {"debt.desk": "'B'"}}]}})
    books.sql("ALTER TABLE debt DROP desk")
    firm.apply(rules={"touch": RULE | {"order": 1}})
    firm.post("rules/desk/off")
    assert 'no column \\"desk\\"' in firm.http.post("rules/desk/on").text


def test_an_account_that_the_pace_takes_by_itself_is_blamed_on_the_right_rule(firm, books):
    books.sql("UPDATE debt SET balance = 0 WHERE ourfile = '000004'")
    script(
        books.url,
        f"{DAWDLE.replace('0.002', '0.4')} CREATE TRIGGER dawdle AFTER UPDATE ON debt FOR EACH ROW EXECUTE FUNCTION dawdle()",
    )
    rules = {
        "first": {"order": 1, "condition": "debt.balance < 350", "actions": TOUCH},
        "second": {"order": 2, "condition": "1 / debt.balance > 1", "actions": TOUCH},
    }
    assert 'account 000004, rule "second"' in scan(firm, rules=rules)["detail"]
    assert changed(books) == 3
