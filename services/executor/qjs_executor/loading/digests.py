"""The digests of a load's files. Those of files that stay in their folder are kept, so that each is read once."""

import hashlib
import os
import time
from collections.abc import Callable, Container, Sequence
from pathlib import Path

from qjs_executor.receipts import Receipts
from qjs_executor.transfers.local_files import digest_of, key_of

# A write in the same tick of the file system's clock leaves a file's times as they were, and that clock may be another
# machine's. So only a file that has been at rest for this long is known by them.
_AT_REST_NS = 60 * 10**9


class Digests:
    """Reads each file."""

    def of(self, parts: Sequence[Path], statuses: Sequence[os.stat_result]) -> tuple[str, str]:
        """That of the first part, and that of them all. The statuses are from before any reading."""
        own, *others = map(digest_of, parts)
        return own, hashlib.sha256("".join([own, *others]).encode()).hexdigest() if others else own

    def save(self, *, saw_all: bool) -> None:
        """Keep what has been learnt for the next run."""


class KeptDigests(Digests):
    """Knows a loaded file by its status. That has the time of its last change, which no program can set back."""

    def __init__(self, store: Receipts, loaded_among: Callable[[list[str]], Container[str]]) -> None:
        self._store = store
        self._kept = {key: (detail or "").partition(" ")[::2] for key, detail in store.all().items()}
        self._loaded = loaded_among([whole for _, whole in self._kept.values()])
        self._seen: dict[str, tuple[str, str]] = {}

    def of(self, parts: Sequence[Path], statuses: Sequence[os.stat_result]) -> tuple[str, str]:
        key = key_of(str(parts[0]), [(one.st_ino, one.st_size, one.st_mtime_ns, one.st_ctime_ns) for one in statuses])
        is_at_rest = all(time.time_ns() - one.st_ctime_ns > _AT_REST_NS for one in statuses)
        kept = self._kept.get(key)
        found = kept if kept and kept[1] in self._loaded else super().of(parts, statuses)
        if is_at_rest:
            self._seen[key] = found
        return found

    def save(self, *, saw_all: bool) -> None:
        self._store.take(
            {key: " ".join(self._seen[key]) for key in sorted(self._seen.keys() - self._kept)}, shared=True
        )
        if saw_all:
            self._store.forget(sorted(self._kept.keys() - self._seen))
