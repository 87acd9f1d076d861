"""Temporary folders that do not pile up, with the firm's data in them, when their processes are killed."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PREFIX = "qjs-scratch-"


def _claim(folder: Path, stack: ExitStack) -> bool:
    """If no living process has the folder, it is ours, and is removed when `stack` closes."""
    with suppress(BlockingIOError, FileNotFoundError):
        handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        stack.callback(os.close, handle)
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(folder.lstat(), os.fstat(handle)):
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            return True
    return False


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """It first clears away those that killed processes of this user have left."""
    for left in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError), ExitStack() as stack:
            if left.lstat().st_uid == os.geteuid():
                _claim(left, stack)
    with ExitStack() as stack:
        # Another process may clear a new folder away before it has been claimed.
        while not _claim(folder := Path(tempfile.mkdtemp(prefix=_PREFIX)), stack):
            pass
        yield folder
