"""The step that writes an interface file."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import Field, model_validator

from qjs_contracts.fields import Delimiter, Encoding, Name, Strict, problem_at
from qjs_contracts.file_names import FileName
from qjs_contracts.reports import Bound, BusinessRecord, Sql
from qjs_contracts.steps.settings import MayFindNothing, Use


class FixedField(Strict):
    """One field of a fixed-width record."""

    column: str | None = Field(None, description="The query's column. With none, the field is a filler.")
    width: int = Field(ge=1, le=10_000, description="In bytes of the file's encoding.")
    align: Literal["left", "right"] | None = Field(None, description="By default, numbers go right and the rest left.")
    pad: str = Field(" ", pattern="^[ -~]$", description="What fills it. A minus sign goes before zeros.")
    implied_decimals: int | None = Field(None, ge=0, le=18, description="With 2, 12.50 is written as 1250.")
    cut: bool = Field(False, description="Cuts text that is too long. Otherwise that fails the step.")


class Export(Bound):
    """A query as a file for another system. Values are written as they are."""

    connection: Name = Field(description="The database.")
    query: Sql = Field(description="One SELECT, run read-only. It takes parameters as :NAME.")
    file: FileName = Field(description="In a named folder. It may hold {expressions}.")
    delimiter: Delimiter = Field(",", description="One character, or `tab`.")
    quote: Literal["needed", "all", "never"] = Field(
        "needed", description="With `never`, a value that holds the delimiter or a line break fails the step."
    )
    header: bool = Field(True, description="Whether a delimited file begins with the names of its columns.")
    fixed: list[FixedField] = Field([], description="Makes it a fixed-width file of these fields, with no header.")
    encoding: Encoding = Field("utf-8", description="A character that it lacks fails the step.")
    line_end: Literal["lf", "crlf"] = Field("lf", description="What ends each record.")
    date_format: str | None = Field(None, pattern="%", description="For dates, such as %Y%m%d. By default, ISO.")
    incremental: bool = Field(False, description="Only the rows that are new or changed since the job last succeeded.")
    if_exists: Literal["replace", "fail"] | None = Field(
        None, description="By default a full file is replaced, and an incremental one is not."
    )
    write_empty: bool | None = Field(
        None, description="Whether no rows still make a file. By default they do, unless it is incremental."
    )
    record: BusinessRecord | None = Field(None, description="Files a copy under a business record.")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.fixed and (self.delimiter != "," or self.quote != "needed"):
            raise problem_at("fixed", "a fixed-width file has no delimiter and no quotes")
        if self.fixed and len(" ".encode(self.encoding)) != 1:
            raise problem_at("encoding", "a fixed-width file needs an encoding in which a space is one byte")
        return self


class ExportStep(MayFindNothing):
    """Writes a delimited or fixed-width file, which appears whole or not at all."""

    export: Export = Field(description="The query and the file.")

    def uses(self) -> Iterator[Use]:
        yield "connections", self.export.connection
        yield "folders", self.export.file
