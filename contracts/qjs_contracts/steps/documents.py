"""The step that makes the documents of open tasks."""

from collections.abc import Iterator

from pydantic import Field

from qjs_contracts.fields import Strict
from qjs_contracts.steps.settings import MayFindNothing, Use
from qjs_contracts.task_groups import Code


class DocumentChoice(Strict):
    """Which open tasks a batch of documents takes."""

    tasks: Code | None = Field(None, description="A task group, or one task of one. By default, the `autoexec` groups.")
    state: Code | None = Field(None, description="Only accounts in this legal state.")


class DocumentsStep(MayFindNothing):
    """Merges accounts into Word templates, files the PDFs, and completes the tasks."""

    documents: DocumentChoice = Field(description="Which tasks.")

    def uses(self) -> Iterator[Use]:
        yield "task_groups", self.documents.tasks

    @property
    def opens_accounts(self) -> bool:
        return True
