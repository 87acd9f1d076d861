"""What a run may ask the scheduler for: only what its own steps use."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from qjs_contracts.configuration import Configuration
from qjs_contracts.paths import is_expression, place, without_placeholders
from qjs_contracts.placeholders import fill
from qjs_contracts.refusal import Refused
from qjs_contracts.steps.kinds import STEP_KINDS, step_of
from qjs_contracts.steps.settings import StepSettings, Use

Stored = dict[str, Any]
_ANY_FOLDER = ""


def folders_for(paths: Iterable[str | None], folders: Mapping[str, Stored]) -> dict[str, Stored]:
    """Of the stored section, those that these paths lie in."""
    roots = set()
    for path in filter(None, paths):
        try:
            roots.add(place(path, folders).root)
        except Refused:  # whoever uses the path says so
            continue
    return {name: folder for name, folder in folders.items() if folder["path"] in roots}


@dataclass(frozen=True)
class GrantedStep:
    kind: str
    stored: Stored
    params: dict[str, str]
    secrets: Mapping[str, str]

    @property
    def settings(self) -> Any:
        return self.stored[self.kind]

    @cached_property
    def model(self) -> StepSettings:
        return step_of(self.stored)

    def value(self, kind: str, name: str) -> str:
        return (self.params if kind == "param" else self.secrets).get(name, "")

    def fill(self, text: str) -> str:
        return fill(text, self.value)

    def place_of(self, name: str, folders: Mapping[str, Stored]) -> str:
        """The path or, where an expression works it out, the folder that it is sure to lie in."""
        text, restore = without_placeholders(name)
        if is_expression(name):
            return _ANY_FOLDER
        if "{" not in text:
            return restore(text, self.value)
        above = restore(text.partition("{")[0].rpartition("/")[0], self.value)
        return above if folders_for([above], folders) else _ANY_FOLDER


class Grant:
    """`job` is the run's pinned definition, with its steps as an executor gets them."""

    def __init__(self, job: Stored, request: Stored, secrets: Mapping[str, str], configuration: Configuration) -> None:
        self.job, self._configuration = job, configuration
        params = job.get("params", {}) | request.get("params", {})
        self.steps: dict[int, GrantedStep] = {}
        for number in request.get("steps") or range(1, len(job["steps"]) + 1):
            stored = job["steps"][number - 1]
            step = GrantedStep(next(key for key in stored if key in STEP_KINDS), stored, params, secrets)
            arguments = {name: step.fill(value) for name, value in stored.get("arguments", {}).items()}
            self.steps[number] = GrantedStep(step.kind, stored, params | arguments, secrets)

    def of_kind(self, *kinds: str) -> list[GrantedStep]:
        return [step for step in self.steps.values() if step.kind in kinds]

    def _entries(self, section: str, name: str) -> list[Any]:
        return [one for key, one in getattr(self._configuration, section).items() if key.casefold() == name.casefold()]

    def _uses_of(self, step: GrantedStep) -> Iterator[Use]:
        """Its own, and those of the entries that it names."""
        for section, given in step.model.uses():
            if given is None or section == "task_groups":
                continue
            yield section, (name := given if section == "folders" else step.fill(given))
            for entry in self._entries(section, name) if section not in ("jobs", "folders") else []:
                if section == "transfers" and (way := getattr(entry, step.settings["direction"])):
                    yield from way.uses()
                elif section == "docimports":
                    yield from entry.uses()
                elif section == "reports" and "connection" not in step.settings:
                    yield "connections", entry.connection
                elif section == "formats":
                    yield "folders", entry.xsd
        if step.kind == "documents":
            for group, _ in self._groups_of(step):
                yield from self._configuration.task_groups[group].uses()
        if step.model.opens_accounts and self._configuration.accounts:
            yield "connections", self._configuration.accounts.connection

    def _groups_of(self, step: GrantedStep) -> Iterator[tuple[str, list[str]]]:
        """Each task group that a documents step takes, and which of its tasks, in capitals."""
        wanted = step.fill(step.settings.get("tasks", "")).strip().upper()
        groups = self._configuration.task_groups
        is_a_group = wanted in map(str.upper, groups)
        for name, group in groups.items():
            codes = [code.upper() for code in group.tasks]
            if name.upper() == wanted or (not wanted and group.autoexec):
                yield name, codes
            elif wanted in codes and not is_a_group:
                yield name, [wanted]

    @cached_property
    def _every_folder(self) -> dict[str, Stored]:
        return {name: folder.stored() for name, folder in self._configuration.folders.items()}

    @cached_property
    def _uses(self) -> set[tuple[str, str]]:
        return {
            (section, step.place_of(name, self._every_folder) if section == "folders" else name.casefold())
            for step in self.steps.values()
            for section, name in self._uses_of(step)
            if name is not None
        }

    def names(self, section: str, name: str) -> bool:
        return (section, name.casefold()) in self._uses

    @property
    def folders(self) -> dict[str, Stored]:
        paths = [path for section, path in self._uses if section == "folders"]
        # An incremental export takes back the file of a run that failed, wherever an earlier definition put that.
        if _ANY_FOLDER in paths or any(step.settings.get("incremental") for step in self.of_kind("export")):
            return self._every_folder
        return folders_for(paths, self._every_folder)

    @property
    def reads_accounts(self) -> bool:
        """Whether it needs to know where the firm keeps them."""
        fires = any("trigger" in step.settings.get("follow_up", {}) for step in self.of_kind("load"))
        return fires or any(step.model.opens_accounts for step in self.steps.values())

    def files_under(self, record_type: str) -> bool:
        """Whether it files what it makes under business records of this type."""
        for step in self.of_kind("report", "export", "bulk_mail"):
            saved = [one.stored() for one in self._entries("reports", step.fill(step.settings.get("saved", "")))]
            if any(one.get("record", {}).get("type") == record_type for one in (step.settings, *saved)):
                return True
        return False

    @cached_property
    def tasks(self) -> set[str]:
        """The codes of the tasks whose documents it makes."""
        return {code for step in self.of_kind("documents") for _, codes in self._groups_of(step) for code in codes}

    @property
    def task_choices(self) -> set[str | None]:
        """What its documents steps name: a group or a task, in capitals, or None for the `autoexec` groups."""
        return {step.fill(step.settings.get("tasks", "")).strip().upper() or None for step in self.of_kind("documents")}
