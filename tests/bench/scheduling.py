"""Running jobs: the rate of a burst, the lateness of a start, and the cost of standing idle."""

import random
import statistics
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import psutil

from tests.bench.measure import interleaved, run_peer
from tests.support.firm import running_firm
from tests.support.servers import sql, until

# Each at the best settings that a short search found.
BURST_PEERS = {
    "PgQueuer": "pgqueuer --batch 4 --slots 8",
    "Procrastinate": "procrastinate --workers 2 --slots 4",
    "Celery": "celery",
    "DBOS": "dbos --workers 2 --slots 4 --poll 0.005",
    "APScheduler": "apscheduler",
    "Celery, no results": "celery --workers 2 --slots 4 --no-results",
    "PgQueuer, no slots": "pgqueuer --batch 100 --workers 2 --slots 0",
    "bare posix_spawn": "spawn --workers 2 --slots 4",
}
LATENESS_PEERS = {
    "PgQueuer": "pgqueuer --batch 100 --slots 0",
    "PgQueuer, 1 ms polls": "pgqueuer --batch 100 --slots 0 --poll 0.001",
    "Procrastinate, 10 ms polls": "procrastinate --poll 0.01",
    "APScheduler": "apscheduler",
    "Celery, in memory": "celery --slots 4 --no-results",
}


@contextmanager
def product(servers):
    with tempfile.TemporaryDirectory() as folder, running_firm(Path(folder), "--slots", 8, servers=servers) as firm:
        for name in range(16):  # as the peers are, it is warm before the clock starts
            firm.run(f"warm{name}", {})
        yield firm


def at(moment):
    return {"at": datetime.fromtimestamp(moment, UTC).isoformat()}


def burst(servers, jobs=2000, command="/bin/true"):
    """Timed from the due time. The peers' clocks begin at their first start."""
    with product(servers) as firm:
        url, due = firm.joining["QJS_DATABASE_URL"], time.time() + 3 + jobs / 2000
        firm.apply({f"job{n}": {"schedule": at(due), "steps": [{"command": command}]} for n in range(jobs)})
        time.sleep(max(due - time.time(), 0) + jobs / 600)  # asking meanwhile would take time from the work
        until(lambda: not sql(url, "SELECT 1 FROM run WHERE finished_at IS NULL LIMIT 1"))
        ((succeeded, processes, recorded),) = sql(
            url,
            """SELECT count(*), count(DISTINCT pid), extract(epoch FROM max(event.at))::float8
               FROM run JOIN event ON run_id = run.id WHERE origin = 'schedule' AND type = 'JobSucceeded'""",
        )
        assert succeeded == jobs, succeeded
        assert processes >= min(jobs, 20_000), processes
        return {"jobs/s": jobs / (recorded - due)}


def trailing_events(servers, jobs=2000):
    with product(servers) as firm:
        url, due = firm.joining["QJS_DATABASE_URL"], time.time() + 4
        firm.apply({f"job{n}": {"schedule": at(due), "steps": [{"command": "/bin/true"}]} for n in range(jobs)})
        time.sleep(max(due - time.time(), 0) + 1)
        until(
            lambda: (
                not sql(url, "SELECT 1 FROM event WHERE unpublished LIMIT 1")
                and not sql(url, "SELECT 1 FROM lock LIMIT 1")
            ),
            every=0.1,
        )
        confirmed = time.time()
        ((recorded,),) = sql(url, "SELECT extract(epoch FROM max(at))::float8 FROM event")
        return {"% of the burst's length until all are confirmed": 100 * (confirmed - due) / (recorded - due)}


def _percentiles(late):
    cuts = statistics.quantiles(late, n=100, method="inclusive")
    return {"p50 ms": cuts[49] * 1000, "p99 ms": cuts[98] * 1000}


def lateness(servers, jobs=300, window=15, prepare=lambda firm: None):
    """By the clock that each job reads for itself, so it includes the start of a process, which the peers' does not."""
    with product(servers) as firm:
        prepare(firm)
        chance, begin = random.Random(1), time.time() + 4
        dues = {f"job{n}": begin + chance.random() * window for n in range(jobs)}
        firm.apply({name: {"schedule": at(due), "steps": [{"command": "date +%s.%N"}]} for name, due in dues.items()})
        time.sleep(max(dues.values()) - time.time() + 1)
        runs = [run for run in firm.get("runs", limit=jobs) if run["job"] in dues]
        assert len(runs) == jobs
        return _percentiles([float(firm.output(run)) - dues[run["job"]] for run in runs])


def crowd(firm):
    """100,000 other jobs, and a million runs of history."""
    firm.apply({f"other{n}": {"schedule": {"yearly": "06-30", "time": "03:00"}} for n in range(100_000)})
    url = firm.joining["QJS_DATABASE_URL"]
    sql(
        url,
        """INSERT INTO run (job_id, revision_id, origin, scheduled, due_at, queued_at, finished_at, run_order, status,
                            machine)
           SELECT id, revision_id, 'schedule', true, due, due, due, 50, 'SUCCESS', 'M1'
           FROM generate_series(now() - interval '10 days', now() - interval '1 day', '1 day') due, job""",
    )
    until(lambda: not sql(url, "SELECT 1 FROM event WHERE unpublished LIMIT 1"), 600, 1)
    sql(url, "VACUUM ANALYZE")


def idle(servers, seconds=20):
    with product(servers) as firm:
        supervisor = psutil.Process(firm.pid("console")).parent()
        processes = [supervisor, *supervisor.children(recursive=True)]
        before = sum(sum(process.cpu_times()[:2]) for process in processes)
        time.sleep(seconds)
        used = sum(sum(process.cpu_times()[:2]) for process in processes) - before
        return {
            "MB": sum(process.memory_full_info().pss for process in processes) / 2**20,
            "% of a core": 100 * used / seconds,
        }


def _peer_burst(servers, line, *more):
    name, *settings = line.split()
    return {"jobs/s": run_peer(name, servers, "spawn", *settings, *more)["rate"]}


def _leaving_files(run_burst):
    """Each job makes a file of a new name, so a lost or a doubled run shows in their number."""
    with tempfile.TemporaryDirectory() as folder:
        found = run_burst(f"/bin/mktemp -p {folder}")
        assert len(list(Path(folder).iterdir())) == 2000
        return found


def _print_ratios(found, figure):
    for name in list(found)[1:]:
        print(f"  qjs: {found['qjs'][figure] / found[name][figure]:.2f} times the {figure} of {name}")


def compare_bursts(servers, rounds):
    print("2,000 runs of /bin/true due at once, on 8 slots")
    peers = {name: partial(_peer_burst, servers, line) for name, line in BURST_PEERS.items()}
    _print_ratios(interleaved(rounds, {"qjs": partial(burst, servers), **peers}), "jobs/s")
    interleaved(rounds, {"qjs events": lambda: trailing_events(servers)})
    print("The same, but each job leaves a file and prints its name")
    contenders = {
        "qjs": lambda: _leaving_files(lambda command: burst(servers, command=command)),
        "PgQueuer": lambda: _leaving_files(partial(_peer_burst, servers, BURST_PEERS["PgQueuer"], "--command")),
    }
    _print_ratios(interleaved(rounds, contenders), "jobs/s")
    print("Ten times as many")
    interleaved(1, {"qjs": lambda: burst(servers, 20_000)})


def _peer_lateness(servers, line):
    name, *settings = line.split()
    return _percentiles(run_peer(name, servers, "spread", "--jobs", 300, "--window", 15, *settings)["late"])


def compare_lateness(servers, rounds):
    print("Lateness of the start, at 20 jobs a second")
    contenders = {
        "qjs": lambda: lateness(servers),
        "qjs crowded": lambda: lateness(servers, prepare=crowd),
        **{name: partial(_peer_lateness, servers, line) for name, line in LATENESS_PEERS.items()},
    }
    _print_ratios(interleaved(rounds, contenders), "p99 ms")


def compare_idle(servers, rounds):
    print("Standing idle: the services, their supervisor and 8 slots, and a Celery worker with 8 children")
    contenders = {"qjs": lambda: idle(servers), "Celery": lambda: run_peer("celery", servers, "idle", "--jobs", 16)}
    _print_ratios(interleaved(rounds, contenders), "MB")
