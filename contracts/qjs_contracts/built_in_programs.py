"""The programs that need no definition: from a run statement's arguments to the steps that it stands for."""

from collections.abc import Callable

from qjs_contracts.steps.docimport import DocimportStep
from qjs_contracts.steps.documents import DocumentsStep
from qjs_contracts.steps.qfilestep import QFileStep
from qjs_contracts.steps.report import ReportStep
from qjs_contracts.steps.settings import StepSettings
from qjs_contracts.steps.transfers import TransferStep
from qjs_contracts.steps.upkeep import ArchiveMailStep, BackupStep, PackStep

Arguments = tuple[str | None, ...]


def _named(program: str, arguments: Arguments, *names: str) -> dict[str, str]:
    if len(arguments) > len(names):
        raise ValueError(f"{program} is given {len(arguments)} arguments, and takes only: {', '.join(names)}")
    return {name: value.strip() for name, value in zip(names, arguments, strict=False) if value and value.strip()}


def _qfilestep(arguments: Arguments) -> StepSettings:
    return QFileStep.model_validate({"qfilestep": _named("qfilestep", arguments, "trigger", "filter", "table", "key")})


def _runreport(arguments: Arguments) -> StepSettings:
    saved, period = (*arguments, None, None)[:2]
    if not saved:
        raise ValueError("runreport needs a saved report, as in: do runreport with 645, 'LAST7DAYS'")
    request = {"saved": saved, "range": (period or "").strip() or None, "arguments": list(arguments[2:])}
    return ReportStep.model_validate({"report": request})


def _ftpnauto(arguments: Arguments) -> StepSettings:
    given = [(argument or "").strip() for argument in arguments]
    if len(given) != 2 or given[0].lower() not in ("download", "upload") or not given[1]:
        raise ValueError('ftpnauto takes "DOWNLOAD" or "UPLOAD", and then the name of an entry under transfers')
    return TransferStep.model_validate({"transfer": {"direction": given[0].lower(), "code": given[1]}})


def _docimport(arguments: Arguments) -> StepSettings:
    if len(arguments) != 1 or not (code := (arguments[0] or "").strip()):
        raise ValueError("Docimport takes one argument, the name of an entry under docimports")
    return DocimportStep(docimport=code)


def _autodocs(arguments: Arguments) -> StepSettings:
    return DocumentsStep.model_validate({"documents": _named("autodocs", arguments, "tasks", "state")})


def _qbackup(arguments: Arguments) -> StepSettings:
    return BackupStep.model_validate({"backup": _named("qbackup", arguments, "to", "keep")})


def _qpack(arguments: Arguments) -> StepSettings:
    tables = [name.strip() for argument in arguments for name in (argument or "").split(",") if name.strip()]
    return PackStep.model_validate({"pack": {} if "ALL" in map(str.upper, tables) else {"tables": tables}})


def _emailclear(arguments: Arguments) -> StepSettings:
    return ArchiveMailStep.model_validate({"archive_mail": _named("emailclear", arguments, "days")})


BUILT_IN: dict[str, Callable[[Arguments], StepSettings]] = {
    "qfilestep": _qfilestep,
    "runreport": _runreport,
    "ftpnauto": _ftpnauto,
    "docimport": _docimport,
    "autodocs": _autodocs,
    "qbackup": _qbackup,
    "qpack": _qpack,
    "emailclear": _emailclear,
}
