"""The files that a load finds, and where they go afterwards."""

import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from qjs_executor.folders import matches, sync_to_disk, whole_file
from qjs_executor.loading.digests import Digests
from qjs_executor.site import Site
from qjs_executor.transfers.local_files import digest_of, is_unfinished
from qjs_executor.transfers.route import settle_seconds

_MEMOS = (".fpt", ".dbt")
_NEVER_ROWS = (*_MEMOS, ".cdx", ".idx", ".mdx", ".xsd")


def _may_have_memos(table: Path) -> bool:
    """By the types of its fields, each described in 32 bytes of its header."""
    with table.open("rb") as file:
        length = int.from_bytes(file.read(32)[8:10], "little")
        return not set(b"MGPBW").isdisjoint(file.read(max(length - 32, 0))[11::32])


def memo_of(path: Path) -> Path | None:
    """The folder is searched last, since doing that for each of its files takes the square of their number."""
    if path.suffix.lower() != ".dbf":
        return None
    usual = (path.with_suffix(spelled(ending)) for ending in _MEMOS for spelled in (str.lower, str.upper))
    if (found := next(filter(Path.exists, usual), None)) or not _may_have_memos(path):
        return found
    names = [f"{path.stem}{ending}".casefold() for ending in _MEMOS]
    return min((one for one in path.parent.iterdir() if one.name.casefold() in names), default=None)


def _turn(path: Path) -> tuple[str, int]:
    """A later file's values must come last: "a-10" after "a-9", and "a (2)", the second to be called so, after "a"."""
    copy = re.fullmatch(r"(.*) \(([0-9]+)\)", path.stem)
    name = f"{path.parent}/{copy[1] if copy else path.stem}{path.suffix}".casefold()
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(30), name), int(copy[2]) if copy else 0


def _state_of(statuses: Iterable[os.stat_result]) -> list[tuple[int, int, int]]:
    return [(one.st_ino, one.st_size, one.st_mtime_ns) for one in statuses]


class Incoming:
    """A file as it was when it was found. A table and its memo file count as one."""

    def __init__(self, path: Path, digests: Digests, *, is_upload: bool = False) -> None:
        self.path, self.is_upload = path, is_upload
        self.name = path.name.encode(errors="replace").decode()
        self._parts = [path, *filter(None, [memo_of(path)])]
        statuses = [part.stat() for part in self._parts]
        self._state = _state_of(statuses)
        self.own_digest, self.digest = digests.of(self._parts, statuses)

    def has_changed(self) -> bool:
        try:
            return _state_of(map(Path.stat, self._parts)) != self._state
        except FileNotFoundError:
            return True

    def _rename(self, to: Path) -> bool:
        """False if it has to be copied: to another file system, say."""
        to.parent.mkdir(parents=True, exist_ok=True)
        try:
            sync_to_disk(self.path)
            if self.has_changed():  # the disk may have taken seconds, and what has come since is not loaded
                return True
            self.path.rename(to)
        except OSError:
            return False
        return True

    def move_to(self, folder: Path) -> None:
        """It never takes the place of another file, and goes only when its copy is on the disk.

        The caller syncs the folder, once for many files. A rename that a crash undoes leaves the file where it was.
        """
        if self.is_upload or self.has_changed() or folder.resolve() == self.path.parent.resolve():
            return
        targets = [folder / part.name for part in self._parts]
        if any(to.exists() and digest_of(to) != digest_of(part) for part, to in zip(self._parts, targets, strict=True)):
            targets = [to.with_stem(f"{to.stem}-{self.digest[:12]}") for to in targets]
        if len(targets) == 1 and self._rename(targets[0]):
            return
        for part, to in zip(self._parts, targets, strict=True):
            with part.open("rb") as source, whole_file(to) as copy:
                shutil.copyfileobj(source, copy)
        if not self.has_changed():
            for part in self._parts:
                part.unlink()


def incoming(settings: Mapping[str, Any], site: Site, digests: Digests) -> Iterator[Incoming]:
    """The upload that this run was asked for with, or else the files that match, by name."""
    if upload := site.request.get("upload"):
        if upload["format"].casefold() == settings.get("format", "").casefold():
            kept = next(file for file in site.kept() if file["name"] == upload["name"])
            yield Incoming(site.fetch(kept), digests, is_upload=True)
        return
    if "file" not in settings:
        return
    pattern, quiet = site.file_name(settings["file"]), settle_seconds(settings)
    if not (paths := site.folders.find(pattern)):
        site.say(f"No file is like {pattern}.")
    for path in sorted(paths, key=_turn):
        is_beside = is_unfinished(path.name, pattern) or path.suffix.lower() in _NEVER_ROWS
        if (is_beside and not pattern.endswith(path.name)) or not matches(path.name, site.request.get("only") or "*"):
            continue
        try:
            if memo := memo_of(path):
                site.folders.path(str(memo))  # refuses a link that leads elsewhere
            if quiet and time.time() - path.stat().st_mtime < quiet:
                continue
            found = Incoming(path, digests)
        except FileNotFoundError:  # another job has taken it
            continue
        yield found
