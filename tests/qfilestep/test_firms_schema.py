"""Rules in a database that has generated columns, triggers, foreign keys and rights of its own."""

import json
import secrets
from urllib.parse import urlsplit

import pytest

from tests.qfilestep.test_rules import TOUCH, define, last_batch, scan, touched
from tests.support.servers import script, until

FEE = {"set": {"debt.fees": "debt.fees + 50"}}
GENERATED = "ALTER TABLE debt ADD fees int DEFAULT 0, ADD total numeric GENERATED ALWAYS AS (balance + fees) STORED;"
BY_TRIGGER = """
ALTER TABLE debt ADD fees int DEFAULT 0, ADD total numeric; UPDATE debt SET total = balance;
CREATE FUNCTION add_up() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.total := NEW.balance + NEW.fees; RETURN NEW; END';
CREATE TRIGGER add_up BEFORE UPDATE ON debt FOR EACH ROW EXECUTE FUNCTION add_up();
"""
BY_NOTE = """
ALTER TABLE debt ADD fees int DEFAULT 0, ADD total numeric; UPDATE debt SET total = balance;
CREATE FUNCTION charge() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN UPDATE debt SET total = total + 50 WHERE ourfile = NEW.ourfile; RETURN NULL; END';
CREATE TRIGGER charge AFTER INSERT ON dnote FOR EACH ROW EXECUTE FUNCTION charge();
"""
INDIRECT = pytest.mark.parametrize(
    ("schema", "action"),
    [(GENERATED, FEE), (BY_TRIGGER, FEE), (BY_NOTE, {"note": "fee"})],
    ids=["generated", "own trigger", "another table's trigger"],
)
FIRST_TWO = 'do qfilestep with "QFS", "balance <= 200"'


def settled(firm, books):
    """The newest batch, once no change is queued and no batch is under way."""
    until(
        lambda: not books.sql("SELECT 1 FROM qjs.field_change") and all(one["ended_at"] for one in firm.get("batches"))
    )
    return last_batch(firm)


@INDIRECT
def test_a_condition_sees_what_the_database_made_of_an_earlier_rules_change(firm, books, schema, action):
    script(books.url, schema)
    rules = {
        "charge": {"order": 1, "condition": "balance > 0", "actions": action},
        "large": {"order": 2, "condition": "debt.total > 120", "actions": TOUCH},
    }
    scan(firm, FIRST_TWO, rules)
    assert touched(books) == {1: 1, 2: 1}


@INDIRECT
def test_a_field_that_a_rule_changes_indirectly_sets_off_its_rules_once(firm, books, schema, action):
    script(books.url, schema)
    rules = {
        "charge": {"actions": [action, {"set": {"debt.desk": "'B'"}}]},
        "on-total": {"trigger": "DEBT.TOTAL", "actions": TOUCH},
        "on-desk": {"trigger": "DEBT.DESK", "actions": {"add_task": "MOVED"}},
    }
    define(firm, FIRST_TWO, rules)
    firm.post("triggers/install")
    firm.wait_for(firm.request("scan"))
    assert (settled(firm, books)["trigger"], touched(books)) == ("DEBT.TOTAL", {1: 1, 2: 1})
    assert books.value("SELECT count(*) FROM deadline") == 2


@INDIRECT
def test_a_loop_through_an_indirect_change_is_stopped_and_named(firm, books, schema, action):
    script(books.url, schema)
    define(firm, FIRST_TWO, {"charge": {"actions": action}, "again": {"trigger": "DEBT.TOTAL", "actions": action}})
    firm.post("triggers/install")
    firm.wait_for(firm.request("scan"))
    causes = [one["cause"] for one in settled(firm, books)["failures"]]
    assert causes == ["its rules set each other off in a loop: again > again"] * 2
    assert books.value("SELECT total FROM debt WHERE balance = 100") == 200


def test_the_fourth_argument_never_leads_to_another_account(firm, books):
    script(books.url, "ALTER TABLE debt ADD claimno char(8); UPDATE debt SET claimno = '000002' WHERE balance = 100")
    scan(firm, 'do qfilestep with "QFS", "balance = 100", "DEBT", "CLAIMNO"', {"note": {"actions": {"note": "x"}}})
    assert books.sql("SELECT ourfile::int FROM dnote") == [(1,)]
    for arguments in ('".t.", "DEADLINE", "CODE"', '"select claimno from debt", "DEBT", "CLAIMNO"'):
        job = {"machine": "M1", "run": f'do qfilestep with "QFS", {arguments}'}
        refused = firm.try_qjs("apply", "-", given=json.dumps({"jobs": {"wrong": job}}))
        assert (refused.returncode, "argument 4" in refused.stderr) == (2, True)


def test_the_fourth_argument_names_the_account_in_a_table_that_calls_it_otherwise(firm, books):
    script(books.url, "CREATE TABLE payment (file char(8)); INSERT INTO payment VALUES ('000003')")
    scan(firm, 'do qfilestep with "QFS", ".t.", "PAYMENT", "FILE"', {"touch": {"actions": TOUCH}})
    assert touched(books) == {3: 1}


@pytest.mark.parametrize("code", ["55000", "42501", "53100", "ZZ001"])
def test_a_triggers_objection_fails_only_its_account_under_any_code(firm, books, code):
    script(
        books.url,
        f"""CREATE FUNCTION seal() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'sealed' USING errcode = '{code}'; END$$;
            CREATE TRIGGER seal BEFORE UPDATE ON debt FOR EACH ROW WHEN (OLD.balance = 700) EXECUTE FUNCTION seal()""",
    )
    scan(firm, rules={"touch": {"actions": TOUCH}})
    assert len(touched(books)) == 9
    assert firm.get(f"batches/{firm.get('batches')[0]['id']}")["failures"] == [
        {"account": "000007", "rule": "touch", "cause": "sealed"}
    ]


@pytest.mark.parametrize("keyless", [False, True])
def test_a_match_whose_row_has_been_deleted_is_skipped(firm, books, keyless):
    books.sql(
        """INSERT INTO deadline (ourfile, code, duedate, done)
           SELECT ourfile, 'CALL', date '2020-01-01' + n, false FROM debt, generate_series(0, 1) n WHERE balance <= 200"""
    )
    if keyless:
        books.sql("ALTER TABLE deadline DROP id")
    late = {"condition": "deadline.duedate < date()", "actions": [{"note": "late"}, {"delete_task": "CALL"}]}
    rules = {"count": {"order": 1, "actions": TOUCH}, "late": late | {"order": 2}}
    if not keyless:
        rules["later"] = late | {"order": 3}
    define(firm, 'do qfilestep with "QFS", "not done", "DEADLINE"', rules)
    assert [rule["count"] for rule in firm.post("previews", {"job": "scan"})[0]["rules"]][:2] == [2, 2]
    firm.wait_for(firm.request("scan"))
    assert books.sql("SELECT ourfile::int FROM dnote ORDER BY 1") == [(1,), (2,)]
    assert touched(books) == {1: 1, 2: 1}


def test_an_account_deleted_since_it_was_matched_gets_no_note(firm, books):
    books.sql("UPDATE debt SET touches = 9999 WHERE balance >= 900")
    scan(firm, rules={"touch": {"actions": [TOUCH, {"note": "x"}]}})
    script(books.url, "DELETE FROM debt WHERE balance = 900; UPDATE debt SET touches = 0")
    assert firm.wait_for(firm.request("scan", resume=True))["status"] == "SUCCESS"
    assert books.sql("SELECT ourfile::int FROM dnote WHERE ourfile > '000008'") == [(10,)]


@pytest.fixture
def user(firm, books):
    """Accounts are reached as a user who may read and write the tables, and nothing more."""
    name, password, url = f"app_{secrets.token_hex(4)}", secrets.token_hex(8), urlsplit(books.url)
    script(
        books.url,
        f"""CREATE ROLE {name} LOGIN PASSWORD '{password}'; GRANT USAGE ON SCHEMA public TO {name};
            GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {name};
            REVOKE TEMP ON DATABASE {url.path[1:]} FROM PUBLIC""",
    )
    own = url._replace(netloc=f"{name}:{password}@{url.hostname}:{url.port}").geturl()
    firm.apply(connections={"books": {"url": own}})
    return name


def test_a_missing_right_is_named_with_the_statement_that_grants_it(firm, books, user):
    advice = scan(firm, rules={"touch": {"actions": TOUCH}})["detail"].partition("run: ")[2]
    assert advice == f'CREATE SCHEMA qjs AUTHORIZATION "{user}"'
    books.sql(advice)
    assert firm.wait_for(firm.request("scan"))["status"] == "SUCCESS"
    books.sql(firm.try_qjs("preview", "scan").stderr.partition("run: ")[2])
    assert "10 match" in firm.qjs("preview", "scan")


def test_triggers_are_installed_through_a_connection_of_the_tables_owner(firm, books, user):
    url, password = urlsplit(books.url), secrets.token_hex(8)
    script(
        books.url,
        f"""CREATE SCHEMA qjs AUTHORIZATION {user}; CREATE ROLE {user}_owner LOGIN PASSWORD '{password}';
            GRANT ALL ON SCHEMA public TO {user}_owner; ALTER TABLE debt OWNER TO {user}_owner""",
    )
    owner = url._replace(netloc=f"{user}_owner:{password}@{url.hostname}:{url.port}").geturl()
    firm.apply(connections={"owner": {"url": owner}, "elsewhere": {"url": firm.joining["QJS_DATABASE_URL"]}})
    define(firm, rules={"on-desk": {"trigger": "DEBT.DESK", "actions": TOUCH}})
    assert "qjs triggers install --connection NAME" in firm.try_qjs("triggers", "install").stderr
    assert "same database" in firm.try_qjs("triggers", "install", "--connection", "elsewhere").stderr
    assert firm.json("triggers", "install", "--connection", "owner")[0]["installed"]
    books.sql("UPDATE debt SET desk = 'B' WHERE balance = 100")
    assert until(lambda: touched(books)) == {1: 1}
    assert not firm.json("triggers", "remove", "--connection", "owner")[0]["installed"]


def undo(firm):
    return firm.post(f"batches/{firm.get('batches')[0]['id']}/undo")


@pytest.mark.parametrize("action", ["CASCADE", "SET NULL", "SET DEFAULT", "RESTRICT", "NO ACTION INITIALLY DEFERRED"])
def test_undo_keeps_a_row_that_later_work_refers_to(firm, books, action):
    books.sql(f"CREATE TABLE timeslip (task int REFERENCES deadline ON DELETE {action})")
    scan(firm, rules={"call": {"actions": [TOUCH, {"add_task": "CALL"}]}})
    slips = books.sql("INSERT INTO timeslip SELECT id FROM deadline WHERE ourfile = '000003' RETURNING task")
    assert [(one["account"], one["kind"]) for one in undo(firm)["left"]] == [("000003", "add_task")]
    assert books.sql("SELECT task FROM timeslip") == books.sql("SELECT id FROM deadline") == slips
    assert touched(books) == {}


def test_undo_keeps_the_rows_that_a_table_it_cannot_read_may_refer_to(firm, books, user):
    script(
        books.url,
        f"CREATE SCHEMA qjs AUTHORIZATION {user}; CREATE TABLE timeslip (task int REFERENCES deadline ON DELETE CASCADE)",
    )
    scan(firm, FIRST_TWO, {"call": {"actions": {"add_task": "CALL"}}})
    books.sql("INSERT INTO timeslip SELECT min(id) FROM deadline")
    assert (undo(firm)["kept"], books.value("SELECT count(*) FROM timeslip")) == (2, 1)


def test_undo_leaves_an_account_that_a_deferred_trigger_will_not_let_go(firm, books):
    scan(firm, rules={"touch": {"actions": TOUCH}})
    script(
        books.url,
        """CREATE FUNCTION seal() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'sealed'; END$$;
           CREATE CONSTRAINT TRIGGER seal AFTER UPDATE ON debt INITIALLY DEFERRED
           FOR EACH ROW WHEN (OLD.balance = 700) EXECUTE FUNCTION seal()""",
    )
    assert ([one["account"] for one in undo(firm)["left"]], touched(books)) == (["000007"], {7: 1})


def test_a_batch_that_has_been_undone_is_not_resumed(firm, books):
    books.sql("UPDATE debt SET touches = 9999 WHERE balance = 700")
    scan(firm, rules={"touch": {"actions": TOUCH}})
    undo(firm)
    refused = firm.try_qjs("run", "scan", "--resume")
    assert (refused.returncode, "To begin again: qjs run scan" in refused.stderr) == (2, True)
    books.sql("UPDATE debt SET touches = 0")
    assert firm.wait_for(firm.request("scan"))["status"] == "SUCCESS"


def test_a_retry_after_an_undo_says_so(firm, books):
    books.sql("UPDATE debt SET touches = 9999 WHERE balance = 700")
    define(firm, rules={"touch": {"actions": TOUCH}}, retries={"count": 1, "delay": "1h", "restart": True})
    run = firm.request("scan")
    until(lambda: (found := firm.get(f"runs/{run}"))["status"] == "WAITING" and found["attempt"] == 2)
    undo(firm)
    script(firm.joining["QJS_DATABASE_URL"], f"UPDATE run SET retry_at = now(), check_at = now() WHERE id = {run}")
    assert "is undone, so there is nothing to go on with" in firm.wait_for(run)["detail"]
