"""One batch of a task group.

Two databases must agree. A chunk's PDFs are filed, as unsettled, while its tasks are locked and completed in an open
transaction of the firm's. That then commits, and the chunk is settled. After a kill, an unsettled chunk has its
letters, so only its tasks are completed again.
"""

import getpass
from pathlib import Path
from typing import Any

from qjs_contracts.refusal import Refused
from qjs_executor.account_records import AccountRecords
from qjs_executor.letters.account_data import AccountData
from qjs_executor.letters.making import Maker
from qjs_executor.letters.sending import Sender
from qjs_executor.letters.tasks import Entry, Task, Tasks
from qjs_executor.site import Site


class Batch:
    def __init__(
        self, site: Site, records: AccountRecords, code: str, group: dict[str, Any], state: str | None
    ) -> None:
        self._site, self._records, self._code, self._group, self._state = site, records, code, group, state
        self._tasks, self._db = Tasks(site, records), records.database.connection

    def work(self) -> list[dict[str, Any]]:
        """Returns the totals of each batch that it ended: first one that was cut short, if there is one."""
        codes = list(self._group["tasks"])
        self._tasks.take_turn(codes)
        self._settle(self._site.call("documents.unsettled", codes=codes))
        ended = []
        if batch := self._site.call("documents.unfinished", code=self._code, state=self._state):
            self._site.say(f"Going on with batch {batch['id']} of {self._code}.")
            if batch["sealed"]:
                ended.append(self._send(batch, Sender(self._site, self._group)))
        seen = set(batch["tasks"] if batch else [])
        batch = None if ended else batch
        tasks = [task for task in self._due() if task.id not in seen]
        if not tasks and not batch:
            return ended
        maker = Maker(self._site, self._records, self._tasks, self._group, {task.code for task in tasks})
        sender = Sender(self._site, self._group)
        batch = batch or self._site.call(
            "documents.begin",
            code=self._code,
            state=self._state,
            descr=self._group["description"],
            folder=sender.folder and str(sender.folder),
            printer=sender.printer,
            user=getpass.getuser(),
        )
        self._site.say(f"Batch {batch['id']} of {self._code}: {len(tasks):,} tasks to do.")
        for entries in maker.chunks(tasks):
            self._file(batch["id"], entries, maker)
        return [*ended, self._send(batch, sender)]

    def _due(self) -> list[Task]:
        tasks = self._tasks.due(list(self._group["tasks"]), self._group["days_ahead"])
        if not self._state:
            return tasks
        table, column = self._group["state_field"].split(".")
        self._records.column(table, column)
        data = AccountData(self._records, [task.account for task in tasks])

        def is_in_the_state(task: Task) -> bool:
            rows = data.rows(table, task.account, selected=True)
            return any(str(row.field(column) or "").strip().upper() == self._state for row in rows)

        return list(filter(is_in_the_state, tasks))

    def _file(self, batch: int, entries: list[Entry], maker: Maker) -> None:
        with self._db.transaction():
            self._db.execute("SET CONSTRAINTS ALL IMMEDIATE")
            completed, refused = self._tasks.complete([entry for entry in entries if entry["paths"]])
            paths = [path for entry in entries for path in entry["paths"]]
            for entry in entries:
                if entry["task"] in refused:
                    maker.fail(entry, "The task could not be completed", refused[entry["task"]])
            failed = [entry for entry in entries if not entry["paths"]]
            self._tasks.ask_for_review(failed, self._site.now().date())
            # A task that a person has completed meanwhile needs no letter.
            kept = [entry for entry in entries if entry["task"] in completed or not entry["paths"]]
            filed = self._site.call("documents.file", batch=batch, entries=kept)
        self._site.call("documents.settle", entries=filed)
        for path in paths:
            Path(path).unlink()
        for entry in failed:
            self._site.say(f"{entry['ourfile']}: {entry['taskcode']}: {entry['error_det']}")
        self._site.say(f"{len(completed):,} tasks done, {len(failed):,} failed.")

    def _settle(self, entries: list[Entry]) -> None:
        if entries:
            with self._db.transaction():
                _, refused = self._tasks.complete([entry for entry in entries if not entry["error_desc"]])
                self._tasks.ask_for_review([entry for entry in entries if entry["taskerror"]], self._site.now().date())
                if refused:
                    raise Refused(f"a task whose letter is filed cannot be completed: {next(iter(refused.values()))}")
            self._site.call("documents.settle", entries=[entry["id"] for entry in entries])

    def _send(self, batch: dict[str, Any], sender: Sender) -> dict[str, Any]:
        self._site.call("documents.seal", batch=batch["id"])
        sender.send(batch)
        totals: dict[str, Any] = self._site.call("documents.end", batch=batch["id"])
        self._site.say(
            f"Batch {batch['id']} has ended: {totals['attached']:,} PDFs for {totals['numtasks']:,} tasks, and "
            f"{totals['taskerror']:,} errors. See: qjs documents list --batch {batch['id']}"
        )
        return totals
