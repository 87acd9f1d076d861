"""What applying some files would change, worked out and checked before anything is written."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from typing import Any

from qjs_console.secret_store import without_passwords
from qjs_contracts.configuration import Configuration, Definitions
from qjs_contracts.connections import MAIL, MAIL_SCHEMES
from qjs_contracts.documents import Document
from qjs_contracts.jobs import Job
from qjs_contracts.placeholders import placeholders
from qjs_contracts.refusal import MOST_PROBLEMS, Refused, did_you_mean, no_such
from qjs_contracts.schedules import HOLIDAYS
from qjs_contracts.wall_clock import instant_of, spoken
from qjs_contracts.yaml_tree import Path

NAMED_SECTIONS = ("calendars", "machines", "services", "connections")


@dataclass(frozen=True, slots=True)
class KnownJob:
    id: int
    name: str
    definition: dict[str, Any] | None
    """Loaded only for the jobs that the files name."""


@dataclass(frozen=True)
class Present:
    """The installation as it stands."""

    now: datetime
    configuration: Configuration
    jobs: dict[str, KnownJob]
    parents: list[tuple[int, int]]
    secrets: dict[str, str]
    machines: dict[str, str]
    users: set[str]


@dataclass(slots=True)
class JobChange:
    name: str
    job: Job
    document: Document
    known: KnownJob | None
    definition: dict[str, Any] = field(default_factory=dict)
    next_run: datetime | None = None

    @property
    def changed_keys(self) -> list[str]:
        before = (self.known and self.known.definition) or {}
        keys = sorted(key for key in before | self.definition if before.get(key) != self.definition.get(key))
        return [*keys, "name"] if self.known and self.known.name != self.name else keys

    @property
    def retimed(self) -> bool:
        return not {"schedule", "zone", "calendar", "not_before", "expires", "active"}.isdisjoint(self.changed_keys)

    def at(self, path: Path, message: str) -> str:
        return self.document.at(["jobs", self.name, *path], message)


class Plan:
    def __init__(self, documents: list[Document], present: Present) -> None:
        self.present, self._documents = present, documents
        self.secrets: dict[str, str] = {}
        self.configured: list[tuple[str, str, str]] = []
        """(kind, name, created or updated), for what is not a job."""
        self.unchanged = 0
        self._jobs: dict[str, JobChange] = {}
        self._refuse(self._duplicates())
        self.configuration = self._merge()
        self._match_jobs()
        self._refuse(self._configuration_problems())
        self._refuse(problem for change in self._jobs.values() for problem in self._job_problems(change))
        self._refuse(self._cycles())
        self.jobs = [change for change in self._jobs.values() if change.changed_keys]
        self.unchanged += len(self._jobs) - len(self.jobs)

    @staticmethod
    def _refuse(problems: Iterator[str]) -> None:
        if found := list(islice(problems, MOST_PROBLEMS + 1)):
            raise Refused(*found)

    def _duplicates(self) -> Iterator[str]:
        seen: dict[tuple[str, str], tuple[Document, str]] = {}
        for document in self._documents:
            for section in ("jobs", *NAMED_SECTIONS):
                for name in document.tree.get(section) or {}:
                    first, spelled = seen.setdefault((section, name.casefold()), (document, name))
                    if first is not document or spelled != name:
                        place = first.at([section, spelled], "").partition(": ")[0]
                        yield document.at([section, name], f"it is also defined at {place}")

    def _note(self, kind: str, name: str, before: Any, after: Any, *, secrets_changed: bool = False) -> None:
        if before == after and not secrets_changed:
            self.unchanged += 1
        else:
            self.configured.append((kind, name, "created" if before is None else "updated"))

    def _merge(self) -> Configuration:
        merged = self.present.configuration.model_copy(deep=True)
        for document in self._documents:
            given: Definitions = document.definitions
            for key in sorted(given.settings.model_fields_set):
                self._note("setting", key, *([one.settings.stored().get(key)] for one in (merged, given)))
                setattr(merged.settings, key, getattr(given.settings, key))
            for section in NAMED_SECTIONS:
                kept = getattr(merged, section)
                for name, entry in getattr(given, section).items():
                    typed: dict[str, str] = {}
                    if section == "connections":
                        entry, typed = without_passwords(name, entry)
                    new = {key: value for key, value in typed.items() if self.present.secrets.get(key) != value}
                    before = kept[name].stored() if name in kept else None
                    self._note(section[:-1], name, before, entry.stored(), secrets_changed=bool(new))
                    self.secrets |= new
                    kept[name] = entry
        return merged

    def _match_jobs(self) -> None:
        self._former: dict[str, str] = {}
        for document in self._documents:
            for name, job in document.definitions.jobs.items():
                self._jobs[name.casefold()] = JobChange(name, job, document, self.present.jobs.get(name.casefold()))
        for key, change in self._jobs.items():
            former = (change.job.renamed_from or "").casefold()
            if change.known is None and former in self.present.jobs:
                if former in self._jobs or former in self._former:
                    raise Refused(change.at(["renamed_from"], f'"{change.job.renamed_from}" is still in use here'))
                change.known, self._former[former] = self.present.jobs[former], key

    def key_of(self, name: str) -> str:
        """The key of the job that this name will mean, once the renames are done."""
        return self._former.get(key := name.casefold(), key)

    @cached_property
    def names(self) -> dict[str, str]:
        kept = {key: job.name for key, job in self.present.jobs.items() if key not in self._former}
        return kept | {key: change.name for key, change in self._jobs.items()}

    def _configuration_problems(self) -> Iterator[str]:
        calendars = self.configuration.calendars
        for document in self._documents:
            if (name := document.definitions.settings.calendar) and name not in calendars:
                yield document.at(["settings", "calendar"], no_such("calendar", name, calendars))
            mail = document.definitions.connections.get(MAIL)
            if mail and mail.address(lambda _: "").scheme not in MAIL_SCHEMES:
                yield document.at(["connections", MAIL, "url"], "this must begin with smtp:// or smtps://")

    def _job_problems(self, change: JobChange) -> Iterator[str]:
        job = change.job
        for index, parent in enumerate(job.run_if_done):
            if self.key_of(parent) not in self.names:
                yield change.at(["run_if_done", index], no_such("job", parent, self.names.values()))
                return
        job.run_if_done = list(dict.fromkeys(self.names[self.key_of(parent)] for parent in job.run_if_done))
        change.definition = definition = job.stored()

        parts: list[tuple[Path, Any]] = [(["steps", index], step) for index, step in enumerate(definition["steps"])]
        for path, part in [*parts, (["env"], definition.get("env")), (["workdir"], job.workdir)]:
            for name in placeholders(part, "param"):
                if name not in job.params:
                    yield change.at(path, no_such("parameter", name, job.params) + " Give it a default under params.")
        if placeholders(job.params, "secret"):
            yield change.at(["params"], "a parameter is plain text, and cannot hold a secret. Use env")
        if not change.retimed:
            return
        if problems := list(self._calendar_problems(change)):
            yield from problems
            return
        timetable, now = self.configuration.timetable(job), self.present.now
        earlier = (change.known and change.known.definition and change.known.definition.get("schedule")) or []
        for index, series in enumerate(timetable.series):
            schedule = series.schedule
            is_new = schedule.at and schedule.stored() not in (earlier if isinstance(earlier, list) else [earlier])
            if is_new and schedule.at and (due := instant_of(schedule.at, series.zone)) <= now and job.active:
                yield change.at(["schedule", index], f"{spoken(due, series.zone)} has already passed")
        change.next_run = timetable.next_after(now) if job.active else None

    def _calendar_problems(self, change: JobChange) -> Iterator[str]:
        job, calendars = change.job, self.configuration.calendars
        if job.calendar and job.calendar not in calendars:
            yield change.at(["calendar"], no_such("calendar", job.calendar, calendars))
        for index, schedule in enumerate(job.schedule):
            if schedule.calendar and schedule.calendar not in calendars:
                yield change.at(["schedule", index, "calendar"], no_such("calendar", schedule.calendar, calendars))
            if HOLIDAYS in schedule.except_ and not (
                schedule.calendar or job.calendar or self.configuration.settings.calendar
            ):
                yield change.at(
                    ["schedule", index, "except"],
                    "no calendar says which days are holidays. Define one under calendars, and name it with calendar",
                )

    def _cycles(self) -> Iterator[str]:
        keys = {job.id: self.key_of(key) for key, job in self.present.jobs.items()}
        parents: dict[str, list[str]] = defaultdict(list)
        for child, parent in self.present.parents:
            parents[keys[child]].append(keys[parent])
        parents |= {key: [name.casefold() for name in change.job.run_if_done] for key, change in self._jobs.items()}
        try:
            TopologicalSorter({key: before for key, before in parents.items() if before}).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            names = [self.names[key] for key in cycle]
            chain = " waits for ".join(names if len(names) <= 12 else [*names[:6], "...", *names[-3:]])
            yield self._jobs[next(key for key in cycle if key in self._jobs)].at(["run_if_done"], f"a cycle: {chain}")

    def warnings(self) -> list[str]:
        """Each thing that is missing is named once, where it is first used."""
        found: dict[str, str] = {}
        present, has_mail = self.present, MAIL in self.configuration.connections
        known_secrets = present.secrets.keys() | self.secrets.keys()

        def warn(document: Document, path: Path, message: str) -> None:
            if message not in found:
                found[message] = document.at(path, message)

        def check_secrets(document: Document, path: Path, part: Any) -> None:
            for name in placeholders(part, "secret"):
                if name not in known_secrets:
                    warn(document, path, f'the secret "{name}" is not set yet. Set it with: qjs secret set {name}')

        for document in self._documents:
            for name, connection in document.definitions.connections.items():
                check_secrets(document, ["connections", name], connection.stored())
        for change in self._jobs.values():
            if len(found) > MOST_PROBLEMS:
                break
            job, document, path = change.job, change.document, ["jobs", change.name]
            check_secrets(document, path, [change.definition.get(key) for key in ("steps", "env", "workdir")])
            for machine in [] if job.on_any_machine else job.machine:
                if machine.lower() not in present.machines:
                    hint = did_you_mean(machine, present.machines.values())
                    warn(
                        document, [*path, "machine"], f'"{machine}" has not connected yet, so its jobs will wait.{hint}'
                    )
            for key, users in (("notify", job.notify.lan), ("users", job.users)):
                for user in users:
                    if user.casefold() not in present.users:
                        warn(document, [*path, key], no_such("user", user, present.users))
            if not has_mail and (job.report or job.notify.on_error or job.notify.on_run or job.notify.on_slow):
                warn(document, [*path, "notify"], 'no connection is called "mail" yet, so mail will wait.')
            timed = any(not (one.startup or one.at) for one in job.schedule)
            if timed and job.active and change.retimed and change.next_run is None:
                warn(document, [*path, "schedule"], f"{change.name} has no time left at which to run.")
        return list(found.values())
