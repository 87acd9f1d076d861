"""The demo's folder, and which of the files in it are its own."""

import re
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from qjs_cli.demo.letter_templates import write_templates

_WRITTEN_BY_ITS_JOBS = {
    r"claims\.(csv|part)": b"GENERATED-",
    r"backup/demo_firm-demo-backup-\d{8}T[\d.]+Z\.dump": None,
    r"letters/\d{8}-judgment-\d+\.pdf": None,
    r"mailing/reminders-\d{8}-\d+\.pdf": None,
    r"outgoing/accounts-\d{14}\.txt": None,
    r"payments/(loaded/|rejected/)?payments-\d{8}-\d{6}-\d+\.csv": b"GENERATED-",
    r"scans/00000001_letter-\d+\.txt": b"A generated",
    r"scans/(unknown/)?stray( \(\d+\))?\.dat": b"A generated",
    r"search/request-501\.csv": b"Generated Debtor",
    r"search/(loaded/|rejected/)?CASE_INFO-\d+\.csv": b"GENERATED-",
}
"""Their names and, where there are any, words that stand near their start."""


def _is_written_by_a_job(path: Path, name: str) -> bool:
    for pattern, words in _WRITTEN_BY_ITS_JOBS.items():
        if re.fullmatch(pattern, name):
            with path.open("rb") as file:
                return words is None or words in file.read(200)
    return False


def _digest(path: Path) -> str:
    return sha256(path.read_bytes()).hexdigest()


def lay_out(folder: Path) -> dict[str, str]:
    """Returns the digests of the templates that it wrote."""
    (folder / "scans").mkdir(parents=True, exist_ok=True)  # it is watched before the first scan arrives
    return {str(path.relative_to(folder)): _digest(path) for path in write_templates(folder / "templates")}


def sort_out(folder: Path, templates: Mapping[str, str]) -> tuple[list[Path], list[Path]]:
    """The demo's files, and the others."""
    own, others = list[Path](), list[Path]()
    for path in sorted(path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()):
        name = str(path.relative_to(folder))
        is_own = not path.is_symlink() and (
            templates[name] == _digest(path) if name in templates else _is_written_by_a_job(path, name)
        )
        (own if is_own else others).append(path)
    return own, others


def clear(folder: Path, files: list[Path]) -> None:
    """The folders go too, where that leaves them empty."""
    for path in files:
        path.unlink()
    for path in [*sorted(folder.rglob("*"), reverse=True), folder]:
        with suppress(OSError):
            path.rmdir()
