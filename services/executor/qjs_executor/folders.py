"""Files under the named folders. Nothing outside one can be reached, by `..` or by a link."""

import os
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from qjs_contracts.paths import Placed, place
from qjs_contracts.refusal import Refused

DRAFT_PREFIX = ".qjs-"


@lru_cache(256)
def _shape(pattern: str) -> re.Pattern[str]:
    shape = ".*".join(re.escape(part).replace(r"\?", ".") for part in re.split(r"\*+", pattern))
    return re.compile(shape, re.DOTALL | re.IGNORECASE)


def matches(name: str, pattern: str) -> bool:
    """Only * and ? are special, and neither matches the dot that begins a hidden file. Letter case never counts."""
    hidden = name.startswith(".") and not pattern.startswith(".")
    return not hidden and bool(_shape(pattern).fullmatch(name))


def _names(folder: Path) -> list[str]:
    """Not paths, which cost many times as much to make and to sort."""
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []


class Folders:
    def __init__(self, folders: Mapping[str, Mapping[str, Any]], watched: Mapping[str, Any] | None = None) -> None:
        self._folders, self._watched = folders, watched
        self._settled = set(watched["files"] if watched else ())

    def _is_unsettled(self, folder: Path, name: str) -> bool:
        """A run that a watch has started sees, of the watched files, only those that had settled."""
        if not self._watched or str(folder) != self._watched["folder"] or name in self._settled:
            return False
        return matches(name, self._watched["pattern"])

    def _placed(self, name: str) -> Placed:
        placed = place(name, self._folders)
        if not Path(placed.root).is_dir():
            raise Refused(f"the folder {placed.root} is not there on this machine")
        return placed

    def _inside(self, path: Path) -> Path:
        real = path.resolve()
        if not any(real.is_relative_to(Path(folder["path"]).resolve()) for folder in self._folders.values()):
            raise Refused(f"{path} is a link that leads out of the named folders that the job uses")
        return path

    def path(self, name: str) -> Path:
        """One file or folder, which need not exist yet."""
        placed = self._placed(name)
        path = Path(placed.root)
        for part in placed.parts:
            exact = not placed.any_case or (path / part).exists()
            path /= part if exact else next((one for one in _names(path) if one.casefold() == part.casefold()), part)
        return self._inside(path)

    def find(self, pattern: str) -> list[Path]:
        """The files that match, by name."""
        placed = self._placed(pattern)
        folders, (*above, last) = [Path(placed.root)], placed.parts or [""]

        def names(folder: Path, part: str) -> list[str]:
            if placed.any_case or "*" in part or "?" in part or not os.path.lexists(folder / part):
                return [name for name in _names(self._inside(folder)) if matches(name, part)]
            return [part]

        for part in above:
            folders = [at / name for at in folders for name in names(at, part)]
        found = (
            at / name
            for at in map(self._inside, folders)
            for name in names(at, last)
            if not self._is_unsettled(at, name)
        )
        # Only a link can lead out of a folder that is inside.
        return [path for path in found if (self._inside(path) if path.is_symlink() else path).is_file()]


@contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """The file appears under its name, and on the disk, only when the block has ended well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{DRAFT_PREFIX}{secrets.token_hex(6)}")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_to_disk(path.parent)


def sync_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
