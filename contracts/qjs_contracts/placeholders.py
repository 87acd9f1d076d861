"""`${secret:NAME}` and `${param:NAME}` inside a definition."""

import re
from collections.abc import Callable
from typing import Any

_PLACEHOLDER = re.compile(r"\$\{(secret|param):([\w][\w .@+-]*)\}")


_SCRIPT_PART = re.compile(
    r"""\\. | (?<!\S)\#[^\n]* | (?P<single>'[^']*') | "(?:[^"\\]|\\.)*" | \$\{[^}]*\}
    | (?<!<)<<-?[ ]*(?P<quote>['"]?)(?P<word>[A-Za-z_]\w*)(?P=quote)[^\n]*\n(?P<body>.*?)^\t*(?P=word)$""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


def placeholders(part: Any, kind: str) -> list[str]:
    """The names of this kind that are used anywhere in a part of a stored definition."""
    if "${" not in str(part):  # most have none, and this is far quicker than the walk
        return []
    if isinstance(part, str):
        return [name for found, name in _PLACEHOLDER.findall(part) if found == kind]
    items = part.values() if isinstance(part, dict) else part if isinstance(part, list) else []
    return list(dict.fromkeys(name for item in items for name in placeholders(item, kind)))


def fill_script(script: str, variable_of: Callable[[str, str], str]) -> str:
    """Each placeholder becomes a reference to a shell variable, so that its value is never read as code."""

    def in_part(found: re.Match[str]) -> str:
        if found["quote"] and _PLACEHOLDER.search(found["body"]):
            raise ValueError(
                f"nothing is filled in inside a quoted here-document. Write <<{found['word']} with no quotes"
            )
        reference = "'\"${%s}\"'" if found["single"] else "${%s}"
        return fill(found[0], lambda kind, name: reference % variable_of(kind, name))

    return _SCRIPT_PART.sub(in_part, script) if _PLACEHOLDER.search(script) else script


def fill(text: str, value_of: Callable[[str, str], str]) -> str:
    """Replace each placeholder once; what a value contains is never looked at again."""
    return _PLACEHOLDER.sub(lambda found: value_of(found[1], found[2]), text)


def throughout(part: Any, change: Callable[[str], str]) -> Any:
    """A part of a stored definition, with each of its texts changed."""
    if isinstance(part, dict):
        return {key: throughout(item, change) for key, item in part.items()}
    if isinstance(part, list):
        return [throughout(item, change) for item in part]
    return change(part) if isinstance(part, str) else part
