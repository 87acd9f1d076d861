import json
from datetime import UTC, datetime, timedelta

import openpyxl
import pytest

from tests.support.books import ACCOUNTS
from tests.support.servers import script, until

TOUCH = {"set": {"debt.touches": "debt.touches + 1"}}
REVIEW = {
    "condition": "debt.balance > 800",
    "actions": [
        {"set": {"debt.desk": "'REVIEW'", "debt.touches": "debt.touches + 1"}},
        {"note": "=No work since {dtos(debt.lwork)} at {debt.desk}"},
        {"add_task": {"code": "REVIEW", "due": "date() + 3"}},
    ],
}


def define(firm, statement='do qfilestep with "QFS"', rules=None, **job):
    rules = {name: {"trigger": "SYSTEM.QFS", **rule} for name, rule in (rules or {}).items()}
    return firm.apply({"scan": {"steps": [], "run": statement, **job}}, rules=rules)


def scan(firm, *arguments, **job):
    define(firm, *arguments, **job)
    return firm.wait_for(firm.request("scan"))


def touched(books):
    return {int(account): times for account, times in books.sql("SELECT ourfile, touches FROM debt WHERE touches > 0")}


def last_batch(firm):
    return firm.json("batch", "show", firm.get("batches")[0]["id"])


def test_a_rule_changes_the_accounts_that_match_and_leaves_a_workbook(firm, books, tmp_path):
    books.sql("UPDATE debt SET cdate = current_date WHERE ourfile = '000010'")
    statement = 'Do QFILESTEP with \u201cQFS\u201d, "empty(debt.cdate) and debt.lwork < date()-60"'
    run = scan(firm, statement, {"review": REVIEW})
    assert (run["status"], touched(books)) == ("SUCCESS", {9: 1})
    today = datetime.now(UTC).date()
    note = f"=No work since {today - timedelta(90):%Y%m%d} at REVIEW"
    assert books.sql("SELECT ourfile::text, ndate, note FROM dnote") == [("000009", today, note)]
    assert books.sql("SELECT code::text, duedate, done FROM deadline") == [("REVIEW", today + timedelta(3), False)]
    assert b"3 matched, 3 done.\n  review: 1\n" in firm.output(run)

    firm.qjs("files", run["id"], "--to", tmp_path)
    (file,) = tmp_path.glob(f"QFILESTEPQFS{today:%Y%m%d}??????.xlsx")
    sheet = openpyxl.load_workbook(file).active
    assert list(sheet.values) == [
        ("ourfile", "ddas_notes", "result"),
        ("000007", None, None),
        ("000008", None, None),
        ("000009", note, "review"),
    ]
    assert sheet["B4"].data_type == "s"
    changes = [
        (one["rule"], one["column"], one["before"], one["after"])
        for one in firm.json("account", "000009")
        if one["kind"] == "set"
    ]
    assert sorted(changes) == [("review", "desk", "A", "REVIEW"), ("review", "touches", "0", "1")]
    assert "matched" in firm.qjs("account", "000008")
    assert books.value("SELECT count(*) FROM qjs.ledger WHERE account = '000009'") == 4


def test_the_defaults_are_open_accounts_and_a_trigger_with_no_rules_says_so(firm, books):
    books.sql("UPDATE debt SET cdate = current_date WHERE balance > 400")
    assert "no active rule has the trigger SYSTEM.QFILESTEP" in str(define(firm, "DO qfilestep")["warnings"])
    output = firm.output(firm.wait_for(firm.request("scan"))).decode()
    assert "4 matched" in output
    assert "No active rule has the trigger SYSTEM.QFILESTEP" in output


def test_a_select_chooses_accounts_with_bound_parameters_and_cannot_write(firm, books):
    books.sql(
        "INSERT INTO dlegal VALUES ('000002', '1', '2019-01-01'), ('000003', '1', '2017-01-01'), ('000004', '2', '2019-01-01')"
    )
    select = "select debt.ourfile from debt join dlegal using (ourfile) where code = :code and suitdate >= '2018-02-01\u2032;"
    scan(firm, f'do qfilestep with "QFS","{select}"', {"touch": {"actions": TOUCH}}, params={"code": "1"})
    assert firm.wait_for(firm.request("scan", params={"code": "1' or '1' = '1"}))["status"] == "SUCCESS"
    assert touched(books) == {2: 1}
    run = scan(firm, 'do qfilestep with "QFS", "select ourfile from debt where nextval(\'dnote_id_seq\') > 0"')
    assert (run["status"], "read-only" in run["detail"], touched(books)) == ("ERROR", True, {2: 1})


@pytest.mark.parametrize("keyless", [False, True])
def test_an_account_matched_twice_fires_twice_and_the_scanned_table_means_the_matched_row(firm, books, keyless):
    books.sql(
        """INSERT INTO deadline (ourfile, code, duedate, done) VALUES ('000001', 'ABC', '2027-01-01', false),
           ('000002', 'ABC', '2027-01-02', NULL), ('000001', 'ABC', '2027-01-03', false), ('000003', 'ABC', NULL, true)"""
    )
    if keyless:
        books.sql("ALTER TABLE deadline DROP id")
    rule = {"trigger": "abc_task", "actions": [TOUCH, {"note": "{debt.touches}: {day(deadline.duedate)}"}]}
    scan(
        firm,
        'Do qfilestep with "ABC_TASK", "deadline.code = \'ABC\' and deadline.done = .f.", "DEADLINE", "OURFILE"',
        {"due": rule},
    )
    assert books.sql("SELECT ourfile::int, note FROM dnote ORDER BY 1, 2") == [(1, "1: 1"), (1, "2: 3"), (2, "1: 2")]


def test_equals_compares_whole_values_unless_the_firm_says_otherwise_and_a_preview_tells(firm, books):
    define(
        firm, 'do qfilestep with "QFS", "ourfile = m.start"', {"touch": {"actions": TOUCH}}, params={"start": "00000"}
    )
    (preview,) = firm.json("preview", "scan")
    assert (preview["matches"], "the filter would answer otherwise for 9 rows" in preview["notes"][0]) == (0, True)
    firm.apply(accounts=ACCOUNTS | {"exact": False})
    firm.qjs("run", "scan", "--wait")
    assert len(touched(books)) == 9


def test_a_preview_counts_what_rules_would_do_in_turn_and_changes_nothing(firm, books):
    books.sql("UPDATE debt SET touches = 9999 WHERE ourfile = '000010'")
    define(
        firm,
        rules={
            "review": REVIEW,
            "second": {"order": 60, "condition": "hastask('REVIEW')", "actions": {"complete_task": "REVIEW"}},
        },
    )
    before = books.everything()
    (preview,) = firm.json("preview", "scan")
    assert (preview["matches"], preview["rules"]) == (
        10,
        [{"name": "review", "count": 1}, {"name": "second", "count": 1}],
    )
    assert [(one["account"], "not_too_often" in one["cause"]) for one in preview["failures"]] == [("000010", True)]
    assert 'review: debt.desk: "A" -> "REVIEW"' in firm.qjs("preview", 'do qfilestep with "QFS"', "--account", "000009")
    assert books.everything() == before
    assert books.sql("SELECT is_called, to_regnamespace('qjs') FROM dnote_id_seq") == [(False, None)]


def test_too_many_matches_stop_a_batch_before_any_change(firm, books):
    run = scan(firm, rules={"touch": {"actions": TOUCH}}, max_accounts=9)
    assert (run["cause"], run["detail"], touched(books)) == (
        "accounts",
        "step 1 (qfilestep): 10 accounts match, and max_accounts is 9. Nothing was changed",
        {},
    )
    assert scan(firm, max_accounts=10)["status"] == "SUCCESS"


def test_a_bad_account_is_named_the_others_go_through_and_resuming_spares_them(firm, books):
    rules = {
        "first": {"order": 1, "actions": TOUCH},
        "share": {"condition": "1000 / (debt.balance - 700) > 0", "actions": {"note": "x"}},
    }
    run = scan(firm, rules=rules)
    assert (run["status"], sorted(touched(books))) == ("ERROR", [1, 2, 3, 4, 5, 6, 8, 9, 10])
    assert last_batch(firm)["failures"] == [{"account": "000007", "rule": "share", "cause": "division by zero"}]
    refused = firm.try_qjs("run", "scan")
    assert (refused.returncode, "--resume" in refused.stderr, "--anew" in refused.stderr) == (2, True, True)
    assert firm.try_qjs("run", "scan", "--resume", "--wait").returncode == 1
    books.sql("UPDATE debt SET balance = 1 WHERE balance = 700")
    assert "scan is released" in firm.qjs("batch", "resume", last_batch(firm)["id"])
    assert firm.wait_for(firm.get("runs", job="scan")[0]["id"])["status"] == "SUCCESS"
    assert (touched(books), firm.get("jobs")[0]["hold"]) == (dict.fromkeys(range(1, 11), 1), None)
    firm.qjs("run", "scan", "--wait")
    assert set(touched(books).values()) == {2}


def test_a_retry_goes_on_with_the_same_batch_and_anew_begins_another(firm, books):
    books.sql("UPDATE debt SET touches = 9999 WHERE ourfile = '000010'")
    run = scan(firm, rules={"touch": {"actions": TOUCH}}, retries={"count": 2, "delay": "0s", "restart": True})
    assert (run["attempt"], touched(books)[1]) == (3, 1)
    firm.try_qjs("run", "scan", "--anew", "--wait")
    assert touched(books)[1] == 2


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (
            {"condition": "debt.balanse > 1", "actions": TOUCH},
            'condition: the table debt has no column "balanse". Did you mean "balance"?',
        ),
        ({"condition": "dept.balance > 1", "actions": TOUCH}, 'no table is called "dept". Did you mean "debt"?'),
        ({"condition": "debt.lwork > 'x'", "actions": TOUCH}, "debt.lwork > 'x'\n"),
        ({"actions": [TOUCH, {"set": {"debt.lwork": "1"}}]}, "action 2: "),
        ({"actions": {"set": {"debt.ourfile": "'1'"}}}, "says which row this is"),
        ({"condition": "deadline.done", "actions": TOUCH}, "deadline is ambiguous here"),
        ({"condition": "dname.name = 'x'", "actions": TOUCH}, "dname is ambiguous here"),
        ({"trigger": "DLEGAL.COURT", "actions": TOUCH}, 'has no column "court". Did you mean "courtdate"?'),
        ({"actions": {"request_job": "scam"}}, 'no job is called "scam". Did you mean "scan"?'),
    ],
    ids=lambda part: part[:30] if isinstance(part, str) else "",
)
def test_a_rule_that_does_not_fit_the_tables_is_refused(firm, books, rule, message):
    books.sql("INSERT INTO dname VALUES ('000001', 'one'), ('000001', 'two')")
    define(firm)
    refused = firm.try_qjs("apply", "-", given=json.dumps({"rules": {"wrong": {"trigger": "QFS", **rule}}}))
    assert (refused.returncode, firm.json("rules")) == (2, [])
    assert refused.stderr.startswith('stdin:1: rule "wrong": ')
    assert message in refused.stderr


def test_the_tables_are_checked_again_before_each_batch(firm, books):
    define(firm, rules={"first": {"order": 1, "actions": TOUCH}, "name": {"actions": {"note": "{dname.name}"}}})
    books.sql("INSERT INTO dname VALUES ('000001', 'one'), ('000001', 'two')")
    run = firm.wait_for(firm.request("scan"))
    assert ('rule "name": action 1: dname is ambiguous' in run["detail"], touched(books)) == (True, {})


def test_a_selector_picks_one_row_and_an_account_where_it_picks_two_fails(firm, books):
    script(books.url, "ALTER TABLE dlegal DROP CONSTRAINT dlegal_pkey")
    books.sql(
        "INSERT INTO dlegal VALUES ('000001', '1'), ('000001', '2'), ('000002', '1'), ('000002', '1')",
    )
    before = books.everything()
    scan(
        firm,
        rules={"sue": {"actions": {"set": {"dlegal.suitdate": "{^2027-03-01}", "dlegal.courtdate": "{^2027-04-01}"}}}},
    )
    assert books.sql("SELECT ourfile::int, code FROM dlegal WHERE suitdate IS NOT NULL") == [(1, "1")]
    assert [
        (one["account"], "more than one row in dlegal" in one["cause"]) for one in last_batch(firm)["failures"]
    ] == [("000002", True)]
    firm.qjs("batch", "undo", last_batch(firm)["id"], "--yes")
    assert books.everything() == before


def test_undo_restores_what_nobody_has_changed_since_and_lists_the_rest(firm, books):
    books.sql(
        "INSERT INTO deadline (ourfile, code, done) SELECT ourfile, code, false FROM debt, unnest('{OLD,CALL}'::text[]) code"
    )
    before = books.everything()
    more = [
        TOUCH,
        {"delete_task": "OLD"},
        {"redate_task": {"code": "CALL", "due": "date()"}},
        {"complete_task": "CALL"},
    ]
    scan(firm, rules={"review": REVIEW | {"actions": REVIEW["actions"] + more}})
    # The clerk's value is one that the batch also passed through.
    script(
        books.url,
        "UPDATE debt SET touches = 1 WHERE ourfile = '000009'; UPDATE dnote SET note = 'mine' WHERE ourfile = '000009'",
    )
    done = firm.json("batch", "undo", last_batch(firm)["id"], "--yes")
    assert (done["restored"], [(one["account"], one["column"]) for one in done["left"]]) == (
        13,
        [("000009", "touches"), ("000009", "note"), ("000009", "touches")],
    )
    script(
        books.url,
        "UPDATE debt SET touches = 0 WHERE touches = 1 AND ourfile = '000009'; DELETE FROM dnote WHERE note = 'mine'",
    )
    assert books.everything() == before
    assert firm.json("batch", "undo", last_batch(firm)["id"], "--yes") == done
    assert all(entry["undone"] for entry in firm.json("account", "000010"))


def test_rules_send_lan_mail_for_each_account_and_ask_for_a_job_once(firm, books):
    firm.apply({"letters": {}, "call": {"params": {"account": ""}}})
    actions = [{"lan_mail": {"to": "admin", "text": "owes {debt.balance}"}}, {"request_job": "letters"}]
    actions += [{"request_job": {"job": "call", "params": {"account": "{debt.ourfile}"}}}]
    scan(firm, rules={"tell": {"condition": "debt.balance > 800", "actions": actions}})
    mails = [(mail["subject"], mail["body"]) for mail in firm.get("inbox") if mail["subject"].startswith("tell")]
    assert sorted(mails) == [("tell: account 000009", "owes 900.00"), ("tell: account 000010", "owes 1000.00")]
    assert [run["asked_by"] for run in firm.get("runs", job="letters")] == ["rule tell"]
    assert sorted(run["params"]["account"] for run in firm.get("runs", job="call")) == ["000009", "000010"]


def test_a_rule_that_asks_for_its_own_job_is_stopped_and_named(firm, books):
    run = scan(firm, rules={"again": {"actions": {"request_job": "scan"}}})
    assert run["detail"].endswith("the jobs ask for each other in a loop: scan > scan")


def test_rules_chain_through_fields_and_a_loop_is_stopped_and_named(firm, books):
    rules = {
        "start": {"condition": "debt.balance < 300", "actions": {"set": {"debt.desk": "'B'"}}},
        "on-desk": {"trigger": "DEBT.DESK", "actions": TOUCH},
        "on-touch": {
            "trigger": "debt.touches",
            "condition": "debt.balance = 200",
            "actions": {"set": {"desk": "str(touches, 2)"}},
        },
    }
    scan(firm, rules=rules)
    assert (touched(books), books.value("SELECT desk FROM debt WHERE balance = 200")) == ({1: 1}, "A")
    assert last_batch(firm)["failures"][0]["cause"].endswith("in a loop: on-desk > on-touch > on-desk")


def test_any_programs_change_of_a_field_sets_off_its_rules_once(firm, books):
    books.sql("INSERT INTO dlegal VALUES ('000001', '1'), ('000001', '2'), ('000002', '1')")
    court = {"trigger": "DLEGAL.COURTDATE", "actions": [TOUCH, {"note": "{dlegal.code} {dtos(dlegal.courtdate)}"}]}
    define(
        firm,
        rules={
            "court": court,
            "set": {"condition": "ourfile = '000002'", "actions": {"set": {"dlegal.courtdate": "{^2027-05-05}"}}},
        },
    )
    assert firm.json("triggers", "install") == [{"trigger": "DLEGAL.COURTDATE", "installed": True, "rules": 1}]
    firm.qjs("run", "scan", "--wait")
    script(
        books.url,
        "UPDATE dlegal SET suitdate = current_date; UPDATE dlegal SET courtdate = '2027-04-04' WHERE code = '2'",
    )
    until(lambda: 1 in touched(books))
    assert books.sql("SELECT ourfile::int, note FROM dnote ORDER BY 1") == [(1, "2 20270404"), (2, "1 20270505")]

    script(
        books.url,
        "UPDATE debt SET touches = 9999 WHERE ourfile = '000002'; UPDATE dlegal SET courtdate = NULL WHERE ourfile = '000002'",
    )
    until(lambda: "The rules of DLEGAL.COURTDATE have failed" in firm.qjs("inbox"))
    books.sql("UPDATE debt SET touches = 5 WHERE ourfile = '000002'")
    firm.qjs("batch", "resume", last_batch(firm)["id"])
    until(lambda: touched(books)[2] == 6)
    assert firm.json("triggers", "remove")[0]["installed"] is False


def test_a_thousand_rules_fire_in_order(firm, books):
    rules = {
        f"r{n}": {"order": n, "condition": f"touches = {n} and balance > {n}", "actions": TOUCH} for n in range(1000)
    }
    assert scan(firm, rules=rules)["status"] == "SUCCESS"
    assert touched(books) == {n: 100 * n for n in range(1, 11)}


def test_an_expression_can_be_tried_by_itself_or_on_an_account(firm, books):
    assert firm.json("eval", "'abc' = 'ab'", "--exact", "off") == {"type": "L", "value": True}
    assert firm.json("eval", "-3 + 1") == {"type": "N", "value": -2}
    assert firm.json("eval", "icase(.f., 1)") == {"type": "NULL", "value": None}
    assert firm.qjs("eval", "balance * 2 + iif(empty(dlegal.suitdate), 1, 0)", "--account", "000002") == "401\n"
    for arguments, words in [
        (["1 +"], "^"),
        (["1/0"], "division by zero"),
        (["desk", "--account", "7"], 'no account is called "7"'),
    ]:
        refused = firm.try_qjs("eval", *arguments)
        assert (refused.returncode, words in refused.stderr) == (2, True)


def test_each_of_a_runs_batches_leaves_its_own_workbook(firm, books):
    define(firm, rules={"touch": {"actions": [TOUCH]}})
    run = firm.run("scans", {"steps": [{"run": 'do qfilestep with "QFS"'}] * 4})
    assert (run["status"], len(firm.get(f"runs/{run['id']}/files"))) == ("SUCCESS", 4)
