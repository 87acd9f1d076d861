"""YAML as a tree that remembers its lines.

Every scalar stays text, and the field that receives it decides what it is. So `02:30` is a time, `no` is false for
`active` and a word in a command, and `007` keeps its zeros.
"""

import re
from array import array
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from qjs_contracts.refusal import Refused

MOST_DEPTH = 32
MOST_ALIASED_VALUES = 10_000_000
_NOTHING = ("", "~", "null", "Null", "NULL")
_JSON_SURROGATES = re.compile(r"\\\\|\\u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})", re.IGNORECASE)
_TAB_INDENT = re.compile(r" *\t")

Path = Sequence[str | int]


class Unquoted(str):
    """A value under a key `json`, where no field says what it is, that stood without quotes."""

    __slots__ = ()


class _Mapping(dict[str, Any]):
    __slots__ = ("lines",)
    lines: "array[int]"
    """In the order of the keys. A dict of them would double the size of the tree."""

    def line_of(self, key: str) -> int:
        return self.lines[list(self).index(key)]


class _List(list[Any]):
    __slots__ = ("lines",)
    lines: "array[int]"


def line_of(tree: Any, path: Path) -> tuple[int, list[str | int]]:
    """The line of the deepest part of `path` that is in the tree, and the parts that led there."""
    line, found = 1, list[str | int]()
    for part in path:
        if part in (tree if isinstance(tree, _Mapping) else range(len(tree)) if isinstance(tree, _List) else ()):
            line, tree = tree.line_of(part) if isinstance(part, str) else tree.lines[part], tree[part]
            found.append(part)
    return line, found


class _Builder:
    def __init__(self, file: str, events: Iterator[Any]) -> None:
        self._file, self._events = file, events
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._texts: dict[str, str] = {}
        """Each is kept once, since most keys and many values stand in every job."""
        self._values = self._aliased = self._in_json = 0

    def _refusal(self, event: Any, cause: str) -> Refused:
        return Refused(f"{self._file}:{event.start_mark.line + 1}: {cause}")

    def value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if depth > MOST_DEPTH:
            raise self._refusal(event, f"nested more than {MOST_DEPTH} levels deep")
        if event.tag and not event.tag.startswith("tag:yaml.org"):
            raise self._refusal(event, f'"{event.tag}" reads as a YAML tag. Put the value in quotes')
        before = self._values + self._aliased
        self._values += 1
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            text = self._texts.setdefault(event.value, event.value)
            value = Unquoted(text) if self._in_json and not event.style else text
            self._values += len(value) // 20
            if "\0" in value:
                raise self._refusal(event, "a NUL character cannot stand in a definition")
        else:
            value = self._mapping(depth) if isinstance(event, yaml.MappingStartEvent) else self._list(depth)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values + self._aliased - before
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise self._refusal(event, f'"*{event.anchor}" reads as a YAML alias, and has no anchor. Put it in quotes')
        value, size = self._anchors[event.anchor]
        self._aliased += size
        if self._aliased > MOST_ALIASED_VALUES:
            raise self._refusal(event, f"aliases repeat more than {MOST_ALIASED_VALUES:,} values")
        return value

    def _list(self, depth: int) -> _List:
        items = _List()
        items.lines = array("I")
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.lines.append(event.start_mark.line + 1)
            items.append(self.value(event, depth + 1))
        return items

    def _mapping(self, depth: int) -> _Mapping:
        mapping = _Mapping()
        mapping.lines = array("I")
        merged: list[Any] = []
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self.value(event, depth + 1)
            if not isinstance(key, str):
                raise self._refusal(event, "a key must be plain text")
            if key in mapping:
                raise self._refusal(event, f'"{key}" stands twice; it is also on line {mapping.line_of(key)}')
            given = next(self._events)
            self._in_json += key == "json"
            value = self.value(given, depth + 1)
            self._in_json -= key == "json"
            if key == "<<":
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(source, _Mapping) for source in merged):
                    raise self._refusal(event, "<< can only merge mappings")
                continue
            empty = isinstance(given, yaml.ScalarEvent) and not given.style and value in _NOTHING
            mapping[str(key)] = None if empty else value
            mapping.lines.append(event.start_mark.line + 1)
        for source in merged:
            for key, line in zip(source, source.lines, strict=True):
                if key not in mapping:
                    mapping[key] = source[key]
                    mapping.lines.append(line)
        return mapping


def _joined_surrogates(found: re.Match[str]) -> str:
    return bytes.fromhex(found[1] + found[2]).decode("utf-16-be") if found[1] else found[0]


def read_yaml(file: str, text: str) -> list[Any]:
    """A tree for each part of a file, between its `---` lines, that is not empty."""
    if text.lstrip().startswith("{"):
        # JSON spells a character past U+FFFF as two escapes, which YAML does not allow.
        text = _JSON_SURROGATES.sub(_joined_surrogates, text)
    events = iter(yaml.parse(text, yaml.CBaseLoader))
    builder = _Builder(file, events)
    try:
        trees = [builder.value(next(events), 0) for event in events if isinstance(event, yaml.DocumentStartEvent)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        cause = f"{error.problem}"
        if _TAB_INDENT.match("".join(text.split("\n")[line : line + 1])):
            cause = "this line is indented with a tab; use spaces"
        elif error.context and error.context_mark:
            cause += f" ({error.context} that begins on line {error.context_mark.line + 1})"
        raise Refused(f"{file}:{line + 1}: not valid YAML: {cause}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n")
        raise Refused(f"{file}:{line + 1}: not valid YAML: {error.reason}") from None
    return [tree for tree in trees if tree not in _NOTHING]
