"""Many executors, each on a machine of its own, and each with its own connections to the database."""

import time
from pathlib import Path

from tests.bench.growth import Meter, report_growth
from tests.bench.scheduling import at, product
from tests.support.servers import sql, until

_RUNS_EACH, _IDLE_SECONDS = 50, 10
_BACKENDS = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE $1"
_ENDED = """
SELECT extract(epoch FROM max(finished_at) - min(due_at))::float8, count(DISTINCT executor_id)
FROM run JOIN job ON job.id = job_id WHERE name LIKE $1 || '%' AND status = 'SUCCESS' HAVING count(*) = $2
"""


def _hire(firm, machines):
    """A few at a time, so that the starts of the others do not use up the leases of the first."""
    for start in range(0, len(machines), 7):
        few = {firm.start("executor", "--machine", name, "--slots", "2").pid for name in machines[start : start + 7]}
        until(lambda few=few: few <= {one["pid"] for one in firm.get("status")["processes"]}, 300, 0.25)


def _burst(meter, label, name, machines):
    """From the due time to the last result."""
    firm, runs = meter.firm, meter.size * _RUNS_EACH
    due, marks = time.time() + 2 + runs / 1000, firm.folder / name
    marks.mkdir()
    jobs = {
        f"{name}{n}": {"machine": machines[n % len(machines)], "steps": [{"command": ["touch", f"{marks}/{n}"]}]}
        for n in range(runs)
    }
    firm.apply({name: job | {"schedule": at(due)} for name, job in jobs.items()})
    ((seconds, executors),) = until(lambda: sql(firm.joining["QJS_DATABASE_URL"], _ENDED, name, runs), 300, 0.5)
    assert len(list(marks.iterdir())) == runs
    assert executors >= meter.size
    meter.note(label, seconds)


def _idle_seconds_of_cpu(url):
    """From the kernel's own count, since idle work is finer than a clock tick."""
    counts = [Path(f"/proc/{pid}/schedstat") for (pid,) in sql(url, _BACKENDS, "qjs executor %")]

    def used():
        return sum(int(count.read_text().split()[0]) for count in counts) / 1e9

    before = used()
    time.sleep(_IDLE_SECONDS)
    return (used() - before) / _IDLE_SECONDS


def measure(servers, executors):
    with product(servers) as firm:
        meter, url = Meter(firm, executors), firm.joining["QJS_DATABASE_URL"]
        machines = ["M1", *(f"M{number}" for number in range(2, executors + 1))]
        _hire(firm, machines[1:])
        assert machines[-1] in meter.command("doctor")  # each is asked, so each has started its slots by now
        _burst(meter, f"{_RUNS_EACH} runs for each machine, due at once", "own", machines)
        _burst(meter, "as many for any machine", "any", ["any"])
        meter.note("PostgreSQL's CPU in an idle second", _idle_seconds_of_cpu(url))
        assert machines[-1] in meter.page("/machines", units=executors)
        assert machines[-1] in meter.page(f"/machines/machine/{machines[-1]}", "page of one machine")
        meter.page("/")
        assert machines[-1] in meter.api("machines", times=5).text
        assert machines[-1] in meter.command("status")
        ((most,),) = sql(url, "SHOW max_connections")
        theirs, in_all = (len(sql(url, _BACKENDS, name)) for name in ("qjs executor %", "qjs %"))
        print(f"  {executors} executors hold {theirs} connections, and all services {in_all} of {most}")
        return meter


def measure_executors(servers, rounds):
    report_growth("Executors of two slots", (5, 50), lambda executors: measure(servers, executors))
