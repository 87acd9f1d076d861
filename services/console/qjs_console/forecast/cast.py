"""The jobs and runs of a simulated night."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from qjs_contracts.jobs import Job
from qjs_contracts.statuses import Cause, Origin, Status
from qjs_contracts.timetable import Timetable

GUESS = timedelta(minutes=1)
"""For a job that has no usual time, and the most that is still given to a run which has passed its own."""
GUESS_IF_FREQUENT = timedelta(seconds=1)
SLOT = "slot"
"""What a DUE run waits for, beside the dispatcher's reasons."""


def instant(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


@dataclass(slots=True, eq=False)
class Planned:
    id: int
    name: str
    definition: Job | None
    """None if it cannot be used, in which case the job only ever keeps its children waiting."""
    timetable: Timetable
    run_order: int
    active: bool
    next_run: datetime | None
    unfired_at: datetime | None
    hold: str | None
    released_at: datetime | None
    usual: timedelta | None
    frequent: bool = False


@dataclass(slots=True)
class Delay:
    since: datetime
    reason: str
    detail: str
    until: datetime | None = None


@dataclass(slots=True, eq=False)
class Run:
    id: int
    job: Planned
    definition: Job
    origin: Origin
    due_at: datetime
    queued_at: datetime
    run_order: int
    tonight: bool
    """It fell due before the night's end, or follows from a run that did."""
    status: Status = Status.WAITING
    attempt: int = 1
    request: dict[str, Any] = field(default_factory=dict)
    whole: bool = True
    machine: str | None = None
    locks: list[str] = field(default_factory=list)
    wait_reason: str | None = None
    wait_key: str | None = None
    wants: list[str] | None = None
    check_at: datetime | None = None
    retry_at: datetime | None = None
    start_by: datetime | None = None
    in_slot: bool = True
    """False on an executor that takes no work, whose slots are not counted."""
    stopping: bool = False
    overrunning: bool = False
    started_at: datetime | None = None
    finished_at: datetime | None = None
    cause: Cause | None = None
    delays: list[Delay] = field(default_factory=list)

    @property
    def place(self) -> tuple[datetime, int, int]:
        return self.queued_at, self.run_order, self.id

    @property
    def counts(self) -> bool:
        """Whether the night is not done until this is."""
        return self.tonight and (not self.job.frequent or self.origin == Origin.REQUEST)

    def wait_for(self, now: datetime, reason: str | None, detail: str = "") -> None:
        """With no reason, the waiting is over."""
        if self.delays and (last := self.delays[-1]).until is None:
            if (last.reason, last.detail) == (reason, detail):
                return
            last.until = now
            if last.since == now:
                self.delays.pop()
        if reason:
            self.delays.append(Delay(now, reason, detail))
