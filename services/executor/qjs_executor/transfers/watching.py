"""Watching the folders of this machine's jobs, by looking: a network share tells nobody what others write to it."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from qjs_contracts.refusal import Refused
from qjs_contracts.watches import Watch, still_dealt_with
from qjs_executor.folders import Folders
from qjs_executor.store import Store
from qjs_executor.transfers.local_files import Entry, entry_of, is_unfinished, is_wanted, move_into, safe_name
from qjs_infra.database import DATABASE_ERRORS
from qjs_infra.logs import log
from qjs_infra.watch_marks import Mark, Watched

T = TypeVar("T")
IDLE_SECONDS = 5
_PASS_SECONDS = 0.5
_HURRIED_PASS_SECONDS, _HURRY_SECONDS = 0.05, 2  # while files wait for a run that may be a short one
_REST_PER_LOOK = 20  # so a crowded or slow folder takes a twentieth of the time at most
_LONGEST_REST = 60


async def apart(work: Callable[[], T]) -> T:
    """In a thread that nothing else waits for, since a share that has gone away can hang for ever."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)


def _place(folders: Folders, files: str) -> tuple[Path, str]:
    path = folders.path(files)
    return (path, "*") if path.is_dir() else (path.parent, path.name)


def _files_a_run(watch: Watch) -> int:
    return 1 if watch.param else watch.max_files


def _name_of(entry: Entry) -> str:
    return entry.name.rpartition("/")[2]


class _Sighting(NamedTuple):
    since: float
    key: str


@dataclass
class _Folder:
    """What one job's watch has seen, and since when."""

    found: dict[Entry, _Sighting] = field(default_factory=dict)
    place: tuple[Path, str] = Path(), ""
    ready: dict[Entry, str] = field(default_factory=dict)
    """The files that fit and have settled, oldest first, each with its key."""
    backlog_of: tuple[Watched, list[str]] | None = None
    """While ready files wait their turn: the watch, and the `seen` that this executor wrote."""
    hurry_until: float = 0
    next_look: float = 0
    looking: asyncio.Task[None] | None = None

    def look(self, folder: Path, wanted: Callable[[str], bool], settle: float) -> list[Entry]:
        """Returns what has settled, oldest first."""
        began = time.monotonic()
        paths = [path for path in folder.iterdir() if wanted(path.name) and not path.is_symlink()]
        entries, now = list(filter(None, map(entry_of, paths))), time.monotonic()
        self.found = {entry: self.found.get(entry) or _Sighting(now, entry.key) for entry in entries}
        return sorted(entry for entry, one in self.found.items() if not settle or began - one.since >= settle)

    def glance(self, watch: Watch, mark: Mark) -> None:
        """Look again at only those files that the last run had, or that the next would have."""
        seen, wanted = set(mark.value["seen"]), _files_a_run(watch)
        given = set(mark.value.get("offered", [])) if watch.param else seen
        for entry, key in list(self.ready.items()):
            if key in given or (wanted and key not in seen):
                if entry_of(Path(entry.name)) != entry:
                    del self.ready[entry], self.found[entry]
                elif key not in seen:
                    wanted -= 1


class Watcher:
    def __init__(self, store: Store, machine: str) -> None:
        self._store, self._machine = store, machine
        self._folders: dict[int, _Folder] = {}

    async def look_around(self) -> float | None:
        jobs, now = await self._store.watched(self._machine), time.monotonic()
        self._folders = {job.id: self._folders.get(job.id) or _Folder() for job in jobs}
        for job in jobs:
            own = self._folders[job.id]
            if job.is_open and (own.looking is None or own.looking.done()):
                if now >= own.next_look:
                    own.looking = asyncio.create_task(self._attend(job, own, jobs))
                elif own.backlog_of:
                    own.looking = asyncio.create_task(self._go_on(job, own))
        if any(now < own.hurry_until for own in self._folders.values()):
            return _HURRIED_PASS_SECONDS
        return _PASS_SECONDS if jobs else None

    async def _attend(self, job: Watched, own: _Folder, jobs: list[Watched]) -> None:
        watch, began = Watch.model_validate(job.watch), time.monotonic()
        with suppress(*DATABASE_ERRORS):  # the loop's own query reports an outage
            # Read before the folder is, so that what a finished run has taken away is known to be gone.
            mark = await self._store.read_mark(job.id)
            looked = time.monotonic()
            try:
                moved = await apart(lambda: self._look(job, watch, own, jobs, tidy=not mark.is_busy))
            except (OSError, Refused) as error:
                own.backlog_of = None
                trouble = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else str(error)
                if await self._write(mark, mark.value | {"trouble": trouble}):
                    log.warning("a folder cannot be watched", job=job.name, error=trouble)
            else:
                own.next_look = looked + min((time.monotonic() - looked) * _REST_PER_LOOK, _LONGEST_REST)
                await self._tell(job, moved)
                if not mark.is_busy:
                    await self._decide(job, watch, mark, own)
        own.next_look = max(own.next_look, began + watch.every.total_seconds() - _PASS_SECONDS / 2)

    async def _go_on(self, job: Watched, own: _Folder) -> None:
        """Start the next run of a backlog. To list the folder for each would take the square of its files' number."""
        with suppress(*DATABASE_ERRORS):  # or a folder that cannot be read, which the next look reports
            if (mark := await self._store.read_mark(job.id)).is_busy:
                return
            # Another executor may have seen files that this one has not, and they would be taken for gone.
            left, own.backlog_of = own.backlog_of, None
            if left == (job, mark.value.get("seen")):
                watch = Watch.model_validate(job.watch)
                await apart(lambda: own.glance(watch, mark))
                await self._decide(job, watch, mark, own)

    @staticmethod
    def _look(job: Watched, watch: Watch, own: _Folder, jobs: list[Watched], *, tidy: bool) -> list[Path]:
        """Returns where misfits have been put."""
        folders = Folders(job.folders)
        folder, pattern = own.place = _place(folders, watch.files)

        def wanted(name: str) -> bool:
            is_visible = not name.startswith(".") and not is_unfinished(name, pattern)
            return is_wanted(name, pattern) or bool(watch.set_aside and is_visible)

        found = own.look(folder, wanted, watch.settle.total_seconds())
        ready = [entry for entry in found if is_wanted(_name_of(entry), pattern)]
        # A name that is not text can be neither stored nor passed on.
        own.ready = {entry: own.found[entry].key for entry in ready if entry.name.isprintable()}
        moved: list[Path] = []
        if tidy and watch.set_aside and len(found) > len(ready):
            if (aside := folders.path(watch.set_aside)) == folder:
                raise Refused("set_aside is the folder that is watched")
            patterns = []
            for other in jobs:
                with suppress(Refused):
                    at, its = _place(Folders(other.folders), other.watch["files"])
                    patterns += [its] if at == folder else []
            for path in (Path(entry.name) for entry in found):
                if not any(is_wanted(path.name, one) for one in patterns):
                    with suppress(FileNotFoundError):  # another executor was first
                        moved.append(move_into(aside, path))
        return moved

    async def _tell(self, job: Watched, moved: list[Path]) -> None:
        for path in moved:
            detail = f"{safe_name(path.name)} does not fit {job.watch['files']}, and was moved to {path.parent}"
            await self._store.set_aside(job.id, detail)

    async def _write(self, mark: Mark, value: dict[str, Any], request: dict[str, Any] | None = None) -> bool:
        return value != mark.value and await self._store.write_mark(mark, value, request)

    async def _decide(self, job: Watched, watch: Watch, mark: Mark, own: _Folder) -> None:
        offered, present = mark.value.get("offered", []), {one.key for one in own.found.values()}
        seen = still_dealt_with(set(mark.value.get("seen", [])), offered, mark.outcome, present)
        waiting = [entry for entry, key in own.ready.items() if key not in seen]
        new = {entry: own.ready[entry] for entry in waiting[: _files_a_run(watch)]}
        seen.update(new.values())
        value: dict[str, Any] = {"seen": sorted(seen)}
        own.backlog_of, own.hurry_until = None, 0
        if not new:
            # A failed run's files are offered again once the job has been released.
            failed = {key: mark.value[key] for key in ("run", "offered")} if mark.outcome == "failed" else {}
            await self._write(mark, value | failed)
            return
        names = [_name_of(entry) for entry, key in (new if watch.param else own.ready).items() if key in seen]
        folder, pattern = own.place
        request: dict[str, Any] = {"watched": {"folder": str(folder), "pattern": pattern, "files": names}}
        if watch.param:
            request["params"] = {watch.param: waiting[0].name}
        if await self._write(mark, value | {"offered": list(new.values())}, request) and len(waiting) > len(new):
            own.backlog_of, own.hurry_until = (job, value["seen"]), time.monotonic() + _HURRY_SECONDS
