"""Which documents belong to which tasks, and where they go."""

import re
from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from qjs_contracts.fields import Many, Strict, problem_at, short_for
from qjs_contracts.file_names import FileName

Code = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]


def _field(name: str) -> str:
    if not re.fullmatch(r"[\w$]+\.[\w$]+", name := name.strip()):
        raise ValueError(f'"{name[:80]}" is not a field such as dlegal.leg_state')
    return name.lower()


class Document(Strict):
    """One Word template of a task."""

    template: FileName = Field(description="A .docx file in a named folder.")
    code: Code | None = Field(None, description="Its name in the history. By default, the file's.")
    states: Many[Code] = Field([], description="Only for accounts in these legal states.")


Documents = Annotated[Many[Annotated[Document, short_for("template", Document)]], Field(min_length=1, max_length=100)]


class TaskGroup(Strict):
    """Tasks whose documents `do autodocs` makes in one batch."""

    description: str = Field("", max_length=1000, description="For the history.")
    tasks: dict[Code, Documents] = Field(min_length=1, description="Each task's code, and its documents in order.")
    autoexec: bool = Field(False, description="`do autodocs` with no argument takes this group.")
    days_ahead: int = Field(0, ge=0, le=36500, description="Also takes tasks that fall due within so many days.")
    state_field: Annotated[str, AfterValidator(_field)] = Field(
        "dlegal.leg_state", description="The field that holds an account's legal state."
    )
    review_task: Code = Field("DOCREVIEW", description="The task that a failing account gets.")
    fail_on_errors: bool = Field(False, description="A failing account makes the run an ERROR, once the rest are done.")
    pdf_folder: FileName | None = Field(None, description="Gets a copy of each PDF.")
    printer: str | None = Field(None, pattern=r"^\w[\w.@-]{0,126}$", description="A CUPS printer.")
    bundle: FileName | None = Field(None, description="A .pdf or .zip of the whole batch, for a mailing vendor.")
    duplex: bool = Field(False, description="Prints on both sides, and pads a .pdf bundle's documents to even pages.")

    def uses(self) -> Iterator[tuple[str, str | None]]:
        templates = (document.template for documents in self.tasks.values() for document in documents)
        return (("folders", name) for name in dict.fromkeys([*templates, self.pdf_folder, self.bundle]))

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        codes = [code.upper() for code in self.tasks]
        if len(set(codes)) < len(codes):
            raise problem_at("tasks", "two tasks have the same code")
        if self.review_task.upper() in codes:
            raise problem_at("review_task", f"{self.review_task} is a task of this group. Choose another code")
        if self.bundle and not self.bundle.lower().rstrip("'\" ").endswith((".pdf", ".zip")):
            raise problem_at("bundle", "a bundle's name ends in .pdf or .zip")
        return self
