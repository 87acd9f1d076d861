"""The jobs that some files define: matched with those that exist, and checked against the other definitions."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

from qjs_console.definitions.present import KnownJob, Present
from qjs_console.definitions.texts import report_problems, step_problems
from qjs_contracts.configuration import Configuration
from qjs_contracts.definition_files import DefinitionFile
from qjs_contracts.jobs import PARENT_KEYS, Job
from qjs_contracts.placeholders import placeholders
from qjs_contracts.programs import expand
from qjs_contracts.refusal import Refused, no_such
from qjs_contracts.schedules import HOLIDAYS
from qjs_contracts.steps.kinds import step_of
from qjs_contracts.steps.processes import RunStep
from qjs_contracts.wall_clock import instant_of, spoken
from qjs_contracts.yaml_tree import Path


@dataclass(slots=True)
class JobChange:
    name: str
    job: Job
    file: DefinitionFile
    known: KnownJob | None
    definition: dict[str, Any] = field(default_factory=dict)
    steps: list[dict[str, Any]] = field(default_factory=list)
    """With run statements expanded."""
    changed_keys: list[str] = field(default_factory=list)
    next_run: datetime | None = None

    @property
    def work(self) -> list[dict[str, Any]] | None:
        return None if self.steps == self.definition.get("steps") else self.steps

    @property
    def with_placeholders(self) -> list[Any]:
        return [self.steps, self.job.env, self.job.workdir]

    def compare(self) -> None:
        """Once `definition` and `steps` are filled in. What is equal is kept once, since there may be many jobs."""
        before = (self.known and self.known.definition) or {}
        if self.definition == before:
            self.definition = before
        else:
            keys = before | self.definition
            self.changed_keys = sorted(key for key in keys if before.get(key) != self.definition.get(key))
        if self.work is None:
            self.steps = self.definition["steps"]
        if self.known and self.known.work != self.work and {"steps", "run"}.isdisjoint(self.changed_keys):
            self.changed_keys.append("its program")
        if self.known and self.known.name != self.name:
            self.changed_keys.append("name")

    @property
    def retimed(self) -> bool:
        return not {"schedule", "zone", "calendar", "not_before", "expires", "active"}.isdisjoint(self.changed_keys)

    def at(self, path: Path, message: str) -> str:
        return self.file.at(["jobs", self.name, *path], message)


class JobChanges:
    def __init__(self, files: list[DefinitionFile], present: Present, configuration: Configuration) -> None:
        self._files, self.present, self.configuration = files, present, configuration
        self.named: dict[str, JobChange] = {}
        self._match_jobs()

    def problems(self) -> Iterator[str]:
        return (problem for change in self.named.values() for problem in self._job_problems(change))

    def _match_jobs(self) -> None:
        self._former: dict[str, str] = {}
        for file in self._files:
            for name, job in file.definitions.jobs.items():
                self.named[name.casefold()] = JobChange(name, job, file, self.present.jobs.get(name.casefold()))
        for key, change in self.named.items():
            former = (change.job.renamed_from or "").casefold()
            if change.known is None and former in self.present.jobs:
                if former in self.named or former in self._former:
                    raise Refused(change.at(["renamed_from"], f'"{change.job.renamed_from}" is still in use here'))
                change.known, self._former[former] = self.present.jobs[former], key

    def key_of(self, name: str) -> str:
        """The key of the job that this name will mean, once the renames are done."""
        return self._former.get(key := name.casefold(), key)

    def _named_after(self, names: dict[str, str]) -> dict[str, str]:
        kept = {key: name for key, name in names.items() if key not in self._former}
        return kept | {key: change.name for key, change in self.named.items()}

    @cached_property
    def names(self) -> dict[str, str]:
        """Of the jobs in the files, and their ancestors."""
        return self._named_after({key: job.name for key, job in self.present.jobs.items()})

    @cached_property
    def _all_names(self) -> dict[str, str]:
        """Read only when a file names another job, or a wrong name needs the nearest one."""
        return self._named_after(self.present.read_names())

    def _job_problems(self, change: JobChange) -> Iterator[str]:
        job = change.job
        for key in PARENT_KEYS:
            for index, parent in enumerate(getattr(job, key)):
                if problem := self.lacks("jobs", parent):
                    yield change.at([key, index], problem)
                    return
            if getattr(job, key):
                setattr(job, key, list(dict.fromkeys(self.names[self.key_of(parent)] for parent in getattr(job, key))))
        change.definition = definition = job.stored()

        parts: list[tuple[Path, Any]] = []
        for index, step in enumerate(job.all_steps):
            place: Path = (
                ["report", "file"]
                if index >= len(job.steps) + bool(job.run)
                else ["run"]
                if job.run
                else ["steps", index]
            )
            parts.append((place, step.stored()))
            try:
                change.steps += (expanded := expand(step, self.configuration.programs))
            except ValueError as error:
                yield change.at(place, str(error))
                continue
            for own in map(step_of, expanded) if isinstance(step, RunStep) else [step]:
                yield from (change.at(place, problem) for use in own.uses() if (problem := self.lacks(*use)))
            is_written_out = place[0] == "steps" and not isinstance(step, RunStep)
            for one in expanded:
                for path, problem in step_problems(one, job, self.configuration):
                    yield change.at([*place, *path] if is_written_out else place, problem)
        for path, problem in report_problems(job, change.steps, self.configuration):
            yield change.at(["report", *path], problem)
        if job.report:
            parts += [(["report", key], getattr(job.report, key)) for key in ("subject", "message", "footer")]
        for name in (job.watch.files, job.watch.set_aside) if job.watch else ():
            if problem := self.lacks("folders", name):
                yield change.at(["watch"], problem)
        for path, part in [*parts, (["env"], definition.get("env")), (["workdir"], job.workdir)]:
            for name in placeholders(part, "param"):
                if name not in job.params:
                    yield change.at(path, no_such("parameter", name, job.params) + " Give it a default under params.")
        if placeholders(job.params, "secret"):
            yield change.at(["params"], "a parameter is plain text, and cannot hold a secret. Use env")
        change.compare()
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

    def lacks(self, section: str, name: str | None) -> str | None:
        if section != "jobs":
            return self.configuration.lacks(section, name)
        if not name or (key := self.key_of(name)) in self.names or key in self._all_names:
            return None
        return no_such("job", name, self._all_names.values())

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

    def cycles(self) -> Iterator[str]:
        keys = {job.id: self.key_of(key) for key, job in self.present.jobs.items()}
        parents: dict[str, list[str]] = defaultdict(list)
        for child, parent in self.present.parents:
            parents[keys[child]].append(keys[parent])
        parents |= {
            key: [name.casefold() for name in change.job.run_if_done + change.job.run_if_failed]
            for key, change in self.named.items()
        }
        try:
            TopologicalSorter({key: before for key, before in parents.items() if before}).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            names = [self.names[key] for key in cycle]
            chain = " waits for ".join(names if len(names) <= 12 else [*names[:6], "...", *names[-3:]])
            change = self.named[next(key for key in cycle if key in self.named)]
            yield change.at(["run_if_done" if change.job.run_if_done else "run_if_failed"], f"a cycle: {chain}")
