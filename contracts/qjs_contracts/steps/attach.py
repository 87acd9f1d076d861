"""The step that takes files into a run, to go out with its report."""

from collections.abc import Iterator

from pydantic import Field

from qjs_contracts.fields import UsuallyOne
from qjs_contracts.file_names import FileName
from qjs_contracts.steps.settings import StepSettings, Use


class AttachStep(StepSettings):
    """Keeps files with the run, as attachments of its report. No match is an ERROR."""

    attach: UsuallyOne[FileName] = Field(min_length=1, description="Files in named folders, with * and ?.")

    def uses(self) -> Iterator[Use]:
        return (("folders", name) for name in self.attach)
