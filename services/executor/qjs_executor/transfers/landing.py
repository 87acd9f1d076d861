"""Putting incoming files into their folder, once and whole.

The files of one remote file or mail are written to a hidden draft folder. Then its receipt is taken, and only then are
they moved out. So after a kill, a draft with a receipt is moved out, and one with none is thrown away and fetched again.
Several drafts may take each of these steps together, and so share its wait for the disk or the database.
"""

import filecmp
import hashlib
import os
import secrets
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from qjs_executor.folders import DRAFT_PREFIX, sync_to_disk
from qjs_executor.site import Site
from qjs_executor.transfers import zips
from qjs_executor.transfers.local_files import SET_ASIDE, free_path, move_into, safe_name
from qjs_executor.transfers.route import FileTrouble, Route

_DRAFTS = f"{DRAFT_PREFIX}in-"
_ASIDE = ".aside"
_BATCH_BYTES, _BATCHES_AHEAD, _BATCHES_PER_SYNC = 2 << 20, 8, 16
_SYNCS_AT_ONCE = 16


def _batches(content: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch, size = [], 0
    for piece in content:
        batch.append(piece)
        if (size := size + len(piece)) >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _write(path: Path, content: Iterable[bytes]) -> str:
    """Returns its SHA-256. While more comes in, one thread sums and writes, and another keeps the later sync short."""
    digest, storing = hashlib.sha256(), deque[Future[None]]()
    syncs: list[Future[None]] = []
    with path.open("xb") as file, ThreadPoolExecutor(1) as syncer, ThreadPoolExecutor(1) as writer:

        def store(batch: list[bytes]) -> None:
            for piece in batch:
                digest.update(piece)
                file.write(piece)

        for number, batch in enumerate(_batches(content), 1):
            if number == 1 and sum(map(len, batch)) < _BATCH_BYTES:  # it is all there is, and not worth a thread
                store(batch)
                continue
            storing.append(writer.submit(store, batch))
            if len(storing) > _BATCHES_AHEAD:
                storing.popleft().result()
            if number % _BATCHES_PER_SYNC == 0 and (not syncs or syncs[-1].done()):
                syncs.append(syncer.submit(os.fsync, file.fileno()))
        for work in (*storing, *syncs):
            work.result()
    return digest.hexdigest()


class Draft:
    """The files of one remote file or mail, before anyone can see them."""

    def __init__(self, folder: Path, most_unzipped_mb: int | None) -> None:
        self.folder, self._most_unzipped_mb = folder, most_unzipped_mb
        self.digests: dict[str, str] = {}
        self.troubles: list[str] = []
        self.claim: dict[str, str | None] | None = None

    def stands_for(self, item: str, digest: str) -> None:
        """It is complete, and is to be delivered under the receipt for this original."""
        self.claim = {"item": item, "digest": digest, "draft": self.folder.name}

    def paths(self) -> list[Path]:
        """All that must be on the disk before its receipt is taken."""
        aside = [*(self.folder / _ASIDE).iterdir(), self.folder / _ASIDE] if self.troubles else []
        return [*(self.folder / name for name in self.digests), *aside, self.folder]

    def _place(self, name: str, content: Iterable[bytes]) -> None:
        path = free_path(self.folder, name)
        self.digests[path.name] = ""
        self.digests[path.name] = _write(path, content)

    def add(self, given_name: str, content: Iterable[bytes], wanted: Callable[[str], bool] = bool) -> str:
        """Returns the SHA-256 of the content."""
        name, raw, before = safe_name(given_name), self.folder / ".raw", set(self.digests)
        digest = _write(raw, content)
        if self._most_unzipped_mb and zips.is_zip(raw, name):
            try:
                for inner, unpacked in zips.members(raw, self._most_unzipped_mb):
                    if wanted(inner):
                        self._place(inner, unpacked)
            except FileTrouble as trouble:
                for unfinished in self.digests.keys() - before:
                    (self.folder / unfinished).unlink()
                    del self.digests[unfinished]
                (self.folder / _ASIDE).mkdir(exist_ok=True)
                raw.rename(free_path(self.folder / _ASIDE, name))
                self.troubles.append(f"the zip {name} was put in {SET_ASIDE}: {trouble}")
        elif wanted(name):
            self.digests[raw.rename(free_path(self.folder, name)).name] = digest
        raw.unlink(missing_ok=True)
        return digest


class Landing:
    def __init__(self, site: Site, settings: dict[str, Any], source: str, *, unzip: bool) -> None:
        self._site, self._source = site, source
        self._replaces = settings["if_exists"] == "replace"
        self._most_unzipped_mb = settings["max_unzipped_mb"] if unzip else None
        self.folder = site.folders.path(site.file_name(settings["to"]))
        self.folder.mkdir(parents=True, exist_ok=True)
        # By `to` as it is written, or a folder named for the day would get every file anew.
        self.route = Route(site, source, site.fill(settings["to"]))
        self._own = f"{_DRAFTS}{self.route.job}-"
        token = secrets.token_hex(8)
        self._names = (f"{self._own}{token}-{number:08}" for number in count())
        self._open: list[Draft] = []
        """The drafts that cannot have a receipt."""
        self._recover()

    def _recover(self) -> None:
        left = {draft.name: draft for draft in self.folder.glob(f"{_DRAFTS}*")}
        # Where a killed run was writing, which is another folder if `to` goes by the date.
        key = f"landing {self._site.step}"
        if (earlier := self._site.recall(key)) != str(self.folder):
            left |= {draft.name: draft for draft in Path(earlier).glob(f"{_DRAFTS}*")} if earlier else {}
        accepted = self._site.call("transfers.accepted", drafts=list(left)) if left else []
        self._move_out([left[name] for name in sorted(accepted)])
        for name in left.keys() - accepted:
            if name.startswith(self._own):
                shutil.rmtree(left[name])
        if earlier != str(self.folder):
            self._site.remember(key, str(self.folder))

    @contextmanager
    def delivery(self, sender: str | None = None) -> Iterator[Callable[[], Draft]]:
        """Yields a maker of drafts. If the block ends well, those that stand for something are delivered.

        That is, unless they have come before. Either way they are safe afterwards, and their originals may go.
        """
        try:
            yield self._draft
            if complete := [draft for draft in self._open if draft.claim]:
                self._deliver(complete, sender)
        finally:
            while self._open:
                shutil.rmtree(self._open.pop().folder, ignore_errors=True)

    def _draft(self) -> Draft:
        (folder := self.folder / next(self._names)).mkdir()
        self._open.append(Draft(folder, self._most_unzipped_mb))
        return self._open[-1]

    def _deliver(self, drafts: list[Draft], sender: str | None) -> None:
        # A file system serves the syncs that wait together by one write of its journal.
        with ThreadPoolExecutor(_SYNCS_AT_ONCE) as syncers:
            deque(syncers.map(sync_to_disk, [*(path for draft in drafts for path in draft.paths()), self.folder]), 0)
        names = {digest: name for draft in drafts for name, digest in draft.digests.items()}
        self._site.call("arrivals.note", names=names, source=self._source, sender=sender)
        self._open = [draft for draft in self._open if draft not in drafts]
        accepted = {receipt["draft"] for receipt in self.route.take_all([one.claim for one in drafts if one.claim])}
        self._open += [draft for draft in drafts if draft.folder.name not in accepted]
        new = [draft for draft in drafts if draft.folder.name in accepted]
        self._move_out([draft.folder for draft in new], f" from {sender}" if sender else "")
        self.route.troubles += [trouble for draft in new for trouble in draft.troubles]

    def _move_out(self, drafts: list[Path], whose: str = "") -> None:
        """Meanwhile another job of this route may be doing the same, and others may be taking files away."""
        for draft in drafts:
            with suppress(FileNotFoundError):
                for path in [*draft.glob(f"{_ASIDE}/*"), *sorted(one for one in draft.iterdir() if one.is_file())]:
                    while path.exists():
                        with suppress(FileNotFoundError):
                            self._show(path, draft, whose)
        for folder in {draft.parent for draft in drafts}:
            with suppress(FileNotFoundError):
                sync_to_disk(folder)
        for draft in drafts:
            with suppress(FileNotFoundError):
                shutil.rmtree(draft)

    def _show(self, path: Path, draft: Path, whose: str) -> None:
        if path.parent != draft:
            self._site.say(f"Set aside {move_into(draft.parent / SET_ASIDE, path)}{whose}.")
            return
        size, target = path.stat().st_size, path.replace(self._room_for(path))
        self.route.files += 1
        self._site.say(f"Fetched {target} ({size:,} bytes){whose}.")

    def _room_for(self, new: Path) -> Path:
        if (target := new.parents[1] / new.name).is_dir() or new.name == SET_ASIDE:
            return free_path(target.parent, f"{new.name}_")
        if target.exists() and not self._replaces and not filecmp.cmp(target, new, shallow=False):
            written = datetime.fromtimestamp(target.stat().st_mtime, self._site.zone)
            kept = target.rename(free_path(target.parent, f"{target.stem}.{written:%Y%m%d-%H%M%S}{target.suffix}"))
            self._site.say(f"The earlier {target.name} is now {kept.name}.")
        return target
