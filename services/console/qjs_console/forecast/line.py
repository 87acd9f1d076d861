"""The waiting runs of a simulated night, indexed as the dispatcher's table is, so that a tick costs what has changed."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from heapq import heappop, heappush

from qjs_console.forecast.cast import Run
from qjs_contracts.admission import PATIENCE, job_lock
from qjs_contracts.statuses import WaitReason


def _place(run: Run) -> tuple[datetime, int, int]:
    return run.place


class Line:
    """A run is taken out before what it waits for, or its place, is changed."""

    def __init__(self) -> None:
        self.runs: dict[int, Run] = {}
        self.of_job: dict[int, dict[str | None, dict[int, Run]]] = defaultdict(lambda: defaultdict(dict))
        self.for_key: dict[str, list[Run]] = defaultdict(list)
        self._wanting_several: dict[int, Run] = {}
        self._checks: list[tuple[datetime, int]] = []

    def add(self, run: Run) -> None:
        self.runs[run.id] = self.of_job[run.job.id][run.wait_reason][run.id] = run
        if run.wait_key:
            insort(self.for_key[run.wait_key], run, key=_place)
        if run.wants and len(run.wants) > 1:
            self._wanting_several[run.id] = run
        if run.check_at:
            heappush(self._checks, (run.check_at, run.id))

    def remove(self, run: Run) -> None:
        del self.runs[run.id], self.of_job[run.job.id][run.wait_reason][run.id]
        if run.wait_key:
            del self.for_key[run.wait_key][bisect_left(self.for_key[run.wait_key], run.place, key=_place)]
        self._wanting_several.pop(run.id, None)

    def look_again(self, runs: Iterable[Run], now: datetime) -> None:
        for run in runs:
            run.check_at = now
            heappush(self._checks, (now, run.id))

    def next_check(self) -> datetime | None:
        while self._checks:
            at, run_id = self._checks[0]
            if run_id in self.runs and self.runs[run_id].check_at == at:
                return at
            heappop(self._checks)
        return None

    def candidates(self, now: datetime, freed: Iterable[str]) -> set[Run]:
        """Those whose time has come, and the first in line for each freed lock."""
        chosen = {self.for_key[lock][0] for lock in freed if self.for_key.get(lock)}
        while (at := self.next_check()) and at <= now:
            chosen.add(self.runs[heappop(self._checks)[1]])
        return chosen

    def first_of(self, job_id: int) -> int | None:
        own, behind = self.of_job[job_id], self.for_key.get(job_lock(job_id))
        return next(iter(own[WaitReason.LOCK] or own[WaitReason.RETRY]), behind[0].id if behind else None)

    def promised(self, now: datetime) -> dict[int, tuple[datetime, list[str]]]:
        patient = (run for run in self._wanting_several.values() if run.queued_at <= now - PATIENCE)
        return {run.id: (run.queued_at, run.wants or []) for run in patient}
