"""DDAS rules: what is done to an account when a trigger fires for it."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from qjs_contracts.accounts import Trigger
from qjs_contracts.fields import Many, Name, Strict, VariableName, keys_of, short_for


def _expression(text: str) -> str:
    from qjs_contracts.foxpro.syntax import parse

    parse(text)
    return text


def _template(text: str) -> str:
    from qjs_contracts.foxpro.syntax import parse_template

    parse_template(text)
    return text


Expression = Annotated[str, AfterValidator(_expression)]
Template = Annotated[str, AfterValidator(_template)]


class Task(Strict):
    """The open tasks of an account that have this code."""

    code: Template = Field(min_length=1, description="Text, with expressions in braces.")


class DatedTask(Task):
    """A task and when it is due."""

    due: Expression = Field("date()", description="An expression.")


class LanMail(Strict):
    """A LAN mail for each account."""

    to: Many[Name] = Field(min_length=1, description="Users.")
    subject: Template | None = Field(None, description="By default, the rule and the account.")
    text: Template = Field(description="Text, with expressions in braces.")


class JobRequest(Strict):
    """A request for a job when the batch ends: one for each different set of parameters."""

    job: Name = Field(description="Its name.")
    params: dict[VariableName, Template] = Field({}, description="Text, with expressions in braces.")


class Action(Strict):
    """One of these keys."""

    set: dict[str, Expression] = Field({}, description="Fields, and expressions that all see the values from before.")
    note: Template | None = Field(None, description="Adds a note: text, with expressions in braces.")
    add_task: Annotated[DatedTask, short_for("code", DatedTask)] | None = Field(None, description="Adds a task.")
    complete_task: Annotated[Task, short_for("code", Task)] | None = Field(None, description="Completes tasks.")
    redate_task: DatedTask | None = Field(None, description="Gives tasks a new due date.")
    delete_task: Annotated[Task, short_for("code", Task)] | None = Field(None, description="Deletes tasks.")
    lan_mail: LanMail | None = Field(None, description="Sends LAN mail.")
    request_job: Annotated[JobRequest, short_for("job", JobRequest)] | None = Field(None, description="Asks for a job.")

    @model_validator(mode="before")
    @classmethod
    def _is_a_mapping(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError(f'an action begins with its kind ({", ".join(keys_of(cls))}), as in "- note: Reviewed"')
        return given

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        kinds = [kind for kind in keys_of(Action) if getattr(self, kind)]
        if len(kinds) != 1:
            found = f"has {' and '.join(kinds)}; begin each with a dash" if kinds else "is empty"
            raise ValueError(f"an action has one kind, and this {found}")
        return self


class Rule(Strict):
    """What is done to an account when a trigger fires for it."""

    description: str = Field("", max_length=1000, description="One line on what the rule is for.")
    group: Name | None = Field(None, description="A name to list rules by.")
    active: bool = Field(True, description="An inactive rule never fires.")
    trigger: Trigger = Field(description="SYSTEM.NAME for QFileStep, or TABLE.COLUMN for a change of that field.")
    order: int = Field(50, ge=0, le=1_000_000, description="The lowest goes first; equals go by name.")
    condition: Expression | None = Field(None, description="The rule acts only where this is true.")
    actions: Many[Action] = Field(min_length=1, max_length=100, description="Done in order.")
