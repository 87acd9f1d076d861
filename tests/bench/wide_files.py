"""Files at a small size and a large one: a table of a thousand columns, and ten thousand incoming files."""

import csv
import getpass
import random
from datetime import date, timedelta

from openpyxl import load_workbook

from tests.bench.growth import report_growth
from tests.bench.sftp import openssh
from tests.bench.wide_firm import books_and_meter, run_job
from tests.support.servers import script, sql, until

_ROWS = 2000
_KINDS = ("int", "varchar(12)", "numeric(8, 2)", "date")


def _write_table(path, size):
    """Its headings are not spelled as the columns are. Returns its last row."""
    chance = random.Random(3)
    pools = [
        [str(number) for number in range(10_000)],
        [f"t{number}" for number in range(10_000)],
        [f"{number / 100:.2f}" for number in range(10_000)],
        [str(date(2000, 1, 1) + timedelta(number)) for number in range(10_000)],
    ]
    columns = [chance.choices(pools[number % 4], k=_ROWS) for number in range(1, size)]
    with path.open("w") as file:
        file.write(",".join(["Ourfile", *(f"Field {number}" for number in range(1, size))]) + "\n")
        file.writelines(",".join(row) + "\n" for row in zip(map(str, range(_ROWS)), *columns, strict=True))
    return [str(_ROWS - 1), *(column[-1] for column in columns)]


def _check_csv(path, last):
    with path.open(encoding="utf-8-sig") as file:
        rows = list(csv.reader(file))
    assert (len(rows), rows[-1]) == (_ROWS + 1, last)


def _columns(servers, size):
    with books_and_meter(servers, size) as (url, meter):
        firm, ours = meter.firm, meter.firm.folder / "ours"
        fields = ", ".join(f"field_{number} {_KINDS[number % 4]}" for number in range(1, size))
        script(url, f"CREATE TABLE debt (ourfile int PRIMARY KEY, {fields})")
        last, query = _write_table(ours / "debt.csv", size), "SELECT * FROM debt ORDER BY ourfile"
        steps = {
            "load": {"load": {"file": "ours/debt.csv", "table": "debt"}},
            "export": {"export": {"query": query, "file": "ours/out.csv"}},
            "export-crlf": {"export": {"query": query, "file": "ours/crlf.csv", "line_end": "crlf"}},
            "report-csv": {"report": {"query": query, "file": "all.csv"}},
            "report-xlsx": {"report": {"query": query, "file": "all.xlsx"}},
        }
        for name, step in steps.items():
            firm.apply({name: {"steps": [{kind: own | {"connection": "books"} for kind, own in step.items()}]}})
            run = run_job(meter, name)
            if "report" in step:
                firm.qjs("files", run, "--to", ours)
        for name in ("out", "crlf", "all"):
            _check_csv(ours / f"{name}.csv", last)
        widths = [len(row) for row in load_workbook(ours / "all.xlsx", read_only=True).worksheets[0].values]
        assert widths == [size] * (_ROWS + 1)
        again = meter.command("load", "load", "debt.csv", "--again", label="qjs load --again")
        assert f"{_ROWS:,} unchanged" in again

        rules = {
            f"r{n}": {"trigger": "QFS", "condition": f"field_{n} >= 0", "actions": [{"set": {f"field_{n}": "-1"}}]}
            for n in range(4, 84, 4)
        }
        scan = {"scan": {"steps": [], "run": 'do qfilestep with "QFS", ".t."'}}
        accounts = {"connection": "books", "table": "debt", "key": "ourfile"}
        meter.time("apply 20 rules", lambda: firm.apply(scan, accounts=accounts, rules=rules))
        meter.page("/rules/columns", units=size)
        assert f"{_ROWS:,} accounts would change" in meter.command("preview", "scan")
        run_job(meter, "scan")
        changed = "SELECT count(*) FROM debt WHERE field_4 = -1 AND field_80 = -1"
        assert sql(url, changed)[0][0] == _ROWS
        meter.command("batch", "undo", 1, "--yes")
        assert sql(url, changed)[0][0] == 0
    return meter


def _download(meter, size):
    firm = meter.firm
    (theirs := firm.folder / "theirs").mkdir()
    for number in range(size):
        (theirs / f"claims-{number}.csv").write_text(f"id,amount\n{2 * number},1.50\n{2 * number + 1},2\n")
    with openssh(firm.folder) as port:
        firm.qjs("secret", "set", "key", given=(firm.folder / "client").read_text())
        vendor = {"url": f"sftp://{getpass.getuser()}@127.0.0.1:{port}{theirs}", "private_key": "${secret:key}"}
        step = {"connection": "vendor", "files": "*.csv", "to": "ours", "settle": "0s", "max_files": size}
        firm.apply(
            {"download": {"steps": [{"download": step}]}},
            connections={"vendor": vendor | {"host_key": (firm.folder / "host.pub").read_text()}},
        )
        run_job(meter, "download")
        assert len(list((firm.folder / "ours").iterdir())) == size
        assert firm.get(f"runs/{run_job(meter, 'download', 'again, with nothing new')}")["quiet"]


def _incoming(servers, size, per_run):
    with books_and_meter(servers, size) as (url, meter):
        firm, ours = meter.firm, meter.firm.folder / "ours"
        script(url, "CREATE TABLE claim (id int PRIMARY KEY, amount numeric(8, 2))")
        _download(meter, size)
        load = {"connection": "books", "table": "claim", "max_files": per_run}
        watch = {"files": "ours/*.csv", "settle": "0s", "max_files": per_run}
        jobs = {
            "watch": {"watch": watch, "steps": [{"load": load | {"file": "ours/*.csv", "archive": "ours/done"}}]},
            "load": {"steps": [{"load": load | {"file": "ours/done/*.csv"}}]},
        }

        def all_are_taken():
            runs = firm.get("runs", job="watch", limit=1)
            return runs and runs[0]["finished_at"] and next(ours.glob("*.csv"), None) is None

        meter.time("watch, load and archive", lambda: (firm.apply(jobs), until(all_are_taken, 3000, 0.25)))
        assert {run["status"] for run in firm.get("runs", job="watch", limit=size)} == {"SUCCESS"}
        assert tuple(sql(url, "SELECT count(*), sum(amount) FROM claim")[0]) == (2 * size, 3.5 * size)
        assert len(list((ours / "done").iterdir())) == size
        for job, label in (("watch", "again, with the folder empty"), ("load", "a load of the archive, all known")):
            assert firm.get(f"runs/{run_job(meter, job, label)}")["quiet"]
        for path in ("/incoming", "/incoming/fetched", "/runs"):
            meter.page(path)
        meter.command("incoming", units=1, times=3)
        assert len(meter.api(f"incoming?limit={size}", label="GET incoming, all of them").json()) == size
    return meter


def measure_columns(servers, rounds, sizes=(100, 1000)):
    report_growth(f"Columns of a table of {_ROWS:,} rows", sizes, lambda size: _columns(servers, size))


def measure_files(servers, rounds, sizes=(1000, 10_000), per_run=1000):
    title = f"Files of two rows, fetched from OpenSSH in one run, then watched for, and loaded {per_run:,} to a run"
    report_growth(title, sizes, lambda size: _incoming(servers, size, per_run))
