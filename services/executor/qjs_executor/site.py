"""What a step that runs in a process of its own has to work with. To fail, it raises `Refused` or `StepFailed`."""

import socket
import time
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from qjs_contracts.outcomes import files_by_step, outdated_files
from qjs_contracts.paths import free_name, is_expression, without_placeholders
from qjs_contracts.refusal import Refused
from qjs_executor.folders import Folders
from qjs_executor.wire import Unpacker, pack
from qjs_executor.workplace import Workplace

NOTHING_TO_DO = "nothing to do"
"""What a step returns when it looked for work and found none."""


class StepFailed(Refused):
    """A failure whose line, in a script or a file, is known."""

    def __init__(self, description: str, line: int | None = None) -> None:
        super().__init__(description)
        self.line = line


class Site:
    def __init__(self, workplace: Workplace, link: socket.socket, scratch: Path) -> None:
        assignment = workplace.assignment
        self._workplace, self._link, self._unpacker = workplace, link, Unpacker()
        self.job: str = assignment["name"]
        self.definition: dict[str, Any] = workplace.job
        self.request: dict[str, Any] = assignment["request"] or {}
        self.run: int = assignment["run"]
        self.work: int = self.request.get("lineage", [self.run])[0]
        """The same over all the retries and resumes of a run."""
        self.step, self.params = workplace.step_number, workplace.params
        self.scratch = scratch
        """A folder of the step's own, which is removed afterwards."""
        self.facts: dict[str, Any] = {}
        """For the step's entry in the run's history. `rows` is what `only_if_rows` goes by."""

    def fill(self, text: str) -> str:
        """With ${param:NAME} and ${secret:NAME} replaced. Never for SQL, where values are bound."""
        return self._workplace.fill(text)

    def say(self, line: str) -> None:
        print(line, flush=True)

    def call(self, name: str, /, **arguments: Any) -> Any:
        """Have the executor run `qjs_infra.calls.<name>`. One at a time, with plain values."""
        self._link.sendall(pack({"call": name, "arguments": arguments}))
        replies: list[Any] = []
        while not replies:
            if not (data := self._link.recv(1 << 20)):
                raise ConnectionError("the slot has gone")
            replies = self._unpacker.feed(data)
        if "refusal" in replies[0]:
            raise Refused(replies[0]["refusal"])
        return replies[0]["result"]

    def defined(self, section: str, name: str | None = None) -> Any:
        """An entry of the definitions, with its defaults; with no name, what the job uses of the section."""
        return self.call("definitions.defined", section=section, name=name)

    def connection(self, name: str) -> dict[str, Any]:
        """As `Connection.resolved` gives it. Its secrets are masked in the output from now on."""
        connection: dict[str, Any] = self.call("site.connection", name=self.fill(name))["connection"]
        return connection

    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.call("definitions.zone"))

    @cached_property
    def most_file_bytes(self) -> int:
        return int(self.call("site.most_file_bytes"))

    def now(self) -> datetime:
        """By the scheduler's clock, in the job's zone."""
        return datetime.fromtimestamp(time.monotonic() + self._workplace.assignment["clock_offset"], self.zone)

    @cached_property
    def folders(self) -> Folders:
        return Folders(self.defined("folders") or {}, self.request.get("watched"))

    def text(self, template: str) -> str:
        """With its {FoxPro expressions} and its placeholders filled in."""
        return self._evaluated(template, is_template=True)

    def value(self, expression: str) -> Any:
        """Of a FoxPro expression that needs no account; a date as ISO text."""
        return self.call("site.value", text=expression, zone=self.zone.key, params=self.params)

    def file_name(self, name: str) -> str:
        """A `FileName`, worked out. `folders` then says where it is."""
        return self._evaluated(name, is_template=not is_expression(name))

    def _evaluated(self, given: str, *, is_template: bool) -> str:
        text, restore = without_placeholders(given)
        if "{" in text or not is_template:
            text = self.call(
                "site.evaluate", text=text, is_template=is_template, zone=self.zone.key, params=self.params
            )
        return restore(text, self._workplace.value)

    def keep(
        self, path: Path, name: str | None = None, *, role: str = "attachment", record: Iterable[str] | None = None
    ) -> str:
        """Store a file with the run, and return its name there, which is numbered if another file of the run has it.

        A name with a folder in it is the step's to keep unique. A further attempt replaces the step's own files.

        An `attachment` goes out with the job's report, `html` and `text` go into that mail's body, and `private` is only
        kept. A file with a `record`, a type and an id, is found by it, and is never pruned.
        """
        if "/" not in (name := name or path.name):
            kept = files_by_step(self._workplace.history) | {self.step: self.facts.setdefault("kept", [])}
            kept[self.step].append(name := free_name(name, lambda one: any(one in names for names in kept.values())))
        self.call("site.keep", path=str(path.absolute()), name=name, role=role, record=record and list(record))
        return name

    def kept(self) -> list[dict[str, Any]]:
        """The run's files so far, each with `id`, `name`, `role` and `size`."""
        outdated = outdated_files(self._workplace.history)
        return [file for file in self.call("site.kept") if file["name"] not in outdated]

    def fetch(self, file: Mapping[str, Any]) -> Path:
        """One of `kept`, in the scratch folder."""
        (path := self.scratch / f"kept-{file['id']}" / Path(file["name"]).name).parent.mkdir(exist_ok=True)
        self.call("site.fetch_file", file_id=file["id"], path=str(path))
        return path

    def recall(self, key: str) -> Any:
        """What a run of this job has remembered under this key, or None."""
        return self.call("site.recall", key=key)

    def remember(self, key: str, value: Any) -> None:
        self.call("site.remember", key=key, value=value)

    def mail(self, mails: list[dict[str, Any]], *, is_the_work: bool = False) -> int:
        """Hand mails to the notifier, and return how many were new. A few hundred at a time is a good number.

        Each has `once`, a key under which it is queued only once over all retries and resumes, `to`, `subject` and
        `text`, and may have `html`, `attach` (paths), `sender` and `reply_to`. Where the mail `is_the_work`, the run is
        RAN until it has gone.
        """
        if is_the_work and mails:
            self.facts["mails"] = True
        keyed = [
            mail | {"once": f"{self.step}-{mail['once']}", "attach": list(map(str, mail.get("attach", [])))}
            for mail in mails
        ]
        return int(self.call("site.mail", mails=keyed, kind="report" if is_the_work else "notice"))
