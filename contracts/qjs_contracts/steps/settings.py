"""What every kind of step has."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from qjs_contracts.fields import Name, Strict, VariableName
from qjs_contracts.steps import defaults

Environment = dict[VariableName, str]
Use = tuple[str, str | None]
"""A section of the definitions, and a name in it. For `folders`, a path."""


class StepSettings(Strict):
    name: Name | None = Field(None, description="How the step is shown, and chosen in a request.")
    workdir: str | None = Field(None, description="The working folder, in place of the job's.")
    env: Environment = Field({}, description="Environment variables, on top of the job's.")

    def uses(self) -> Iterator[Use]:
        """The other definitions that the step needs. They are checked when it is applied."""
        return iter(())

    @property
    def opens_accounts(self) -> bool:
        """Whether it needs the database that `accounts` names."""
        return False


class MayFindNothing(StepSettings):
    """A step that looks for work."""

    if_nothing: Literal["continue", "stop", "fail"] = Field(
        defaults.IF_NOTHING, description="When it finds nothing: go on to the next step, end the run quietly, or fail."
    )
