"""Named programs, and the steps that a run statement stands for."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from qjs_contracts.built_in_programs import BUILT_IN, Arguments
from qjs_contracts.fields import Many, Parameters, Strict, problem_at
from qjs_contracts.placeholders import placeholders
from qjs_contracts.refusal import no_such
from qjs_contracts.run_statements import parse_statement
from qjs_contracts.steps.kinds import Step
from qjs_contracts.steps.processes import RunStep
from qjs_contracts.steps.settings import StepSettings

Stored = dict[str, Any]


class Program(Strict):
    """Steps with parameters, which a job starts with `do NAME with ARGUMENTS`."""

    description: str = Field("", max_length=1000, description="One line on what the program does.")
    params: Parameters = Field(
        [], description="Their names, in the order of the arguments. `{name: default}` makes one optional."
    )
    steps: Many[Step] = Field(min_length=1, max_length=1000, description="They use the arguments as ${param:NAME}.")

    @property
    def defaults(self) -> dict[str, str | None]:
        entries: Iterator[Mapping[str, str | None]] = (
            {one: None} if isinstance(one, str) else one for one in self.params
        )
        return {name: default for entry in entries for name, default in entry.items()}

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if len(set(map(str.upper, self.defaults))) < len(self.params):
            raise problem_at("params", "two parameters have the same name")
        for step in self.steps:
            if isinstance(step, RunStep) and parse_statement(step.run).program not in BUILT_IN:
                raise problem_at("steps", f"inside a program, `run` can only start {', '.join(BUILT_IN)}")
            for name in placeholders(step.stored(), "param"):
                if name not in self.defaults:
                    raise problem_at("steps", no_such("parameter", name, self.defaults))
        return self

    def bind(self, name: str, arguments: Arguments) -> dict[str, str]:
        defaults = self.defaults
        if len(arguments) > len(defaults):
            takes = f"{len(defaults)} ({', '.join(defaults)})" if defaults else "none"
            raise ValueError(f"{name} is given {len(arguments)} arguments, and takes {takes}")
        values = defaults | {key: value for key, value in zip(defaults, arguments, strict=False) if value is not None}
        if missing := [key for key, value in values.items() if value is None]:
            raise ValueError(f"{name} needs an argument for {', '.join(missing)}")
        return {key: value or "" for key, value in values.items()}


def expand(step: StepSettings, programs: Mapping[str, Program]) -> list[Stored]:
    """The steps that an executor runs for this one. Those of a program carry its `arguments`, which stay data."""
    stored = step.stored()
    if not isinstance(step, RunStep):
        return [stored]
    statement = parse_statement(step.run)
    name = statement.program
    if name in programs:
        arguments = {"arguments": programs[name].bind(name, statement.arguments)}
        steps = [inner | arguments for own in programs[name].steps for inner in expand(own, {})]
    elif name in BUILT_IN:
        try:
            steps = [BUILT_IN[name](statement.arguments).stored()]
        except ValidationError as invalid:
            raise ValueError(invalid.errors()[0]["msg"].removeprefix("Value error, ")) from None
    else:
        known = sorted({*programs, *BUILT_IN})
        refusal = no_such("program", name, known)
        raise ValueError(refusal if refusal.endswith("?") else f"{refusal} There are: {', '.join(known[:20])}.")
    shared = {key: stored[key] for key in ("workdir",) if key in stored}
    return [
        {"name": step.name or name, **shared, **inner}
        | ({"name": step.name} if step.name else {})
        | ({"env": environment} if (environment := step.env | inner.get("env", {})) else {})
        for inner in steps
    ]
