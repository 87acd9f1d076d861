"""Playing a night through. Every run succeeds in its usual time; all else is decided as the dispatcher decides it."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from heapq import heappop, heappush
from itertools import count
from typing import Any

from qjs_console.forecast.cast import GUESS, GUESS_IF_FREQUENT, SLOT, Planned, Run, instant
from qjs_console.forecast.family import Family
from qjs_console.forecast.line import Line
from qjs_console.forecast.loading import load_job, load_run
from qjs_contracts.admission import MACHINES, Admit, Candidate, MachineState, Skip, World, decide, job_lock, parent_key
from qjs_contracts.configuration import Configuration
from qjs_contracts.missed import Occurrence, occurrences
from qjs_contracts.statuses import Cause, HoldReason, Origin, Status, WaitReason
from qjs_contracts.waiting_line import HANDOVER, cause_when_replaced, is_replaced, lines_left

MOST_RUNS = 250_000
_UNTIL_SOMEONE_ACTS = (WaitReason.PAUSED, WaitReason.DISABLED, WaitReason.MACHINE)

_Firing = tuple[Planned, Origin, Occurrence, bool]
"""The last says whether it belongs to the night."""


@dataclass(slots=True)
class Floor:
    """One machine's work."""

    slots: int = 0
    cap: int | None = None
    busy: int = 0
    running: int = 0
    due: list[tuple[tuple[datetime, int, int], int, Run]] = field(default_factory=list)

    @property
    def capped(self) -> bool:
        return self.cap is not None and self.running >= self.cap


class Night:
    def __init__(self, present: dict[str, Any]) -> None:
        self.began, self.until, self._last = (datetime.fromisoformat(present[key]) for key in ("now", "until", "last"))
        configuration = Configuration.model_validate(present["configuration"])
        machines = {one["name"].lower(): MachineState(**one) for one in present["machines"]}
        self.world = World(self.began, configuration, present["paused"], present["disabled"], machines)
        self.floors: dict[str, Floor] = defaultdict(Floor)
        for machine in machines.values():
            limits = configuration.machine(machine.name)
            self.floors[machine.name] = Floor(machine.slots, limits.cap if limits else None)
        self.jobs = {one["id"]: load_job(one, present["usual"], configuration, self.began) for one in present["jobs"]}
        self._family = Family(self.jobs, present["links"], present["pasts"])
        self._family.pass_on_frequency()
        self.runs: list[Run] = []
        self.cut_short = False
        self._line, self._woken = Line(), set(present["woken"])
        self._open: set[Run] = set()
        self._tonights_success: dict[int, bool] = {}
        self._ids = count(max((one["id"] for one in present["runs"]), default=0) + 1)
        self._serial = count()
        self._times = sorted((job.next_run, job.run_order, job.id) for job in self.jobs.values() if job.next_run)
        self._endings: list[tuple[datetime, int, Run]] = []
        self._deadlines: list[tuple[datetime, int, Run]] = []
        for one in present["runs"]:
            if run := load_run(one, self.jobs[one["job_id"]], self.until):
                self._resume(run, one["detail"] or "", instant(one["claimed_at"]))
        # What wakes every waiting run is rare, and can only have been done before the night began.
        if any(key == MACHINES or ":" not in key for key in self._woken):
            in_line = (WaitReason.OVERLAP, WaitReason.LOCK)
            self._line.look_again((run for run in self._line.runs.values() if run.wait_reason not in in_line), self.now)

    @property
    def now(self) -> datetime:
        return self.world.now

    def play(self) -> None:
        """Until the night's end, and then until its runs are over. Later runs still take slots and locks."""
        while True:
            while self._endings and self._endings[0][0] <= self.now:
                self._finish(heappop(self._endings)[2])
            self._claim()  # an executor claims as it finishes, before the dispatcher hears of it
            self._settle()
            while self._deadlines and self._deadlines[0][0] <= self.now:
                start_by, _, run = heappop(self._deadlines)
                if run.status == Status.DUE and run.start_by == start_by:
                    self._recall(run)
            self._settle()
            self._claim()
            heads = [heap[0][0] for heap in (self._times, self._endings, self._deadlines) if heap]
            then = min(filter(None, (*heads, self._line.next_check())), default=None)
            if then is None or then > self._last or (then > self.until and not self._open):
                return
            if len(self.runs) > MOST_RUNS:
                self.cut_short = then <= self.until or any(run.status != Status.WAITING for run in self._open)
                return
            self.world.now = then

    def _resume(self, run: Run, detail: str, claimed_at: datetime | None) -> None:
        self._note(run)
        if run.status == Status.WAITING:
            run.wait_for(self.now, run.wait_reason, detail)
            self._line.add(run)
            return
        self.world.taken.update(run.locks)
        self._load(run, +1)
        if run.status == Status.DUE:
            self._queue(run)
        else:
            self._start(run, claimed_at or self.now)

    def _note(self, run: Run) -> None:
        self.runs.append(run)
        self._family.note(run)
        if run.counts and (run.check_at or run.wait_reason not in _UNTIL_SOMEONE_ACTS):
            self._open.add(run)

    def _load(self, run: Run, change: int) -> None:
        if machine := self.world.machines.get((run.machine or "").lower()):
            machine.runs += change

    def _settle(self) -> None:
        while (
            self._woken
            or (self._times and self._times[0][0] <= self.now)
            or ((check := self._line.next_check()) and check <= self.now)
        ):
            woken, self._woken = self._woken, set()
            parents = [int(key.partition(":")[2]) for key in woken if key.startswith("parent:")]
            for parent in parents:
                self._line.look_again(self._line.for_key.get(parent_key(parent), ()), self.now)
            self._enqueue(self._fire(parents))
            self._admit(self._line.candidates(self.now, woken))

    def _fire(self, parents: list[int]) -> list[_Firing]:
        now, firings = self.now, list[_Firing]()
        for job, own in self._family.take_ready(parents):
            tonight = now <= self.until or any(self._tonights_success.get(parent) for parent in own)
            firings.append((job, Origin.PARENTS, Occurrence(now, Cause.HELD if job.hold else None), tonight))
        while self._times and self._times[0][0] <= now:
            first, _, job_id = heappop(self._times)
            job = self.jobs[job_id]
            passed = occurrences(
                job.timetable,
                first,
                now,
                policy=job.definition.missed if job.definition else "skip",
                held_until=now if job.hold else job.released_at,
                watched_since=self.began - HANDOVER,
            )
            firings += ((job, Origin.SCHEDULE, one, one.due_at <= self.until) for one in passed)
            job.next_run = job.timetable.next_after(now)
            if job.next_run:
                heappush(self._times, (job.next_run, job.run_order, job.id))
        return firings

    def _enqueue(self, firings: list[_Firing]) -> None:
        replaced = {job.id: self._replaced(job) for job, _, occurrence, _ in firings if not occurrence.skipped}
        self._family.outdate(replaced)
        skips = {run: cause_when_replaced(run.wait_reason) for runs in replaced.values() for run in runs}
        for job, origin, occurrence, tonight in firings:
            if job.definition:
                place = earlier[0].queued_at if (earlier := replaced.get(job.id)) else occurrence.due_at
                run = Run(
                    next(self._ids), job, job.definition, origin, occurrence.due_at, place, job.run_order, tonight
                )
                run.check_at = self.now
                self._note(run)
                self._line.add(run)
                if occurrence.skipped:
                    skips[run] = occurrence.skipped
        for run, cause in skips.items():
            self._skip(run, cause)

    def _replaced(self, job: Planned) -> list[Run]:
        keeps_backlog = job.definition is not None and job.definition.missed == "all"
        return [
            run
            for reason, runs in self._line.of_job[job.id].items()
            if is_replaced(reason, keeps_backlog)
            for run in runs.values()
            if run.origin not in (Origin.REQUEST, Origin.FAILURE) and run.attempt == 1
        ]

    def _candidate(self, run: Run) -> Candidate:
        place = max(run.queued_at, self.now) if run.wait_reason == WaitReason.OVERLAP else run.queued_at
        loud = "ignore_quiet_hours" in run.request
        candidate = Candidate(run.id, run.job.id, run.definition, run.origin, place, run.attempt, run.retry_at, loud)
        if "at" in run.request:
            candidate.asked_for, candidate.hold = run.due_at, run.job.hold
        if run.attempt == 1 and "ignore_parents" not in run.request:
            candidate.unmet_parent = self._family.unmet_parent(run)
        return candidate

    def _admit(self, runs: set[Run]) -> None:
        if not runs:
            return
        world = self.world
        world.first_in_line = {run.job.id: first for run in runs if (first := self._line.first_of(run.job.id))}
        world.promised = self._line.promised(self.now) if any(run.definition.shared_locks for run in runs) else {}
        # A shared lock that this tick has freed is left to the next one.
        just_freed = {key for key in self._woken if not key.startswith("job:")} - world.taken
        world.taken |= just_freed
        skips, moved_up = {}, set[str]()
        candidates = [(self._candidate(run), run) for run in runs]
        for candidate, run in sorted(candidates, key=lambda pair: (pair[0].place, pair[1].run_order, pair[1].id)):
            verdict = decide(candidate, world)
            moved_up |= lines_left(run.job.id, run.wait_reason, run.wait_key, run.wants, verdict)
            if isinstance(verdict, Skip):
                skips[run] = verdict
                continue
            self._line.remove(run)
            if isinstance(verdict, Admit):
                run.status, run.machine, run.start_by = Status.DUE, verdict.machine, verdict.start_by
                run.queued_at, run.locks = candidate.place, candidate.locks
                run.wait_reason = run.wait_key = run.wants = None
                self._queue(run)
                continue
            for_lock = verdict.reason == WaitReason.LOCK
            run.wait_reason, run.wait_key, run.check_at = verdict.reason, verdict.key, verdict.until
            run.wants = run.definition.shared_locks if for_lock else None
            if verdict.reason != WaitReason.OVERLAP:
                run.queued_at = candidate.place
            run.wait_for(self.now, verdict.reason, verdict.detail)
            if verdict.reason in _UNTIL_SOMEONE_ACTS:
                self._open.discard(run)
            self._line.add(run)
        self._woken |= moved_up - world.taken
        world.taken -= just_freed
        for run, skip in skips.items():
            run.wait_for(self.now, skip.cause, skip.detail)
            self._skip(run, skip.cause)

    def _queue(self, run: Run) -> None:
        floor = self.floors[run.machine or ""]
        heappush(floor.due, (run.place, next(self._serial), run))
        if run.start_by:
            heappush(self._deadlines, (run.start_by, next(self._serial), run))
        if floor.cap and floor.cap <= floor.slots:
            run.wait_for(self.now, SLOT, f"{run.machine} is at its cap of {floor.cap}")
        else:
            run.wait_for(self.now, SLOT, f"every slot of {run.machine} is busy")

    def _claim(self) -> None:
        for machine, floor in self.floors.items():
            while floor.due and floor.busy < floor.slots and not floor.capped:
                place, _, run = heappop(floor.due)
                is_here = run.status == Status.DUE and (run.machine, run.place) == (machine, place)
                if is_here and not (run.start_by and run.start_by <= self.now):
                    self._start(run, self.now)

    def _start(self, run: Run, at: datetime) -> None:
        length = run.job.usual or (GUESS_IF_FREQUENT if run.job.frequent else GUESS)
        run.overrunning = at + length < self.now
        run.status, run.started_at = Status.RUNNING, at
        run.finished_at = (
            self.now if run.stopping else self.now + min(length, GUESS) if run.overrunning else at + length
        )
        run.wait_for(self.now, None)
        floor = self.floors[run.machine or ""]
        floor.busy, floor.running = floor.busy + run.in_slot, floor.running + 1
        heappush(self._endings, (run.finished_at, run.id, run))

    def _unlock(self, run: Run) -> None:
        if run.status != Status.WAITING:
            self._load(run, -1)
        for lock in run.locks:
            self.world.taken.discard(lock)
            self._woken.add(lock)
        run.locks = []

    def _recall(self, run: Run) -> None:
        self._unlock(run)
        run.status, run.check_at, run.start_by = Status.WAITING, self.now, None
        self._line.add(run)

    def _skip(self, run: Run, cause: Cause) -> None:
        if run.status == Status.WAITING:
            self._line.remove(run)
        self._unlock(run)
        run.status, run.cause = Status.ERROR if run.attempt > 1 else Status.SKIPPED, cause
        if run.delays:
            run.delays[-1].until = self.now
        self._open.discard(run)
        self._woken.update((job_lock(run.job.id), *(run.wants or ())))
        if cause != Cause.OVERLAP and run.origin != Origin.REQUEST:
            self._family.skipped(run.job)

    def _finish(self, run: Run) -> None:
        floor = self.floors[run.machine or ""]
        floor.busy, floor.running = floor.busy - run.in_slot, floor.running - 1
        self._unlock(run)
        run.status = Status.ERROR if run.stopping else Status.SUCCESS
        self._open.discard(run)
        if self._family.ended(run):
            self._woken.add(parent_key(run.job.id))
            self._tonights_success[run.job.id] = run.counts
        if run.stopping and run.definition.on_failure == "hold":
            self._hold(run.job, HoldReason.ERROR)
        elif run.definition.one_time and run.whole and not run.stopping:
            self._hold(run.job, HoldReason.ONE_TIME)

    def _hold(self, job: Planned, reason: HoldReason) -> None:
        if job.hold:
            return
        job.hold = reason
        for run in [run for runs in self._line.of_job[job.id].values() for run in runs.values()]:
            passes = run.wait_reason == WaitReason.LATER or (run.request.get("operator") and "at" not in run.request)
            if run.origin != Origin.REQUEST or not (passes or reason == HoldReason.ONE_TIME):
                self._skip(run, Cause.HELD)
