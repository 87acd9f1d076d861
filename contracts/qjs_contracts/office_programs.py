"""The built-in programs for documents and upkeep: from a run statement's arguments to stored steps."""

from collections.abc import Callable
from typing import Any

from qjs_contracts.steps.documents import DocumentsStep
from qjs_contracts.steps.upkeep import ArchiveMailStep, BackupStep, PackStep

_Arguments = tuple[str | None, ...]
_Steps = list[dict[str, Any]]


def _named(program: str, arguments: _Arguments, *names: str) -> dict[str, str]:
    if len(arguments) > len(names):
        raise ValueError(f"{program} is given {len(arguments)} arguments, and takes only: {', '.join(names)}")
    return {name: value.strip() for name, value in zip(names, arguments, strict=False) if value and value.strip()}


def _autodocs(arguments: _Arguments) -> _Steps:
    return [DocumentsStep.model_validate({"documents": _named("autodocs", arguments, "tasks", "state")}).stored()]


def _qbackup(arguments: _Arguments) -> _Steps:
    return [BackupStep.model_validate({"backup": _named("qbackup", arguments, "to", "keep")}).stored()]


def _qpack(arguments: _Arguments) -> _Steps:
    tables = [name.strip() for argument in arguments for name in (argument or "").split(",") if name.strip()]
    return [PackStep.model_validate({"pack": {} if "ALL" in map(str.upper, tables) else {"tables": tables}}).stored()]


def _emailclear(arguments: _Arguments) -> _Steps:
    return [ArchiveMailStep.model_validate({"archive_mail": _named("emailclear", arguments, "days")}).stored()]


OFFICE_PROGRAMS: dict[str, Callable[[_Arguments], _Steps]] = {
    "autodocs": _autodocs,
    "qbackup": _qbackup,
    "qpack": _qpack,
    "emailclear": _emailclear,
}
