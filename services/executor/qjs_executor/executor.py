"""Keeping the slots busy, the lease alive, and the database told."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from prometheus_client import Counter, Gauge

from qjs_contracts.statuses import Cause, Switched
from qjs_executor.guard import GRACE_SECONDS, Attempt
from qjs_executor.process_tree import end_descendants
from qjs_executor.slot_handle import SlotHandle, start_slots
from qjs_executor.store import Store
from qjs_infra.embedded.packages import server_prefix
from qjs_infra.logs import log, log_run
from qjs_infra.presence import Presence

_FINISHED = Counter("qjs_attempts_finished_total", "Attempts that this executor has finished.", ["cause"])
_SUCCEEDED = _FINISHED.labels("none")
_BUSY = Gauge("qjs_slots_busy", "Slots that are running a job.")
_SLOTS = Gauge("qjs_slots", "Slots of this executor.")

# Jobs are stopped this far into a lease, so that they are gone before the dispatcher may give their locks away.
_USABLE_LEASE = 5 / 6
_BACKLOG_PAUSE_SECONDS = 0.05
_CHUNKS_AT_ONCE = 32  # what gathers during an outage may be more than one request, or one jsonb value, can hold
_SLOTS_AT_ONCE = 64
_START_PATIENCE_SECONDS = 0.5


def _attempt(record: dict[str, Any]) -> Attempt:
    return record["run"], record["attempt"]


class Executor:
    def __init__(self, store: Store, me: Presence) -> None:
        self._store, self._me = store, me
        self.slots: list[SlotHandle] = []
        self._wanted_slots, self._slept = 0, 0.0
        self._stopped_all: dict[str, Any] | None = None
        self.wake_exchange: Callable[[], None] = lambda: None
        self.leaving = self.has_backlog = False
        self._lease, self._max_output = 0.0, 0
        self._switched: str | None = None
        self._wants_work = self._in_doubt = False
        self._results: dict[Attempt, dict[str, Any]] = {}
        self._reports: dict[Attempt, dict[str, Any]] = {}
        self._chunks: list[dict[str, Any]] = []
        self._calls: dict[Attempt, asyncio.Task[None]] = {}
        self._starting: asyncio.Task[None] | None = None
        _SLOTS.set_function(lambda: self._wanted_slots)
        _BUSY.set_function(lambda: len(self._running()))

    def _running(self) -> dict[Attempt, SlotHandle]:
        return {_attempt(slot.assignment): slot for slot in self.slots if slot.assignment}

    def _free_slots(self) -> list[SlotHandle]:
        return list(filter(SlotHandle.is_free, self.slots))

    @property
    def idle(self) -> bool:
        return not (self._running() or self._results)

    def look_for_work(self) -> None:
        self._wants_work = True
        self.wake_exchange()

    async def hear_of_work(self) -> None:
        self.look_for_work()
        if self.has_backlog:
            # Each slot claims as it comes free, so more wake-ups would only take time from the work.
            await asyncio.sleep(_BACKLOG_PAUSE_SECONDS)

    async def give_up(self, description: str) -> None:
        """End the jobs, whose results nobody will take any more."""
        self.leaving = True
        self.stop_all(Cause.LOST, description)
        await self._wait(lambda: not self._running(), GRACE_SECONDS + 5)
        self._results.clear()

    def stop_all(self, cause: Cause, description: str) -> None:
        if self.leaving:
            self._stopped_all = {"cause": cause, "error": {"description": description}}
        for attempt, slot in self._running().items():
            slot.tell("stop", attempt, cause.value, description)

    def lose_time(self, seconds: float) -> None:
        """The computer has slept. Its own clock has stood still, but the lease has gone on running out."""
        self._lease, self._slept = self._lease - seconds, self._slept + seconds
        self._tell_lease()

    def _tell_lease(self) -> None:
        for slot in self.slots:
            slot.tell("lease", self._lease, self._switched == Switched.PAUSED)

    async def _start_slots(self) -> bool:
        """Those that are new, or have died. Returns whether more are to come. A slow start does not hold up the lease."""
        while len(self.slots) < self._wanted_slots:
            self.slots.append(SlotHandle(len(self.slots) + 1, self._heard, self._slot_died))
        missing = [slot for slot in self.slots[: self._wanted_slots] if slot.process is None]
        if missing and not self._starting:
            machine = self._me.machine or self._me.name
            self._starting = asyncio.create_task(start_slots(missing[:_SLOTS_AT_ONCE], machine))
        if self._starting and (await asyncio.wait([self._starting], timeout=_START_PATIENCE_SECONDS))[0]:
            started, self._starting = self._starting, None
            started.result()
        return bool(self._starting) or len(missing) > _SLOTS_AT_ONCE

    async def renew(self) -> float | None:
        """Extend the lease, and carry out what people have asked for."""
        if self._store.identity is None:
            log.info("registered", executor=await self._store.register(self._me))
        asked_at, running = time.monotonic() + self._slept, self._running()
        # A connection that has gone dead without a word must not use up the lease.
        async with asyncio.timeout(max(self._me.lease.total_seconds() / 4, 2)):
            renewal = await self._store.renew()
        if renewal is None:
            self._lease = 0
            self.stop_all(Cause.LOST, "its executor was given up for dead")
            return 0
        self._lease = asked_at - self._slept + self._me.lease.total_seconds() * _USABLE_LEASE
        self._switched, self._max_output = renewal.switched, renewal.max_output
        if renewal.slots < self._wanted_slots:
            self.wake_exchange()
        self._wanted_slots = renewal.slots
        self._tell_lease()

        still_running, granted = self._running(), {(run, attempt): stop_by for run, attempt, stop_by in renewal.runs}
        for attempt, slot in still_running.items():
            if stop_by := granted.get(attempt):
                slot.tell("stop", attempt, Cause.TERMINATED.value, f"it was terminated by {stop_by}")
            elif attempt in running and attempt not in granted:
                slot.tell("stop", attempt, Cause.LOST.value, "it was given up for lost")
        if granted.keys() - running.keys() - still_running.keys() - self._results.keys():
            self._in_doubt = True
        if renewal.has_due or self._in_doubt:
            self.look_for_work()
        return 0 if await self._start_slots() else None

    async def exchange(self) -> None:
        """Write what has gathered since the last exchange, and claim a run for each free slot."""
        leased = time.monotonic() < self._lease
        may_claim = leased and self._wants_work and not (self.leaving or self._switched)
        free = [slot.number for slot in self._free_slots() if slot.number <= self._wanted_slots] if may_claim else []
        # Only here, where no claim is on its way to them.
        for slot in self.slots[self._wanted_slots :] if not self._in_doubt else []:
            if slot.is_free():
                slot.retire()
        # A result waits for the last of its output, since a reader stops at a run that has ended.
        chunks, behind = self._chunks[:_CHUNKS_AT_ONCE], set(map(_attempt, self._chunks[_CHUNKS_AT_ONCE:]))
        results = {key: result for key, result in self._results.items() if key not in behind}
        reports = dict(self._reports)
        doubt, identity = self._in_doubt and leased and bool(self._free_slots()), self._store.identity
        if not (results or reports or chunks or free or doubt):
            return
        held = [run for run, _ in (*self._running(), *self._results)] if doubt else None
        self._wants_work &= not free
        self._in_doubt &= not doubt
        try:
            claimed = await self._store.exchange(list(results.values()), list(reports.values()), chunks, free, held)
        except BaseException:
            # The claim may have been committed although its answer never came.
            self._in_doubt = self._wants_work = True
            raise
        # What was granted to an identity that has since been given up is lost, and may be running elsewhere.
        for assignment in claimed if identity == self._store.identity else []:
            self._start(assignment)
        if free:
            self.has_backlog = len(claimed) == len(free)
        if doubt and claimed:
            self.look_for_work()
        for attempt in results:
            del self._results[attempt]
        self._reports = {key: report for key, report in self._reports.items() if reports.get(key) is not report}
        if chunks:
            sent = set(map(id, chunks))
            self._chunks = [chunk for chunk in self._chunks if id(chunk) not in sent]
        if behind:
            self.wake_exchange()

    def _start(self, assignment: dict[str, Any]) -> None:
        # A claim that was held up on its way may name a slot that has since been filled, or has died.
        named = self.slots[assignment["slot"] - 1 : assignment["slot"]]
        if not (slot := next(filter(SlotHandle.is_free, named + self.slots), None)):
            self._in_doubt = True  # so that it is handed over again
            return
        if trouble := assignment.get("refusal"):
            self._finished(assignment, {"cause": Cause.START, "error": {"description": trouble}})
            return
        if self._stopped_all:  # its claim was on its way
            self._finished(assignment, self._stopped_all)
            return
        assignment["clock_offset"] = assignment["now"] - time.monotonic()
        assignment["lease"], assignment["max_output"] = self._lease, self._max_output
        slot.assign(assignment)
        log_run("an attempt started", assignment["run"], job=assignment["name"], attempt=assignment["attempt"])

    def _heard(self, slot: SlotHandle, message: tuple[str, dict[str, Any], list[dict[str, Any]]]) -> None:
        kind, facts, chunks = message
        if kind == "ready" or slot.assignment is None:
            slot.ready = True
            self.look_for_work()
            return
        run, attempt = _attempt(slot.assignment)
        whose = {"run": run, "attempt": attempt}
        if kind == "call":
            self._forget_call((run, attempt))
            self._calls[run, attempt] = asyncio.create_task(self._answer(slot, run, attempt, facts))
            return
        if chunks:
            # While the database is away, output that has been pushed out of the kept end need not wait for it.
            keep_from = chunks[-1]["keep_from"]
            self._chunks = [
                old
                for old in self._chunks
                if not (old["past_cap"] and _attempt(old) == (run, attempt) and old["start"] + old["size"] <= keep_from)
            ] + [chunk | whose for chunk in chunks]
        if kind == "done":
            assignment, slot.assignment = slot.assignment, None
            self._finished(assignment, facts)
        else:
            self._reports[run, attempt] = facts | whose
            self.wake_exchange()

    async def _answer(self, slot: SlotHandle, run: int, attempt: int, call: dict[str, Any]) -> None:
        """It waits out an outage, for as long as the run lasts."""
        # A step's own environment does not say where this computer's cache is.
        answer = {"result": str(server_prefix() / "bin")} if call["call"] == "upkeep.embedded_programs" else None
        while answer is None:
            try:
                answer = await self._store.call(run, attempt, call["call"], call["arguments"])
            except ConnectionError:
                await asyncio.sleep(0.25)
        slot.reply(answer | {"number": call["number"]})

    def _forget_call(self, attempt: Attempt) -> None:
        if task := self._calls.pop(attempt, None):
            task.cancel()

    def _finished(self, assignment: dict[str, Any], result: dict[str, Any]) -> None:
        run, attempt = key = _attempt(assignment)
        last_report = self._reports.pop(key, {})
        self._forget_call(key)
        self._results[key] = (
            last_report | result | {"run": run, "attempt": attempt, "needs_turn": assignment["needs_turn"]}
        )
        if cause := result.get("cause"):
            log.warning("an attempt failed", run=run, job=assignment["name"], cause=cause)
            _FINISHED.labels(cause).inc()
        else:
            log_run("an attempt succeeded", run, job=assignment["name"])
            _SUCCEEDED.inc()
        self.look_for_work()

    def _slot_died(self, slot: SlotHandle) -> None:
        """What it was running has come to this process, which ends it before the run gives up its locks."""
        if assignment := slot.assignment:
            for pid in end_descendants(spare=[other.process.pid for other in self.slots if other.process]):
                with suppress(ChildProcessError):
                    os.waitpid(pid, os.WNOHANG)
            slot.assignment = None
            self._finished(assignment, {"cause": Cause.LOST, "error": {"description": "its slot's process was killed"}})

    async def wait_until_idle(self, seconds: float) -> None:
        await self._wait(lambda: self.idle, seconds)

    @staticmethod
    async def _wait(condition: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
