"""The work that every peer is given, and the clock on it. Each peer runs in a virtual environment of its own.

spawn   the jobs are queued; timed from the first start to the last recorded result
fanout  as spawn, but each job changes one account
spread  the jobs fall due at seeded random times; lateness is the start less the due time

Each job appends its due time and its start to a file, and then runs /bin/true in a session of its own.
"""

import argparse
import json
import os
import random
import signal
import struct
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import psycopg

SETTINGS = argparse.Namespace(**json.loads(os.environ.get("BENCH_SETTINGS", "{}")))
_WARM_UP = 16


@cache
def _marks():
    return os.open(SETTINGS.marks, os.O_WRONLY | os.O_APPEND)


def mark(due):
    os.write(_marks(), struct.pack("dd", due, time.time()))


def job(due):
    mark(due)
    subprocess.run(["/bin/true"], capture_output=True, start_new_session=True, check=True)


def _memory(pid):
    children = [
        child for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    ]
    own = next(line for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines() if line.startswith("Pss:"))
    return int(own.split()[1]) / 1024 + sum(map(_memory, children))


def main(enqueue, work, count_finished, clean_up=lambda: None):
    """`enqueue` takes due times, of which 0 is now. `count_finished` has a query for each mode. Prints one line of JSON."""
    if "BENCH_SETTINGS" in os.environ:
        return work()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["spawn", "spread", "fanout"])
    for name in ("database", "broker"):
        parser.add_argument(f"--{name}", required=True)
    for name, default in {"jobs": 2000, "slots": 8, "batch": 4, "window": 30}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.parse_args(namespace=SETTINGS)

    dues, chance, begin = [0.0] * SETTINGS.jobs, random.Random(1), time.time() + 5
    if SETTINGS.mode == "spread":
        dues = [0.0] * _WARM_UP + sorted(begin + chance.random() * SETTINGS.window for _ in dues)
    with tempfile.NamedTemporaryFile() as file, psycopg.connect(SETTINGS.database, autocommit=True) as db:
        SETTINGS.marks, SETTINGS.queue = file.name, f"bench_{os.getpid()}"
        enqueue(dues)
        db.execute("ANALYZE")
        environment = os.environ | {"BENCH_SETTINGS": json.dumps(vars(SETTINGS))}
        worker = subprocess.Popen(
            [sys.executable, sys.argv[0]], env=environment, stdout=subprocess.DEVNULL, process_group=0
        )
        try:
            deadline = time.time() + 300
            while Path(file.name).stat().st_size < 16 * len(dues) or db.execute(
                count_finished[SETTINGS.mode]
            ).fetchone()[0] < len(dues):
                if time.time() > deadline or worker.poll() is not None:
                    sys.exit("the peer did not finish")
                time.sleep(0.01)
            ended, megabytes = time.time(), _memory(worker.pid)
        finally:
            os.killpg(worker.pid, signal.SIGKILL)
            worker.wait()
            clean_up()
        marks = list(struct.iter_unpack("dd", file.read()))
    rate = SETTINGS.jobs / (ended - min(start for _, start in marks))
    return print(json.dumps({"rate": rate, "late": [start - due for due, start in marks if due], "memory": megabytes}))
