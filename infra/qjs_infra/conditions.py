"""How each machine, executor and service stands, in one of five words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, get_args

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.configuration import CHANNELS, AnyService
from qjs_contracts.quiet_hours import quiet_until
from qjs_contracts.wall_clock import spoken
from qjs_infra.database import Record, fetch, fetch_one
from qjs_infra.state import SCHEDULER, State

Kind = Literal["machine", "executor", "service"]


class Word(StrEnum):
    ACTIVE = "active"
    SLEEPING = "sleeping"
    DISABLED = "disabled"
    ERROR = "error"
    OVERDUE = "overdue"


_Verdict = tuple[Word, str]


@dataclass(frozen=True, slots=True)
class Condition:
    kind: Kind | Literal["computer"]
    name: str
    state: Word
    detail: str
    switched: str | None = None
    machine: str | None = None
    slots: int | None = None
    running: int | None = None
    run: int | None = None
    """The one for which a person's own computer is there."""


_PROCESSES = """
SELECT process.*, renewed_at < qjs_now() - lease / 3 AS overdue, switch.state AS switched, switch.actor,
       coalesce(busy.runs, 0) AS running,
       (SELECT job.name FROM run JOIN job ON job.id = run.job_id WHERE run.id = process.run_id) AS own_job
FROM process LEFT JOIN switch ON switch.name = lower(process.name)
LEFT JOIN (SELECT executor_id, count(*) AS runs FROM run WHERE status IN ('SPAWNED', 'STARTED', 'RUNNING') GROUP BY 1) busy
    ON busy.executor_id = process.id
WHERE ended_at IS NULL ORDER BY service, process.name, process.id
"""

_MACHINES = """
SELECT name, (SELECT type FROM (
    SELECT id, type FROM event WHERE machine = machine.name AND run_id IS NULL AND job_id IS NULL ORDER BY id DESC LIMIT 50
) event WHERE type IN ('MachineOffline', 'MachineSilent') AND machine.online_since IS NULL ORDER BY id DESC LIMIT 1) AS parting
FROM machine ORDER BY key
"""

# Mail is stuck when some has been tried in vain, and none has gone since that was written.
_WORK = """
WITH pending AS (SELECT kind, tries, answer, made_at FROM delivery WHERE status = 'pending' ORDER BY next_at LIMIT 200)
SELECT (SELECT due_at FROM run ORDER BY id DESC LIMIT 1) > qjs_now() - interval '10 seconds' AS dispatcher,
       (SELECT id FROM event WHERE unnoticed ORDER BY unnoticed, id LIMIT 1) IS NOT NULL OR EXISTS (SELECT FROM pending) AS notifier,
       EXISTS (SELECT FROM pending WHERE kind <> 'webhook') AS mail,
       EXISTS (SELECT FROM pending WHERE kind = 'webhook') AS webhooks,
       (SELECT min(id) FROM batch WHERE status IN ('opening', 'applying', 'closing')) IS NOT NULL AS qfilestep,
       true AS console,
       (SELECT answer FROM pending WHERE kind <> 'webhook' AND tries > 0 AND made_at >= (
            SELECT coalesce(max(sent_at), '-infinity') FROM (
                SELECT kind, sent_at FROM delivery WHERE sent_at IS NOT NULL ORDER BY sent_at DESC LIMIT 200
            ) sent WHERE kind <> 'webhook')
        ORDER BY made_at DESC LIMIT 1) AS stuck
"""

_AT_WORK = {
    "dispatcher": "it is starting runs",
    "notifier": "it has notices to give",
    "mail": "it has mail to send",
    "webhooks": "it has events to post",
    "qfilestep": "it is working on a batch",
    "console": "it answers",
}
_SWITCHED = {"paused": "paused", "ended": "told to take no more work", "killed": "killed"}


class Conditions:
    def __init__(self, state: State, processes: Sequence[Record], machines: Sequence[Record], work: Record) -> None:
        self._state, self.processes, self._machines, self._work = state, processes, machines, work

    @classmethod
    async def read(cls, db: AsyncConnection, state: State) -> "Conditions":
        work = await fetch_one(db, _WORK)
        assert work
        return cls(state, await fetch(db, _PROCESSES), await fetch(db, _MACHINES), work)

    def _asleep(self, hours: list[str], otherwise: _Verdict) -> _Verdict:
        zone = self._state.configuration.zone
        until = quiet_until(hours, self._state.now, zone)
        return (Word.SLEEPING, f"its quiet hours last until {spoken(until, zone)}") if until else otherwise

    def _unwell(self, process: Record) -> _Verdict | None:
        if process.overdue:
            return (
                Word.OVERDUE,
                f"it has not answered since {spoken(process.renewed_at, self._state.configuration.zone)}",
            )
        return (Word.ERROR, process.troubles) if process.troubles else None

    def _working(self, machine: str, running: int) -> _Verdict:
        if running:
            return Word.ACTIVE, f"it is running {running} job{'' if running == 1 else 's'}"
        limits = self._state.configuration.machine(machine)
        return self._asleep(limits.quiet_hours if limits else [], (Word.SLEEPING, "it is waiting for work"))

    def _serving(self, service: AnyService) -> _Verdict:
        switches, configuration = self._state.switches, self._state.configuration
        if service in switches:
            return Word.DISABLED, "its work waits until it is enabled"
        if service in CHANNELS and "notifier" in switches:
            return Word.DISABLED, "the notifier, which does the sending, is disabled"
        if service == "dispatcher" and SCHEDULER in switches:
            return Word.SLEEPING, "the scheduler is stopped, so it starts only what is requested"
        awake = (
            (Word.ACTIVE, _AT_WORK[service])
            if getattr(self._work, service)
            else (Word.SLEEPING, "it is waiting for work")
        )
        if service == "mail" and self._work.stuck:
            awake = Word.ERROR, f"mail is not going out: {self._work.stuck}"
        with_notifier = configuration.quiet_hours("notifier") if service in CHANNELS else []
        return self._asleep(configuration.quiet_hours(service) + with_notifier, awake)

    def of_process(self, process: Record) -> _Verdict:
        if unwell := self._unwell(process):
            return unwell
        if process.run_id:
            what = f"{process.own_job} (run {process.run_id})"
            return (
                (Word.ACTIVE, f"it is running {what}") if process.running else (Word.SLEEPING, f"it waits for {what}")
            )
        if process.service != "executor":
            return self._serving(process.service)
        if process.switched:
            return Word.DISABLED, f"it was {_SWITCHED[process.switched]} by {process.actor}"
        return self._working(process.machine or process.name, process.running)

    def _of_service(self, service: AnyService) -> _Verdict:
        """One process that answers is enough."""
        runner = "notifier" if service in CHANNELS else service
        own = sorted((one for one in self.processes if one.service == runner), key=lambda one: one.renewed_at)
        if not own:
            if service == "qfilestep" and not self._state.configuration.accounts:
                return Word.DISABLED, "none is running, and none is needed until accounts are set up"
            return Word.OVERDUE, f"no {runner} is running. Start one with: qjs serve {runner}"
        for process in [one for one in own if not one.overdue] or own[-1:]:
            unwell = self._unwell(process)
            if unwell and (service == runner or process.overdue or f"{service}: " in unwell[1]):
                return unwell
        return self._serving(service)

    def services(self) -> Iterator[Condition]:
        for service in get_args(AnyService):
            switched = "disabled" if service in self._state.switches else None
            yield Condition("service", service, *self._of_service(service), switched)

    def computers(self) -> Iterator[Condition]:
        """People's own, for as long as their `qjs run --here` lasts."""
        for one in self.processes:
            if one.run_id:
                yield Condition("computer", one.name, *self.of_process(one), running=one.running, run=one.run_id)

    def machines(self) -> Iterator[Condition]:
        """Each machine, followed by its executors."""
        executors: dict[str, dict[str, Condition]] = defaultdict(dict)
        for one in self.processes:
            if one.machine:  # one that was killed keeps its row for a while, and its successor's comes later
                facts = one.switched, one.machine, one.slots, one.running
                executors[one.machine][one.name.lower()] = Condition(
                    "executor", one.name, *self.of_process(one), *facts
                )
        for name, parting in self._machines:
            own = executors[name]
            slots, running = (sum(getattr(one, count) for one in own.values()) for count in ("slots", "running"))
            switched = "paused" if own and all(one.switched for one in own.values()) else None
            verdict = self._of_machine(name, list(own.values()), running, parting)
            yield Condition("machine", name, *verdict, switched, name, slots, running)
            yield from own.values()
            # Its successor would be switched off too, so it stays in sight, where it can be resumed.
            for key in sorted(self._state.switches - own.keys()):
                if key.startswith(f"{name.lower()}/"):
                    detail = "it is not running, and will take no work until it is resumed"
                    yield Condition("executor", name + key[len(name) :], Word.DISABLED, detail, "ended", name)
        known = {name.lower() for name, _ in self._machines}
        for key in sorted(self._state.configuration.machines.keys() - known):
            detail = f"it has never connected. Start it there with: qjs serve executor --machine {key.upper()}"
            yield Condition("machine", key.upper(), Word.OVERDUE, detail, None, key.upper(), 0, 0)

    def _of_machine(self, name: str, executors: list[Condition], running: int, parting: str | None) -> _Verdict:
        if not executors:
            remedy = f"Start one there with: qjs serve executor --machine {name}"
            if parting == "MachineOffline":
                return Word.DISABLED, f"its executors were shut down. {remedy}"
            return Word.OVERDUE, f"its executors have gone silent. {remedy}"
        if troubled := next((one for one in executors if one.state == Word.ERROR), None):
            return Word.ERROR, f"{troubled.name}: {troubled.detail}"
        if not any(one.state in (Word.ACTIVE, Word.SLEEPING) for one in executors):
            worst = max(executors, key=lambda one: one.state == Word.OVERDUE)
            return worst.state, worst.detail
        return self._working(name, running)
