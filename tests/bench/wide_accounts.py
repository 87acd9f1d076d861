"""Rules and accounts at a small size and a large one: a thousand rules on a trigger, and five million accounts."""

import json
import re
from zipfile import ZipFile

from tests.bench.accounts import subscriber
from tests.bench.growth import report_growth
from tests.bench.wide_firm import books_and_meter, run_job
from tests.support.books import ACCOUNTS, TABLES
from tests.support.servers import script, sql, until

_CLAIMS = 2000
_DEBTS = """
ALTER TABLE debt ADD client int, DROP CONSTRAINT debt_pkey;
INSERT INTO debt (ourfile, desk, balance, client)
SELECT lpad(n::text, 8, '0'), 'A', n % 1000, n % {clients} FROM generate_series(1, {rows}) n;
ALTER TABLE debt ADD PRIMARY KEY (ourfile);
ANALYZE debt
"""


def _check(url, touches, notes):
    found = sql(url, "SELECT sum(touches), (SELECT count(*) FROM dnote) FROM debt")
    assert tuple(found[0]) == (touches, notes), found


def _rule(number):
    """Of each hundred, one acts on every account, and each of the others on one client's."""
    actions = [{"set": {"debt.touches": "debt.touches + 1"}}, {"note": f"Rule {number}, at {{debt.balance}}"}]
    own = {"condition": f"debt.client = {number % 100} and debt.desk = 'A'"} if number % 100 else {}
    return {"trigger": "QFS", "order": number, "actions": actions, **own}


def _rules(servers, size):
    with books_and_meter(servers, size) as (url, meter):
        firm, acts = meter.firm, size // 100 * (_CLAIMS + _CLAIMS * 99 // 100)
        script(url, TABLES + _DEBTS.format(rows=_CLAIMS, clients=100))
        firm.apply({"scan": {"steps": [], "run": 'do qfilestep with "QFS"'}}, accounts=ACCOUNTS)
        (file := firm.folder / "rules.yaml").write_text(json.dumps({"rules": {f"r{n}": _rule(n) for n in range(size)}}))
        meter.command("apply", file, label="qjs apply")
        assert len(meter.command("rules").splitlines()) == size + 1
        meter.api("rules", times=5)
        for state in ("off", "on"):
            meter.api(f"rules/r7/{state}", {}, units=1)
        for path in ("/rules", "/rules?q=r7", "/rules/edit?name=r7"):
            meter.page(path)
        meter.api("previews", {"job": "scan", "account": "00000007"}, label="POST previews, one account")
        (preview,) = json.loads(meter.command("preview", "scan", "--json"))
        assert sum(rule["count"] for rule in preview["rules"]) == acts
        run_job(meter, "scan")
        _check(url, acts, acts)
        meter.page("/batches/1", units=size)
        assert len(meter.api("ledger?account=00000007", times=5).json()) == size // 100 * 4
        meter.command("batch", "undo", 1, "--yes")
        _check(url, 0, 0)
    return meter


def _rows_in(workbook):
    """On each sheet, without its header."""
    with ZipFile(workbook) as parts:
        starts = [parts.open(name).read(1000) for name in parts.namelist() if name.startswith("xl/worksheets/")]
    return [int(re.search(rb'<dimension ref="A1:C(\d+)"', start)[1]) - 1 for start in starts]


def _accounts(servers, size, one_in):
    with subscriber(servers) as count_events, books_and_meter(servers, size) as (url, meter):
        firm, matches = meter.firm, size // one_in
        script(url, TABLES + _DEBTS.format(rows=size, clients=one_in))
        scan = {"steps": [], "run": 'do qfilestep with "QFS", "debt.client = 0"'}
        firm.apply({"scan": scan}, accounts=ACCOUNTS, rules={"r0": _rule(0)})
        account = f"{size // 2:08}"
        meter.api("previews", {"job": "scan", "account": account}, label="POST previews, one account", units=1, times=3)
        assert f"{matches:,} accounts would change" in meter.command("preview", "scan")
        run = run_job(meter, "scan")
        meter.time("its events, until confirmed", lambda: until(lambda: firm.get("batches/1")["published"], 1200, 0.2))
        assert count_events() == matches
        _check(url, matches, matches)
        meter.command("files", run, "--to", firm.folder / "saved", label="qjs files, for the workbook")
        assert sum(_rows_in(*(firm.folder / "saved").iterdir())) == matches
        for path in ("/batches", "/batches/1", f"/runs/{run}"):
            meter.page(path)
        meter.api("batches/1", units=1, times=5)
        meter.page(f"/batches/account/changes?key={account}", label="page of one account's changes")
        assert meter.command("account", account, label="qjs account", units=1, times=3).count(" r0 ") == 2
        meter.command("batch", "undo", 1, "--yes")
        _check(url, 0, 0)
    return meter


def measure_rules(servers, rounds, sizes=(100, 1000)):
    title = f"Rules on one trigger, each with a field and a note, over {_CLAIMS:,} accounts"
    report_growth(title, sizes, lambda size: _rules(servers, size))


def measure_accounts(servers, rounds, sizes=(500_000, 5_000_000), one_in=4):
    title = f"Accounts, of which one in {one_in} gets a field, a note, a row in the workbook and an event"
    report_growth(title, sizes, lambda size: _accounts(servers, size, one_in))
