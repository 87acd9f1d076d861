"""Files under the named folders. Nothing outside one can be reached, by `..` or by a link."""

import os
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from qjs_contracts.paths import Placed, place
from qjs_contracts.refusal import Refused

DRAFT_PREFIX = ".qjs-"


def matches(name: str, pattern: str) -> bool:
    """Only * and ? are special, and neither matches the dot that begins a hidden file. Letter case never counts."""
    shape = ".*".join(re.escape(part).replace(r"\?", ".") for part in re.split(r"\*+", pattern))
    hidden = name.startswith(".") and not pattern.startswith(".")
    return not hidden and bool(re.fullmatch(shape, name, re.DOTALL | re.IGNORECASE))


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []


class Folders:
    def __init__(self, folders: Mapping[str, Mapping[str, Any]], watched: Mapping[str, Any] | None = None) -> None:
        self._folders, self._watched = folders, watched
        self._settled = set(watched["files"] if watched else ())

    def _is_unsettled(self, path: Path) -> bool:
        """A run that a watch has started sees, of the watched files, only those that had settled."""
        if not self._watched or str(path.parent) != self._watched["folder"] or path.name in self._settled:
            return False
        return matches(path.name, self._watched["pattern"])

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
            path = (
                path / part
                if exact
                else next((one for one in _entries(path) if one.name.casefold() == part.casefold()), path / part)
            )
        return self._inside(path)

    def find(self, pattern: str) -> list[Path]:
        """The files that match, by name."""
        placed = self._placed(pattern)
        found = [Path(placed.root)]
        for part in placed.parts:
            if placed.any_case or "*" in part or "?" in part:
                found = [one for at in found for one in _entries(self._inside(at)) if matches(one.name, part)]
            else:
                found = [at / part for at in found]
        return [path for path in map(self._inside, found) if path.is_file() and not self._is_unsettled(path)]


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
