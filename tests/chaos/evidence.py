"""All that the checker goes by: what the jobs and their audience saw, and what the scheduler says of it."""

import json
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple


class Line(NamedTuple):
    """Of the journal that job.sh writes."""

    what: str
    job: str
    run: int
    attempt: int
    value: str


@dataclass
class Evidence:
    # What was asked for.
    jobs: dict
    tickets: dict
    files: dict
    period: tuple
    leaps: int
    # What was seen from outside.
    journal: list
    mails: list
    events: dict
    accounts: dict
    notes: list
    payments: list
    archived: dict
    # What the scheduler says.
    runs: dict
    output: dict
    logged: dict
    deliveries: list
    # What the harness noticed as it went.
    strays: list = field(default_factory=list)
    stuck: list = field(default_factory=list)


_RUNS = """
SELECT run.id, job.name AS job, origin, scheduled, due_at, status, cause, attempt, exit_code, detail,
       request #>> '{params,ticket}' AS ticket
FROM run JOIN job ON job.id = run.job_id ORDER BY run.id
"""


async def gather(plant, workload, subscriber, period, leaps):
    async def books(statement):
        return [tuple(row) for row in await plant.sql(statement, database="books")]

    output, mail = defaultdict(bytes), plant.folder / "mail"
    for run, deflated in await plant.sql("SELECT run_id, deflated FROM output ORDER BY attempt, start"):
        output[run] += zlib.decompress(deflated)
    lines = map(str.split, workload.journal().splitlines())
    return Evidence(
        jobs=workload.jobs,
        tickets=workload.tickets,
        files=workload.files,
        period=period,
        leaps=leaps,
        journal=[Line(what, job, int(run), int(attempt), value) for what, job, run, attempt, value in lines],
        mails=list(map(json.loads, mail.read_text().splitlines())) if mail.exists() else [],
        events=dict(subscriber.events),
        accounts={key: tuple(counts) for key, *counts in await books("SELECT ourfile, sweeps, payments FROM debt")},
        notes=await books("SELECT note, ourfile FROM dnote"),
        payments=await books("SELECT reference, ourfile FROM payment"),
        archived={file.name: len(file.read_text().splitlines()) - 1 for file in workload.archive.glob("*.csv")},
        runs={row["id"]: dict(row) for row in await plant.sql(_RUNS)},
        output=dict(output),
        logged=dict(map(tuple, await plant.sql("SELECT uid::text, type FROM event"))),
        deliveries=[dict(row) for row in await plant.sql("SELECT uid, recipient, status, subject FROM delivery")],
    )
