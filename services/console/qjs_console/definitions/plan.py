"""What applying some files would change, worked out and checked before anything is written."""

import asyncio
from collections.abc import Iterator
from itertools import islice
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.definitions.job_changes import JobChanges
from qjs_console.definitions.present import Present, read_present
from qjs_console.definitions.texts import footer_problems
from qjs_console.secret_store import without_passwords
from qjs_contracts.configuration import NAMED_SECTIONS, Configuration, Definitions
from qjs_contracts.connections import MAIL, MAIL_SCHEMES
from qjs_contracts.definition_files import DefinitionFile
from qjs_contracts.placeholders import placeholders
from qjs_contracts.refusal import MOST_PROBLEMS, Refused, no_such
from qjs_contracts.steps.settings import Use
from qjs_contracts.yaml_tree import Path
from qjs_infra.vault import Vault


class Plan:
    def __init__(self, files: list[DefinitionFile], present: Present) -> None:
        self.present, self.files = present, files
        self.secrets: dict[str, str] = {}
        self.configured: list[tuple[str, str, str]] = []
        """(kind, name, created or updated), for what is not a job."""
        self.unchanged = 0
        self._refuse(self._duplicates())
        self.configuration = self._merge()
        self.changes = JobChanges(files, present, self.configuration)
        self._refuse(self._configuration_problems())
        self._refuse(self.changes.problems())
        self._refuse(self.changes.cycles())
        self.jobs = [change for change in self.changes.named.values() if change.changed_keys]
        self.unchanged += sum(bool(one.file.name) and not one.changed_keys for one in self.changes.named.values())
        self.all_rules = dict(present.rules)
        self.rules = list(self._merge_rules())
        """The names of those that change."""
        self.triggers = {rule["trigger"] for _, rule in self.all_rules.values() if rule.get("active", True)}

    def _merge_rules(self) -> Iterator[str]:
        for file in self.files:
            for name, rule in file.definitions.rules.items():
                before = self.all_rules.get(name.casefold())
                self.all_rules[name.casefold()] = after = name, rule.stored()
                self._note("rule", name, before, after)
                if before != after:
                    yield name

    @staticmethod
    def _refuse(problems: Iterator[str]) -> None:
        if found := list(islice(problems, MOST_PROBLEMS + 1)):
            raise Refused(*found)

    def _duplicates(self) -> Iterator[str]:
        seen: dict[tuple[str, str], tuple[DefinitionFile, str]] = {}
        for file in self.files:
            for section in ("jobs", "rules", *NAMED_SECTIONS):
                for name in file.tree.get(section) or {}:
                    first, spelled = seen.setdefault((section, name.casefold()), (file, name))
                    if first is not file or spelled != name:
                        place = first.at([section, spelled], "").partition(": ")[0]
                        yield file.at([section, name], f"it is also defined at {place}")

    def _note(self, kind: str, name: str, before: Any, after: Any, *, secrets_changed: bool = False) -> None:
        if before == after and not secrets_changed:
            self.unchanged += 1
        else:
            self.configured.append((kind, name, "created" if before is None else "updated"))

    def _merge(self) -> Configuration:
        merged = self.present.configuration.model_copy(deep=True)
        for file in self.files:
            given: Definitions = file.definitions
            for key in sorted(given.settings.model_fields_set):
                self._note("setting", key, *([one.settings.stored().get(key)] for one in (merged, given)))
                setattr(merged.settings, key, getattr(given.settings, key))
            if given.accounts:
                self._note(
                    "accounts",
                    given.accounts.table,
                    merged.accounts and merged.accounts.stored(),
                    given.accounts.stored(),
                )
                merged.accounts = given.accounts
            for section in NAMED_SECTIONS:
                kept = getattr(merged, section)
                for name, entry in getattr(given, section).items():
                    typed: dict[str, str] = {}
                    if section == "connections":
                        entry, typed = without_passwords(name, entry)
                    field = {"webhooks": "secret", "identity_providers": "client_secret"}.get(section)
                    if field and (value := getattr(entry, field)) and not placeholders(value, "secret"):
                        typed = {f"{section[:-1]}.{name}": value}
                        entry = entry.model_copy(update={field: f"${{secret:{section[:-1]}.{name}}}"})
                    new = {key: value for key, value in typed.items() if self.present.secrets.get(key) != value}
                    before = kept[name].stored() if name in kept else None
                    self._note(section[:-1], name, before, entry.stored(), secrets_changed=bool(new))
                    self.secrets |= new
                    kept[name] = entry
        return merged

    def _configuration_problems(self) -> Iterator[str]:
        calendars = self.configuration.calendars
        for file in self.files:
            if (name := file.definitions.settings.calendar) and name not in calendars:
                yield file.at(["settings", "calendar"], no_such("calendar", name, calendars))
            mail = file.definitions.connections.get(MAIL)
            if mail and mail.scheme not in MAIL_SCHEMES:
                yield file.at(["connections", MAIL, "url"], "this must begin with smtp:// or smtps://")
            for path, fault in footer_problems(mail) if mail else ():
                yield file.at(["connections", MAIL, *path], fault)
            if accounts := file.definitions.accounts:
                connections = self.configuration.connections
                if accounts.connection not in connections:
                    yield file.at(["accounts", "connection"], no_such("connection", accounts.connection, connections))
                elif connections[accounts.connection].scheme != "postgresql":
                    yield file.at(["accounts", "connection"], "accounts can only be kept in PostgreSQL")
            for path, use in _uses(file.definitions):
                if problem := self.changes.lacks(*use):
                    yield file.at(path, problem)


async def plan_for(db: AsyncConnection, vault: Vault, files: list[DefinitionFile]) -> Plan:
    return await asyncio.to_thread(Plan, files, await read_present(db, vault, files))


def _uses(given: Definitions) -> Iterator[tuple[Path, Use]]:
    """What the entries that are not jobs name, and where."""
    for section in ("transfers", "docimports", "task_groups"):
        for name, entry in getattr(given, section).items():
            yield from (([section, name], use) for use in entry.uses())
    for name, webhook in given.webhooks.items():
        yield from ((["webhooks", name, "jobs"], ("jobs", job)) for job in webhook.jobs)
    for name, format in given.formats.items():
        if format.uploads:
            yield ["formats", name, "uploads"], ("jobs", format.uploads.job)
    for name, report in given.reports.items():
        yield ["reports", name, "connection"], ("connections", report.connection)
    for name, rule in given.rules.items():
        for index, action in enumerate(rule.actions):
            if action.request_job:
                yield ["rules", name, "actions", index], ("jobs", action.request_job.job)
