"""The small disk that holds PostgreSQL's data, the services' temporary files and the loads' archive."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress


class Disk:
    """A tmpfs. Where mounting is refused it is a plain folder, which cannot be filled."""

    def __init__(self, path):
        self.path, self.refusal = path, None

    def __enter__(self):
        self.path.mkdir()
        command = ["mount", "-t", "tmpfs", "-o", "size=400m,mode=755", "qjs-chaos", self.path]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            self.refusal = done.stderr.partition("\n")[0]
        return self

    def __exit__(self, *_):
        if not self.refusal:
            subprocess.run(["umount", "--lazy", self.path], check=True)
        shutil.rmtree(self.path)

    @contextmanager
    def filler(self):
        """Gives a function that takes whatever room there is."""
        assert not self.refusal
        path = self.path / "filler"

        def fill():
            while (room := shutil.disk_usage(self.path).free) > 0:
                with suppress(OSError):  # someone else took a part of it first
                    os.posix_fallocate(file.fileno(), path.stat().st_size, min(room, 16 << 20))

        try:
            with path.open("wb") as file:
                yield fill
        finally:
            path.unlink()
