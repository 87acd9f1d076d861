"""The one gate between a run and its start. Scheduled runs, requests and retries all pass through `decide`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from qjs_contracts.configuration import Configuration
from qjs_contracts.jobs import Job
from qjs_contracts.quiet_hours import next_quiet, quiet_until
from qjs_contracts.refusal import did_you_mean
from qjs_contracts.schedule_words import listed
from qjs_contracts.statuses import Cause, HoldReason, Origin, WaitReason
from qjs_contracts.wall_clock import spoken

MACHINES = "machines"
"""The key that wakes the runs which wait for a machine."""

IN_LINE = (WaitReason.OVERLAP, WaitReason.LOCK, WaitReason.RETRY)
"""A run that waits for one of these keeps the later runs of its job behind it."""


PATIENCE = timedelta(seconds=30)


def job_lock(job_id: int) -> str:
    return f"job:{job_id}"


def parent_key(job_id: int) -> str:
    return f"parent:{job_id}"


@dataclass(slots=True)
class MachineState:
    name: str
    slots: int
    """Of its executors that take work."""
    online: bool
    responsive: bool
    runs: int = 0


@dataclass(frozen=True, slots=True)
class UnmetParent:
    job_id: int
    name: str
    sentence: str


@dataclass(frozen=True, slots=True)
class OwnComputer:
    """Where a person runs a job themselves. No machine's name has an @, so no machine can claim such a run."""

    name: str
    """USER@HOST"""
    operator: bool

    @staticmethod
    def asked_in(request: Mapping[str, Any]) -> "OwnComputer | None":
        return OwnComputer(request["here"], request["operator"]) if "here" in request else None

    def may_run(self, job: Job) -> bool:
        user = self.name.rpartition("@")[0].casefold()
        return job.run_local_ok and (self.operator or user in map(str.casefold, job.users))


@dataclass(slots=True)
class Candidate:
    id: int
    job_id: int
    job: Job
    origin: Origin
    place: datetime
    attempt: int = 1
    retry_at: datetime | None = None
    ignore_quiet_hours: bool = False
    unmet_parent: UnmetParent | None = None
    here: OwnComputer | None = None
    asked_for: datetime | None = None
    """The time that a request named. Nobody may be watching by then, so a pause and a hold count."""
    hold: str | None = None
    """Its job's, which is needed only with `asked_for`."""

    @property
    def locks(self) -> list[str]:
        return [job_lock(self.job_id), *self.job.shared_locks]


@dataclass(slots=True)
class World:
    """What the decision depends on. `decide` keeps it up to date as runs take locks and machines."""

    now: datetime
    configuration: Configuration
    paused: bool = False
    disabled: bool = False
    machines: dict[str, MachineState] = field(default_factory=dict)
    """By name in lower case."""
    taken: set[str] = field(default_factory=set)
    promised: dict[int, tuple[datetime, list[str]]] = field(default_factory=dict)
    """The place in line and the locks of each run that has waited `PATIENCE` for several. Later runs leave them free."""
    first_in_line: dict[int, int] = field(default_factory=dict)
    """For each job whose runs are queued, the one that goes next."""


@dataclass(frozen=True, slots=True)
class Admit:
    machine: str
    start_by: datetime | None = None
    """When quiet hours next begin; a run that has found no slot by then waits again."""


@dataclass(frozen=True, slots=True)
class Wait:
    reason: WaitReason
    detail: str
    key: str | None = None
    until: datetime | None = None


@dataclass(frozen=True, slots=True)
class Skip:
    cause: Cause
    detail: str


_NOT_MADE_UP = {
    WaitReason.PAUSED: Cause.MISSED,
    WaitReason.DISABLED: Cause.MISSED,
    WaitReason.QUIET: Cause.MISSED,
    WaitReason.MACHINE: Cause.MISSED,
    WaitReason.OVERLAP: Cause.OVERLAP,
}


def decide(run: Candidate, world: World) -> Admit | Wait | Skip:
    verdict = _gate(run, world)
    if not (isinstance(verdict, Wait) and verdict.reason == WaitReason.LOCK):
        world.promised.pop(run.id, None)
    if isinstance(verdict, Admit):
        world.taken.update(run.locks)
        if not run.here:
            world.machines[verdict.machine.lower()].runs += 1
    if isinstance(verdict, Wait):
        unasked = run.origin not in (Origin.REQUEST, Origin.WATCH) and run.attempt == 1
        if unasked and run.job.missed == "skip" and verdict.reason in _NOT_MADE_UP:
            return Skip(_NOT_MADE_UP[verdict.reason], verdict.detail)
        if verdict.reason in IN_LINE:
            world.first_in_line.setdefault(run.job_id, run.id)
            return verdict
    if world.first_in_line.get(run.job_id) == run.id:
        del world.first_in_line[run.job_id]
    return verdict


def _gate(run: Candidate, world: World) -> Admit | Wait | Skip:
    configuration, now = world.configuration, world.now
    if run.here and not run.here.may_run(run.job):
        return Skip(Cause.START, f"its definition does not let it run on {run.here.name}")
    if run.asked_for and run.attempt == 1:
        if run.asked_for > now:
            detail = f"it was asked to start at {spoken(run.asked_for, configuration.zone_of(run.job))}"
            return Wait(WaitReason.LATER, detail, until=run.asked_for)
        if run.hold not in (None, HoldReason.ONE_TIME):
            return Skip(Cause.HELD, "the job was on hold")
    if run.retry_at and run.retry_at > now:
        detail = f"attempt {run.attempt} is set for {spoken(run.retry_at, configuration.zone)}"
        return Wait(WaitReason.RETRY, detail, until=run.retry_at)
    if world.disabled:
        return Wait(WaitReason.DISABLED, "the dispatcher is disabled")
    if world.paused and (run.origin != Origin.REQUEST or run.asked_for):
        return Wait(WaitReason.PAUSED, "the scheduler is paused")

    quiet: list[tuple[str, list[str], ZoneInfo]] = []
    if not run.ignore_quiet_hours:
        quiet.append(("its", run.job.quiet_hours, configuration.zone_of(run.job)))
        quiet.append(("the dispatcher's", configuration.quiet_hours("dispatcher"), configuration.zone))
    for whose, hours, zone in quiet:
        if until := quiet_until(hours, now, zone):
            return Wait(WaitReason.QUIET, f"{whose} quiet hours last until {spoken(until, zone)}", until=until)

    if run.unmet_parent:
        return Wait(WaitReason.PARENT, run.unmet_parent.sentence, parent_key(run.unmet_parent.job_id))

    own_computer = run.here and MachineState(run.here.name, slots=1, online=True, responsive=True)
    machine = own_computer or choose_machine(run.job, world, run.ignore_quiet_hours)
    if isinstance(machine, Wait):
        return machine

    own, *shared = run.locks
    if own in world.taken or world.first_in_line.get(run.job_id, run.id) != run.id:
        return Wait(WaitReason.OVERLAP, "an earlier run of it has not finished", own)
    for lock in shared:
        if lock in world.taken:
            return Wait(WaitReason.LOCK, f"another job of the {lock.replace(':', ' ')} is running", lock)
    for lock in shared:
        if any(
            lock in locks and (place, other) < (run.place, run.id) for other, (place, locks) in world.promised.items()
        ):
            return Wait(WaitReason.LOCK, f"a job that has waited longer is next for the {lock.replace(':', ' ')}", lock)

    if quiet:
        quiet.append(("", _quiet_hours_of(machine, world), configuration.zone))
    starts = [start for _, hours, zone in quiet if (start := next_quiet(hours, now, zone))]
    return Admit(machine.name, min(starts, default=None))


def _quiet_hours_of(machine: MachineState, world: World) -> list[str]:
    limits = world.configuration.machine(machine.name)
    return limits.quiet_hours if limits else []


def choose_machine(job: Job, world: World, ignore_quiet_hours: bool = False) -> MachineState | Wait:
    """The first of the job's machines that takes work or, for `any`, the least busy."""
    names = list(world.machines) if job.on_any_machine else job.machine
    able = [machine for name in names if (machine := world.machines.get(name.lower())) and machine.slots]
    if not able:
        if job.on_any_machine:
            return Wait(WaitReason.MACHINE, "no machine is online and taking work", MACHINES)
        return Wait(WaitReason.MACHINE, listed(_absence(name, world) for name in names), MACHINES)

    zone = world.configuration.zone
    ends = [None if ignore_quiet_hours else quiet_until(_quiet_hours_of(one, world), world.now, zone) for one in able]
    awake = [machine for machine, end in zip(able, ends, strict=True) if end is None]
    if not awake:
        until = min(filter(None, ends))
        detail = f"the quiet hours of {listed(machine.name for machine in able)} last until {spoken(until, zone)}"
        return Wait(WaitReason.QUIET, detail, MACHINES, until)
    return min(awake, key=lambda one: (not one.responsive, one.runs / one.slots if job.on_any_machine else 0))


def _absence(name: str, world: World) -> str:
    machine = world.machines.get(name.lower())
    if machine is None:
        hint = did_you_mean(name, (known.name for known in world.machines.values()))
        return f"machine {name} is offline and has never connected" + (hint and f" (d{hint[2:]})")
    if machine.online:
        return f"every executor of machine {machine.name} is paused or ended"
    return f"machine {machine.name} is offline"
