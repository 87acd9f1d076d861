"""From the rows that `present` has read to jobs and runs."""

from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from pydantic_core import from_json, to_json

from qjs_console.forecast.cast import Planned, Run, instant
from qjs_contracts.configuration import Configuration
from qjs_contracts.jobs import Job
from qjs_contracts.statuses import Origin, Status, WaitReason
from qjs_contracts.timetable import DAY, Timetable

MOST_A_DAY = 6
"""A job with more times than this in the next day is frequent: it goes on through the night, and is never done."""
_SHORTEST = 0.001
_NO_BEARING_ON_TIMES = frozenset({
    "description", "group", "notes", "steps", "run", "workdir", "env", "params", "notify", "report", "users",
    "run_if_done", "run_if_failed",
})  # fmt: skip
"""Parents are known from the links."""
_ALIKE: dict[bytes, Job] = {}


def _definition(stored: str) -> Job | None:
    """Jobs that differ only in what has no bearing on their times share one definition, which is most of their size."""
    try:
        job = Job.model_validate(given := from_json(stored))
    except ValueError:
        return None
    return _ALIKE.setdefault(to_json({key: given[key] for key in given if key not in _NO_BEARING_ON_TIMES}), job)


def _is_frequent(timetable: Timetable, first: datetime, now: datetime) -> bool:
    for number, due in enumerate(islice(timetable.times_after(max(first, now)), MOST_A_DAY), 2):
        if due > now + DAY:
            return False
        if number > MOST_A_DAY:
            return True
    return False


def load_job(row: dict[str, Any], usual: dict[str, float], configuration: Configuration, now: datetime) -> Planned:
    definition, seconds, next_run = _definition(row["definition"]), usual.get(str(row["id"])), instant(row["next_run"])
    try:
        timetable = configuration.timetable(definition) if definition else Timetable([])
    except KeyError:  # its calendar is gone
        definition, timetable = None, Timetable([])
    return Planned(
        row["id"],
        row["name"],
        definition,
        timetable,
        row["run_order"],
        row["active"],
        next_run,
        instant(row["unfired_at"]),
        row["hold_reason"],
        instant(row["released_at"]),
        None if seconds is None else timedelta(seconds=max(seconds, _SHORTEST)),
        frequent=next_run is not None and _is_frequent(timetable, next_run, now),
    )


def load_run(row: dict[str, Any], job: Planned, until: datetime) -> Run | None:
    definition = _definition(row["definition"]) if row["definition"] else job.definition
    if definition is None:
        return None
    due_at, queued_at = (datetime.fromisoformat(row[key]) for key in ("due_at", "queued_at"))
    tonight = row["wait_reason"] != WaitReason.LATER or due_at <= until
    run = Run(row["id"], job, definition, Origin(row["origin"]), due_at, queued_at, row["run_order"], tonight)
    run.status, run.request = Status(row["status"]), row["request"] or {}
    for key in ("attempt", "whole", "locks", "wait_reason", "wait_key", "wants", "stopping"):
        setattr(run, key, row[key])
    run.check_at, run.retry_at, run.start_by = (instant(row[key]) for key in ("check_at", "retry_at", "start_by"))
    if run.status != Status.WAITING:
        run.machine, run.in_slot = row["machine"], row["in_slot"] or run.status == Status.DUE
    return run
