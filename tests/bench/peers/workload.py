"""The work that every peer is given, and the clock on it. Each peer runs in a virtual environment of its own.

spawn   the jobs are queued; timed from the first start to the last recorded result
fanout  as spawn, but each job changes one account
spread  the jobs fall due at seeded random times; lateness is the start less the due time
idle    the workers' memory (PSS), three seconds after the jobs have ended

Each job appends its due time and its start to a file, and then runs its command in a session of its own.
"""

import argparse
import asyncio
import json
import os
import random
import signal
import struct
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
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
    subprocess.run(SETTINGS.command.split(), capture_output=True, start_new_session=True, check=True)


@cache
def _threads():
    return ThreadPoolExecutor(8 // SETTINGS.workers)


async def job_in_a_thread(due):
    """Faster than asyncio's own subprocesses."""
    await asyncio.get_running_loop().run_in_executor(_threads(), job, due)


def sqlalchemy_url():
    return SETTINGS.database.replace("postgresql://", "postgresql+psycopg://")


def _memory(pid):
    children = [
        child for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    ]
    own = next(line for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines() if line.startswith("Pss:"))
    return int(own.split()[1]) / 1024 + sum(map(_memory, children))


def main(enqueue, work, count_finished, clean_up=lambda: None):
    """`enqueue` takes due times, of which 0 is now. Prints one line of JSON.

    `count_finished` gives the query that counts recorded results. With none, the clock stops at the last start.
    """
    if "BENCH_SETTINGS" in os.environ:
        return work()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["spawn", "spread", "fanout", "idle"])
    for name in ("database", "broker"):
        parser.add_argument(f"--{name}", required=True)
    for name, default in {"jobs": 2000, "workers": 1, "slots": 8, "batch": 4, "window": 30, "poll": 0.0}.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    parser.add_argument("--command", default="/bin/true")
    parser.add_argument("--no-results", action="store_true")
    parser.parse_args(namespace=SETTINGS)

    dues, chance, begin = [0.0] * SETTINGS.jobs, random.Random(1), time.time() + 5
    if SETTINGS.mode == "spread":
        dues = [0.0] * _WARM_UP + sorted(begin + chance.random() * SETTINGS.window for _ in dues)
    with tempfile.NamedTemporaryFile() as file, psycopg.connect(SETTINGS.database, autocommit=True) as db:
        SETTINGS.marks, SETTINGS.queue = file.name, f"bench_{os.getpid()}"
        enqueue(dues)
        db.execute("ANALYZE")
        environment = os.environ | {"BENCH_SETTINGS": json.dumps(vars(SETTINGS))}
        workers = [
            subprocess.Popen([sys.executable, sys.argv[0]], env=environment, stdout=subprocess.DEVNULL, process_group=0)
            for _ in range(SETTINGS.workers)
        ]
        try:
            deadline, query = time.time() + 300, count_finished()
            while Path(file.name).stat().st_size < 16 * len(dues) or (
                query and db.execute(query).fetchone()[0] < len(dues)
            ):
                if time.time() > deadline or any(worker.poll() is not None for worker in workers):
                    sys.exit("the peer did not finish")
                time.sleep(0.01)
            ended = time.time()
            if SETTINGS.mode == "idle":
                time.sleep(3)
                return print(json.dumps({"MB": sum(_memory(worker.pid) for worker in workers)}))
        finally:
            for worker in workers:
                os.killpg(worker.pid, signal.SIGKILL)
                worker.wait()
            clean_up()
        marks = list(struct.iter_unpack("dd", file.read()))
    rate = SETTINGS.jobs / (ended - min(start for _, start in marks))
    return print(json.dumps({"rate": rate, "late": [start - due for due, start in marks if due]}))
