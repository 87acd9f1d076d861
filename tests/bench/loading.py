"""A CSV of a million rows, checked and loaded into a table with a primary key."""

import random
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from pathlib import Path

import psutil

from tests.bench.measure import interleaved, run_peer
from tests.support.firm import running_firm
from tests.support.servers import script, sql, until

ROWS = 1_000_000
_TABLE = """CREATE TABLE claim (claim_id bigint PRIMARY KEY, ourfile varchar(10) NOT NULL, name varchar(60),
    status varchar(10), amount numeric(12, 2) NOT NULL, opened date)"""
_FORMAT = {
    "columns": [
        {"name": "claim_id"},
        {"name": "ourfile", "required": True},
        {"name": "name"},
        {"name": "status", "one_of": ["NEW", "PTP", "SUIT"]},
        {"name": "amount", "min": 0, "max": 100_000},
        {"name": "opened", "max": "today"},
    ]
}


def write_claims(path):
    chance = random.Random(5)
    days = [date(2015, 1, 1) + timedelta(number) for number in range(3000)]
    with path.open("w") as file:
        file.write("claim_id,ourfile,name,status,amount,opened\n")
        file.writelines(
            f'{n},{chance.randrange(10**7):08},"Debtor {n}, Generated",{chance.choice(["NEW", "PTP", "SUIT"])},'
            f"{chance.randrange(2_000_000) / 100:.2f},{chance.choice(days)}\n"
            for n in range(1, ROWS + 1)
        )


@contextmanager
def claims(servers):
    with servers.database() as url:
        script(url, _TABLE)
        yield url
        assert sql(url, "SELECT count(*) FROM claim")[0][0] == ROWS


def product(servers, firm, path):
    """From the request to the run's end, with the memory of the largest process under the executor."""
    with claims(servers) as url:
        load = {"file": f"in/{path.name}", "connection": "books", "table": "claim", "format": "claims"}
        sections = {"connections": {"books": {"url": url}}, "folders": {"in": str(path.parent)}}
        firm.apply({"load": {"steps": [{"load": load}]}}, formats={"claims": _FORMAT}, **sections)
        executor, peaks = psutil.Process(firm.pid("executor")), []
        run = firm.request("load")

        def has_ended():
            with suppress(psutil.Error, OSError, IndexError):
                states = (Path(f"/proc/{child.pid}/status").read_text() for child in executor.children(recursive=True))
                peaks.extend(int(state.split("VmHWM:")[1].split()[0]) for state in states)
            return firm.get(f"runs/{run}")["finished_at"]

        until(has_ended, 600, 0.5)
        assert firm.get(f"runs/{run}")["status"] == "SUCCESS"
        took = "SELECT extract(epoch FROM finished_at - due_at)::float8 FROM run WHERE id = $1"
        return {"seconds": sql(firm.joining["QJS_DATABASE_URL"], took, run)[0][0], "peak MB": max(peaks) / 1024}


def bare_copy(servers, path):
    with claims(servers) as url:
        began = time.monotonic()
        subprocess.run(["psql", "-Xq", url, "-c", f"\\copy claim FROM '{path}' CSV HEADER"], check=True)
        return {"seconds": time.monotonic() - began}


def compare_loads(servers, rounds):
    print(f"A CSV of {ROWS:,} rows, checked and loaded")
    assert shutil.which("psql"), "this needs psql"
    with tempfile.TemporaryDirectory() as folder, running_firm(Path(folder), servers=servers) as firm:
        write_claims(path := Path(folder, "claims.csv"))
        found = interleaved(
            rounds,
            {
                "qjs": lambda: product(servers, firm, path),
                "pandas": lambda: run_peer("pandas_load", servers, "--file", path, "--table", _TABLE),
                "psql": lambda: bare_copy(servers, path),
            },
        )
    own, pandas, psql = (found[name]["seconds"] for name in ("qjs", "pandas", "psql"))
    print(f"  {pandas / own:.2f}x as fast as pandas, and {own / psql:.2f}x the time of psql")
