"""The settings of each kind of step. A step is known by the key that names its kind."""

import re
import shlex
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, WithJsonSchema

from qjs_contracts.accounts import Identifier, Trigger, watched_field
from qjs_contracts.fields import Name, Strict, VariableName, keys_of, problem_at
from qjs_contracts.placeholders import fill_script, placeholders
from qjs_contracts.refusal import did_you_mean
from qjs_contracts.run_statements import parse_statement

Environment = dict[VariableName, str]
_SHELL_SIGNS = "();<>|&"


def _arguments(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    words = shlex.shlex(given, posix=False, punctuation_chars=_SHELL_SIGNS)
    words.commenters = ""
    if any(word[0] in _SHELL_SIGNS for word in words):
        raise ValueError("a command is run without a shell, so | > && and the like mean nothing. Use a shell step")
    return shlex.split(given)


def _script(text: str) -> str:
    fill_script(text, lambda kind, name: name)
    return text


class StepSettings(Strict):
    name: Name | None = Field(None, description="How the step is shown, and chosen in a request.")
    workdir: str | None = Field(None, description="The working folder, in place of the job's.")
    env: Environment = Field({}, description="Environment variables, on top of the job's.")


class CommandStep(StepSettings):
    """Runs a program, with no shell in between."""

    command: Annotated[
        list[str],
        Field(min_length=1),
        BeforeValidator(_arguments),
        WithJsonSchema({"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "string"}]}),
    ] = Field(description="The program and its arguments.")


class ShellStep(StepSettings):
    """Runs a bash script."""

    shell: Annotated[str, AfterValidator(_script)] = Field(min_length=1, max_length=100_000, description="The script.")
    strict: bool = Field(True, description="Whether the first failing command, in a pipeline too, fails the step.")


def _statement(text: str) -> str:
    parse_statement(text)
    return text


Statement = Annotated[str, AfterValidator(_statement)]


class RunStep(StepSettings):
    """Starts a built-in program, or one of `programs`."""

    run: Statement = Field(description="`do PROGRAM [in MODULE] [with ARGUMENTS]`.")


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


STEP_KINDS: dict[str, type[StepSettings]] = {
    "command": CommandStep,
    "shell": ShellStep,
    "run": RunStep,
    "qfilestep": QFileStep,
}


def _kind(step: Any) -> str | None:
    keys = keys_of(type(step)) if isinstance(step, StepSettings) else step
    return next((kind for kind in STEP_KINDS if kind in keys), None)


def _one_kind(given: Any) -> Any:
    kinds = ", ".join(STEP_KINDS)
    if not isinstance(given, dict):
        raise ValueError(f'a step begins with its kind ({kinds}), as in "- shell: echo hello"')
    found = [kind for kind in STEP_KINDS if kind in given]
    if len(found) > 1:
        raise problem_at(found[1], f"a step has one kind, and this has {' and '.join(found)}. Begin each with a dash")
    if not found:
        for key in (key for key in given if key not in keys_of(StepSettings)):
            hint = did_you_mean(key, STEP_KINDS) or f" The kinds of step are: {kinds}."
            raise problem_at(key, f'unknown key "{key}".{hint}')
        raise ValueError(f"a step needs one of: {kinds}")
    return given


Step = Annotated[
    Annotated[CommandStep, Tag("command")]
    | Annotated[ShellStep, Tag("shell")]
    | Annotated[RunStep, Tag("run")]
    | Annotated[QFileStep, Tag("qfilestep")],
    Discriminator(_kind),
    BeforeValidator(_one_kind),
]
