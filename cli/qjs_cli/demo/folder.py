"""The demo's folder, and which of the files in it are its own."""

from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatch
from hashlib import sha256
from pathlib import Path

from qjs_cli.demo.letter_templates import write_templates

_WRITTEN_BY_ITS_JOBS = (
    "claims.csv",
    "claims.part",
    "backup/demo_firm-demo-backup-*",
    "letters/[0-9]*-judgment-[0-9]*.pdf",
    "mailing/reminders-[0-9]*.pdf",
    "outgoing/accounts-[0-9]*.txt",
    "payments/*payments-[0-9]*.csv",
    "scans/00000001_letter-*.txt",
    "scans/stray.dat",
    "scans/unknown/stray*.dat",
    "search/request-501.csv",
    "search/*CASE_INFO-[0-9]*.csv",
)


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
            templates[name] == _digest(path)
            if name in templates
            else any(fnmatch(name, one) for one in _WRITTEN_BY_ITS_JOBS)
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
