"""The step that runs a report."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import Field, model_validator

from qjs_contracts.fields import Name, VariableName, problem_at
from qjs_contracts.reports import Contents
from qjs_contracts.steps import defaults
from qjs_contracts.steps.settings import StepSettings, Use


class ReportRequest(Contents):
    """A query of its own, or a saved report, whose keys those given here replace."""

    connection: Name | None = Field(None, description="The database.")
    saved: str | None = Field(None, description="The name or number of one of `reports`.")
    params: dict[VariableName, str] = Field({}, description="Values for :NAME, on top of the job's parameters.")
    arguments: list[str | None] = Field([], description="The same, in the order of a saved report's `params`.")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.saved) == bool(self.query or self.sheets):
            raise ValueError("a report has one of query, sheets and saved")
        if not (self.saved or self.connection):
            raise ValueError("connection is missing")
        if self.arguments and not self.saved:
            raise problem_at("arguments", "only a saved report takes these. Use params")
        return self


class ReportStep(StepSettings):
    """Runs queries read-only, and keeps the result with the run, for the job's `report` to mail."""

    report: ReportRequest = Field(description="What to run.")
    if_nothing: Literal["continue", "stop", "fail"] = Field(
        defaults.IF_NOTHING, description="With no rows: go on as with any result, end the run quietly, or fail."
    )

    def uses(self) -> Iterator[Use]:
        yield "connections", self.report.connection
        yield "reports", self.report.saved
