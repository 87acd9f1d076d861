"""Naming, telling apart and moving files, so that none is overwritten or taken while it is being written."""

import errno
import hashlib
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from qjs_contracts.paths import free_name
from qjs_executor.folders import matches, sync_to_disk, whole_file

SET_ASIDE = "set-aside"
_LONGEST_NAME = 200  # bytes, which leaves room for a time or a number
_UNFINISHED = (".part", ".partial", ".filepart", ".tmp", ".crdownload")


class Entry(NamedTuple):
    """A file as it is now. Any write makes it another."""

    modified: str
    """In a spelling that sorts by time."""
    name: str
    size: int

    @property
    def key(self) -> str:
        return key_of(*self)


def key_of(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def entry_of(path: Path) -> Entry | None:
    """None for what is gone, or is no file."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return Entry(f"{status.st_mtime_ns:020}", str(path), status.st_size) if S_ISREG(status.st_mode) else None


def entries_of(paths: Iterable[Path], pattern: str) -> list[Entry]:
    return [entry for path in paths if not is_unfinished(path.name, pattern) and (entry := entry_of(path))]


def is_unfinished(name: str, pattern: str) -> bool:
    """Programs write under such names, and rename when they are done. A pattern may ask for them by their ending."""
    ending = os.path.splitext(name)[1].lower()  # noqa: PTH122
    return name.startswith("~$") or (ending in _UNFINISHED and not pattern.lower().endswith(ending))


def is_wanted(name: str, pattern: str) -> bool:
    return matches(name, pattern) and not is_unfinished(name, pattern)


def settled(found: list[Entry], look: Callable[[], Iterable[Entry]], seconds: float) -> list[Entry]:
    """Those that are the same after a wait, oldest first. Their own times say nothing, since copies keep old ones."""
    if found and seconds:
        time.sleep(seconds)
        found = list(set(found).intersection(look()))
    return sorted(found)


def safe_name(given: str) -> str:
    """A name from outside as a plain, visible name in one folder."""
    last = re.split(r"[\\/]", given)[-1]
    name = "".join(letter if letter.isprintable() and letter not in '<>:"|?*' else "_" for letter in last)
    stem, ending = os.path.splitext(name.lstrip(". -").rstrip(". ") or "unnamed")  # noqa: PTH122
    ending = ending[:20]
    return stem.encode()[: _LONGEST_NAME - len(ending.encode())].decode(errors="ignore") + ending


def free_path(folder: Path, name: str) -> Path:
    return folder / free_name(name, lambda one: os.path.lexists(folder / one))


def move_into(folder: Path, path: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    target = free_path(folder, path.name)
    try:
        path.rename(target)
        sync_to_disk(folder)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with path.open("rb") as source, whole_file(target) as copy:
            shutil.copyfileobj(source, copy)
        path.unlink()
    return target
