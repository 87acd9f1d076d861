"""From a chunk of tasks to their PDFs."""

import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qjs_contracts.refusal import Refused
from qjs_executor.account_records import AccountRecords
from qjs_executor.letters.account_data import AccountData
from qjs_executor.letters.fields import Row
from qjs_executor.letters.libreoffice import Conversion, find_libreoffice
from qjs_executor.letters.tasks import Entry, Task, Tasks
from qjs_executor.letters.templates import ROWS, TASK, TODAY, Template
from qjs_executor.site import Site

_CHUNK_LEAST, _CHUNK_MOST = 25, 125
_MOST_CONVERTERS = 4


@dataclass(frozen=True)
class _Document:
    code: str
    states: set[str]
    template: Template


class Maker:
    """Making one checks the templates, so a faulty template stops the batch before it has touched an account."""

    def __init__(
        self, site: Site, records: AccountRecords, tasks: Tasks, group: dict[str, Any], codes: set[str]
    ) -> None:
        find_libreoffice()
        self._site, self._records, self._tasks, self._group = site, records, tasks, group
        self._today, self._made = site.now().date(), 0
        self._documents = {code: list(map(self._document, group["tasks"][code])) for code in sorted(codes)}
        self._by_state = any(one.states for documents in self._documents.values() for one in documents)
        if self._by_state:
            records.column(*group["state_field"].split("."))

    def _document(self, given: dict[str, Any]) -> _Document:
        path = self._site.folders.path(self._site.file_name(given["template"]))
        template = Template(path, self._records.columns, self._tasks.table)
        for table in map(str.lower, template.names | template.lists):
            self._records.column(table, self._records.key_of(table))
            self._records.selector(table)
        return _Document(given.get("code", path.stem), set(map(str.upper, given.get("states", []))), template)

    def fail(self, entry: Entry, summary: str, detail: str) -> None:
        entry.update(error_desc=summary, error_det=detail, taskerror=self._group["review_task"], paths=[])

    def _state(self, data: AccountData, account: str) -> str | None:
        try:
            return data.state(self._group["state_field"], account) or None
        except Refused:
            if self._by_state:
                raise
            return None  # it is only for the history, and a firm need keep none

    def _merge(self, entry: Entry, task: Row, data: AccountData) -> None:
        account = entry["ourfile"]
        if not data.rows(self._records.accounts["table"], account):
            raise Refused(f"there is no such account in {self._records.accounts['table']}")
        state = entry["leg_state"] = self._state(data, account)
        documents = [one for one in self._documents[entry["taskcode"]] if not one.states or state in one.states]
        if not documents:
            raise Refused(f"the task has no document for the legal state {state or '(none)'}")
        entry["doc_codes"] = [document.code for document in documents]
        for template in (document.template for document in documents):
            context: dict[str, Any] = {
                name: task if name.lower() == self._tasks.table else data.row(name.lower(), account)
                for name in template.names
            }
            lists = {name: data.rows(name.lower(), account) for name in template.lists}
            self._made += 1
            path = self._site.scratch / f"{self._made}.docx"
            template.merge(context | {TODAY: self._today, TASK: task, ROWS: lists}, path)
            entry["paths"].append(path)

    def _merged(self, chunk: Sequence[Task]) -> list[Entry]:
        rows, data = self._tasks.rows(chunk), AccountData(self._records, [task.account for task in chunk])
        entries = []
        for task in (task for task in chunk if task.id in rows):
            entry: Entry = {"task": task.id, "ourfile": task.account, "taskcode": task.code, "doc_codes": []}
            entry |= {"paths": [], "timestart": self._site.now().isoformat()}
            try:
                self._merge(entry, rows[task.id], data)
            except Refused as refusal:
                self.fail(entry, "The merge failed", str(refusal))
            entries.append(entry)
        return entries

    def _converted(self, entries: list[Entry], conversion: Conversion, began: float) -> list[Entry]:
        failed = conversion.finish()
        for entry in entries:
            sources: list[Path] = entry["paths"]
            entry["paths"] = [str(source.with_suffix(".pdf")) for source in sources]
            entry["seconds"] = (time.monotonic() - began) / len(entries)
            if failed.intersection(sources):
                self.fail(entry, "No PDF was made", "LibreOffice could not convert its document")
            elif any(Path(path).stat().st_size > self._site.most_file_bytes for path in entry["paths"]):
                self.fail(entry, "No PDF was made", "its PDF is larger than settings.max_file_mb")
            for source in sources:
                source.unlink()
        return entries

    def chunks(self, tasks: Sequence[Task]) -> Iterator[list[Entry]]:
        """In order. While one is filed, the next few are being converted."""
        converters = min(os.cpu_count() or 1, _MOST_CONVERTERS)
        size = min(max(-(-len(tasks) // converters), _CHUNK_LEAST), _CHUNK_MOST)
        under_way: deque[tuple[list[Entry], Conversion, float]] = deque()
        for number, start in enumerate(range(0, len(tasks), size)):
            began, entries = time.monotonic(), self._merged(tasks[start : start + size])
            ready = self._converted(*under_way.popleft()) if len(under_way) == converters else None
            sources = [path for entry in entries for path in entry["paths"]]
            profile = self._site.scratch / f"profile-{number % converters}"
            under_way.append((entries, Conversion(sources, profile), began))
            if ready:
                yield ready
        while under_way:
            yield self._converted(*under_way.popleft())
