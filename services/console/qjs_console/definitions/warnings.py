"""What definitions need that is not there yet, but may come. Each thing is named once, where it is first used."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from qjs_console.definitions.job_changes import JobChange
from qjs_console.definitions.plan import Plan
from qjs_contracts.accounts import watched_field
from qjs_contracts.connections import MAIL
from qjs_contracts.definition_files import DefinitionFile
from qjs_contracts.placeholders import placeholders
from qjs_contracts.refusal import MOST_PROBLEMS, did_you_mean, no_such
from qjs_contracts.steps.qfilestep import Scan
from qjs_contracts.yaml_tree import Path

Found = Iterator[tuple[Path, str]]
IsNew = Callable[[str, str], bool]
"""True the first time for each kind and name, so that the nearest known name is looked for once, not for each job."""


def _secrets(plan: Plan, path: Path, part: Any) -> Found:
    for name in placeholders(part, "secret"):
        if name not in plan.present.secrets and name not in plan.secrets:
            yield path, f'the secret "{name}" is not set yet. Set it under Connections, or with: qjs secret set {name}'


def _users(plan: Plan, is_new: IsNew, path: Path, users: list[str]) -> Found:
    known = plan.present.users
    return ((path, no_such("user", one, known)) for one in users if one.casefold() not in known and is_new("user", one))


def _of_job(plan: Plan, is_new: IsNew, change: JobChange) -> Found:
    job, path, machines = change.job, ["jobs", change.name], plan.present.machines
    yield from _secrets(plan, path, change.with_placeholders)
    for machine in [] if job.on_any_machine else job.machine:
        if machine.lower() not in machines and is_new("machine", machine):
            hint = did_you_mean(machine, machines.values())
            yield [*path, "machine"], f'"{machine}" has not connected yet, so its jobs will wait.{hint}'
    yield from _users(plan, is_new, [*path, "notify"], job.notify.lan)
    yield from _users(plan, is_new, [*path, "users"], job.users)
    if MAIL not in plan.configuration.connections and (
        job.report or job.notify.on_error or job.notify.on_run or job.notify.on_slow
    ):
        yield [*path, "notify"], 'no connection is called "mail" yet, so mail will wait.'
    timed = any(not (one.startup or one.at) for one in job.schedule)
    if timed and job.active and change.retimed and change.next_run is None:
        yield [*path, "schedule"], f"{change.name} has no time left at which to run."
    for step in (step for step in change.steps if "qfilestep" in step):
        if plan.configuration.accounts is None:
            yield path, "nothing under accounts says yet where the firm keeps its accounts, so QFileStep will fail."
        elif (trigger := Scan.model_validate(step["qfilestep"]).trigger) not in plan.triggers and is_new(
            "trigger", trigger
        ):
            yield path, f"no active rule has the trigger {trigger}.{did_you_mean(trigger, plan.triggers)}"


def _of_file(plan: Plan, is_new: IsNew, file: DefinitionFile) -> Found:
    for section in ("connections", "webhooks", "identity_providers"):
        for name, entry in getattr(file.definitions, section).items():
            yield from _secrets(plan, [section, name], entry.stored())
    for name, connection in file.definitions.connections.items():
        if connection.scheme == "sftp" and not connection.host_key:
            yield (
                ["connections", name],
                f'"{name}" has no host_key, so its steps will fail. A test of it shows the key.',
            )
    had = {definition["trigger"] for _, definition in plan.present.rules.values() if definition.get("active", True)}
    for name, rule in file.definitions.rules.items():
        if rule.active and watched_field(rule.trigger) and rule.trigger not in had:
            yield (
                ["rules", name, "trigger"],
                f"for other programs' changes to set off {rule.trigger}, install the triggers under Watched fields, "
                "or run: qjs triggers install",
            )
        for action in rule.actions:
            yield from _users(plan, is_new, ["rules", name], action.lan_mail.to if action.lan_mail else [])
    for name in file.definitions.jobs:
        yield from _of_job(plan, is_new, plan.changes.named[name.casefold()])


def warnings_of(plan: Plan) -> list[str]:
    found: dict[str, str] = {}
    seen = Counter[tuple[str, str]]()

    def is_new(kind: str, name: str) -> bool:
        seen[kind, name] += 1
        return seen[kind, name] == 1

    for file in (file for file in plan.files if file.name):
        for path, message in _of_file(plan, is_new, file):
            if message not in found:
                found[message] = file.at(path, message)
            if len(found) > MOST_PROBLEMS:
                return list(found.values())
    return list(found.values())
