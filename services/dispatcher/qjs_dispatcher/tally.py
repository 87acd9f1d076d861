"""Counting and logging runs as their events go out. Each passes one dispatcher, so the dispatchers' counts add up."""

from collections.abc import Iterable
from datetime import datetime

from prometheus_client import Counter, Histogram

from qjs_contracts.events import Event
from qjs_contracts.statuses import Cause, Status
from qjs_infra.database import Record
from qjs_infra.logs import log_run

_LATENESS = Histogram(
    "qjs_run_lateness_seconds",
    "From a run's due time until an executor took its first attempt.",
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 60, 300, 900, 3600, 14400),
)
_RUN_TIME = Histogram(
    "qjs_run_seconds",
    "From a run's first start to its end.",
    buckets=(0.01, 0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 1800, 3600, 7200, 14400, 43200),
)
_ENDED = Counter("qjs_runs_ended_total", "Runs that have reached a final status.", ["status", "cause"])

_ENDINGS = {Event.JOB_SUCCEEDED: Status.SUCCESS, Event.JOB_FAILED: Status.ERROR, Event.JOB_SKIPPED: Status.SKIPPED}
# A series that first appears at 1 shows no increase, so the first failure of each kind would raise no alert.
_SUCCEEDED = _ENDED.labels(Status.SUCCESS, "none")
for _cause in Cause:
    _ENDED.labels(Status.ERROR, _cause), _ENDED.labels(Status.SKIPPED, _cause)

# Not `detail`, which may quote a job's output, nor a query's rows.
_LOGGED = ("job", "attempt", "cause", "reason", "batch")


def tally(events: Iterable[Record]) -> None:
    for _, _, kind, at, _, run, machine, _, data, _ in events:
        if kind == Event.JOB_STARTED and data.get("attempt") == 1:
            _LATENESS.observe(max((at - datetime.fromisoformat(data["due_at"])).total_seconds(), 0))
        elif status := _ENDINGS.get(kind):
            (_SUCCEEDED if status == Status.SUCCESS else _ENDED.labels(status, data.get("cause", "none"))).inc()
            if "seconds" in data:
                _RUN_TIME.observe(max(data["seconds"], 0))
        if (run := run or data.get("run")) and kind != Event.ROW_FOUND:
            log_run(kind, run, at=at, machine=machine, **{name: data[name] for name in _LOGGED if name in data})
