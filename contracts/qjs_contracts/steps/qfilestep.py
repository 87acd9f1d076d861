"""The QFileStep step."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from qjs_contracts.accounts import Identifier, Trigger, watched_field
from qjs_contracts.fields import Strict
from qjs_contracts.placeholders import placeholders
from qjs_contracts.steps.settings import StepSettings


def _system_trigger(trigger: str) -> str:
    if watched_field(trigger):
        raise ValueError(f"QFileStep fires a trigger of SYSTEM, and {trigger} is a field")
    return trigger


def _without_placeholders(text: str) -> str:
    if placeholders(text, "param") or placeholders(text, "secret"):
        raise ValueError("a value is never pasted into a filter. Write m.NAME for a parameter, or :NAME in a SELECT")
    return text


class Scan(Strict):
    """Which accounts a QFileStep steps through, and the trigger that it fires for them."""

    trigger: Annotated[Trigger, AfterValidator(_system_trigger)] = Field("SYSTEM.QFILESTEP", description="Its name.")
    filter: Annotated[str, AfterValidator(_without_placeholders)] | None = Field(
        None, description="An expression or a SELECT. By default, the accounts whose `cdate` is empty."
    )
    table: Identifier | None = Field(None, description="The table to scan. By default, that of `accounts`.")
    key: Identifier | None = Field(None, description="Its column for the account. By default, that of `accounts`.")

    @property
    def is_select(self) -> bool:
        return bool(re.match(r"[\s(]*(select|with)\s", self.filter or "", re.IGNORECASE))


class QFileStep(StepSettings):
    """Applies the rules of a trigger to each account that matches."""

    qfilestep: Scan = Field(description="What to scan.")
