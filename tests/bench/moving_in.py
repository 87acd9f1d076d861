"""How long it takes to import, apply and release a firm's jobs, through the `qjs` command."""

import tempfile
import time
from functools import partial
from pathlib import Path

from tests.bench.measure import interleaved
from tests.support.firm import running_firm
from tests.support.old_schedulers import as_csv, task, trigger

JOBS = 200


def _write_files(folder):
    times = [(number % 24, number % 60) for number in range(JOBS)]
    lines = (f"{minute} {hour} * * * true {number}" for number, (hour, minute) in enumerate(times))
    (folder / "crontab").write_text("\n".join(["MAILTO=ops@example.com", *lines]))
    (folder / "taskxml").mkdir()
    rows = []
    for number, (hour, minute) in enumerate(times):
        daily = trigger(f"2027-01-01T{hour:02}:{minute:02}:00", "<ScheduleByDay/>")
        (folder / f"taskxml/{number}.xml").write_text(task(daily, name=f"task {number}"), "utf-16")
        rows.append(
            {"taskid": number + 1, "runprog": "do qfilestep", "freq": "DAILY", "runtime": f"{hour}:{minute:02}"}
        )
    (folder / "qlawe").write_text(as_csv(rows))


def _move_in(firm, kind):
    prefix = f"round{len(firm.json('jobs'))}"
    began = time.perf_counter()
    text = firm.qjs("import", kind, firm.folder / kind, "--machine", "M2", "--prefix", prefix, "--group", prefix)
    imported = time.perf_counter()
    firm.qjs("apply", "-", given=text)
    firm.qjs("release", "--group", prefix)
    ended = time.perf_counter()
    assert sum(job["hold"] is None for job in firm.json("jobs", "--group", prefix)) == JOBS
    return {"import s": imported - began, "apply and release s": ended - imported}


def measure_moving_in(servers, rounds):
    print(f"Moving in {JOBS} jobs", flush=True)
    with tempfile.TemporaryDirectory() as folder, running_firm(Path(folder), servers=servers) as firm:
        _write_files(firm.folder)
        interleaved(rounds, {kind: partial(_move_in, firm, kind) for kind in ("crontab", "taskxml", "qlawe")})
