"""What a report is made of, whether it is saved or written out in its step."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from qjs_contracts.date_ranges import date_range
from qjs_contracts.fields import Many, Name, Parameters, Strict, VariableName, problem_at
from qjs_contracts.file_names import FileName, MailText
from qjs_contracts.placeholders import placeholders


def _nothing_pasted(text: str) -> str:
    if placeholders(text, "param") or placeholders(text, "secret"):
        raise ValueError("a value is never pasted into SQL. Write :NAME for a parameter, with no quotes round it")
    return text


def _checked_range(text: str) -> str:
    if not placeholders(text, "param"):
        date_range(text, date(2000, 1, 1))
    return text


Sql = Annotated[str, Field(min_length=1), AfterValidator(_nothing_pasted)]
DateRange = Annotated[str, AfterValidator(_checked_range)]
Format = Annotated[
    Literal["xlsx", "xls", "csv", "json", "html"], BeforeValidator(lambda word: str(word).lower().lstrip("."))
]


class Sheet(Strict):
    """One query of a report that has several."""

    name: str = Field(min_length=1, max_length=100, description="The sheet's name, or the table's heading.")
    query: Sql = Field(description="One SELECT.")


class BusinessRecord(Strict):
    """What a result is filed under. `qjs filed TYPE ID` finds it, and it is never pruned."""

    type: Name = Field(description="Such as account or client.")
    id: MailText = Field(min_length=1, max_length=200, description="It may hold ${param:NAME} and {expressions}.")


class Bound(Strict):
    """How the values of `:NAME` reach SQL."""

    range: DateRange | None = Field(None, description="Such as LAST7DAYS. Gives :from_date, :to_date and :until_date.")
    types: dict[VariableName, Literal["text", "number", "date"]] = Field(
        {}, description="Parameters that are checked, and bound, as something other than text."
    )


class Contents(Bound):
    """The queries of a report, and the form of its result."""

    query: Sql | None = Field(None, description="One SELECT, run read-only. It takes parameters as :NAME.")
    sheets: Many[Sheet] = Field(
        [], max_length=200, description="In place of `query`: several, which see the same data."
    )
    format: Format | None = Field(
        None, description="By default that of `file`, or xlsx. `html` is a table in the mail's body. `xls` gives xlsx."
    )
    raw: bool | None = Field(None, description="CSV for machines: no byte order mark, and no ' before = + - or @.")
    file: FileName | None = Field(None, description="The attachment's name. It may hold {expressions}.")
    record: BusinessRecord | None = Field(None, description="Files the result under a business record.")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.query and self.sheets:
            raise problem_at("sheets", "a report has either query or sheets")
        if len({sheet.name.casefold() for sheet in self.sheets}) < len(self.sheets):
            raise problem_at("sheets", "two sheets have the same name")
        return self


class SavedReport(Contents):
    """A report that jobs run by its name or number: `do runreport with 645, 'LAST7DAYS'`."""

    title: str = Field("", max_length=100, description="Names its file and its sheet.")
    description: str = Field("", max_length=1000, description="One line on what it shows.")
    connection: Name = Field(description="The database.")
    params: Parameters = Field(
        [], description="In the order of the arguments after the range. `{name: default}` makes one optional."
    )

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not (self.query or self.sheets):
            raise ValueError("query, or sheets, is missing")
        if placeholders(self.stored(), "param") or placeholders(self.stored(), "secret"):
            raise ValueError("a saved report takes a parameter as :NAME in SQL, and as {NAME} in file and record")
        return self
