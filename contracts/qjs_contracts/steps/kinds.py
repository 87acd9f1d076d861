"""Every kind of step."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Union

from pydantic import BeforeValidator, Discriminator, Tag

from qjs_contracts.fields import keys_of, problem_at
from qjs_contracts.refusal import did_you_mean
from qjs_contracts.steps.attach import AttachStep
from qjs_contracts.steps.docimport import DocimportStep
from qjs_contracts.steps.documents import DocumentsStep
from qjs_contracts.steps.export import ExportStep
from qjs_contracts.steps.http import HttpStep
from qjs_contracts.steps.load import LoadStep
from qjs_contracts.steps.processes import CommandStep, RunStep, ShellStep
from qjs_contracts.steps.qfilestep import QFileStep
from qjs_contracts.steps.queries import BulkMailStep, EventsStep, SqlStep
from qjs_contracts.steps.report import ReportStep
from qjs_contracts.steps.settings import StepSettings
from qjs_contracts.steps.transfers import DownloadStep, FetchMailStep, TransferStep, UploadStep
from qjs_contracts.steps.try_connection import TryConnectionStep
from qjs_contracts.steps.upkeep import ArchiveMailStep, BackupStep, PackStep

STEP_KINDS: dict[str, type[StepSettings]] = {
    "command": CommandStep,
    "shell": ShellStep,
    "run": RunStep,
    "qfilestep": QFileStep,
    "attach": AttachStep,
    "http": HttpStep,
    "download": DownloadStep,
    "upload": UploadStep,
    "transfer": TransferStep,
    "fetch_mail": FetchMailStep,
    "docimport": DocimportStep,
    "documents": DocumentsStep,
    "backup": BackupStep,
    "pack": PackStep,
    "archive_mail": ArchiveMailStep,
    "load": LoadStep,
    "report": ReportStep,
    "sql": SqlStep,
    "bulk_mail": BulkMailStep,
    "export": ExportStep,
    "events": EventsStep,
    "try_connection": TryConnectionStep,
}


def _kind(step: Any) -> str | None:
    keys = keys_of(type(step)) if isinstance(step, StepSettings) else step
    return next((kind for kind in STEP_KINDS if kind in keys), None)


def _one_kind(given: Any) -> Any:
    kinds = ", ".join(STEP_KINDS)
    if not isinstance(given, dict):
        raise ValueError(f'a step begins with its kind ({kinds}), as in "- shell: echo hello"')
    found = [kind for kind in STEP_KINDS if kind in given]
    if len(found) > 1:
        raise problem_at(found[1], f"a step has one kind, and this has {' and '.join(found)}. Begin each with a dash")
    if not found:
        for key in (key for key in given if key not in keys_of(StepSettings)):
            hint = did_you_mean(key, STEP_KINDS) or f" The kinds of step are: {kinds}."
            raise problem_at(key, f'unknown key "{key}".{hint}')
        raise ValueError(f"a step needs one of: {kinds}")
    return given


if TYPE_CHECKING:
    Step = StepSettings
else:
    Step = Annotated[
        Union[*(Annotated[model, Tag(kind)] for kind, model in STEP_KINDS.items())],
        Discriminator(_kind),
        BeforeValidator(_one_kind),
    ]


def kind_of(stored: Mapping[str, Any]) -> str:
    return _kind(dict(stored)) or ""


def step_of(stored: dict[str, Any]) -> StepSettings:
    """From a step as an executor gets it."""
    return STEP_KINDS[kind_of(stored)].model_validate({key: stored[key] for key in stored.keys() - {"arguments"}})
