"""A long history being pruned while jobs start."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from tests.bench.growth import Meter, report_growth
from tests.bench.pulse import Pulse
from tests.bench.scheduling import product
from tests.support.servers import script, sql, until

_JOBS = 1000

# Run `n` is the same in both statements, so that they, and their parts, can run side by side.
_PAST = """
FROM (SELECT generate_series({start}, {start} + {part} - 1) AS n) one, LATERAL (
    SELECT {first_run} + n AS id, {first_job} + n % {jobs} AS job, {first_revision} + n % {jobs} AS revision,
           timestamptz '2020-01-01' + n * interval '1 second' AS at, n % 47 = 0 AND n < {runs} - {jobs} AS failed) past
"""
_FILL = [
    """INSERT INTO run (id, job_id, revision_id, origin, scheduled, due_at, queued_at, started_at, finished_at, run_order,
                        status, cause, machine)
       SELECT id, job, revision, 'schedule', true, at, at, at, at, 50, CASE WHEN failed THEN 'ERROR' ELSE 'SUCCESS' END,
              CASE WHEN failed THEN 'exit' END, 'M1'""",
    """INSERT INTO event (id, uid, type, at, job_id, run_id, machine, data, unpublished)
       SELECT id, '00000000-0000-0000-0000-000000000000', CASE WHEN failed THEN 'JobFailed' ELSE 'JobSucceeded' END, at,
              job, id, 'M1', '{{"job": "old"}}', false""",
]
_FIRST, _PART = 1_000_000, 125_000


def _fill(firm, runs):
    url = firm.joining["QJS_DATABASE_URL"]
    firm.apply({f"job{number}": {} for number in range(_JOBS)})
    ((job, revision),) = sql(url, "SELECT min(id), min(revision_id) FROM job WHERE name LIKE 'job%'")
    for table in ("run", "event"):
        sql(url, f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), {_FIRST + runs})")
    numbers = {"runs": runs, "jobs": _JOBS, "first_run": _FIRST, "first_job": job, "first_revision": revision}
    parts = [
        (insert + _PAST).format(start=start, part=_PART, **numbers)
        for start in range(0, runs, _PART)
        for insert in _FILL
    ]
    with ThreadPoolExecutor(os.cpu_count()) as cores:
        list(cores.map(lambda part: script(url, part), parts))
    script(url, "ANALYZE run, event")


def _look(meter, when):
    assert "job999" in meter.page("/runs?job=job999", f"page /runs?job=, {when}")
    meter.page("/", f"page /, {when}")
    meter.page("/log", f"page /log, {when}")
    meter.api("runs?status=ERROR", label=f"GET runs?status=ERROR, {when}", units=1, times=5)
    assert "SUCCESS" in meter.command("runs", "job999", label=f"qjs runs JOB, {when}", units=1)


def measure(servers, runs):
    with product(servers) as firm:
        meter, url, began = Meter(firm, runs), firm.joining["QJS_DATABASE_URL"], time.monotonic()
        _fill(firm, runs)
        meter.note("filling it, which is set-up", time.monotonic() - began)
        _look(meter, "before")

        # A dispatcher prunes when it starts, and then hourly.
        os.kill(firm.pid("dispatcher"), signal.SIGTERM)
        until(lambda: not sql(url, "SELECT 1 FROM run WHERE id = $1", _FIRST), every=0.02)
        last_to_go = _FIRST + runs - _JOBS - 1

        def prune():
            with Pulse(firm).lateness(meter, "  the latest start of a job meanwhile"):
                until(lambda: not sql(url, "SELECT 1 FROM run WHERE id = $1", last_to_go), 3600, 0.2)

        meter.time("pruning", prune)
        _look(meter, "after")
        for table in ("run", "event"):
            left = f"SELECT count(*), count(DISTINCT job_id) FROM {table} WHERE id BETWEEN $1 AND $2"
            assert tuple(sql(url, left, _FIRST, _FIRST + runs - 1)[0]) == (_JOBS, _JOBS), "each job's last run stays"
        return meter


def measure_history(servers, rounds):
    title = f"Runs of {_JOBS:,} jobs, each with an event, all past their keeping"
    report_growth(title, (250_000, 10_000_000), lambda runs: measure(servers, runs))
