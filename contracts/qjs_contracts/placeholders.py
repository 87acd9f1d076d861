"""`${secret:NAME}` and `${param:NAME}` inside a definition."""

import re
from collections.abc import Callable
from typing import Any

_PLACEHOLDER = re.compile(r"\$\{(secret|param):([\w][\w .@+-]*)\}")


def placeholders(part: Any, kind: str) -> list[str]:
    """The names of this kind that are used anywhere in a part of a stored definition."""
    if isinstance(part, str):
        return [name for found, name in _PLACEHOLDER.findall(part) if found == kind]
    items = part.values() if isinstance(part, dict) else part if isinstance(part, list) else []
    return list(dict.fromkeys(name for item in items for name in placeholders(item, kind)))


def fill(text: str, value_of: Callable[[str, str], str]) -> str:
    """Replace each placeholder once; what a value contains is never looked at again."""
    return _PLACEHOLDER.sub(lambda found: value_of(found[1], found[2]), text)
