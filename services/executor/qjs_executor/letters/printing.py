"""CUPS. A job is submitted on hold and released once its number is on record, so that a kill never prints twice."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from qjs_contracts.refusal import Refused


def _cups(*command: str | Path) -> str:
    if not shutil.which(command[0]):
        raise Refused(f"{command[0]} is not installed on this machine. On Debian: apt-get install cups-client")
    try:
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"LC_ALL": "C"}, timeout=600)
    except subprocess.TimeoutExpired:
        raise Refused("CUPS did not answer within ten minutes") from None
    if done.returncode:
        raise Refused(f"CUPS refused: {' '.join(done.stderr.split())}")
    return done.stdout


def check_printer(printer: str) -> None:
    if "not accepting" in _cups("lpstat", "-a", printer):
        raise Refused(f"the printer {printer} is not accepting jobs")


def submit_held(printer: str, title: str, files: Sequence[Path], *, duplex: bool) -> str:
    """Each file begins a sheet, so that no sheet holds the letters of two accounts."""
    options = ["-o", f"sides={'two-sided-long-edge' if duplex else 'one-sided'}"]
    options += ["-o", "multiple-document-handling=separate-documents-collated-copies"]
    answer = _cups("lp", "-d", printer, "-t", title, "-H", "hold", *options, "--", *files)
    if not (job := re.search(r"request id is (\S+)", answer)):
        raise Refused(f"CUPS gave no job number: {answer.strip()}")
    return job[1]


def release(job: str) -> None:
    """A job that has left the queue was released before, or cancelled by a person."""
    queued = _cups("lpstat", "-o")
    if job in (line.split()[0] for line in queued.splitlines() if line.strip()):
        _cups("lp", "-i", job, "-H", "resume")
