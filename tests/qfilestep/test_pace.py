"""However slow the firm's triggers are, no transaction keeps many accounts from the clerks."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.qfilestep.test_fan_out import RULE, changed, clerk
from tests.qfilestep.test_rules import TOUCH, define, scan
from tests.support.servers import script, until

SIZE = 800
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
