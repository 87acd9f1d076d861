"""Word files to PDF. Starting LibreOffice takes far longer than a letter does, so each start converts many."""

import os
import shutil
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

import docx

from qjs_contracts.refusal import Refused

_MOST_FILES = 200  # past about 250 arguments, LibreOffice leaves files out without a word
_STALL_SECONDS = 120


def _is_converted(source: Path) -> bool:
    pdf = source.with_suffix(".pdf")
    return pdf.exists() and pdf.read_bytes()[-32:].rstrip().endswith(b"%%EOF")


def find_libreoffice() -> str:
    if not (program := shutil.which("soffice")):
        raise Refused("LibreOffice is not installed on this machine. On Debian: apt-get install libreoffice-writer")
    return program


class Conversion:
    """Begins at once. Each PDF appears beside its source. One `profile` serves one conversion at a time."""

    def __init__(self, sources: Sequence[Path], profile: Path) -> None:
        self._sources, self._profile = list(sources), profile
        self._process = self._start(self._sources[:_MOST_FILES]) if sources else None

    def _start(self, sources: Sequence[Path]) -> "subprocess.Popen[bytes]":
        self._profile.mkdir(exist_ok=True)
        options = [f"-env:UserInstallation={self._profile.as_uri()}", "--headless", "--norestore", "--nolockcheck"]
        with (self._profile / "said").open("wb") as said:
            return subprocess.Popen(
                [find_libreoffice(), *options, "--convert-to", "pdf", "--outdir", sources[0].parent, *sources],
                stdin=subprocess.DEVNULL,
                stdout=said,
                stderr=said,
                process_group=0,
            )

    def _wait(self, process: "subprocess.Popen[bytes]") -> None:
        """For as long as PDFs keep appearing."""
        before, now = -1, sum(map(_is_converted, self._sources))
        while before < now:
            try:
                process.wait(_STALL_SECONDS)
                return
            except subprocess.TimeoutExpired:
                before, now = now, sum(map(_is_converted, self._sources))
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def _converts(self, sources: Sequence[Path]) -> bool:
        self._wait(self._start(sources))
        return _is_converted(sources[0])

    def finish(self) -> set[Path]:
        """Returns the sources that cannot be converted, each of which has been tried alone."""
        if self._process:
            self._wait(self._process)
        failed: set[Path] = set()
        while left := [source for source in self._sources if source not in failed and not _is_converted(source)]:
            if not self._converts(left[:_MOST_FILES]) and not self._converts(left[:1]):
                if not failed:
                    self._check_installation()
                failed.add(left[0])
        return failed

    def _check_installation(self) -> None:
        """A LibreOffice that converts nothing is no account's fault."""
        blank = self._profile / "blank.docx"
        blank.with_suffix(".pdf").unlink(missing_ok=True)
        docx.Document().save(str(blank))
        if not self._converts([blank]):
            said = " ".join((self._profile / "said").read_text(errors="replace").split())[-300:]
            raise Refused(f"LibreOffice cannot convert even a blank page. Is libreoffice-writer installed? {said}")
