"""Files of definitions: checked one by one, with each fault placed on its line."""

from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from qjs_contracts.configuration import Definitions
from qjs_contracts.refusal import MOST_PROBLEMS, Placed, Refused, did_you_mean
from qjs_contracts.yaml_tree import Path, line_of, read_yaml

MOST_CHARACTERS = 64 * 1024 * 1024
FORM = "the form"
"""In place of a file's name. A form has no lines."""
_EXPECTED = {
    "model_type": "keys and values",
    "dict_type": "keys and values",
    "list_type": "a list",
    "string_type": "text; quotes round it may help",
    "int_parsing": "a whole number",
    "float_parsing": "a number, such as 30 or 0.5",
    "bool_parsing": "true or false",
}


def _located(file: str | None, tree: Any, path: Path, message: str) -> str:
    problem = Placed(_in_words(file, tree, path, message))
    problem.path, problem.cause = path, message
    return problem


def _in_words(file: str | None, tree: Any, path: Path, message: str) -> str:
    if file is None:
        return f'the stored job "{path[1]}": {message}'
    line, found = line_of(tree, path)
    words: list[str] = []
    for part in found:
        if isinstance(part, int):
            words[-1:] = [f"{words[-1][:-1]} {part + 1}"] if words[-1:] in (["steps"], ["actions"]) else words[-1:]
        elif words == found[:1] and found[0] not in ("settings", "accounts"):
            words = [f'{words[0].removesuffix("s")} "{part}"']
        elif f'"{part}"' not in message and words[-1:] != [part]:
            words.append(part)
    return ": ".join([*words, message] if file == FORM else [f"{file}:{line}", *words, message])


@dataclass(frozen=True)
class DefinitionFile:
    name: str | None
    """None for jobs that are stored already."""
    tree: Any
    definitions: Definitions

    def at(self, path: Path, message: str) -> str:
        """`message`, led by the file, the line and the name of what stands at `path`."""
        return _located(self.name, self.tree, path, message)


def _explain(error: ErrorDetails) -> tuple[Path, str]:
    path, context = list(error["loc"]), error.get("ctx", {})
    if len(path) > 4 and path[2] == "steps":
        del path[4]  # the step's kind, which is also one of its keys
    match error["type"]:
        case "at_key":
            return [*path, context["key"]], error["msg"]
        case "value_error":
            return path, str(context["error"])
        case "missing":
            return path[:-1], f"{path[-1]} is missing"
        case "too_short" | "string_too_short":
            return path, "this cannot be empty"
        case "literal_error" | "enum":
            choices = context["expected"].replace("'", "")
            hint = did_you_mean(str(error["input"]), choices.replace(" or ", ", ").split(", "))
            return path, f'"{error["input"]}" is not one of {choices}.{hint}'
        case kind if kind in _EXPECTED:
            return path, f"expected {_EXPECTED[kind]}"
    return path, error["msg"].replace("Input should", "this should")


def read_definition_files(files: list[tuple[str, str]]) -> list[DefinitionFile]:
    """Check each (name, text) by itself. What needs the other definitions is checked when they are applied."""
    if sum(len(text) for _, text in files) > MOST_CHARACTERS:
        raise Refused("the files hold more than 64 MB together. Apply them in parts.")
    read, problems = [], []
    for file, text in files:
        for tree in read_yaml(file, text):
            try:
                read.append(DefinitionFile(file, tree, Definitions.model_validate(tree)))
            except ValidationError as invalid:
                errors = invalid.errors()[: MOST_PROBLEMS + 1]
                problems += [_located(file, tree, *_explain(error)) for error in errors]
    if problems:
        raise Refused(*problems)
    return read
