"""Which named folder a path lies in, by its spelling alone."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

from qjs_contracts.placeholders import fill
from qjs_contracts.refusal import Refused, did_you_mean

_WINDOWS = re.compile(r"[A-Za-z]:[\\/]|\\\\")
_STAND_IN = re.compile("\ue000([0-9]{1,6})\ue001")


def is_expression(name: str) -> bool:
    """It begins with a quote, as in `'logs/SOL-' + Dtos(Date())`, or with a function."""
    return bool(re.match(r"""\s*(['"\u2018\u2019\u201c\u2032]|\w+\(.*['"\u2018\u2019].*\))""", name))


def without_placeholders(text: str) -> tuple[str, Callable[[str, Callable[[str, str], str]], str]]:
    """The text with a mark for each placeholder, and what puts their values in afterwards, so that none is evaluated."""
    found: list[tuple[str, str]] = []

    def mark(kind: str, name: str) -> str:
        found.append((kind, name))
        return f"\ue000{len(found) - 1}\ue001"

    def restore(result: str, value_of: Callable[[str, str], str]) -> str:
        def value(stand_in: re.Match[str]) -> str:
            kind, name = found[int(stand_in[1])] if int(stand_in[1]) < len(found) else ("", stand_in[0])
            return value_of(kind, name) if kind else name

        return _STAND_IN.sub(value, result)

    # What merely looks like a mark is set aside too, and comes back as it was.
    return fill(_STAND_IN.sub(lambda alike: mark("", alike[0]), text), mark), restore


def free_name(name: str, is_taken: Callable[[str], object]) -> str:
    stem, ending = os.path.splitext(name)  # noqa: PTH122
    names = (f"{stem} ({number}){ending}" if number > 1 else name for number in count(1))
    return next(one for one in names if not is_taken(one))


@dataclass(frozen=True, slots=True)
class Placed:
    root: str
    parts: list[str]
    any_case: bool


def _parts(path: str, windows: bool) -> list[str]:
    parts = (part.strip() for part in re.split(r"[\\/]", path)) if windows else path.split("/")
    return [part for part in parts if part not in ("", ".")]


def place(name: str, folders: Mapping[str, Mapping[str, Any]]) -> Placed:
    """`folders` is the stored section. Of folders inside one another, the innermost counts."""
    windows = bool(_WINDOWS.match(name := name.strip()))
    parts = _parts(name, windows or ("\\" in name and "/" not in name))
    if ".." in parts or "\0" in name:
        raise Refused(f'"{name}" leaves its folder; .. cannot be used')
    if windows:
        prefixes = [(_parts(also, True), one["path"]) for one in folders.values() for also in one.get("also", [])]
    elif name.startswith("/"):
        prefixes = [(_parts(one["path"], False), one["path"]) for one in folders.values()]
    else:
        prefixes = [([key], one["path"]) for key, one in folders.items()]
    fold: Callable[[str], str] = str if name.startswith("/") else str.casefold
    for prefix, root in sorted(prefixes, key=lambda one: -len(one[0])):
        if list(map(fold, parts[: len(prefix)])) == list(map(fold, prefix)):
            return Placed(root, parts[len(prefix) :], windows)
    hint = did_you_mean(parts[0], folders) if parts and not windows else ""
    raise Refused(f'"{name}" is not inside a named folder.{hint or " Define one under folders."}')
