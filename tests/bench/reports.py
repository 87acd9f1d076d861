"""Reports: a million rows to CSV beside psql, and a workbook beside pandas. Ours are timed as whole runs."""

import re
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from qjs_infra.embedded.packages import install_servers
from tests.bench.measure import interleaved, run_peer
from tests.bench.peers import claims
from tests.support.firm import running_firm
from tests.support.servers import script, sql

_MILLION = 1_000_000


@contextmanager
def _firm(servers, rows):
    with (
        servers.database() as url,
        tempfile.TemporaryDirectory() as folder,
        running_firm(Path(folder), "--slots", 1, servers=servers) as firm,
    ):
        script(url, claims.table(rows))
        sql(url, "VACUUM ANALYZE claim")
        firm.apply(connections={"claims": {"url": url}}, folders={"out": folder})
        firm.run("warm", {"steps": [{"report": {"connection": "claims", "query": "select 1"}}]})
        yield firm, url


def _run(firm, kind, rows, **settings):
    firm.apply({kind: {"steps": [{kind: {"connection": "claims", "query": claims.QUERY, **settings}}]}})
    executor, peak = psutil.Process(firm.pid("executor")), 0
    number = firm.request(kind)
    while (run := firm.get(f"runs/{number}"))["finished_at"] is None:
        for child in executor.children(recursive=True):
            with suppress(OSError, TypeError):
                peak = max(peak, int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())[1]))
        time.sleep(0.25)
    assert run["steps"][0]["rows"] == rows, run
    return {"ms": run["seconds"] * 1000, "peak MB": peak / 1024}


def _psql(url, path):
    began = time.perf_counter()
    copy = f"\\copy ({claims.QUERY}) to '{path}' csv header"
    subprocess.run([install_servers() / "bin/psql", "-Xq", url, "-c", copy], check=True)
    return {"ms": (time.perf_counter() - began) * 1000}


def compare_csv(servers, rounds):
    print("A million rows to CSV. A report is also guarded against formulas, compressed and stored with its run.")
    with _firm(servers, _MILLION) as (firm, url):
        contenders = {
            "qjs export": lambda: _run(firm, "export", _MILLION, file="out/ours.csv"),
            "qjs report": lambda: _run(firm, "report", _MILLION, format="csv"),
            "psql": lambda: _psql(url, firm.folder / "psql.csv"),
        }
        found = interleaved(rounds, contenders)
        assert (firm.folder / "ours.csv").read_bytes() == (firm.folder / "psql.csv").read_bytes()
    for name in ("qjs export", "qjs report"):
        print(f"  {name} takes {found[name]['ms'] / found['psql']['ms']:.2f} times as long as psql (target: at most 2)")


def compare_xlsx(servers, rounds, rows=250_000):
    print(f"{rows:,} rows to XLSX")
    with _firm(servers, rows) as (firm, _):
        contenders = {
            "qjs": lambda: _run(firm, "report", rows),
            "pandas": lambda: run_peer("pandas_report", servers, "--rows", rows),
        }
        ours, theirs = interleaved(rounds, contenders).values()
    print(f"  {theirs['ms'] / ours['ms']:.1f} times as fast (target: at least 2)")
    print(f"  in {ours['peak MB'] / theirs['peak MB']:.3f} of its memory (target: at most 0.1)")
