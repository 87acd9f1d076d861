"""Steps that start programs."""

import shlex
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema

from qjs_contracts.fields import checked_by
from qjs_contracts.placeholders import fill_script
from qjs_contracts.run_statements import parse_statement
from qjs_contracts.steps import defaults
from qjs_contracts.steps.settings import StepSettings

_SHELL_SIGNS = "();<>|&"


def _arguments(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    words = shlex.shlex(given, posix=False, punctuation_chars=_SHELL_SIGNS)
    words.commenters = ""
    if any(word[0] in _SHELL_SIGNS for word in words):
        raise ValueError("a command is run without a shell, so | > && and the like mean nothing. Use a shell step")
    return shlex.split(given)


_Script = Annotated[str, checked_by(lambda script: fill_script(script, lambda _, name: name))]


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

    shell: _Script = Field(min_length=1, max_length=100_000, description="The script.")
    strict: bool = Field(
        defaults.STRICT, description="Whether the first failing command, in a pipeline too, fails the step."
    )


Statement = Annotated[str, checked_by(parse_statement)]


class RunStep(StepSettings):
    """Starts a built-in program, or one of `programs`."""

    run: Statement = Field(description="`do PROGRAM [in MODULE] [with ARGUMENTS]`.")
