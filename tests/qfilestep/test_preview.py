"""What a preview reads and sends follows the accounts that it is about, and the rules that act on them."""

import asyncio
from types import SimpleNamespace

import pytest

from qjs_qfilestep.errands.inquiries import evaluate
from qjs_qfilestep.errands.preview import preview
from qjs_qfilestep.firm import Firm
from qjs_qfilestep.rules.matches import Query
from tests.support.books import ACCOUNTS, Books
from tests.support.servers import script, until

TOUCH = {"set": {"debt.touches": "debt.touches + 1"}}
SIZE = 30_000
_LARGE = """
DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE EXTENSION citext;
CREATE TABLE debt (ourfile {kind} PRIMARY KEY, touches int) WITH (autovacuum_enabled = off);
CREATE TABLE dname (ourfile {kind}, name text) WITH (autovacuum_enabled = off);
INSERT INTO debt SELECT n, 0 FROM generate_series(1, {size}) n;
INSERT INTO dname SELECT n, 'Ann' FROM generate_series(1, {size}) n;
CREATE INDEX ON dname (ourfile);
ANALYZE debt, dname
"""


def ask(url, errand, rules=None, scan=None, accounts=ACCOUNTS, options=None, **request):
    async def answer():
        firm = Firm({"dsn": url, **(options or {})})
        try:
            desk = SimpleNamespace(firm=lambda _: asyncio.sleep(0, firm))
            return await errand(desk, {"frozen": frozen, "account": None, "samples": 5, "exact": None, **request})
        finally:
            await firm.close()

    frozen = {
        "now": "2027-03-01T00:00Z",
        "zone": "UTC",
        "accounts": accounts,
        "rules": {name: {"trigger": "QFS", **rule} for name, rule in (rules or {}).items()},
        "scan": {"trigger": "QFS", **(scan or {})},
    }
    return asyncio.run(answer())


def rows_read(books):
    """A session hands in its counts as it ends."""
    others = """SELECT FROM pg_stat_activity
                WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'"""
    until(lambda: not books.sql(others))
    return books.value("SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_user_tables WHERE schemaname = 'public'")


@pytest.fixture
def books(books_url):
    (books := Books(books_url)).renew()
    return books


@pytest.mark.parametrize("kind", ["char(8)", "int", "citext"])
def test_one_account_is_found_by_the_indexes_on_its_key_and_only_as_it_is_spelled(books, kind):
    script(books.url, _LARGE.format(kind=kind, size=SIZE))
    accounts = {"connection": "books", "table": "debt", "key": "ourfile"}
    rules, before = {"touch": {"condition": "dname.name = 'Ann'", "actions": TOUCH}}, rows_read(books)
    for text in ("dname.name = 'Ann'", "select ourfile from debt where touches = 0"):
        for account, changed in (("77", 1), ("077", 0), ("seven", 0)):
            found = ask(books.url, preview, rules, {"filter": text}, accounts, account=account)
            assert (found["matches"], found["accounts_changed"]) == (changed, changed)
    assert ask(books.url, evaluate, accounts=accounts, account="77", expression="dname.name")["value"] == "Ann"
    assert 0 < rows_read(books) - before < 100


def test_two_spellings_of_a_citext_key_share_no_row(books):
    script(books.url, _LARGE.format(kind="citext", size=0))
    script(books.url, "INSERT INTO debt VALUES ('AB', 0)")
    accounts = {"connection": "books", "table": "debt", "key": "ourfile"}
    scan = {"filter": "select unnest(array['AB', 'ab'])"}
    found = ask(books.url, preview, {"touch": {"actions": TOUCH}}, scan, accounts)
    assert [(one["account"], len(one["changes"])) for one in found["samples"]] == [("AB", 1)]
    assert found["failures"] == []


def test_rules_that_leave_an_account_alone_cost_no_statements_of_their_own(books, monkeypatch):
    rules = {
        f"r{n}": {"order": n, "condition": f"debt.balance = {n} and debt.desk = 'A'", "actions": {"note": f"Rule {n}"}}
        for n in range(1, 201)
    }
    sent, bound = [], Query.bound
    monkeypatch.setattr(Query, "bound", lambda query, **given: sent.append(query) or bound(query, **given))
    found = ask(books.url, preview, rules, account="000001")
    assert [rule["name"] for rule in found["rules"] if rule["count"]] == ["r100"]
    assert len(sent) < 20


def test_rules_with_the_same_actions_each_get_their_own_name(books):
    actions = [TOUCH, {"lan_mail": {"to": "ann", "text": "Look"}}]
    rules = {name: {"actions": actions} for name in ("first", "second")}
    changes = ask(books.url, preview, rules, account="000001")["samples"][0]["changes"]
    assert [one["rule"] for one in changes] == ["first", "first", "second", "second"]
    assert all(f"{one['rule']}: account 000001" in one["after"] for one in changes[1::2])


def test_a_condition_that_fails_is_blamed_and_hides_no_other_rules_readings(books):
    books.sql("UPDATE debt SET balance = 0, desk = 'AB' WHERE ourfile = '000004'")
    conditions = {"first": "debt.desk = 'A'", "second": "1 / debt.balance > 1 or debt.desk = 'B'"}
    rules = {name: {"condition": text, "actions": {"note": "Seen"}} for name, text in conditions.items()}
    for account in (None, "000004"):
        found = ask(books.url, preview, rules, account=account)
        assert [(one["account"], one["rule"]) for one in found["failures"]] == [("000004", "second")]
        assert [note.partition("), ")[2] for note in found["notes"]] == [
            'rule "first" would answer otherwise for 1 row.'
        ]


def test_the_copies_stand_in_although_the_firm_searches_temporary_tables_last(books):
    options, before = {"server_settings": {"search_path": "public, pg_temp"}}, books.everything()
    assert ask(books.url, preview, {"touch": {"actions": TOUCH}}, options=options)["accounts_changed"] == 10
    assert books.everything() == before
