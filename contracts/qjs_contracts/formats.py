"""Formats: how an incoming file is read, and what its columns must hold."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from qjs_contracts.fields import Delimiter, Encoding, Many, Name, Strict, parse_day, problem_at
from qjs_contracts.file_names import FileName
from qjs_contracts.steps import defaults

ColumnName = Annotated[str, Field(min_length=1, max_length=200)]
TableName = Annotated[str, Field(min_length=1, max_length=130)]


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return text


def _limit(text: str) -> str:
    if re.fullmatch(r"-?\d+(\.\d+)?|today", text):
        return text
    try:
        return parse_day(text).isoformat()
    except ValueError:
        raise ValueError(f'"{text}" is not a number, a date such as 2027-03-01, or the word today') from None


Limit = Annotated[str, AfterValidator(_limit)]


class Reading(Strict):
    """How a file is read. Most files need none of this."""

    type: Literal["csv", "fixed", "xlsx", "xls", "jsonl", "xml", "dbf"] | None = Field(
        None, description="By default, it goes by the file's content and name."
    )
    encoding: Encoding | None = Field(None, description="For text that is not UTF-8, UTF-16 or Windows-1252.")
    delimiter: Delimiter | None = Field(
        None, description="By default, the one of comma, semicolon, tab and bar that gives the header."
    )
    header: bool | None = Field(None, description="`false`: the columns come in order. So they do in fixed width.")
    sheet: str | None = Field(None, description="A workbook's sheet. By default, the one that has the columns.")
    record: str | None = Field(None, description="XML: the element of a row. By default, each child of the root.")
    xsd: FileName | None = Field(None, description="XML: a schema in a named folder, which the file must satisfy.")
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(None, description="By default, each column settles it.")
    decimal_mark: Literal[".", ","] | None = Field(None, description="By default, each column settles it.")
    totals: Literal["skip", "load"] | None = Field(None, description="For a row of totals. By default, it is an error.")
    trim: bool | None = Field(None, description="`false` keeps the spaces around text.")
    ignore: Many[str] = Field([], description='Headings that are not loaded. `"*"` is every unknown one.')


class Lookup(Strict):
    """A column, in the database that is loaded, which must hold the value."""

    table: TableName = Field(description="Its table.")
    column: ColumnName = Field(description="Its name.")


class Checks(Strict):
    """What a value must satisfy. An empty one passes all but `required`."""

    required: bool = Field(False, description="It may not be empty.")
    min: Limit | None = Field(None, description="The lowest number or earliest date, or `today`.")
    max: Limit | None = Field(None, description="The highest number or latest date, or `today`.")
    max_length: int | None = Field(None, ge=1, description="The most characters.")
    pattern: Annotated[str, AfterValidator(_pattern)] | None = Field(
        None, description="A regular expression for the whole value."
    )
    one_of: Many[str] = Field([], description="The values that are allowed.")
    lookup: Lookup | None = Field(None, description="Where the value must be found.")


class FormatColumn(Checks):
    """One column of a format. A value that fails its checks rejects the file."""

    name: ColumnName = Field(description="The column of the table.")
    heading: Many[str] = Field([], description="What else the file may call it.")
    type: Literal["text", "integer", "decimal", "date", "datetime", "time", "boolean"] | None = Field(
        None, description="By default, that of the table's column."
    )
    width: int | None = Field(None, ge=1, le=100_000, description="Fixed width: its number of characters.")
    start: int | None = Field(None, ge=1, description="Fixed width: its first position, if not after the last column.")
    warn: Checks | None = Field(None, description="Checks that only give a warning.")


class Uploads(Strict):
    """Who may send files of this format with `qjs upload`."""

    job: Name = Field(description="The job that loads them. It has a `load` step with this format.")
    users: Many[Name] = Field([], description="Those who may, besides operators and administrators.")


class Format(Reading):
    """What an incoming file must look like."""

    columns: list[FormatColumn] = Field([], max_length=1600, description="By default, those of the table.")
    accept_warnings: bool = Field(defaults.ACCEPT_WARNINGS, description="`false`: a warning rejects the file too.")
    uploads: Uploads | None = Field(None, description="Allows uploads.")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        names = [column.name.casefold() for column in self.columns]
        if len(set(names)) < len(names):
            raise problem_at("columns", "two columns have the same name")
        widths = [column.width for column in self.columns]
        if (self.type == "fixed" or any(widths)) and not (widths and all(widths)):
            raise problem_at("columns", "in a file of fixed width, every column needs its width")
        return self
