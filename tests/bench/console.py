"""The console with 100 jobs, and with 10,000 jobs and a million runs."""

import random
import statistics
import time
from contextlib import ExitStack

import httpx

from tests.bench.scheduling import product
from tests.support.browser import chromium, signed_in
from tests.support.servers import sql, until

_RUNS_A_JOB, _ASKS = 100, 40
_PAGES = [
    "/",
    "/jobs",
    "/jobs?show=held",
    "/jobs?show=daily&sort=next",
    "/jobs?sort=description&descending=true",
    "/jobs?machine=M1&sort=group",
    "/jobs?find=vendor",
    "/jobs?edit=true",
    "/jobs/job50",
    "/jobs/job50/edit",
    "/jobs/job50/revisions",
    "/runs",
    "/runs?status=ERROR",
    "/runs?machine=M1",
    "/runs?job=job50",
    "/runs/500",
    "/setup",
    *("/forecast", "/machines", "/my-jobs", "/log", "/log?job=job50", "/inbox", "/people", "/me", "/connections"),
    *("/rules", "/batches", "/letters", "/incoming", "/reports", "/reports/deliveries"),
]
_LISTINGS = ["jobs", "runs", "runs?job=job50", "events", "events?audit=true", "events?job=job50", "attention"]
_LISTINGS += ["status", "machines", "inbox", "deliveries", "batches", "rules", "document-batches", "users"]
_LISTINGS += ["conditions", "forecast", "incoming", "reports", "subscribers", "tokens"]

_HISTORY = [
    """INSERT INTO run (job_id, revision_id, origin, scheduled, due_at, queued_at, started_at, finished_at, run_order,
                        status, cause, detail, machine)
       SELECT id, revision_id, 'schedule', true, due, due, due, due + (id + back) % 90 * interval '1 second', 50,
              CASE WHEN failed THEN 'ERROR' ELSE 'SUCCESS' END, CASE WHEN failed THEN 'exit' END,
              CASE WHEN failed THEN 'it exited with status 1' END, 'M1'
       FROM generate_series({runs}, 1, -1) back, job,
            LATERAL (SELECT now() - back * interval '20 hours' AS due, (id + back) % 50 = 0 AS failed) one
       WHERE name LIKE 'job%' ORDER BY back DESC, id""",
    """INSERT INTO event (type, at, job_id, run_id, machine, data, unpublished)
       SELECT 'JobSucceeded', finished_at, job_id, id, machine, jsonb_build_object('job', 'job' || job_id), false
       FROM run WHERE scheduled""",
    """UPDATE job SET hold_reason = 'ERROR', hold_by = 'scheduler', hold_since = now(), failing = true
       WHERE id IN (SELECT job_id FROM run WHERE status = 'ERROR' ORDER BY id DESC LIMIT 2)""",
    "VACUUM ANALYZE",
]


def _job(number):
    hour = (time.gmtime().tm_hour + 3 + number % 18) % 24  # none falls due while the clock runs
    return {
        "description": f"{('Fetch the vendor files', 'Mail the report', 'Copy the scans')[number % 3]} of client {number}",
        "group": f"client{number % 40}",
        "schedule": {"daily": f"{hour}:{number % 60:02}", "zone": "UTC"},
        "run_if_done": [f"job{number - 1}"] if number % 5 else [],
    }


def _fill(firm, jobs):
    firm.apply({f"job{number}": _job(number) for number in range(jobs)})
    url = firm.joining["QJS_DATABASE_URL"]
    until(lambda: not sql(url, "SELECT 1 FROM event WHERE unpublished LIMIT 1"), 600, 1)
    for statement in _HISTORY:
        sql(url, statement.format(runs=_RUNS_A_JOB))


def _milliseconds(work):
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def _p95(times):
    return statistics.quantiles(times, n=20, method="inclusive")[-1]


def _until_on_screen(firm, page, name):
    page.goto("/")
    page.wait_for_timeout(random.Random(name).uniform(0, 1000))  # at any point between two looks of the page

    def change():
        firm.post(f"jobs/{name}/hold")
        page.wait_for_function("name => document.getElementById('attention').innerText.includes(name)", arg=name)

    return _milliseconds(change)


def measure_console(servers, rounds):
    print(f"The console at the 95th percentile, in ms: 100 jobs, and 10,000, with {_RUNS_A_JOB} runs each")
    with ExitStack() as stack:
        small, large = firms = [stack.enter_context(product(servers)) for _ in range(2)]
        _fill(small, 100)
        _fill(large, 10_000)
        clients = [
            httpx.Client(base_url=firm.joining["QJS_URL"], headers=firm.http.headers, trust_env=False) for firm in firms
        ]
        for firm in firms:
            firm.get("forecast", wait=True)  # or the page would only say that it is being worked out
        found = []
        for address in [*_PAGES, *(f"/api/v1/{listing}" for listing in _LISTINGS)]:
            times = [
                [_milliseconds(lambda one=one, address=address: one.get(address).raise_for_status()) for one in clients]
                for _ in range(_ASKS * rounds + 1)
            ]
            few, many = map(_p95, zip(*times[1:], strict=True))
            found.append((many, many / few))
            print(f"  {address:<45}{few:7.1f}{many:7.1f}{many / few:6.2f}x", flush=True)
        print(f"  the slowest takes {max(found)[0]:.1f} ms, and the most growth is {max(one[1] for one in found):.2f}x")
        for options in ([], ["--json"]):
            times = [_milliseconds(lambda options=options: large.qjs("jobs", *options)) for _ in range(10)]
            print(f"  qjs jobs {' '.join(options)}: median {statistics.median(times):.0f} ms, slowest {max(times):.0f}")
        with chromium() as browser, signed_in(browser, large) as page:
            times = [_until_on_screen(large, page, f"job{number}") for number in range(7001, 7011)]
        print(f"  a change is on screen after: median {statistics.median(times):.0f} ms, slowest {max(times):.0f}")
